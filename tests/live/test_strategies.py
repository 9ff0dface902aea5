"""The strategy API through the whole lifecycle."""

import itertools
import time

import attrs
import pytest
import trio

from pm_engine import Buy, Input, Stop, Strategy, Together
from pm_engine.commands.demo import demo_settings
from pm_engine.commands.explain import explain
from pm_engine.commands.sim import venue_table
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import read_settings
from pm_engine.sim import Script, generated, serve_in_memory
from tests.kit.rig import BuyOnce, wall


async def test_legs_leave_in_one_batch_even_in_a_crowd(autojump_clock, make_rig):
    rig = await make_rig(Script(markets=5))
    batches = rig.faults.request("POST", "/orders", rate=1).delay_reply(0)
    async with rig.running():
        crowd = [Buy(rig.yes, price=0.01, shares=5, tag=number) for number in range(12)]
        legs = [Buy(rig.outcome(market.no), price=0.02, shares=5) for market in rig.world.markets]
        rig.remote.todo += [*crowd, Together(*legs)]
        await trio.sleep(2)
    assert len(rig.wallet.open_orders) == 17
    assert [request.body.count(b'"makerAmount":"100000"') for request in batches.caught] in ([5, 0], [0, 5])


@pytest.mark.parametrize(("gamma_lag", "within"), [(0, 1), (2, 5)])
async def test_a_new_listing_reaches_strategies_with_its_whole_event_and_no_full_pass(
    autojump_clock, rig, gamma_lag, within
):
    async with rig.running(BuyOnce(price=0.30)):
        passes = rig.faults.request("GET", "/gamma/events/keyset", rate=1).delay_reply(0)
        (other,) = rig.world.list_event(Script(), tags=("sports",))
        markets = rig.world.list_event(Script(markets=3, neg_risk=True, prices=(0.2, 0.5, 0.3)), gamma_lag=gamma_lag)
        rig.outsider.rest(markets[0].yes, "SELL", 0.40, 10)
        await trio.sleep(within)

        assert [rig.outcome(market.yes).rank for market in markets] == [3, 1, 2]
        assert (len(rig.outcome(markets[0].yes).orders), rig.outcome(other.yes)) == (1, None)
        assert all("id" in request.query for request in passes.caught)


async def test_a_listing_is_not_undone_by_a_pass_that_began_before_it(autojump_clock, rig):
    async with rig.running(universe={"refresh_seconds": 5}):
        rig.faults.request("GET", "/gamma/events/keyset").delay_reply(4)
        await trio.sleep(4.5)
        (market,) = rig.world.list_event(Script())
        await trio.sleep(5)
        assert rig.outcome(market.yes)


async def test_under_endless_slow_market_data_a_stop_is_served_within_a_tick(autojump_clock, make_rig):
    class Slow(BuyOnce):
        def on_market(self, ctx):
            autojump_clock.jump(0.05)
            return super().on_market(ctx) if not ctx.state and ctx.outcomes[0].token_id == rig.yes_id else None

        def on_position(self, ctx, outcome):
            ctx.state["bought"] = True
            yield Stop(outcome, below=0.35)

    async def flood():
        for size in itertools.count(5):
            for market in rig.world.markets[1:]:
                rig.outsider.rest(market.yes, "BUY", 0.10, size)
            await trio.sleep(0.5)

    rig = await make_rig(*[Script()] * 60)
    rig.outsider.rest(rig.yes_id, "SELL", 0.42, 10)
    rig.outsider.rest(rig.yes_id, "BUY", 0.33, 100)
    async with rig.running(Slow()), trio.open_nursery() as nursery:
        nursery.start_soon(flood)
        await trio.sleep(12)
        for _ in range(2):
            rig.outsider.take(rig.yes_id, "SELL", 0.33, 20)
        collapsed_at = rig.world.now
        await trio.sleep(3)
        nursery.cancel_scope.cancel()

    assert rig.wallet.arrivals[1].at - collapsed_at < 1  # while a round of on_market takes 3 s
    assert rig.query("select role from orders where filled") == ["initial_entry", "stop_exit"]


@pytest.mark.parametrize("rtds_works", [True, False])
async def test_with_the_market_socket_down_rtds_and_rest_still_serve_a_stop(autojump_clock, rig, rtds_works):
    if not rtds_works:
        rig.faults.request("GET", "/ws/rtds", rate=1).answer(503, {})
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        rig.faults.request("GET", "/ws/market", rate=1).answer(503, {})
        rig.faults.close_sockets("market")
        await rig.do(Stop(rig.yes, below=0.38), wait=6)
        for _ in range(2):
            rig.outsider.take(rig.yes_id, "SELL", 0.38, 20)
        await trio.sleep(2)
        assert rig.yes.held == (0 if rtds_works else 10)


async def test_inputs_are_fetched_off_the_loop_and_a_failure_is_told_without_its_text(make_rig):
    def secretive(event):
        raise OSError("https://weather.example/?key=hunter2")

    class Reader(Strategy):
        inputs = {
            "shared": Input(lambda: time.sleep(0.1) or [1, 2], every=60),
            "own": Input(lambda event: event.id, every=60),
            "broken": Input(secretive, every=60),
        }

        def on_tick(self, ctx):
            if (ctx.inputs["shared"].value, ctx.inputs["own"].value) == ([1, 2], ctx.event.id):
                served.add(ctx.event.id)

    served, rig = set(), await make_rig(Script(), Script())
    async with rig.running(Reader()):
        with trio.fail_after(30):
            while len(served) < 2 or not rig.alerts():
                await trio.sleep(0.1)

    (alert,) = rig.status()["alerts"]
    assert f"Input broken of test failed with OSError at {__file__}, line" in alert["text"]
    assert "hunter2" not in alert["text"]


TWO = """
[[strategy]]
use = "patient"
name = "first"
budget = 8
params = { ranks = 9 }

[[strategy]]
use = "patient"
name = "second"
params = { ranks = 9 }

[[strategy]]
use = "dip"
slug_contains = ["nowhere"]
params = { limit = 0.9 }
"""


async def test_strategies_share_a_wallet_in_order_each_with_its_budget_filter_and_profit(
    autojump_clock, make_rig, tmp_path
):
    rig = await make_rig(Script(markets=3, neg_risk=True))
    for market in rig.world.markets:
        rig.outsider.rest(market.no, "BUY", 0.60, 5)
        rig.outsider.rest(market.no, "SELL", 0.65, 5)
    (tmp_path / "two.toml").write_text(TWO)
    async with rig.running(specs=load_strategies(read_settings(tmp_path / "two.toml"))):
        for market in rig.world.markets:
            rig.outsider.take(market.no, "SELL", 0.60, 15)
        await trio.sleep(3)

    assert rig.query("select strategy from orders order by token_id") == ["first", "second", "second"]
    assert {name: own["cost"] for name, own in rig.status()["strategies"].items()} == {"first": "6", "second": "12"}


@pytest.mark.parametrize("seed", [1, 2])
async def test_the_demo_shows_entries_a_target_and_a_stop_and_explain_tells_of_each(
    autojump_clock, make_rig, nursery, tmp_path, capsys, seed
):
    rig = await make_rig()
    link = await nursery.start(serve_in_memory, generated(seed, now=wall(), story=True))
    rig.venue.transport, rig.venue.dial = link.transport, lambda uri: link.dial()
    (config := tmp_path / "pm-engine.toml").write_text(demo_settings("harvester") + venue_table(link.address))
    async with rig.running(specs=load_strategies(read_settings(config)), venue=attrs.asdict(link.address), wallet={}):
        await trio.sleep(70)

    def told(subject, found=True):
        assert explain(config, subject) is found
        return capsys.readouterr().out

    filled = dict(rig.query("select role, id from orders where filled"))
    assert {"initial_entry", "target_exit", "stop_exit"} <= filled.keys()
    stopped_tokens = "select token_id from orders where role = 'stop_exit'"
    assert rig.query(f"select id from orders where role = 'dca' and token_id in ({stopped_tokens})") == []
    entry = told(filled["initial_entry"][:10])
    assert all(
        words in entry for words in ("harvester.on_market saw bid", "is unlikely", "Admission passed", "settled")
    )
    stopped = rig.query(f"select position_id from fills where order_id = '{filled['stop_exit']}'")[0]
    assert all(
        words in told(stopped) for words in ("realized", "as initial_entry", "harvester's stop", "traded at or below")
    )
    untraded = "select slug from markets where id not in (select market_id from orders)"
    assert "harvester last passed over No: " in told(rig.query(untraded)[0])
    assert "Several match" in told("Highest TEMPERATURE", found=False)
    assert "outside [universe]" in told("%", found=False)
