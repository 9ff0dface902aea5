"""Markets outside the universe, counted by the simulator's subscriptions."""

import trio

from pm_engine import Buy, Strategy, feeds
from pm_engine.engine.records.instructions import ExitPosition
from pm_engine.engine.trading.leases import LEASE_SECONDS
from pm_engine.sim import Script
from tests.kit.subscriptions import most_subscribed

LEADER = "0x" + "ab" * 20


class Follower(Strategy):
    scope = "portfolio"
    inputs = {"leader": feeds.wallets(LEADER)}

    def select(self, events):
        return []

    def on_input(self, ctx, name, trade):
        yield Buy(trade.outcome, price=0.40, shares=10, order_type="FAK")


async def test_a_market_that_was_sold_out_of_gives_its_socket_to_the_next(autojump_clock, rig):
    first, second = (rig.world.list_event(Script(), tags=["politics"])[0] for _ in range(2))
    for market in first, second:
        rig.outsider.rest(market.yes, "BUY", 0.39, 100)
        rig.outsider.rest(market.yes, "SELL", 0.40, 100)
    leader = rig.world.leader(LEADER)
    universe = {"on_demand": 1, "refresh_seconds": 1000}

    with most_subscribed(rig.world, [first, second]) as subscribed:
        async with rig.running(Follower(), universe=universe):
            leader.buy(first.yes, price=0.40, shares=10)
            await trio.sleep(LEASE_SECONDS + 10)
            await rig.controls.act(ExitPosition(first.yes), "a test")
            await trio.sleep(10)
            leader.buy(second.yes, price=0.40, shares=10)
            await trio.sleep(10)
        # A restart reads the recent trades, and with them the finished orders in the first market
        async with rig.running(Follower(), universe=universe):
            await trio.sleep(10)

    assert (rig.wallet.shares, subscribed.most) == ({second.yes: 10_000_000}, 1)
