"""A stop, or a cancel, behind slow hooks and long queues. A slow hook moves the mock clock from inside itself."""

import pytest
import trio

from pm_engine import Buy, Cancel, Exit, Sell, Stop, Strategy
from pm_engine.sim import Script


class Guarded(Strategy):
    """Buys once, and rests a target under a stop."""

    def on_market(self, ctx):
        yes = ctx.outcomes[0]
        if yes.ask and not ctx.state:
            ctx.state["bought"] = True
            yield Buy(yes, price=0.40, shares=10)

    def on_order(self, ctx, order):
        if order.state == "REFUSED" and order.side == "BUY":
            ctx.state.clear()

    def on_position(self, ctx, outcome):
        if outcome.sellable and not outcome.orders and not outcome.leaving:
            yield Stop(outcome, below=0.37, patience=1)
            yield Sell(outcome, price=0.90)


def slow_network(rig):
    """Each step takes time, as on a real machine, so that a request needs many turns of the loop."""
    rig.before_commit = lambda: trio.sleep(0.02)
    rig.faults.request("*", "/*", rate=1).delay_request(0.03).delay_reply(0.03)


async def seconds_until(holds):
    began = trio.current_time()
    with trio.fail_after(120):
        while not holds():
            await trio.sleep(0.05)
    return trio.current_time() - began


def sold(rig):
    return any(order.side == "SELL" and order.filled for order in rig.wallet.orders)


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("hook_seconds", [2, 6])
async def test_a_stop_is_served_to_its_end_between_slow_hooks_and_the_alert_names_the_hook(
    autojump_clock, make_rig, shards, hook_seconds
):
    class Slow(Guarded):
        def on_tick(self, ctx):
            if ctx.outcomes[0].sellable:
                autojump_clock.jump(hook_seconds)

    rig = await make_rig()
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 10)
    bid = rig.outsider.rest(rig.yes_id, "BUY", 0.38, 100)
    slow_network(rig)
    async with rig.running(Slow(), shards=shards):
        await trio.sleep(40)
        assert [order.side for order in rig.wallet.open_orders] == ["SELL"]  # so the heartbeat has held
        rig.outsider.cancel(bid)
        rig.outsider.rest(rig.yes_id, "BUY", 0.35, 100)
        rig.outsider.rest(rig.yes_id, "SELL", 0.36, 100)
        assert await seconds_until(lambda: sold(rig)) < 2 * hook_seconds + 2
    assert set(rig.alerts()) - {"hooks_behind"} == {"slow_hook"}
    assert rig.status()["alerts"][0]["text"].startswith(f"test.on_tick took {hook_seconds}.0 s")


async def test_a_slow_on_trade_starves_no_on_market_and_falling_behind_is_told(autojump_clock, rig):
    calls = []

    class Busy(Strategy):
        def on_trade(self, ctx):
            autojump_clock.jump(0.05)

        def on_market(self, ctx):
            calls.append(trio.current_time())

    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 10_000)
    async with rig.running(Busy()):
        began, trades = trio.current_time(), 0
        while (spent := trio.current_time() - began) < 35:
            for _ in range(trades, trades := int(30 * spent)):
                rig.outsider.take(rig.yes_id, "BUY", 0.40, 5)
            await trio.sleep(0.03)
    assert max(later - earlier for earlier, later in zip(calls[1:], [*calls[2:], began + 35], strict=True)) < 1
    assert [alert["text"][:18] for alert in rig.status()["alerts"]] == ["on_trade is called"]


async def rest_buys(rig, count):
    """In the second market, a batch a second, as the rate limit allows."""
    other = rig.outcome(rig.world.markets[1].yes)
    for start in range(0, count, 35):
        await rig.do(*(Buy(other, price=0.01, shares=5, tag=n) for n in range(start, start + 35)), wait=1)
    await trio.sleep(3)
    assert len(rig.wallet.open_orders) >= count


@pytest.fixture
async def two_markets(make_rig):
    rig = await make_rig(Script(markets=2))
    rig.outsider.rest(rig.yes_id, "BUY", 0.38, 100)
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 100)
    return rig


async def test_a_stop_and_the_cancel_that_frees_its_shares_go_ahead_of_a_halts_cancels(autojump_clock, two_markets):
    rig = two_markets
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        await rig.do(Sell(rig.yes, price=0.90))
        await rest_buys(rig, 500)
        rig.faults.request("DELETE", "/order*", rate=1).delay_reply(0.3)
        rig.drain()
        await rig.do(Exit(rig.yes), wait=0)
        assert await seconds_until(lambda: sold(rig)) < 1.5
        assert len(rig.wallet.open_orders) > 200
        await trio.sleep(15)
        assert (rig.wallet.open_orders, rig.alerts()) == ([], [])


async def test_entries_that_wait_for_slow_replies_hold_up_no_cancel_and_no_stop(autojump_clock, two_markets):
    rig = two_markets
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10), Buy(rig.no, price=0.30, shares=10))
        other = rig.outcome(rig.world.markets[1].yes)
        slow = rig.faults.request("POST", "/order*", times=8).delay_reply(7)
        rig.before_commit = lambda: trio.sleep(0.001)
        for number in range(8):
            rig.state.shard.binding(other.token_id, "test").instance.proposer.propose(
                Buy(other, price=0.01, shares=5, tag=number), "a test"
            )
            await trio.sleep(0.01)
            rig.controls.driver.submit()
        await rig.do(Cancel(*rig.no.orders), Exit(rig.yes), wait=0.6)
        assert (len(slow.caught), rig.no.orders, sold(rig)) == (8, (), True)


@pytest.mark.parametrize("heartbeat", [True, False])
async def test_a_shutdown_with_more_orders_than_it_can_cancel_lets_the_heartbeat_lapse_and_checks(
    autojump_clock, two_markets, heartbeat
):
    rig = two_markets
    async with rig.running(wallet=rig.wallet_table | {"heartbeat": heartbeat}):
        await rest_buys(rig, 100)
        rig.faults.cancel_rate = 1, 1
        rig.faults.event("CANCELLATION", rate=1).drop()
        assert await rig.stop() is heartbeat
        assert (rig.wallet.open_orders == [], "drain_deadline" not in rig.alerts()) == (heartbeat, heartbeat)
