"""Paper and the simulator, which share no code, give a strategy the same fills and cancel the same orders."""

import pytest
import trio

from pm_engine import Buy, Replace, Sell, Together
from pm_engine.sim import Script

both_modes = pytest.mark.parametrize("mode", ["paper", "live"])
LADDER = {0.10: 8, 0.20: 7, 0.30: 500}


async def offering(make_rig, asks, *scripts):
    rig = await make_rig(*scripts)
    for price, shares in asks.items():
        rig.outsider.rest(rig.yes_id, "SELL", price, shares)
    return rig


@both_modes
@pytest.mark.parametrize(
    ("asks", "terms", "held", "cost"),
    [
        ({0.10: 1000}, {"price": 0.99, "order_type": "FAK"}, 20, 2),
        ({0.10: 20}, {"price": 0.99, "order_type": "FOK"}, 20, 2),
        (LADDER, {"price": 0.99, "order_type": "FAK"}, 20, 3.7),
        (LADDER, {"price": 0.99, "order_type": "FOK"}, 20, 3.7),
        (LADDER, {"price": 0.25, "order_type": "FAK"}, 15, 2.2),
        (LADDER, {"price": 0.25, "order_type": "FOK"}, 0, 0),
        (LADDER, {"price": 0.99}, 20, 3.7),
        (LADDER, {"price": 0.99, "expires": 300}, 20, 3.7),
        (LADDER, {"price": 0.25}, 15, 2.2),
    ],
)
async def test_a_buy_of_twenty_shares_takes_no_more(autojump_clock, make_rig, mode, asks, terms, held, cost):
    rig = await offering(make_rig, asks)
    async with rig.running(mode=mode):
        await rig.do(Buy(rig.yes, shares=20, **terms))
        assert (rig.yes.held, rig.yes.cost, rig.last.shares, rig.alerts()) == (held, cost, 20, [])
    if mode == "live":
        rig.assert_agrees()


@both_modes
async def test_legs_come_out_even_and_pass_a_limit_on_what_they_will_cost(autojump_clock, make_rig, mode):
    rig = await offering(make_rig, LADDER, Script(markets=2, tick=0.001))
    other_id = rig.world.markets[1].yes
    rig.outsider.rest(other_id, "SELL", 0.625, 100)
    async with rig.running(mode=mode, risk={"max_order": 13, "max_market": 13, "max_total": 17}):
        legs = rig.yes, rig.outcome(other_id)
        await rig.do(Together(*(Buy(leg, price=0.987, shares=20, order_type="FOK") for leg in legs)))
        assert [(leg.held, leg.cost) for leg in legs] == [(20, 3.7), (20, 12.5)]


@both_modes
async def test_a_replacement_that_crosses_takes_its_own_size(autojump_clock, make_rig, mode):
    rig = await offering(make_rig, LADDER)
    async with rig.running(mode=mode):
        await rig.do(Buy(rig.yes, price=0.05, shares=20))
        await rig.do(Replace(rig.yes.orders[0], price=0.99))
        assert (rig.yes.held, rig.yes.cost) == (20, 3.7)


@both_modes
async def test_the_dollar_minimum_counts_what_the_shares_will_cost(autojump_clock, make_rig, mode):
    rig = await offering(make_rig, {0.04: 1000})
    async with rig.running(mode=mode):
        await rig.do(Buy(rig.yes, price=0.99, shares=20, order_type="FAK"))
        assert (rig.yes.held, rig.last.reason) == (0, "too_small: an immediate buy must spend at least $1, not $0.80")


@both_modes
@pytest.mark.parametrize(("clears_book", "left"), [(True, 0), (False, 2)])
async def test_a_games_start_cancels_what_rests_but_a_weather_days_does_not(
    autojump_clock, make_rig, mode, clears_book, left
):
    rig = await offering(make_rig, {0.40: 100}, Script(starts_in=30, clears_book=clears_book))
    async with rig.running(mode=mode):
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        await rig.do(Buy(rig.yes, price=0.30, shares=10), Sell(rig.yes, price=0.60), wait=15)
        assert len(rig.yes.orders) == 2
        await trio.sleep(10)
        assert (len(rig.yes.orders), rig.yes.ask is None) == (left, clears_book)
        await rig.do(Buy(rig.yes, price=0.20, shares=10, tag="in play"))
        assert (len(rig.yes.orders), rig.alerts()) == (left + 1, [])


@both_modes
@pytest.mark.parametrize(("sold", "held"), [(1050, 0), (1204, 4)])
async def test_a_sweep_fills_a_bid_only_past_the_better_bids_and_its_queue(autojump_clock, make_rig, mode, sold, held):
    rig = await offering(make_rig, {0.50: 100})
    for price, shares in {0.40: 1000, 0.39: 200, 0.38: 50}.items():
        rig.outsider.rest(rig.yes_id, "BUY", price, shares)
    async with rig.running(mode=mode):
        await rig.do(Buy(rig.yes, price=0.39, shares=10))
        rig.world.wallet("0x" + "77" * 20).take(rig.no_id, "BUY", 0.62, sold)
        await trio.sleep(5)
        assert rig.yes.held == held
