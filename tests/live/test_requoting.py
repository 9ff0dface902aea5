"""A maker that requotes faster than its orders can leave stores only those that do."""

import attrs
import pytest
import trio

from pm_engine import Buy, Replace, Strategy
from pm_engine.adapters.store.outbox import Outbox
from pm_engine.engine.events import DiscoveryEnded
from tests.kit.maker import open_rig
from tests.kit.stage import Stage


@attrs.define
class Restless(Strategy):
    """Has ten bids in each market, and moves them all at every change of its book."""

    def on_market(self, ctx):
        for yes in ctx.changed:
            if yes.name == "Yes" and yes.bid and not yes.orders:
                yield from (Buy(yes, price=0.1, shares=10, tag=tag) for tag in range(10))
            else:
                latest = {order.tag: order for order in yes.orders}
                yield from (Replace(order, price=round(yes.bid - 0.2, 2)) for order in latest.values())


async def move_the_books(rig, times, every):
    """The best bid goes back and forth between 0.39 and 0.38."""
    for _ in range(times // 2):
        bids = [rig.outsider.rest(market.yes, "BUY", 0.39, 10) for market in rig.world.markets]
        await trio.sleep(every)
        for bid in bids:
            rig.outsider.cancel(bid)
        await trio.sleep(every)


def stored_but_not_sent(rig):
    stored = rig.query("select id from orders union all select id from packed_orders")
    signals = [entry for entry in Outbox(rig.file.data_dir).after(0, 2**30) if entry.kind == "signal"]
    assert not [signal for signal in signals if "superseded" in signal.body]
    return len(set(stored) - set(rig.arrivals))


@pytest.mark.parametrize("shards", [1, 2])
async def test_past_the_rate_limit_only_what_leaves_is_stored_and_every_market_has_its_turn(
    autojump_clock, nursery, tmp_path, shards
):
    rig = await open_rig(tmp_path, nursery, markets=3)
    async with rig.engine(Restless(), shards=shards):
        await trio.sleep(5)
        await move_the_books(rig, times=6, every=0.1)  # which spends the burst
        sent = len(rig.arrivals)
        await move_the_books(rig, times=20, every=0.1)
        assert len(rig.arrivals) - sent >= 72  # the rate limit is used to the full
        turns = rig.query("select count(*) from (select * from orders order by rowid desc limit 39) group by token_id")
        await trio.sleep(3)

        assert (stored_but_not_sent(rig), len(turns)) == (0, 3)
        assert max(turns) - min(turns) <= 2
        assert rig.core.snapshot.counters().funnel["superseded"] > 500
        assert [order.price for order in rig.wallet.open_orders] == [180_000] * 30  # the last word of the strategy
        rig.assert_agrees()


async def test_while_a_commit_is_slow_the_requotes_of_an_unsent_order_are_not_stored(autojump_clock, nursery, tmp_path):
    rig = await open_rig(tmp_path, nursery, markets=1)
    async with rig.engine(Restless()):
        await trio.sleep(5)
        rig.before_commit = lambda: trio.sleep(0.55)
        await move_the_books(rig, times=20, every=0.1)
        rig.before_commit = trio.lowlevel.checkpoint
        await trio.sleep(3)
        assert stored_but_not_sent(rig) <= 10 * 4  # for each quote, the one that each slow commit held
        assert len(rig.wallet.open_orders) == 10


def test_a_replacement_that_gets_no_turn_is_refused_and_not_sent_at_a_stale_price():
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.30, shares=10))
    stage.state.order_manager.order_queue.budgets["orders"].hold(stage.now + 10)
    stage.do(Replace(stage.yes().orders[0], price=0.31))
    assert [order.state for order in stage.yes().orders] == ["PLACED", "PENDING"]
    stage.wait(10)
    assert (stage.refusals, [order.price for order in stage.orders]) == (["waited_too_long"], [0.30])


def test_an_event_is_not_released_from_under_a_replacement_that_waits_its_turn():
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.30, shares=10))
    stage.state.order_manager.order_queue.budgets["orders"].hold(stage.now + 4)
    stage.do(Replace(stage.yes().orders[0], price=0.31))
    for _ in range(3):
        stage.core.receive(DiscoveryEnded([]), stage.now)
    stage.wait(3)
    assert [order.price for order in stage.orders] == [0.30, 0.31]
