from datetime import timedelta

import pytest

from pm_engine import Rewards
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import SetHalt
from pm_engine.strategies.maker import Maker
from pm_engine.testing import START, Sandbox, make_event, make_game
from tests.kit.stage import skips

POOL = Rewards(daily_rate=50, min_size=20, max_spread=0.04)


def opened(maker=None, event=None, **settings):
    """Every market is at 0.49 / 0.51, with a thousand shares a side."""
    box = Sandbox(maker or Maker(), event or make_event(rewards=POOL), **settings)
    for market in range(sum(len(each.markets) for each in box.events)):
        box.quote(box.yes(market), 0.49, 0.51)
    box.wait(3)
    return box


def quotes(box, market=0):
    outcomes = box.yes(market), box.no(market)
    return [(each.name, order.side, order.price, order.remaining) for each in outcomes for order in each.orders]


def fill(
    box,
    outcome,
):
    box.trade(outcome, "SELL", 0.40, 2000)
    box.wait(4)


def test_it_bids_for_both_outcomes_where_they_earn_and_then_leaves_them_be():
    box = opened()
    box.wait(60)
    assert quotes(box) == [("Yes", "BUY", 0.48, 20), ("No", "BUY", 0.48, 20)]
    assert [order.earns for order in box.orders] == [True, True]


def test_it_leans_against_its_inventory_inside_the_band_and_adds_to_it_only_once():
    box = opened()
    fill(box, box.yes())
    assert quotes(box) == [("Yes", "BUY", 0.47, 20), ("No", "BUY", 0.49, 20)]
    fill(box, box.yes())
    assert (quotes(box), box.refusals) == ([("No", "BUY", 0.49, 20)], [])


def test_it_merges_a_pair_into_cash():
    box = opened()
    fill(box, box.yes())
    fill(box, box.no())
    box.wait(6)
    assert (box.yes().held, box.no().held, box.realized) == (0, 0, 0.6)


def test_with_its_merges_spent_it_sells_what_it_holds_and_a_restart_gives_it_no_more():
    box = opened()
    for _ in range(10):
        fill(box, box.yes())
        fill(box, box.no())
        box.wait(6)
    box.restart()
    box.wait(5)
    fill(box, box.yes())
    assert (len(box.operations), quotes(box)) == (10, [("Yes", "BUY", 0.47, 20), ("Yes", "SELL", 0.51, 20)])


def test_with_no_cash_for_a_bid_it_offers_in_its_place():
    box = opened(risk={"max_market": 19.3})
    fill(box, box.yes())
    assert ("Yes", "SELL", 0.51, 20) in quotes(box)


def test_under_a_halt_it_still_gets_out():
    box = opened()
    fill(box, box.yes())
    box.core.perform(SetHalt(HaltKind.DRAIN), "a test", box.now.timestamp())
    box.wait(4)
    assert quotes(box) == [("Yes", "SELL", 0.51, 20)]


def test_it_picks_the_books_that_pay_most_and_does_not_hop_for_a_little_more():
    events = [make_event(rewards=Rewards(rate, 20, 0.04)) for rate in (10, 50, 40, 0)]
    box = opened(Maker(markets=1), events)
    assert ([bool(quotes(box, market)) for market in range(3)], len(box.followed)) == ([False, True, False], 3)
    for size, chosen in (600, [False, True, False]), (200, [False, False, True]):
        box.quote(box.yes(2), 0.49, 0.51, size=size)
        box.wait(11)
        assert [bool(quotes(box, market)) for market in range(3)] == chosen


def test_it_follows_no_market_whose_reward_needs_too_many_shares():
    assert opened(event=make_event(rewards=Rewards(500, 100, 0.04))).followed == []


def test_after_a_jump_it_pulls_everything_until_a_minute_has_been_calm():
    box = opened()
    fill(box, box.yes())
    box.quote(box.yes(), 0.50, 0.56)
    box.wait(0.5)
    assert quotes(box) == []
    box.quote(box.yes(), 0.52, 0.54)
    box.wait(55)
    assert quotes(box) == []
    box.wait(15)
    assert len(quotes(box)) == 2


@pytest.mark.parametrize(
    ("book", "reason"), [((0.49, 0.51, 39), "the book is thin"), ((0.07, 0.09, 1000), "the price is near 0 or 1")]
)
def test_it_leaves_a_book_that_is_unfit(book, reason):
    box = opened(Maker(jump=1))
    box.quote(box.yes(), *book)
    box.wait(1)
    assert quotes(box) == []
    box.wait(10)
    assert reason in skips(box)


@pytest.mark.parametrize(("ask", "left"), [(0.51, 0), (0.57, 20)])
def test_before_kick_off_it_offers_what_it_holds_and_then_takes_a_fair_bid(ask, left):
    maker = Maker(wind_down_minutes=4, sell_off_minutes=2)
    box = opened(maker, make_game(start=START + timedelta(minutes=5), rewards=POOL))
    fill(box, box.yes())
    box.wait(70)
    assert quotes(box) == [("Home", "SELL", 0.51, 20)]
    box.quote(box.yes(), 1 - ask, ask)
    box.wait(180)
    assert (box.yes().held, quotes(box), box.refusals) == (left, [], [])
