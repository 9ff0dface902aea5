import pytest
from hypothesis import given
from hypothesis import strategies as st

from pm_engine import Buy, Sell, Strategy
from pm_engine.testing import Sandbox, make_event
from tests.kit.payloads import book, change, facts
from tests.kit.stage import Stage

YES = "yes-0"


def top(outcome):
    return outcome.bid, outcome.ask


def test_levels_are_sorted_whatever_order_they_come_in():
    stage = Stage()
    stage.feed(facts(book(YES, {0.15: 1, 0.01: 2}, {0.999: 100, 0.50: 100, 0.20: 100})))
    stage.do(Buy(stage.yes(), price=stage.yes().ask, cash=5, order_type="FAK"))

    assert [level.price for level in stage.yes().book.asks] == [0.20, 0.50, 0.999]
    assert (stage.last.shares, stage.yes().held) == (25, 25)


def test_a_level_that_vanished_without_a_change_is_neither_shown_nor_filled():
    stage = Stage()
    stage.feed(facts(book(YES, {0.52: 10}, {0.53: 40, 0.54: 60})))
    stage.feed(facts(change(YES, "BUY", 0.53, 78.68, best=(0.53, 0.54))))
    stage.do(Buy(stage.yes(), price=0.53, shares=10, order_type="FAK"))

    assert (top(stage.yes()), stage.yes().bid_size) == ((0.53, 0.54), 78.68)
    assert (stage.last.state, stage.yes().held) == ("REJECTED", 0)


def test_a_book_that_lacks_the_stated_best_level_is_hidden_until_it_comes():
    stage = Stage()
    stage.feed(facts(change(YES, "SELL", 0.45, 5, best=(0.41, 0.42))))
    yes = stage.yes()
    assert (yes.bid, yes.ask, yes.bid_size, yes.ask_size, yes.midpoint, yes.spread, yes.book) == (None,) * 7
    stage.ask(Buy(yes, price=0.42, shares=10))
    assert stage.refusals == ["untrusted_book"]

    stage.feed(facts(change(YES, "BUY", 0.41, 5, best=(0.41, 0.42))))
    assert (top(yes), yes.midpoint, yes.spread) == ((0.41, 0.42), 0.415, 0.01)


@pytest.mark.parametrize("frame", [book(YES, {0.5: 1}, {0.5: 1}), change(YES, "BUY", 0.43, 1)])
def test_a_crossed_or_locked_book_is_hidden(frame):
    stage = Stage()
    stage.feed(facts(frame))
    assert top(stage.yes()) == (None, None)


@pytest.mark.parametrize("stated_ask", ["1", "0", ""])
def test_an_empty_side_has_no_price_however_the_venue_states_it(stated_ask):
    stage = Stage()
    stage.feed(facts(change(YES, "SELL", 0.42, 0, best=(0.40, stated_ask))))
    assert (top(stage.yes()), stage.yes().midpoint) == ((0.40, None), None)


def test_a_change_or_snapshot_from_before_the_book_is_ignored():
    stage = Stage()
    stage.feed(facts(book(YES, {0.40: 1}, {0.42: 1}, epoch="e", seq=10)))
    stage.feed(facts(change(YES, "BUY", 0.41, 1, (0.41, 0.42), epoch="e", seq=9), book(YES, {}, {}, epoch="e", seq=8)))
    assert top(stage.yes()) == (0.40, 0.42)


def test_a_book_whose_change_was_unreadable_is_not_trusted_but_its_neighbour_is():
    stage = Stage()
    stage.feed(facts(change(YES, "BUY", 0.41, "NaN")))
    assert (top(stage.yes()), top(stage.no())) == ((None, None), (0.58, 0.60))


def test_a_tick_change_applies_at_once_to_both_outcomes_and_outlives_a_stale_listing():
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    stage.ask(Sell(stage.yes(), price=0.998))
    assert stage.refusals == ["bad_price"]  # and not a sale at 1.00, or at 0.99

    stage.feed(facts({"event_type": "tick_size_change", "asset_id": "no-0", "new_tick_size": "0.001"}))
    stage.relist(make_event({"20°C": 0.9}))
    stage.do(Sell(stage.yes(), price=0.998))
    assert (stage.last.state, stage.last.price) == ("PLACED", 0.998)


def test_a_tick_that_only_the_listing_changes_is_taken_too():
    stage = Stage()
    stage.relist(make_event(tick=0.001))
    assert stage.yes().tick == 0.001


@pytest.mark.parametrize(("deep", "calls"), [(False, 1), (True, 2)])
def test_on_market_hears_of_the_top_or_with_depth_of_every_level(deep, calls):
    seen = []

    class Watcher(Strategy):
        depth = deep

        def on_market(self, ctx):
            seen.append([(outcome.token_id, outcome.bid_size) for outcome in ctx.changed])

    box = Sandbox(Watcher())
    box.quote(box.yes(), 0.40, 0.42)
    seen.clear()
    box.feed(facts(change(YES, "BUY", 0.30, 5, (0.40, 0.42))))
    box.feed(facts(*(change(YES, "BUY", 0.40, size, (0.40, 0.42)) for size in (1, 2, 3))))

    assert (len(seen), seen[-1]) == (calls, [(YES, 3)])


@given(st.lists(st.tuples(st.sampled_from(["BUY", "SELL"]), st.integers(1, 12), st.integers(0, 3), st.booleans())))
def test_the_book_agrees_with_a_naive_one_even_when_crossed_levels_vanish_unannounced(moves):
    stage, bids, asks = Stage(), {}, {}
    stage.feed(facts(book(YES, {}, {})))
    for side, cents, size, sweeps in moves:
        price, (own, other) = cents / 100, (bids, asks) if side == "BUY" else (asks, bids)
        crossed = [level for level in other if (level <= price if side == "BUY" else level >= price)]
        if crossed and not (size and sweeps):
            continue
        for level in crossed:
            del other[level]
        own[price] = size
        if not size:
            del own[price]
        stage.feed(facts(change(YES, side, price, size, (max(bids, default=0), min(asks, default=1)))))

        yes = stage.yes()
        assert (dict(yes.book.bids), dict(yes.book.asks)) == (bids, asks)
        assert top(yes) == (max(bids, default=None), min(asks, default=None))
        assert (yes.bid_size, yes.ask_size) == (bids.get(yes.bid), asks.get(yes.ask))


@pytest.mark.parametrize(("side", "price", "stated"), [("BUY", 0.42, (0.42, 0.42)), ("SELL", 0.39, (0.40, 0.39))])
def test_a_new_best_level_that_locks_or_crosses_the_book_hides_it_even_if_the_venue_states_so(side, price, stated):
    stage = Stage()
    stage.feed(facts(book(YES, {0.40: 5}, {0.42: 5})))
    assert top(stage.yes()) == (0.40, 0.42)
    stage.feed(facts(change(YES, side, price, 1, stated)))
    assert top(stage.yes()) == (None, None)


def test_rank_one_is_the_favourite_and_ties_keep_the_listed_order():
    stage = Stage(make_event({"a": 0.1, "b": 0.6, "c": 0.1, "d": 0.2}))
    assert [(stage.yes(n).rank, stage.no(n).rank) for n in range(4)] == [(3, 3), (1, 1), (4, 4), (2, 2)]

    stage.relist(make_event({"a": 0.1, "b": 0.6, "c": 0.1, "d": 0.2}, no_price=None))
    assert (stage.yes().rank, stage.yes().why_unranked) == (None, "a market of the event has no listed price")
