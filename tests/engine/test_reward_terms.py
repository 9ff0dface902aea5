import pytest

from pm_engine import Buy, Rewards, Strategy
from pm_engine.testing import Sandbox, make_event

TERMS = Rewards(daily_rate=90, min_size=50, max_spread=0.03)


class Bidder(Strategy):
    def __init__(self, **bids):
        self.bids = bids

    def on_tick(self, ctx):
        for outcome in ctx.outcomes:
            if outcome.name in self.bids and outcome.bid and not outcome.orders:
                price, shares = self.bids[outcome.name]
                yield Buy(outcome, price=price, shares=shares)


def market(bids, asks, terms=TERMS, **own):
    box = Sandbox(Bidder(**own), make_event(rewards=terms), risk={"max_order": 200, "max_market": 400})
    box.book(box.yes(), bids, asks)
    box.wait(2)
    return box


def test_the_band_leaves_out_the_maximum_spread_and_mirrors_for_the_other_outcome():
    box = market({0.39: 100}, {0.41: 100})
    assert (box.yes().reward_band, box.no().reward_band) == ((0.38, 0.42), (0.58, 0.62))
    assert [box.yes().earns(price, 50) for price in (0.37, 0.38, 0.42, 0.43)] == [False, True, True, False]
    assert not box.yes().earns(0.39, 49.99)


def test_small_levels_do_not_move_the_midpoint():
    box = market({0.44: 49, 0.39: 50}, {0.45: 5, 0.46: 100})
    assert (box.yes().midpoint, box.yes().reward_midpoint, box.yes().reward_band) == (0.445, 0.425, (0.40, 0.45))


def test_the_band_stays_among_the_prices_that_can_be_quoted():
    box = market({0.01: 100}, {0.02: 100})
    assert (box.yes().reward_band, box.no().reward_band) == ((0.01, 0.04), (0.96, 0.99))


@pytest.mark.parametrize(
    ("asks", "terms"),
    [({}, TERMS), ({0.41: 100}, Rewards(0, 50, 0.03)), ({0.41: 100}, Rewards(90, 50, 0))],
    ids=["no ask", "no pool", "no spread"],
)
def test_nothing_earns_without_a_midpoint_and_terms(asks, terms):
    yes = market({0.39: 100}, asks, terms).yes()
    assert (yes.reward_band, yes.earns(0.39, 100), yes.estimate_reward([(0.39, 100)])) == (None, False, 0)


def test_the_pool_is_shared_by_score():
    yes = market({0.49: 100}, {0.51: 100}).yes()
    assert yes.estimate_reward([(0.49, 100)], complement_bids=[(0.49, 100)]) == pytest.approx(45)
    assert yes.estimate_reward([(0.48, 100)], [(0.52, 100)]) == pytest.approx(18)  # a quarter of the others' score
    assert yes.estimate_reward([(0.49, 100)]) == pytest.approx(22.5)  # one side scores a third
    assert yes.estimate_reward([(0.49, 30), (0.49, 30)]) == 0  # each order needs the minimum size


def test_the_others_are_taken_to_score_the_most_that_they_could():
    yes = market({0.49: 400}, {0.51: 100}).yes()
    assert yes.estimate_reward([(0.49, 100)], [(0.51, 100)]) == pytest.approx(30)


def test_one_side_earns_nothing_near_the_ends():
    alone = market({0.04: 100}, {0.06: 100}, Yes=(0.04, 100))
    both = market({0.04: 100}, {0.06: 100}, Yes=(0.04, 100), No=(0.94, 100))
    assert alone.yes().estimate_reward([(0.04, 100)]) == 0
    assert [order.earns for order in alone.yes().orders] == [False]
    assert [order.earns for order in both.yes().orders + both.no().orders] == [True, True]


def test_an_order_stops_earning_when_the_market_leaves_it():
    box = market({0.49: 100}, {0.51: 100}, Yes=(0.48, 50))
    [order] = box.yes().orders
    assert order.earns
    box.quote(box.yes(), 0.50, 0.52)
    assert not order.earns


def test_a_paper_order_moves_the_midpoint_and_is_no_rival_to_its_successor():
    box = market({0.40: 100}, {0.50: 100}, Yes=(0.48, 100))
    assert box.yes().reward_midpoint == 0.49
    assert box.yes().estimate_reward([(0.48, 100)]) == pytest.approx(45)
