"""Each strategy is listed with whether it trades or why it does not."""

import itertools
import re
from pathlib import Path

import pytest
import trio

from pm_engine import Input, Strategy
from pm_engine.adapters import operator
from pm_engine.adapters.metrics.families import families
from pm_engine.app import wiring, worker
from pm_engine.engine.records.instructions import PauseStrategy, ResumeStrategy
from pm_engine.engine.records.refusals import Reason
from pm_engine.formatting.display import describe_status
from pm_engine.report import render_report
from tests.kit.public_venue import PublicVenue
from tests.kit.rig import BuyOnce, Idle, Rig
from tests.kit.seven import EVENTS, Broken, seven, spec
from tests.kit.tapes import backtest, books, listed, write_tape


@pytest.fixture
def rig(tmp_path, nursery):
    return Rig(tmp_path, PublicVenue(nursery, EVENTS))


def own(rig, field):
    return {name: status[field] for name, status in rig.status()["strategy_status"].items()}


async def test_the_log_expects_no_orders_of_a_strategy_with_no_hooks_as_the_recorder_is(autojump_clock, rig, log):
    class Watcher(Strategy):
        def on_market(self, ctx):
            pass

    async with rig.engine(specs=[spec("recorder", Strategy()), spec("watcher", Watcher())]):
        await trio.sleep(70)
    assert [line.split()[1] for line in log if "Yields nothing" in line] == ["watcher"]


@pytest.mark.parametrize("shards", [1, 2])
async def test_seven_strategies_each_have_their_reason_in_status_the_log_and_the_report(
    autojump_clock, rig, log, shards
):
    idle = {"nowhere": "tags_match_nothing", "tiny": "budget", "broken": "failed", "silent": "yields_nothing"}
    async with rig.engine(specs=seven(), shards=shards):
        await trio.sleep(20)
        assert own(rig, "standing") == {"taker": "trading", "bidder": "trading", "picky": "skips", **idle}
        assert list(own(rig, "events").values()) == [1, 1, 0, 1, 1, 4, 4]
        funnels, pooled = own(rig, "funnel"), rig.status()["funnel"]
        assert own(rig, "last_minute")["tiny"]["budget"] == funnels["tiny"]["budget"] == pooled["budget"] > 0
        assert pooled == {line: sum(each.get(line, 0) for each in funnels.values()) for line in pooled}
        assert (funnels["taker"]["admitted"], own(rig, "exposure")["bidder"]) == (1, "3")

        await trio.sleep(70)  # in which no price moves
        assert own(rig, "standing") == {"taker": "not_called", "bidder": "resting", "picky": "not_called", **idle}
        assert not any(own(rig, "last_minute").values())
        assert own(rig, "funnel") == funnels
        printed = "\n".join(describe_status(rig.status()))
        assert await rig.stop()

    assert own(rig, "standing") == {"taker": "trading", "bidder": "trading", "picky": "skips", **idle}
    report = render_report(rig.file.data_dir).replace("&#34;", '"')
    for text in (printed, "\n".join(log), report):
        assert re.search(r'(?s)nowhere.{0,90}No event of the universe passes its filter tags = \["cricket"\]', text)
        assert re.search(r"(?s)tiny.{0,90}Only \$1.00 of its budget of \$1.00 is left.*Raise its budget", text)
    assert sum(line.startswith("strategy  tiny") for line in log) == 1
    assert "<b>no luck" not in report


class Choosy(BuyOnce):
    def select(self, events):
        return []


def unreachable():
    raise OSError("no forecast today")


class Waiting(Strategy):
    inputs = {"forecast": Input(unreachable, every=60)}

    def on_market(self, ctx):
        pass


@pytest.mark.parametrize(
    ("strategy", "tables", "standing", "words"),
    [
        (spec("s", BuyOnce(), "event-z"), {}, "slugs_match_nothing", 'slug_contains = ["event-z"]'),
        (spec("s", BuyOnce(), "event-a", tags=["x"]), {}, "tags_match_nothing", 'tags = ["x"]'),
        (spec("s", BuyOnce()), {"universe": {"slug_contains": ["zzz"]}}, "empty_universe", "[universe]"),
        (spec("s", Choosy()), {}, "selects_nothing", "Its select"),
        (spec("s", BuyOnce()), {"risk": {"max_order": 2}}, "refused", "$4.20 would pass the limit of $2.00"),
        (spec("s", Idle(), budget=500_000), {}, "budget", "Only $0.50"),
        (spec("s", Waiting()), {}, "input_missing", "forecast"),
    ],
)
async def test_a_lasting_reason_is_named_and_stays(autojump_clock, rig, strategy, tables, standing, words):
    async with rig.engine(specs=[strategy], **tables):
        await trio.sleep(80)
        (status,) = rig.status()["strategy_status"].values()
    assert (status["standing"], status["blocked"]) == (standing, True)
    assert words in status["text"]


async def test_a_halt_is_the_reason_only_while_it_holds(autojump_clock, rig):
    async with rig.engine(specs=[spec("s", BuyOnce(0.30))]):
        rig.drain()
        await trio.sleep(10)
        assert own(rig, "standing") == {"s": "halted"}
        assert own(rig, "funnel")["s"]["halted"] > 0
        rig.resume()
        assert rig.core.snapshot.counters().strategies[0].diagnosis.standing == "warming_up"
        await trio.sleep(10)
        assert own(rig, "standing") == {"s": "trading"}


@pytest.mark.parametrize("shards", [1, 2])
async def test_resuming_one_strategy_forgives_it_alone(autojump_clock, rig, shards):
    class Once(Strategy):
        def on_tick(self, ctx):
            if not ctx.state:
                ctx.state["raised"] = True
                raise ValueError

    async with rig.engine(specs=[spec("one", Once()), spec("two", Once())], shards=shards):
        await trio.sleep(10)
        act = await rig.controls.act(ResumeStrategy("one"), "a test")
        await trio.sleep(10)
        assert act.result == "The failure of one in 4 events is forgiven, so it may buy there again."
        assert (own(rig, "standing"), own(rig, "errors")) == (
            {"one": "yields_nothing", "two": "failed"},
            {"one": 4, "two": 4},
        )


@pytest.mark.parametrize("shards", [1, 2])
async def test_hook_times_are_by_strategy_and_outlive_a_worker(autojump_clock, rig, monkeypatch, shards):
    for module in (wiring, worker):
        monkeypatch.setattr(module, "perf_counter", itertools.count(step=0.25).__next__)
    async with rig.engine(specs=[spec("ticker", Idle()), spec("broken", Broken())], shards=shards):
        await trio.sleep(10)
        (before,) = rig.controls.health().strategies[0].hooks
        for each in list(rig.workers):
            each.cancel()
        await trio.sleep(2)
        await rig.controls.act(PauseStrategy("ticker"), "a test")
        health = rig.controls.health()
    (ticks,), (looks,) = (status.hooks for status in health.strategies)
    assert ticks.calls >= before.calls > 0
    samples = {(each.name, *each.labels.values()): each.value for f in families(health, "paper") for each in f.samples}
    assert samples["pm_engine_hook_seconds_sum", "ticker", "on_tick"] == ticks.calls * 0.25
    assert samples["pm_engine_hook_worst_seconds", "broken", "on_market"] == 0.25
    assert samples["pm_engine_strategy_errors_total", "broken"] == looks.calls
    assert [samples["pm_engine_strategy_paused", name] for name in ("ticker", "broken")] == [1, 0]


async def test_the_strategies_curves_add_up_to_that_of_the_account(autojump_clock, rig):
    specs = [spec("one", BuyOnce(), "event-a"), spec("two", BuyOnce(), "event-b")]
    async with rig.engine(specs=specs):
        for token, bid in (("yesa", 0.45), ("yesb", 0.35), ("yesa", 0.50)):
            await trio.sleep(5)
            rig.venue.quote(token, bid, bid + 0.02)
        await trio.sleep(5)
    of = "(select profit from strategy_samples where strategy = '{}' and at <= samples.at order by at desc limit 1)"
    rows = rig.query(f"select realized + unrealized, {of.format('one')}, {of.format('two')} from samples")
    assert all(whole == one + two for whole, one, two in rows)
    assert rows[-1][1] > 0 > rows[-1][2]


def test_a_backtest_with_a_gap_gives_each_reason_over_all_of_it_and_times_nothing(tmp_path):
    (tmp_path / "buyer.py").write_text(
        "from pm_engine import Buy, Strategy\n"
        "class Buyer(Strategy):\n"
        "    def on_market(self, ctx):\n"
        "        for outcome in ctx.changed:\n"
        "            if outcome.name == 'Yes' and outcome.ask == 0.42 and not outcome.held:\n"
        "                yield Buy(outcome, price=0.42, shares=10)\n"
    )
    write_tape(tmp_path, [(0, listed()), (1, books(0.40, 0.42)), (9, books(0.50, 0.52))], "first")
    write_tape(tmp_path, [(90_000, listed()), (90_001, books(0.50, 0.52)), (90_009, books(0.51, 0.53))], "second")
    tables = {"tiny": {"budget": 1}, "nowhere": {"slug_contains": ["zzz"]}, "buyer": {}}
    result = backtest(tmp_path, *({"use": "buyer.py:Buyer", "name": name, **table} for name, table in tables.items()))
    statuses = result["strategy_status"]
    assert [status["standing"] for status in statuses.values()] == ["budget", "slugs_match_nothing", "trading"]
    assert (
        sum(status["funnel"].get("evaluations", 0) for status in statuses.values()) == result["funnel"]["evaluations"]
    )
    assert not any(status["hooks"] for status in statuses.values())
    assert "nowhere: Filter matches nothing" in "\n".join(describe_status(result))


def test_the_page_has_words_for_every_refusal():
    script = (Path(operator.__file__).with_name("page") / "panels/funnel.js").read_text()
    assert set(re.findall(r'^  (\w+): "', script, re.MULTILINE)) == set(Reason)
