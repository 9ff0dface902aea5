import asyncio
import dataclasses
import html
import json
import logging
import os
import pickle
import re
import subprocess
import sys
import tempfile
import traceback
from datetime import UTC, datetime

import attrs
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pm_engine
from pm_engine import Buy, Input, Note, RefusedError, Sell, Strategy
from pm_engine.cli import app
from pm_engine.research.setup import Setup
from pm_engine.strategies.dip import BuyTheDip
from pm_engine.testing import START
from tests.kit.tapes import T0, books, listed, random_walk, write_tape

FRAMES = ("fills", "ledger", "orders", "positions", "equity", "notes", "events")
SLUG = listed().event.slug


@attrs.define
class Cheap(Strategy):
    shares: float = 10

    def on_market(self, ctx):
        yes = ctx.outcomes[0]
        if yes.ask and not ctx.state.get("bought"):
            ctx.state["bought"] = True
            yield Note(yes, fair=0.5)
            yield Buy(yes, price=yes.ask, shares=self.shares)
            yield Buy(yes, price=0.05, shares=20, tag="low")
        elif yes.bid == 0.3 and yes.sellable == self.shares:
            yield Sell(yes, price=0.3, shares=5)


class Still(Strategy):
    def on_market(self, ctx):
        pass


class Sized(Strategy):
    inputs = {"size": Input(lambda event: 1 / 0, every=60)}

    def on_input(self, ctx, name, value):
        yield Buy(ctx.outcomes[0], price=0.22, shares=value)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Ten shares are bought at 0.22, five are sold at 0.30, and the last bid is 0.10."""
    monkeypatch.chdir(tmp_path)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    prices = [(0, books(0.2, 0.22)), (40, books(0.3, 0.32)), (50, books(0.1, 0.12)), (60, books(0.1, 0.12))]
    write_tape(tmp_path, [(0, listed()), *prices])
    yield tmp_path
    assert list(scratch.iterdir()) == []


def command(*words):
    return CliRunner().invoke(app, ["backtest", *words])


def test_the_frames_tell_what_happened():
    result = pm_engine.backtest(Cheap(), "history", paper={"cash": 100, "latency_ms": 250})
    assert (result.profit, result.max_drawdown, result.win_rate, result.capital) == (-0.2, 1, 0, 2.2)
    fills = result.fills[["side", "price", "shares", "cash_flow", "realized"]]
    assert fills.to_numpy().tolist() == [["BUY", 0.22, 10, -2.2, 0], ["SELL", 0.3, 5, 1.5, 0.4]]
    assert list((result.fills["time"] - START).dt.total_seconds()) == [0.25, 40.25]
    orders = result.orders[["price", "shares", "filled", "state"]]
    assert orders.to_numpy().tolist() == [[0.22, 10, 10, "FILLED"], [0.05, 20, 0, "CANCELLED"], [0.3, 5, 5, "FILLED"]]
    held = result.positions[["outcome", "bought", "entry_price", "shares", "realized", "unrealized", "profit"]]
    assert held.to_numpy().tolist() == [["Yes", 10, 0.22, 5, 0.4, -0.6, -0.2]]
    assert result.positions["closed"].isna().all()
    equity = result.equity
    assert (equity["equity"].iloc[0], equity["equity"].iloc[-1], equity["drawdown"].max()) == (100, 99.8, 1)
    assert equity["time"].is_monotonic_increasing
    assert result.notes[["name", "value"]].to_numpy().tolist() == [["fair", 0.5]]
    assert list(result.events["profit"]) == [-0.2]
    assert "Profit -$0.20" in repr(result)


def test_frames_have_floats_and_utc_times_even_when_they_are_empty():
    full, empty = pm_engine.backtest(Cheap()), pm_engine.backtest(Still())
    assert (empty.profit, len(empty.fills), len(empty.orders), len(empty.positions), len(empty.notes)) == (0,) * 5
    for name in FRAMES:
        kinds = dict(getattr(full, name).dtypes)
        assert dict(getattr(empty, name).dtypes) == kinds
        assert set(map(str, kinds.values())) <= {"float64", "str", "bool", "datetime64[us, UTC]"}


@pytest.mark.parametrize("seed", range(2))
def test_python_and_the_command_agree_and_the_frames_add_up(folder, seed):
    write_tape(folder, [(0, listed(3)), *random_walk(seed, 0, 100)])
    printed = json.loads(command("--strategy", "dip", "-p", "cash=7", "-p", "paper.latency_ms=0", "--json").stdout)
    result = pm_engine.backtest(BuyTheDip(cash=7), paper={"latency_ms": np.int64(0)})
    assert result.summary == printed
    assert len(result.fills) == printed["fills"] > 0
    totals = result.positions["profit"].sum(), result.events["profit"].sum(), result.equity["profit"].iloc[-1]
    assert totals == pytest.approx((result.profit,) * 3)
    assert result.orders["filled"].sum() == pytest.approx(result.fills["shares"].sum())


def test_the_result_shows_and_saves_its_report_and_needs_no_folder(folder):
    result = pickle.loads(pickle.dumps(pm_engine.backtest(Cheap())))
    result.write_report("python.html")
    result.save("saved")
    assert CliRunner().invoke(app, ["report", "--store", "saved"]).exit_code == 0
    page, shown = (folder / "report.html").read_text(), result._repr_html_()
    assert page == (folder / "python.html").read_text() == html.unescape(re.search('srcdoc="(.*?)"', shown, re.S)[1])
    assert "<style" not in shown
    with pytest.raises(RefusedError, match="new folder"):
        result.save("saved")


def test_it_runs_inside_an_event_loop_and_leaves_the_object_and_logging_as_they_were(capsys):
    class Counting(Strategy):
        calls = 0

        def on_market(self, ctx):
            self.calls += 1
            logging.info("call %d", self.calls)

    async def cell():
        return pm_engine.backtest(strategy, start=START.date(), end=pd.Timestamp(T0 + 45, unit="s", tz="UTC"))

    strategy, level = Counting(), logging.getLogger().level
    assert asyncio.run(cell()).end == datetime.fromtimestamp(T0 + 45, UTC)
    assert (strategy.calls, logging.getLogger().level) == (0, level)
    assert "call 2" in capsys.readouterr().err


def test_the_tables_take_effect_and_the_result_tells_why_nothing_traded():
    limited = pm_engine.backtest(Cheap(), risk={"max_order": 0.5})
    assert (len(limited.fills), limited.funnel["max_order"]) == (0, 2)
    elsewhere = pm_engine.backtest(Cheap(), universe={"tags": ["sports"]})
    assert (len(elsewhere.fills), "matches [universe]" in elsewhere.remarks[0]) == (0, True)
    assert 'srcdoc="' in pm_engine.backtest(Cheap()).plot("yes-0", START)._repr_html_()


def test_several_strategies_share_one_account(folder):
    class Second(Strategy):
        def on_market(self, ctx):
            if (yes := ctx.outcomes[2]).ask and not yes.held and not yes.orders:
                yield Buy(yes, price=yes.ask, shares=20)

    write_tape(folder, [(0, listed(2)), (0, books(0.2, 0.22)), (0, books(0.4, 0.42, 1)), (9, books(0.2, 0.22))])
    named = {"first": {"use": Cheap, "params": {"shares": 15}}, "second": Second()}
    for strategies, names in ((named, ["first", "second"]), ([Cheap(15), Second], ["Cheap", "Second"])):
        bought = pm_engine.backtest(strategies).positions.set_index("strategy")["bought"]
        assert bought.to_dict() == dict(zip(names, (15, 20), strict=True))


class Faulty(Strategy):
    def on_market(self, ctx):
        if ctx.outcomes[0].bid == 0.3:
            self.think()

    def think(self):
        raise ValueError("no idea")


class Choosy(Still):
    def select(self, events):
        raise ValueError("no idea")


@pytest.mark.parametrize(
    ("strategy", "function", "said"), [(Faulty, "think", "on_market"), (Choosy, "select", "select")]
)
def test_a_strategy_s_exception_is_raised_with_its_traceback_and_its_time(strategy, function, said):
    with pytest.raises(ValueError, match="no idea") as caught:
        pm_engine.backtest(strategy())
    assert traceback.extract_tb(caught.tb)[-1].name == function
    assert re.match(rf"{strategy.__name__} raised this in {said}.*{START:%F}T", caught.value.__notes__[0])
    with pytest.warns(RuntimeWarning, match="no idea"):
        assert "no idea" in repr(pm_engine.backtest(strategy(), strict=False))


LONG = [
    {"at": pd.Timestamp(T0 + 20, unit="s", tz="UTC"), "input": "size", "event": SLUG, "value": np.int64(12)},
    {"at": pd.Timestamp(T0 + 10, unit="s", tz="UTC"), "input": "size", "event": None, "value": 11},
]
WIDE = pd.DataFrame({"size": [11, np.nan, 12]}, pd.date_range(START, periods=5, freq="5s")[2:])


@pytest.mark.parametrize("inputs", [LONG, pd.DataFrame(LONG), pd.DataFrame(LONG).set_index("at"), WIDE])
def test_inputs_may_be_rows_or_a_frame(inputs):
    orders = pm_engine.backtest(Sized(), inputs=inputs).orders
    assert list(zip((orders["time"] - START).dt.seconds, orders["shares"], strict=True)) == [(10, 11), (20, 12)]


class Misspelt(Strategy):
    def on_markt(self, ctx):
        pass


@pytest.mark.parametrize(
    ("strategy", "options", "said"),
    [
        (Cheap(), {"paper": {"latency": 5}}, "paper.latency is not a setting. Did you mean latency_ms?"),
        (Cheap(), {"risk": {"max_order": -1}}, "risk.max_order has a wrong value"),
        (Cheap(), {"risk": 5}, "risk must be a dict"),
        (Cheap(), {"papers": {}}, "Did you mean paper?"),
        (Cheap(), {"max_order": 5}, 'Give it as risk={"max_order": ...}'),
        (Cheap(), {"history": "elsewhere"}, "elsewhere holds no history"),
        (Cheap(), {"start": "2000-01-01T10:00"}, "start has no time zone"),
        (Cheap(), {"end": "2000-01-01"}, "nothing from start to end. It covers"),
        (Sized(), {"inputs": [*LONG, LONG[0] | {"event": "typo"}]}, "inputs, row 2: the history lists no event"),
        (Sized(), {"inputs": WIDE.tz_localize(None)}, "inputs, row 0: at has no time zone"),
        (Sized(), {"inputs": [LONG[0] | {"value": object()}]}, "JSON cannot hold"),
        (Sized(), {"inputs": {"size": 1}}, "inputs must be a file's path"),
        (Misspelt(), {}, "Did you mean on_market?"),
        (5, {}, "is not a strategy"),
        ([], {}, "no strategy to run"),
        ([Cheap(), Cheap(20)], {}, "2 strategies are called Cheap"),
        ({"use": Cheap, "params": {"share": 1}}, {}, "the parameter share is not a field of Cheap"),
    ],
)
def test_what_cannot_be_used_is_refused_with_its_cause(strategy, options, said):
    with pytest.raises(RefusedError, match=re.escape(said)):
        pm_engine.backtest(strategy, **options)


@dataclasses.dataclass
class Declared(Still):
    size: int = 1
    other: int = 1

    def __post_init__(self):
        self.double = 2 * self.size


class Constructed(Still):
    def __init__(self, size, other):
        self.size, self.other, self.double = size, other, 2 * size


class Bare(Still):
    size, other = 1, 7
    double = property(lambda self: 2 * self.size)


@pytest.mark.parametrize("strategy", [Declared(1, 7), Constructed(1, 7), Bare()])
def test_an_object_is_made_again_with_other_parameters(strategy):
    setup = Setup.of(strategy, "history")
    made = setup.with_values({"size": 3}).specs()[0].make()
    assert (made.size, made.other, made.double, setup.specs()[0].make().size) == (3, 7, 6, 1)
    with pytest.raises(RefusedError, match="Did you mean size"):
        setup.with_values({"sise": 3})


def test_an_object_whose_arguments_cannot_be_told_is_never_made_again_wrongly():
    class Scaled(Still):
        def __init__(self, size, other=1):
            self.size, self.other = 2 * size, other

    with pytest.raises(RefusedError, match="Give the class in place of the object"):
        Setup.of(Scaled(1), "history").with_values({"other": 3})


SCRIPT = """
import dataclasses, pickle, sys
from pm_engine import Buy, Strategy
from pm_engine.research.setup import Setup

@dataclasses.dataclass
class Memory:
    ask: float

class Once(Strategy):
    def on_market(self, ctx):
        if not ctx.state:
            ctx.state["seen"] = Memory(ctx.outcomes[0].ask)
            yield Buy(ctx.outcomes[0], price=0.22, shares=10)

sys.stdout.buffer.write(pickle.dumps(Setup.of(Once(), "history")))
assert "pandas" not in sys.modules
"""


def test_a_script_s_class_runs_in_another_process_with_the_classes_of_its_state(folder, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "Memory", None, raising=False)
    monkeypatch.setattr(sys.modules["__main__"], "Once", None, raising=False)
    sent = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True, env=os.environ).stdout
    assert pm_engine.backtest(pickle.loads(sent).specs()[0].make()).profit == -1.2


def test_importing_the_package_loads_no_research():
    code = "import sys, pm_engine; print([name for name in sys.modules if 'research' in name or name == 'pandas'])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


FILE = "from tests.replay.test_python import Cheap\nclass Mine(Cheap): pass"


def bought(result):
    assert result.exit_code == 0, result.output
    return [
        (order["strategy"], order["shares"]) for order in json.loads(result.stdout)["orders"] if order["filled"] != "0"
    ][:1]


def test_the_command_needs_no_settings_file_and_obeys_one_that_is_there(folder):
    (folder / "mine.py").write_text(FILE)
    assert bought(command("--strategy", "mine.py", "--param", "shares=12", "--json")) == [("mine", "12")]
    (folder / "pm-engine.toml").write_text('[risk]\nmax_order = 2.5\n[[strategy]]\nuse = "dip"')
    assert bought(command("--strategy", "mine.py", "--param", "shares=12", "--json")) == []
    (folder / "pm-engine.toml").write_text(
        '[[strategy]]\nuse = "quoter"\n[[strategy]]\nuse = "mine.py"\nname = "own"\nparams = { shares = 13 }'
    )
    for name in ("own", "./mine.py"):
        result = command("--strategy", name, "--json")
        assert (bought(result), list(json.loads(result.stdout)["strategies"])) == ([("own", "13")], ["own"])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((), "as in --strategy harvester"),
        (("--strategy", "harvestor"), "--strategy names no built-in strategy"),
        (("--strategy", "gone.py"), "gone.py, which does not exist"),
        (("--strategy", "dip", "-p", "cahs=5"), "--param cahs is not a field of BuyTheDip. Did you mean cash?"),
        (("--strategy", "dip", "-p", "cash=5,10"), "--param cash has a wrong value"),
        (("--strategy", "dip", "-p", "cash"), "malformed or repeated"),
        (("--strategy", "dip", "-c", "other.toml"), "other.toml: no such file"),
    ],
)
def test_the_command_refuses_what_it_cannot_use(words, said):
    result = command(*words)
    assert (result.exit_code, said in result.stderr) == (78, True), result.output
