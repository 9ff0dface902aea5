"""The operator's buys, sells and cancels, against the simulator."""

import itertools

import attrs
import pytest
import trio

from pm_engine import Buy, Cancel, Sell
from pm_engine.engine.amounts import parse_micros
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.instructions import CancelOrders, ExitPosition, PlaceOrder
from pm_engine.engine.records.orders import OPERATOR, Side
from pm_engine.sim import Script

NUMBERS = itertools.count()


def order(side, token_id, **terms):
    amounts = {key: parse_micros(terms.pop(key)) for key in ("shares", "cash", "price") if key in terms}
    return PlaceOrder(side=Side(side), token_id=token_id, request_id=str(next(NUMBERS)), **amounts, **terms)


async def place(rig, side, **terms):
    return await rig.controls.act(order(side, rig.yes_id, **terms), "ada")


def held(rig):
    return [(position["strategy"], position["shares"]) for position in rig.status()["positions"]]


@pytest.mark.parametrize("shards", [1, 2])
async def test_what_the_operator_buys_is_no_strategys_and_outlives_a_restart(autojump_clock, rig, shards):
    async with rig.running(shards=shards):
        await trio.sleep(2)
        bought = await place(rig, "BUY", shares=30)
        await trio.sleep(5)
    assert bought.done
    assert "Bought 30 at 0.4, for $12.00" in bought.result
    assert bought.orders[0].id in bought.subjects

    async with rig.running(shards=shards, universe={"refresh_seconds": 2}):
        await trio.sleep(5)
        assert held(rig) == [(OPERATOR, "30")]
        assert "Sold 10 at 0.38" in (await place(rig, "SELL", shares=10)).result
        assert (await rig.controls.act(ExitPosition(rig.yes_id), "ada")).done
        await trio.sleep(10)
        assert held(rig) == []
        rig.assert_agrees()


async def test_no_strategy_trades_the_operators_outcome_and_its_winnings_are_redeemed(autojump_clock, rig):
    async with rig.running():
        await place(rig, "BUY", cash=8)
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        assert (rig.yes.refusal.reason, rig.yes.held) == ("other_owner", 0)
        rig.world.resolve(rig.world.markets[0], (1, 0))
        await trio.sleep(200)
        assert (held(rig), +rig.wallet.shares) == ([], {})
        rig.assert_agrees()


async def test_an_order_joins_the_strategy_in_its_outcome_which_cannot_cancel_it(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        preview = await rig.controls.preview(order("BUY", rig.yes_id, shares=5))
        await place(rig, "BUY", shares=5)
        rested = [await place(rig, "SELL", shares=5, price=price) for price in (0.6, 0.7)]
        await rig.do(*map(Cancel, rig.yes.orders))

        assert (preview.strategy, held(rig)) == ("test", [("test", "15")])
        assert "5 shares rest at 0.6" in rested[0].result
        assert len(rig.wallet.open_orders) == 2


@pytest.mark.parametrize(
    ("side", "terms", "refusal"),
    [
        ("BUY", {"shares": 2000}, "(max_order): $800.00 would pass"),
        ("BUY", {"shares": 10, "price": 0.94}, "0.94 is far above the best ask, 0.4"),
        ("BUY", {"shares": 1}, "(too_small)"),
        ("BUY", {"shares": 10, "strategy": "nobody"}, "The strategies are: test"),
        ("BUY", {"shares": 10, "strategy": "test"}, "(operator) is already in this outcome"),
        ("SELL", {"price": 0.04}, "0.04 is far below the best bid, 0.38"),
        ("SELL", {"shares": 200}, "(not_enough_shares): 20 are settled"),
    ],
)
async def test_a_mistake_is_refused_with_its_cause_and_recorded(autojump_clock, rig, side, terms, refusal):
    async with rig.running():
        await place(rig, "BUY", shares=20)
        await trio.sleep(5)
        preview = await rig.controls.preview(order(side, rig.yes_id, **terms))
        act = await place(rig, side, **terms)

    assert refusal in act.result
    assert preview.refusal.detail in act.result
    assert (rig.query("select done from acts"), len(rig.arrivals)) == ([1, 0], 1)


async def test_a_halt_bars_a_buy_and_a_forced_price_passes_only_the_price_check(autojump_clock, rig):
    async with rig.running():
        rig.drain()
        assert "(halted)" in (await place(rig, "BUY", shares=10, price=0.9, force_price=True)).result
        rig.resume()
        await trio.sleep(5)
        assert "at 0.4," in (await place(rig, "BUY", shares=10, price=0.9, force_price=True)).result


async def test_a_repeated_request_buys_once_at_the_same_moment_and_after_a_restart(autojump_clock, rig):
    asked = order("BUY", rig.yes_id, shares=10)
    async with rig.running(), trio.open_nursery() as nursery:
        for _ in range(2):
            nursery.start_soon(rig.controls.act, asked, "ada")
    await trio.sleep(2000)
    async with rig.running():
        again = await rig.controls.act(asked, "ada")
        with pytest.raises(RefusedError, match="taken by another request: buy 10 of"):
            await rig.controls.act(attrs.evolve(asked, shares=20_000_000), "ada")

    assert "is not repeated" in again.result
    assert "Bought 10 at 0.4" in again.result
    assert len(rig.arrivals) == 1


async def test_an_order_that_meets_nothing_says_so(autojump_clock, rig):
    async with rig.running():
        act = await place(rig, "BUY", shares=10, price=0.39, immediate=True)
    assert not act.done
    assert "It did not fill" in act.result


@pytest.mark.parametrize("shards", [1, 2])
async def test_a_market_outside_the_universe_is_found_by_its_slug_and_no_strategy_gets_it(
    autojump_clock, make_rig, shards
):
    rig = await make_rig(Script(), Script(series="elsewhere"))
    followed, market = rig.world.markets[0].event["slug"], rig.world.markets[-1]
    rig.outsider.rest(market.yes, "BUY", 0.38, 100)
    rig.outsider.rest(market.yes, "SELL", 0.40, 100)
    async with rig.running(shards=shards, universe={"refresh_seconds": 2, "slug_contains": [followed]}):
        await trio.sleep(2)
        assert len(rig.core.snapshot.events()) == 1
        (named,) = await rig.controls.outcomes(f"yes https://polymarket.com/event/{market.row['slug']}?a", held=False)
        await trio.sleep(5)  # in which it is let go again
        assert (await rig.controls.act(order("BUY", named.token_id, shares=10), "ada")).done
        await trio.sleep(10)

        assert rig.state.following.followed[market.event["id"]].strategies == {OPERATOR}
        assert (await rig.controls.act(order("SELL", market.yes), "ada")).done
        await trio.sleep(10)
        assert len(rig.controls.events()) == 1


async def test_cancel_leaves_outside_orders_and_says_who_may_place_one_again(autojump_clock, rig):
    outside = rig.wallet.rest(rig.yes_id, "BUY", 0.2, 10)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        await rig.do(Sell(rig.yes, price=0.8), Buy(rig.no, price=0.1, shares=10))
        mine = (await place(rig, "BUY", shares=10, price=0.3)).orders[0]
        foreign, one, rest = [await rig.controls.act(CancelOrders(id), "ada") for id in (outside.id, mine.id[:8], None)]

        assert [each.id for each in rig.wallet.open_orders] == [outside.id]
    assert (foreign.done, one.done, rest.done) == (False, True, True)
    assert "again" not in one.result
    assert "test may place such an order again" in rest.result
    assert "yourself stay.\nCancelled: 2." in rest.result
