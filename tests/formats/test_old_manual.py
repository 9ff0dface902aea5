"""What a reader of 0.1.0's manual wrote still works. manual.tar.xz has its pages, examples and strategies."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import chdir, suppress

import attrs
import click
import msgspec
import pytest
import tomlkit

from pm_engine import Market, OrderView
from pm_engine.cli import app
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings import Settings, StrategyTable
from pm_engine.config.settings_file import read_settings
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.strategy import Context, Outcome
from pm_engine.history import History
from pm_engine.testing import Sandbox
from tests.formats import interface
from tests.formats.fixtures import RELEASES, as_far_as, unpack_named
from tests.formats.python_names import python_names
from tests.kit.manual import blocks, save_files
from tests.kit.process import until

RELEASE = RELEASES / "0.1.0"
BUILT_INS = {
    "basket": "Basket",
    "dip": "BuyTheDip",
    "harvester": "Harvester",
    "patient": "PatientBidder",
    "quoter": "Quoter",
}


@pytest.fixture
def manual(tmp_path):
    shutil.unpack_archive(RELEASE / "manual.tar.xz", tmp_path / "manual")
    return tmp_path / "manual"


def first_cells(text):
    """The names in the first column of the tables in `text`."""
    cells = re.findall(r"(?m)^\| (`[^|]*)\|", text)
    return {name for cell in cells for name in re.findall(r"`([\w.]+)[^`]*`", cell)}


def passage(page, start):
    """From `start` to the next empty line."""
    return page.read_text().partition(start)[2].partition("\n\n")[0]


def test_the_tests_of_its_guide_its_starter_and_its_strategies_pass(manual):
    save_files(manual / "docs/strategies.md", manual)
    for name in ("starter.py", "test_starter.py"):
        (manual / f"pm_engine/starter/{name}.template").rename(manual / name)
    shutil.rmtree(manual / "pm_engine")  # or it would hide the installed package
    (manual / "strategies/__init__.py").touch()  # or today's folder of that name could be found first
    result = subprocess.run([sys.executable, "-m", "pytest"], cwd=manual, capture_output=True, text=True, check=False)
    assert (result.returncode, "17 passed" in result.stdout) == (0, True), result.stdout


def test_the_strategy_of_its_readme_buys_and_offers(manual):
    save_files(manual / "README.md", manual)
    box = Sandbox(runpy.run_path(manual / "cheap.py")["Cheap"]())
    box.quote(box.yes(), bid=0.24, ask=0.25)
    box.wait(5)
    assert [(order.side, order.price, order.shares) for order in box.orders] == [("BUY", 0.25, 20), ("SELL", 0.3, 20)]


def test_every_settings_example_loads(manual):
    pages = [manual / "README.md", *(manual / "docs").iterdir()]
    examples = [block for page in pages for block in blocks(page, "toml")]
    examples.append((manual / "pm_engine/starter/pm-engine.toml.template").read_text())
    for page in pages:
        save_files(page, manual)
    (manual / "pm_engine/starter/starter.py.template").rename(manual / "starter.py")
    assert len(examples) == 9
    for example in examples:
        (config := manual / "example.toml").write_text(example)
        assert load_strategies(read_settings(config))


@pytest.mark.parametrize("name", BUILT_INS)
def test_a_built_in_takes_every_parameter_that_it_had(manual, name):
    old = runpy.run_path(manual / f"strategies/{name}.py")[BUILT_INS[name]]()
    params = attrs.asdict(old, filter=lambda field, value: field.init and value is not None)
    (config := manual / "example.toml").write_text(tomlkit.dumps({"strategy": [{"use": name, "params": params}]}))
    [spec] = load_strategies(read_settings(config))
    assert params
    assert as_far_as(params, attrs.asdict(spec.make())) == params


def test_every_setting_and_alert_code_is_still_known(manual):
    tables = {field.name: field.type for field in msgspec.structs.fields(Settings)} | {"strategy": StrategyTable}
    known = set(tables)
    for table, kind in tables.items():
        for key in getattr(kind, "__struct_fields__", ()):
            known |= {key, f"{table}.{key}"}
    keys = {name for name in first_cells((manual / "docs/settings.md").read_text()) if name.islower()}
    assert (len(keys), keys - known) == (40, set())

    codes = {name for name in first_cells((manual / "docs/runbook.md").read_text()) if name.islower()}
    assert (len(codes), codes - set(AlertCode)) == (36, set())


def test_a_hook_can_read_every_name_that_the_guide_gave(manual):
    guide = manual / "docs/strategies.md"
    of_markets, _, of_orders = passage(guide, "A market has").partition("An order has")
    for kind, names in {
        Context: first_cells(passage(guide, "| `ctx.` |")),
        Outcome: first_cells(passage(guide, "| `outcome.` |")),
        Market: set(re.findall(r"`(\w+)`", of_markets)) - {"low", "high", "unit"},
        OrderView: set(re.findall(r"`(\w+)`", of_orders)),
    }.items():
        assert len(names) > 5
        assert names - set(dir(kind)) == set()


def test_its_python_names_take_the_same_arguments(manual):
    assert set((RELEASE / "python-names.txt").read_text().splitlines()) - set(python_names(manual)) == set()


async def test_its_simulator_example_runs_once_its_import_is_changed(manual, nursery):
    [example] = blocks(manual / "docs/simulator.md", "python")
    setup = example.replace("adapters.sim", "pm_engine.sim").partition("\n...\n")[0]
    setup = re.sub(r"(?m)^link = .*", "", setup)  # the second of two ways to serve it
    names = {"time": time}
    exec(f"async def example(nursery):\n{textwrap.indent(setup, '    ')}\n    return world, yes", names)
    world, yes = await names["example"](nursery)
    assert world.book(yes)["asks"] == [{"price": "0.4", "size": "10"}]


def test_every_command_line_that_it_showed_is_understood(manual):
    pages = [manual / "README.md", *(manual / "docs").iterdir()]
    lines = [line.strip() for page in pages for block in blocks(page, "sh") for line in block.splitlines()]
    examples = [shlex.split(line, comments=True)[1:] for line in lines if re.fullmatch(r"pm-engine [^[]*", line)]
    assert len(examples) > 20
    with chdir(manual):
        for words in examples:
            if words[0] == "import":
                for name in filter(re.compile(r"\.").search, words):
                    (manual / name).touch()
            parse(app, words)


def parse(command, words):
    """Raises click's error for a line that it would refuse, and runs nothing."""
    if isinstance(command, click.Group) and words and not words[0].startswith("-"):
        parse(command.get_command(click.Context(command), words[0]), words[1:])
    else:
        command.make_context("pm-engine", words)


def test_its_example_queries_an_old_history(manual, tmp_path):
    folder = unpack_named("0.1.0/history-finished-long", tmp_path).folder
    [example] = blocks(manual / "docs/queries.md", "python")
    history = History(folder / "history")
    slug = next(market.slug for market in history.markets() if list(history.trades(market.slug)))
    example = example.replace("will-it-rain", slug).replace("2026-07-03", "2030-03-17")
    (folder / "example.py").write_text(example.replace("2026-07-04", "2030-03-18"))
    with chdir(folder):
        names = runpy.run_path("example.py")
    assert 0 < names["candle"].close < 1
    assert names["page"].rows


def test_its_commands_options_routes_json_fields_and_metrics_are_all_still_there(tmp_path):
    missing = set((RELEASE / "interface.txt").read_text().splitlines()) - set(interface.commands())
    missing -= set(interface.history_answers(RELEASE / "history-finished-long.tar.xz", tmp_path / "history"))

    def all_were_shown():
        missing.difference_update(shown())
        return not missing

    store = RELEASE / "store-paper-operator-short.tar.xz"
    with interface.engine_on(store, tmp_path / "store") as shown, suppress(AssertionError):
        until(all_were_shown, seconds=30)  # some fields wait for the first books
    assert missing == set()
