"""The rewards world and the mispriced world."""

import math

import pytest

from pm_engine.sim import mispriced_world, rewards_world
from tests.adapters.sim.client import NOW
from tests.adapters.sim.trading import units

MAKER = "0x" + "ab" * 20


def best(world, token, side):
    return float(world.book(token)[side][-1]["price"])


def midpoint(world, market):
    return (best(world, market.yes, "bids") + best(world, market.yes, "asks")) / 2


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_maker_that_joins_both_best_bids_has_pairs_within_a_minute(seed):
    world = rewards_world(seed, now=NOW, markets=10)
    wallet = world.wallet(MAKER)
    world.advance(NOW + 5)
    for market in world.markets:
        for token in market.yes, market.no:
            wallet.rest(token, "BUY", best(world, token, "bids"), 50)

    world.advance(NOW + 60)

    assert sum(min(wallet.shares[market.yes], wallet.shares[market.no]) > 0 for market in world.markets) >= 7


@pytest.mark.parametrize("seed", range(1, 4))
def test_the_first_minutes_have_a_jump_a_thin_book_a_kick_off_and_an_end(seed):
    world = rewards_world(seed, now=NOW, markets=6, take_seconds=math.inf)
    _, _, jumping, thin, game, ending = world.markets
    wallet = world.wallet(MAKER)
    world.advance(NOW + 74)
    near = [wallet.rest(token, "BUY", best(world, token, "bids"), 50) for token in (jumping.yes, jumping.no)]
    on_game = wallet.rest(game.yes, "BUY", 0.01, 50)
    assert best(world, thin.yes, "asks") - best(world, thin.yes, "bids") > 0.1

    world.advance(NOW + 76)
    assert sorted(order.status for order in near) == ["LIVE", "MATCHED"]
    world.advance(NOW + 370)

    assert (on_game.status, game.event["live"], bool(ending.payouts)) == ("CANCELED", True, True)
    assert {market.row["version"] for market in world.markets} == {"v1", "v2"}
    assert sum(not market.closed for market in world.markets) == 6


def test_over_days_it_forgets_ended_markets_and_unfilled_orders():
    world = rewards_world(now=NOW, markets=6, quote_seconds=120, take_seconds=600)
    wallet = world.wallet(MAKER)
    first = list(world.markets)
    wallet.cancel(wallet.rest(first[0].yes, "BUY", 0.01, 50))

    world.advance(NOW + 4 * 86_400)

    assert [market for market in first if market in world.markets] == [first[0]]
    assert (sum(not market.closed for market in world.markets), wallet.orders) == (6, [])
    assert len(world.markets) <= 10


def test_a_plain_world_drifts_and_nothing_else_happens():
    world = rewards_world(now=NOW, markets=10, plain=True, quote_seconds=1, drift=1, take_seconds=math.inf)
    before = [midpoint(world, market) for market in world.markets]

    frames = world.advance(NOW + 600)

    assert {frame["event_type"] for frame in frames} == {"price_change", "best_bid_ask"}
    assert sum(midpoint(world, market) != price for market, price in zip(world.markets, before, strict=True)) >= 7


def test_each_mispriced_set_can_be_bought_and_turned_into_more_cash_than_it_cost():
    world = mispriced_world(now=NOW)
    wallet = world.wallet(MAKER)
    yes_set, no_set, plain = world.markets[:3], world.markets[3:6], world.markets[6]

    def buy(second, tokens):
        world.advance(NOW + second)
        assert best(world, plain.yes, "asks") + best(world, plain.no, "asks") > 1
        for token in tokens:
            wallet.take(token, "BUY", best(world, token, "asks"), 25)

    buy(9, [market.yes for market in yes_set] + [market.no for market in no_set])
    buy(12, [plain.yes])
    buy(16, [plain.no])
    world.advance(NOW + 20)
    wallet.convert(no_set, 25)
    wallet.merge(plain, 25)
    world.advance(NOW + 60)
    for market in yes_set:
        wallet.redeem(market)

    assert (wallet.cash, wallet.shares) == (units(10_000 + 3 * 1.5), {})
