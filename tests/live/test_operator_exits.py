"""An exit with a size or a least price, and taking it back."""

import pytest
import trio

from pm_engine import Buy, Replace, Sell, Stop, Strategy
from pm_engine.engine.records.instructions import ExitPosition, TakeBackExit

pytestmark = pytest.mark.parametrize("shards", [1, 2])
STOPS = "select below, latched, operator from stops where active"


class Guarded(Strategy):
    """Buys 50 Yes at 0.40, and sets their stop only then."""

    def on_market(self, ctx):
        for outcome in ctx.changed:
            if outcome.name == "Yes" and outcome.ask == 0.40 and not (outcome.held or outcome.orders):
                yield Buy(outcome, price=0.40, shares=50)
                yield Stop(outcome, below=0.30, patience=1)


async def exit_with(rig, **terms):
    await trio.sleep(8)
    act = await rig.controls.act(ExitPosition(rig.yes_id, **terms), "ada")
    await trio.sleep(8)
    return act


def shares(rig):
    return rig.wallet.shares[rig.yes_id] / 1e6


async def collapse(rig):
    rig.outsider.take(rig.yes_id, "SELL", 0.38, 100)
    rig.outsider.rest(rig.yes_id, "BUY", 0.24, 500)
    rig.outsider.rest(rig.yes_id, "SELL", 0.25, 500)
    await trio.sleep(40)


async def test_an_exit_sells_its_size_once_and_leaves_the_stop_as_it_was(autojump_clock, rig, shards):
    async with rig.running(Guarded(), shards=shards):
        assert "has only 50 shares" in (await exit_with(rig, shares=500_000_000)).result
        for _ in range(2):
            await exit_with(rig, shares=20_000_000, request_id="once")
        assert (shares(rig), rig.query(STOPS)) == (30, [(0.3, "", "")])
        await collapse(rig)
        assert shares(rig) == 0


async def test_an_exit_is_told_once(autojump_clock, rig, shards):
    async with rig.running(Guarded(), shards=shards):
        await exit_with(rig)
    assert len(rig.query("select 1 from outbox where body ->> 'latched' = 'ada asked' and body ->> 'active'")) == 1


async def test_an_exit_waits_at_its_least_price_and_is_taken_back_after_a_restart(autojump_clock, rig, shards):
    async with rig.running(Guarded(), shards=shards):
        act = await exit_with(rig, min_price=600_000)
        await collapse(rig)
        assert "Its stop is set aside" in act.result
        assert (shares(rig), [order.price for order in rig.wallet.open_orders]) == (50, [600_000])
    async with rig.running(Guarded(), shards=shards):
        await trio.sleep(15)
        assert "Its stop is at 0.3 again" in (await rig.controls.act(TakeBackExit(rig.yes_id), "ada")).result
        assert (rig.query(STOPS), rig.status()["entry_bans"]) == ([(0.3, "", "")], [])
        await trio.sleep(1)
        assert not (await rig.controls.act(TakeBackExit(rig.yes_id), "ada")).done
        await trio.sleep(40)
        assert (shares(rig), rig.wallet.open_orders) == (0, [])


async def test_the_stop_still_guards_while_an_exit_of_a_part_waits(autojump_clock, rig, shards):
    async with rig.running(Guarded(), shards=shards):
        await exit_with(rig, shares=20_000_000, min_price=600_000)
        assert [order.reserve for order in rig.wallet.open_orders] == [20_000_000]
        await collapse(rig)
        assert shares(rig) == 0


async def test_new_terms_replace_an_exits_offer_and_the_first_stop_still_comes_back(autojump_clock, rig, shards):
    async with rig.running(Guarded(), shards=shards):
        await exit_with(rig, min_price=600_000)
        await exit_with(rig, shares=10_000_000, min_price=700_000)
        assert [(order.price, order.reserve) for order in rig.wallet.open_orders] == [(700_000, 10_000_000)]
        await rig.controls.act(TakeBackExit(None), "ada")
        await trio.sleep(5)
        assert (rig.query(STOPS), rig.wallet.open_orders) == ([(0.3, "", "")], [])


class Repricing(Guarded):
    """Moves any order of its position to 0.45."""

    def on_tick(self, ctx):
        for outcome in ctx.outcomes:
            for order in outcome.orders if outcome.held else ():
                if order.id and len(outcome.orders) == 1 and order.price != 0.45:
                    yield Replace(order, price=0.45)


async def test_what_a_strategy_made_of_an_exits_offer_does_not_pass_the_next_exits_price(autojump_clock, rig, shards):
    async with rig.running(Repricing(), shards=shards):
        await exit_with(rig, min_price=600_000)
        rig.faults.request("DELETE", "*", rate=1).delay_request(6)
        await rig.controls.act(TakeBackExit(rig.yes_id), "ada")
        await trio.sleep(3)
        await rig.controls.act(ExitPosition(rig.yes_id, min_price=700_000), "ada")
        await trio.sleep(20)
    assert [order.price for order in rig.wallet.orders] == [400_000, 600_000, 700_000]


class SellsForItself(Guarded):
    """Joins in an exit, with a sale of its own in a stop's role."""

    def on_tick(self, ctx):
        for outcome in ctx.outcomes:
            if outcome.held and outcome.leaving:
                yield Sell(outcome, price=outcome.bid, order_type="FAK", role="stop_exit", tag="own")


@pytest.mark.parametrize(("size", "left"), [(None, 50), (4_000_000, 0)])
async def test_a_strategys_own_stop_sale_yields_to_the_price_of_a_whole_exit(autojump_clock, rig, shards, size, left):
    async with rig.running(SellsForItself(), shards=shards):
        await exit_with(rig, shares=size, min_price=600_000)
        assert shares(rig) == left
