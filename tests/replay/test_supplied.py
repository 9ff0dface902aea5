import json

import pytest
from click.testing import CliRunner

from pm_engine.cli import app
from pm_engine.engine.events import InputRead
from pm_engine.formatting.times import text_of
from tests.kit.tapes import T0, books, listed, write_tape

SIZED = """
from pm_engine import Buy, Input, Strategy

class Sized(Strategy):
    inputs = {"size": Input(lambda event: 1 / 0, every=60)}

    def on_market(self, ctx):
        size, yes = ctx.inputs["size"], ctx.outcomes[0]
        if size.value and yes.ask and size.value != ctx.state.get("last"):
            ctx.state["last"] = size.value
            yield Buy(yes, price=yes.ask, shares=size.value, reason=f"{size.age:.0f} s old")
"""
SLUG = listed().event.slug


def line(at, value, **more):
    return json.dumps({"at": text_of(T0 + at), "input": "size", "value": value} | more)


@pytest.fixture
def backtest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sized.py").write_text(SIZED)
    (tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "sized.py"')
    recorded = InputRead("sized", "size", None, "99", T0 + 5)
    write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.22)), (5, recorded), (60, books(0.2, 0.22))])

    def run(*lines, **saved_as):
        (tmp_path / "past.jsonl").write_text("\n".join(lines), **saved_as)
        return CliRunner().invoke(app, ["backtest", "--json", "--inputs", "past.jsonl"])

    return run


@pytest.mark.parametrize("whose", [{}, {"event": SLUG}])
def test_each_value_is_seen_from_its_own_time_in_place_of_the_recorded_ones(backtest, whose):
    own = [line(at, value, **whose) for at, value in ((30, 12), (-100, 11), (-200, 10), (61, 13))]
    result = json.loads(backtest(*own, "").stdout)
    seen = [(order["shares"], order["created_at"][14:19], order["reason"]) for order in result["orders"]]
    assert (seen, result["notes"]) == ([("11", "00:00", "100 s old"), ("12", "00:30", "0 s old")], [])


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ("at,value", "line 2: JSON is malformed"),
        (line(0, 1, slug="x"), "line 2: Object contains unknown field `slug`"),
        (line(0, 1).replace("Z", ""), "line 2: at has no time zone"),
        (line(0, 1, input="sise"), "line 2: no strategy has the input 'sise'. Did you mean size?"),
        ('{"at": 46206.25, "input": "size", "value": 1}', "line 2: at is not a Unix time"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(backtest, bad, words):
    result = backtest(line(0, 10), bad)
    assert (result.exit_code, words in result.stderr) == (78, True), result.output


def test_values_for_an_event_that_is_never_listed_are_named_in_a_note(backtest):
    result = backtest(line(0, 10), line(20, 50, event="another"), line(10, 50, event="another"))
    (note,) = json.loads(result.stdout)["notes"]
    assert note.startswith("No strategy was given 2 values of past.jsonl")
    assert note.endswith("'another' (line 2).")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_gives_the_same_result(backtest, encoding):
    lines = (line(10, 11), " ", line(30, 12), "", "")
    saved = backtest(*lines, encoding=encoding, newline="\r\n")
    assert json.loads(saved.stdout)["orders"] == json.loads(backtest(*lines).stdout)["orders"] != []


@pytest.mark.parametrize(
    "at",
    [
        int(T0 + 30),
        T0 + 30,
        f"{T0 + 30:.0f}",
        int(T0 + 30) * 1000,
        int(T0 + 30) * 10**9,
        text_of(T0 + 30).replace("T", " ").replace("Z", "+00:00"),
        text_of(T0 + 30).replace("T", " ").replace("Z", " UTC"),
        text_of(T0 + 30 + 7200).replace("Z", ".000+0200"),
    ],
)
def test_a_time_may_be_spelt_in_several_ways(backtest, at):
    result = backtest(json.dumps({"at": at, "input": "size", "value": 11, "event": None}))
    assert [order["created_at"][11:19] for order in json.loads(result.stdout)["orders"]] == [text_of(T0 + 30)[11:19]]
