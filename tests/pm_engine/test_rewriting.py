"""Writing values into a settings file as people really save one."""

import math
import os
import random
import tomllib

import pytest

from pm_engine.config.rewriting import check_writable, rewrite
from pm_engine.config.secret_values import secrets_in
from pm_engine.config.toml_edit import edited, text_of
from pm_engine.config.value_text import value_of
from pm_engine.engine.errors import RefusedError

ORDER, DAILY = ("risk", "max_order"), ("risk", "max_daily_loss")
BUDGET, CASH = ("strategy", 1, "budget"), ("strategy", 1, "params", "cash")
TYPE = ("strategy", 1, "params", "entry", "type")
FIRST = '[[strategy]]  # note 1\nuse = "a"\nparams = { cash = 9 }\n\n'
RISKS = [
    "",
    "[risk]\n# note 2\nmax_order   = 25  # note 3\n",
    "[risk]  # note 2\n  max_daily_loss = 5\n  max_order = 25\n\n# note 3\n",
    "risk.max_order = 25  # note 2\nrisk.max_daily_loss = 5  # note 3\n",
    "risk = { max_order = 25, max_daily_loss = 5 }  # note 2\n",
]
SECONDS = [
    'use = "b"',
    'use = "b"\nbudget = 5  # note 4\nparams = { cash = 1, entry = { type = "GTC" } }  # note 5\n',
    'use = "b"\nparams.cash = 1  # note 4\nparams.entry.type = "GTC"\n',
    'use = "b"\n\n[strategy.params]\ncash = 1  # note 4\n'
    '[strategy.params.entry]\ntype = "GTC"  # note 5\n[paper]\ncash = 7\n',
    'use = "b"\n[paper]\ncash = 7  # note 4\n[strategy.params]\ncash = 1\n',
]
VALUES = [
    7,
    0.125,
    True,
    "FAK",
    'x"\n[operator]\ntrust_link = true\n#',
    "'''\\\x1b\x7f",
    ["a", "b"],
    {"a b": [{"c": 1}]},
]


def look_up(tables, path):
    for key in path:
        tables = tables[key] if isinstance(key, int) else tables.get(key, {})
    return None if tables == {} else tables


@pytest.mark.parametrize("risk", RISKS)
@pytest.mark.parametrize("second", SECONDS)
def test_in_any_layout_only_the_named_values_change_and_every_comment_stays(risk, second):
    rng, paths = random.Random(risk + second), [ORDER, DAILY, BUDGET, CASH, TYPE]
    text = original = f"{risk}{FIRST}[[strategy]]\n{second}"
    wanted = {path: look_up(tomllib.loads(text), path) for path in paths}
    for _ in range(6):
        path = rng.choice(paths)
        wanted[path] = None if wanted[path] and rng.random() < 0.5 else rng.choice(VALUES)
        tables = tomllib.loads(text := edited(text, {path: wanted[path]}))
        assert {path: look_up(tables, path) for path in paths} == wanted
        assert tables.keys() <= {"risk", "strategy", "paper"}
    assert FIRST in text
    assert [n for n in range(6) if f"# note {n}" in text] == [n for n in range(6) if f"# note {n}" in original]


def test_a_file_from_windows_keeps_its_mark_its_line_ends_and_its_spelling():
    text = "\ufeff[Risk]\r\nMax-Order = 25  # small\r\n"
    assert edited(text, {ORDER: 10, DAILY: 5}) == "\ufeff[Risk]\r\nMax-Order = 10  # small\r\nmax_daily_loss = 5\r\n"


def test_tables_between_two_strategies_stay_where_they_are():
    text = f'{FIRST}# Kept low\n[risk]\nmax_order = 25\n\n# Added later\n[[strategy]]\nuse = "b"\nbudget = 50\n'
    assert edited(text, {ORDER: 10, BUDGET: 70}) == text.replace("25", "10").replace("50", "70")


def test_a_removed_line_that_has_a_comment_becomes_one():
    assert edited("[risk]\nmax_order = 25  # why\n", {ORDER: None}) == "[risk]\n# max_order = 25  # why\n"


@pytest.mark.parametrize("value", [*VALUES, "", "12", "true", " a", "two words", '"quoted"', math.inf, "1\nx = 2"])
def test_a_value_is_read_back_from_the_text_that_shows_it(value):
    assert value_of(text_of(value)) == value


def test_a_link_stays_a_link_and_its_target_keeps_its_mode(tmp_path):
    (target := tmp_path / "real.toml").write_text("old")
    target.chmod(0o640)
    os.utime(target, (0, 0))
    (link := tmp_path / "link.toml").symlink_to(target.name)
    rewrite(link, "old", "new\r\n")
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (True, b"new\r\n", 0o640)
    assert (sorted(tmp_path.iterdir()), target.stat().st_mtime > 0) == ([link, target], True)


def test_the_new_text_and_then_its_name_reach_the_disk_so_that_a_power_cut_undoes_no_edit(tmp_path, monkeypatch):
    (path := tmp_path / "a.toml").write_text("old")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, path.read_text())))
    rewrite(path, "old", "new")
    assert synced == [(path.stat().st_ino, "old"), (tmp_path.stat().st_ino, "new")]


def test_a_file_that_has_just_changed_or_is_read_only_is_left_alone(tmp_path):
    (path := tmp_path / "a.toml").write_text("by hand")
    with pytest.raises(RefusedError, match="changed by hand"):
        rewrite(path, "old", "new")
    path.chmod(0o444)
    with pytest.raises(RefusedError, match="read-only"):
        check_writable(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("by hand", [path])


@pytest.mark.parametrize(
    ("params", "hidden"),
    [
        ({"api_key": "abc", "Password": "p", "max_tokens": 3, "keyword": "rain"}, ["abc", "p"]),
        ({"feed": "https://example.com/v2/abc"}, ["https://example.com/v2/abc"]),
        ({"headers": {"Authorization": "Bearer x", "Accept": "json"}}, ["Bearer x"]),
        ({"ids": ["sk-a1b2c3d4e5f6a7b8c9", "0x" + "5a" * 32]}, ["sk-a1b2c3d4e5f6a7b8c9", "0x" + "5a" * 32]),
        ({"leaders": ["0x" + "5a" * 20], "slug": "highest-temperature-in-london-on-july-4-2026"}, []),
    ],
)
def test_what_is_taken_for_a_secret(params, hidden):
    assert list(secrets_in(params)) == hidden
