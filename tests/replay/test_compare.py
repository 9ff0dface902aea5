"""`compare`: a run beside the backtest of its own recording."""

import csv
import json
import math
import shutil
from collections import Counter

import pytest
import trio
from click.testing import CliRunner

import pm_engine
from pm_engine import RefusedError
from pm_engine.cli import app
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import read_settings
from pm_engine.research.compare.fitting import Evidence, Try, search
from pm_engine.research.compare.timing import Delays
from pm_engine.sim import Script, rewards_world
from tests.kit.live import LIMITS, LiveRig
from tests.kit.rig import wall

ON_TIME = """
import attrs
from pm_engine import Buy, Strategy

@attrs.define
class OnTime(Strategy):
    price: float = 0.40
    order_type: str = "GTC"
    times: int = 1

    def on_tick(self, ctx):
        ctx.state["ticks"] = ticks = ctx.state.get("ticks", 0) + 1
        if ticks % 5 == 0 and ticks <= 5 * self.times:
            yield Buy(ctx.outcomes[0], price=self.price, shares=10, order_type=self.order_type, tag=str(ticks))
"""
SPLITTER = """
from pm_engine import Sell, Split, Strategy

class Splitter(Strategy):
    def on_tick(self, ctx):
        yes = ctx.outcomes[0]
        ctx.state["ticks"] = ticks = ctx.state.get("ticks", 0) + 1
        if ticks == 3:
            yield Split(yes.market, shares=10)
        elif ticks == 38 and yes.sellable:
            yield Sell(yes, price=0.8)
"""


def write_settings(rig, use="on_time.py", more="", **params):
    (rig.folder / "on_time.py").write_text(ON_TIME)
    values = ", ".join(f"{name} = {json.dumps(value)}" for name, value in params.items())
    limits = ", ".join(f"{name} = {value}" for name, value in LIMITS.items())
    rig.config = rig.folder / "pm-engine.toml"
    rig.config.write_text(f'strategy = [{{ use = "{use}", params = {{ {values} }} }}]\nrisk = {{ {limits} }}\n{more}')


def running(rig, **tables):
    return rig.engine(specs=load_strategies(read_settings(rig.config)), **{"history": {"record": True}} | tables)


def slow_down(rig, seconds):
    for method in ("POST", "DELETE"):
        rig.faults.request(method, "/order*", rate=1).delay_request(seconds)


@pytest.fixture
async def rig(tmp_path, nursery):
    """One market, with 100 shares bid at 0.40, and 10 offered at 0.45 and at 0.46."""
    rig = await LiveRig(tmp_path, None).open(nursery, Script())
    rig.outsider.rest(rig.yes_id, "BUY", 0.40, 100)
    rig.offers = [rig.outsider.rest(rig.yes_id, "SELL", price, 10) for price in (0.45, 0.46)]
    write_settings(rig)
    return rig


async def play(rig, seconds=10, **tables):
    async with running(rig, **tables):
        await trio.sleep(seconds)
        assert await rig.stop()


def refusal(rig, **options):
    with pytest.raises(RefusedError) as caught:
        pm_engine.compare(rig.config, **options)
    return str(caught.value)


async def make_markets(tmp_path, nursery, mode, latency):
    rig = await LiveRig(tmp_path, None).open_world(nursery, rewards_world(1, now=wall(), markets=15))
    rig.settings["universe"] = {"tags": ["rewards"]}
    write_settings(rig, "maker")
    slow_down(rig, latency)
    await play(rig, 20, mode=mode)
    return rig


async def test_a_live_makers_latency_is_recovered_and_its_fills_are_those_of_paper(tmp_path, nursery, autojump_clock):
    rig = await make_markets(tmp_path, nursery, "live", latency=0.42)
    found = pm_engine.compare(rig.config)
    run, backtest = found.summary["run"], found.summary["backtest"]
    assert found.suggested == {"latency_ms": 420, "queue": 1, "settlement_seconds": 2, "chain_seconds": 3}
    assert (run["latency"]["median_ms"], run["cancel_latency"]["median_ms"]) == (420, 420)
    assert (backtest["latency"]["median_ms"], found.exact) == (150, False)
    assert run["fills"] == rig.status()["fills"] > 10
    assert [run[key] for key in ("fills", "shares", "profit")] == [
        backtest[key] for key in ("fills", "shares", "profit")
    ]
    assert found.orders["run_profit"].sum() == pytest.approx(float(run["profit"]))
    assert "latency_ms = 420" in repr(found)


async def test_a_paper_run_matches_exactly(tmp_path, nursery, autojump_clock):
    rig = await make_markets(tmp_path, nursery, "paper", latency=0)
    found = pm_engine.compare(rig.config)
    assert found.exact
    assert found.summary["run"] == found.summary["backtest"]
    assert found.summary["same"] == len(found.rows) == rig.query("select count(*) from orders")[0] > 20
    assert (len(found.summary["tries"]), found.summary["first_difference"]) == (1, None)


async def test_a_paper_runs_own_settings_are_found_again_after_they_were_changed(rig, autojump_clock):
    async with running(rig, mode="paper", paper={"latency_ms": 700, "queue": 0.5, "settlement_seconds": 4}):
        await trio.sleep(7)
        rig.outsider.take(rig.yes_id, "SELL", 0.40, 54)
        await trio.sleep(7)
        await rig.stop()
    found = pm_engine.compare(rig.config)
    assert found.best == {"latency_ms": 700, "queue": 0.5, "settlement_seconds": 4, "chain_seconds": 5}
    assert found.suggested == found.best | {"queue": 1}
    assert found.summary["causes"] == {"queue": 1}
    assert found.summary["trust"] == [
        "The latency rests on 1 order, which is too few to trust.",
        "`queue = 0.5` matched better than 1 in 1 market, and worse in 0. That may be chance.",
    ]


@pytest.mark.parametrize("latency", [0.05, 0.4])
async def test_a_twin_does_not_queue_behind_the_live_order_itself(rig, autojump_clock, latency):
    slow_down(rig, latency)
    async with running(rig):
        await trio.sleep(7)
        rig.outsider.take(rig.no_id, "BUY", 0.60, 104)
        await trio.sleep(3)
        await rig.stop()
    (row,) = pm_engine.compare(rig.config).rows
    assert (row["run_filled"], row["backtest_filled"], row["difference"]) == (4, 4, "none")


async def test_a_live_run_whose_split_failed_is_said_to_part_there(tmp_path, nursery, autojump_clock):
    rig = await LiveRig(tmp_path, None).open(nursery, Script())
    write_settings(rig)
    (rig.folder / "on_time.py").write_text(SPLITTER)
    rig.faults.transaction(rate=1).revert()
    rig.outsider.rest(rig.yes_id, "SELL", 0.90, 10)
    await play(rig, 40)
    found = pm_engine.compare(rig.config)
    assert [(row["difference"], row["cause"]) for row in found.rows] == [("only_backtest", "venue")]
    assert found.summary["notes"][0].startswith("1 operation failed, as none does on paper. The first was a split")


async def test_a_twin_finds_what_the_live_order_took_before_it_and_only_once(rig, autojump_clock):
    write_settings(rig, price=0.46, order_type="FAK", times=3)
    slow_down(rig, 0.05)
    await play(rig, 17)
    found = pm_engine.compare(rig.config)
    assert [(row["backtest_fill_price"], row["difference"]) for row in found.rows] == [
        (0.45, "none"),
        (0.46, "none"),
        (None, "none"),
    ]
    assert float(found.summary["run"]["profit"]) == pytest.approx(20 * 0.43 - 9.1)  # at the last midpoint of two sides


@pytest.mark.parametrize(
    ("limit", "difference", "what", "worse_by"),
    [
        (0.45, "rejection", "filled nothing in the run, and 10 at 0.45 in the backtest", None),
        (0.46, "fill_price", "filled 9.782608 at 0.46 in the run, and 10 at 0.45 in the backtest", 0.01),
    ],
)
async def test_a_race_that_only_the_slower_run_lost_is_put_down_to_latency(
    rig, autojump_clock, limit, difference, what, worse_by
):
    write_settings(rig, price=limit, order_type="FAK")
    slow_down(rig, 0.6)
    async with running(rig):
        await trio.sleep(5.3)
        rig.outsider.cancel(rig.offers[0])
        await trio.sleep(4)
        await rig.stop()
    summary = pm_engine.compare(rig.config).summary
    first = summary["first_difference"]
    assert (first["difference"], first["cause"], summary["prices"]["run_worse_by"]) == (difference, "latency", worse_by)
    assert first["what"].endswith(what)
    assert "the run's answer took 600 ms, and the backtest's 150 ms" in first["why"]
    assert [(each["latency_ms"], each["differing"]) for each in summary["tries"]] == [(150, 1), (600, 0)]


async def test_what_only_the_venue_or_the_operator_did_is_named(rig, autojump_clock):
    write_settings(rig, times=2)
    rig.faults.request("POST", "/order").answer(400, {"error": "not enough balance / allowance"})
    async with running(rig):
        await trio.sleep(7)
        rig.drain()
        await trio.sleep(6)
        await rig.stop()
    found = pm_engine.compare(rig.config)
    assert [(row["difference"], row["cause"]) for row in found.rows] == [
        ("rejection", "venue"),
        ("only_backtest", "refusal"),
    ]
    assert "not enough balance" in found.rows[0]["why"]
    assert "the operator's acts" in found.summary["notes"][0]


@pytest.mark.parametrize("mode", ["paper", "live"])
async def test_a_changed_strategy_is_refused_with_the_first_order_that_shows_it(rig, autojump_clock, mode):
    write_settings(rig, times=3)
    await play(rig, 17, mode=mode)
    write_settings(rig, times=3, price=0.39)
    assert "the run placed BUY 10 @ 0.4 GTC, and the backtest BUY 10 @ 0.39 GTC" in refusal(rig)
    restored = CliRunner().invoke(app, ["compare", "-c", rig.config, "-p", "price=0.4", "--json"])
    assert json.loads(restored.stdout)["same"] == 3
    write_settings(rig, "dip")
    assert "the run traded with on_time, but the settings have dip" in refusal(rig)


async def test_only_the_runs_own_recording_will_do(rig, autojump_clock):
    assert "pm-engine.db does not exist" in refusal(rig)
    await play(rig, history={"record": False})
    assert "holds no recording" in refusal(rig)

    await play(rig, data_dir="other")
    assert "do not belong together: the store's runs are from 2030-03-17T17:46:40Z to 2030-03-17T17:46:50Z" in refusal(
        rig
    )
    other = rig.folder / "other"
    assert "recorded nothing in the time" in refusal(rig, store=other, start="2031-01-01")
    pm_engine.backtest(str(rig.folder / "on_time.py"), rig.folder / "history").save(rig.folder / "saved")
    assert "holds a backtest" in refusal(rig, store=rig.folder / "saved")


async def test_runs_that_were_not_recorded_are_left_out_and_said_to_be(rig, autojump_clock):
    write_settings(rig, price=0.45, order_type="FAK", times=3)
    await play(rig, 7, mode="paper", history={"record": False})
    await play(rig, 12, mode="paper")
    found = pm_engine.compare(rig.config)
    assert found.summary["run"]["orders"] == 2
    assert found.summary["first_difference"]["cause"] == "unrecorded_past"
    assert found.summary["notes"][:2] == [
        "Left out: 1 order of the store from outside the time that is compared.",
        "The run had traded before this time, but the backtest starts with no positions and no state.",
    ]


@pytest.mark.parametrize("mode", ["paper", "live"])
async def test_a_run_that_goes_on_or_was_killed_is_compared_as_far_as_it_is_recorded(rig, autojump_clock, mode):
    write_settings(rig, times=2)
    async with running(rig, mode=mode):
        for seconds in (7, 7):
            await trio.sleep(seconds)
            rig.outsider.rest(rig.yes_id, "BUY", 0.30, 5)
        await trio.sleep(2)
        assert pm_engine.compare(rig.config).summary["same"] == 2
    assert pm_engine.compare(rig.config, end="2030-03-17T17:46:48Z").summary["same"] == 1


async def test_the_command_prints_text_or_json_and_writes_the_orders(rig, autojump_clock):
    slow_down(rig, 0.3)
    await play(rig)
    shutil.move(rig.folder / "history", rig.folder / "moved")
    command = ["compare", "-c", rig.config, "--history", rig.folder / "moved"]
    text = CliRunner().invoke(app, [*command, "--orders", rig.folder / "orders.csv"])
    assert (text.exit_code, text.stdout.splitlines()[1]) == (0, "1 of 1 order went the same way in both.")
    with (rig.folder / "orders.csv").open() as file:
        (row,) = csv.DictReader(file)
    (same_row,) = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["orders"]
    assert (float(row["run_answer_ms"]), list(row)) == (same_row["run_answer_ms"], list(same_row))
    assert CliRunner().invoke(app, command[:3]).exit_code == 78


def test_the_search_keeps_a_value_only_if_fewer_orders_differ():
    differing = {(1, 100): 9, (0.5, 100): 4, (0, 100): 4, (0.5, 200): 4, (0.5, 50): 3}

    def attempt(values):
        return Try(values, Counter(market=differing[values["queue"], values["latency_ms"]]), pairs=20)

    assert search(attempt({"queue": 1, "latency_ms": 100}), attempt, any_rested=True).values == {
        "queue": 0.5,
        "latency_ms": 50,
    }


@pytest.mark.parametrize(("better", "worse", "trusted"), [(5, 0, False), (6, 0, True), (9, 2, False), (15, 5, True)])
def test_a_searched_value_is_trusted_only_if_it_wins_in_more_markets_than_chance_gives(better, worse, trusted):
    assert Evidence("queue", 1, 0, better, worse).is_more_than_chance == trusted


@pytest.mark.parametrize("count", [6, 10, 17, 40, 300])
def test_the_interval_of_a_median_holds_the_true_one_nineteen_times_in_twenty(count):
    low, high = Delays.of(range(count)).median_interval
    chance = sum(math.comb(count, below) for below in range(low + 1, high + 1)) / 2**count
    assert 0.95 <= chance < 0.999
