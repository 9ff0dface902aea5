"""`Quotes`: the fewest changes, turns under the rate limit, and what ends the wish."""

import pytest

from pm_engine import Buy, Exit, Quotes, Replace, Sell, Strategy
from pm_engine.engine.events import PhaseEntered
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import LiftHalt, SetHalt
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.quotes import QuoteCounts
from pm_engine.engine.records.strategies import StrategyHold
from pm_engine.testing import Sandbox, make_event
from tests.kit.stage import Stage


def bids(outcome, *prices, shares=20, **keywords):
    return Quotes(outcome.market, *(Buy(outcome, price=price, shares=shares) for price in prices), **keywords)


def resting(outcome):
    return sorted((order.price, order.remaining) for order in outcome.orders if order.resting)


def hold_orders(stage, seconds):
    stage.state.order_manager.order_queue.budgets["orders"].hold(stage.now + seconds)


@pytest.fixture
def stage():
    """Yes is at 0.30 / 0.50, and we are alone in bidding 0.40, 0.39 and 0.38 for 20 shares each."""
    stage = Stage(strict=False)
    stage.quote(stage.yes(), 0.30, 0.50)
    stage.do(bids(stage.yes(), 0.40, 0.39, 0.38))
    return stage


def test_the_same_quotes_in_any_order_and_off_the_tick_change_nothing(stage):
    stage.do(bids(stage.yes(), 0.384, 0.409, 0.39))
    assert [(order.state, order.post_only) for order in stage.orders] == [("PLACED", True)] * 3


@pytest.mark.parametrize("prices", [(0.39, 0.38, 0.37), (0.41, 0.40, 0.39)])
def test_a_ladder_that_shifts_by_a_tick_changes_one_order(stage, prices):
    stage.do(bids(stage.yes(), *prices))
    assert (resting(stage.yes()), len(stage.orders)) == ([(price, 20) for price in sorted(prices)], 4)


def test_no_quotes_pulls_them_and_leaves_plain_orders_alone(stage):
    stage.do(Buy(stage.yes(), price=0.2, shares=10), Quotes(stage.yes().market, reason="news"))
    assert resting(stage.yes()) == [(0.2, 10)]
    assert {order.reason for order in stage.heard if order.done} == {"news"}


@pytest.mark.parametrize(("filled", "min_left", "left"), [(5, 0.75, 15), (6, 0.75, 20), (1, 1, 20), (14, 0, 6)])
def test_a_part_filled_quote_keeps_its_place_while_enough_is_left(stage, filled, min_left, left):
    stage.trade(stage.yes(), "SELL", 0.40, filled)
    stage.do(bids(stage.yes(), 0.40, min_left=min_left))
    assert resting(stage.yes()) == [(0.40, left)]


def test_more_shares_than_are_wanted_never_stay(stage):
    stage.do(bids(stage.yes(), 0.40, shares=19))
    assert resting(stage.yes()) == [(0.40, 19)]


def test_a_quote_that_filled_is_not_placed_again_unasked(stage):
    stage.trade(stage.yes(), "SELL", 0.40, 20)
    stage.wait(5)
    assert (stage.yes().held, len(stage.orders)) == (20, 3)


@pytest.mark.parametrize("wishes", [[(0.35,)], [(), (0.35,)], [(0.36, 0.35, 0.34), (0.35,)], [(0.36,), (), (0.35,)]])
def test_what_fills_unseen_is_taken_off_the_quote_that_follows(stage, wishes):
    for prices in wishes:
        stage.ask(bids(stage.yes(), *prices))
    stage.trade(stage.yes(), "SELL", 0.40, 8)
    stage.wait(2)
    assert resting(stage.yes()) == [(0.35, 12)]


def test_a_large_quote_that_is_divided_into_several_is_not_bought_twice(stage):
    stage.do(bids(stage.yes(), 0.40, shares=60))
    stage.ask(bids(stage.yes(), 0.37, 0.36, 0.35))
    stage.trade(stage.yes(), "SELL", 0.40, 60)
    stage.wait(2)
    assert (stage.yes().held, resting(stage.yes())) == (60, [])


def test_a_new_quote_follows_a_large_one_whose_smaller_replacement_was_asked_for_earlier(stage):
    stage.do(bids(stage.yes(), 0.40, shares=40))
    stage.ask(bids(stage.yes(), 0.37))
    stage.ask(bids(stage.yes(), 0.37, 0.36))
    stage.trade(stage.yes(), "SELL", 0.40, 40)
    stage.wait(2)
    assert (stage.yes().held, resting(stage.yes())) == (40, [])


def test_the_parts_of_a_divided_quote_all_go_up_though_their_turns_come_one_by_one(stage):
    stage.do(bids(stage.yes(), 0.40, shares=100))
    stage.state.order_manager.order_queue.budgets["orders"].cap(0, stage.now)
    stage.ask(bids(stage.yes(), 0.37))
    stage.wait(0.01)
    stage.ask(
        Quotes(stage.yes().market, Buy(stage.yes(), price=0.36, shares=30), Buy(stage.yes(), price=0.38, shares=20))
    )
    stage.wait(3)
    assert resting(stage.yes()) == [(0.36, 30), (0.38, 20)]


def test_an_offer_of_no_follows_the_bid_for_yes_that_it_stands_in_for(stage):
    stage.do(bids(stage.yes()))
    stage.do(Buy(stage.no(), price=0.70, shares=20))
    stage.do(bids(stage.yes(), 0.40))
    stage.ask(Quotes(stage.yes().market, Sell(stage.no(), price=0.60)))
    stage.trade(stage.yes(), "SELL", 0.40, 8)
    stage.wait(2)
    assert (resting(stage.yes()), resting(stage.no())) == ([], [(0.60, 12)])


def test_a_quote_waits_for_our_own_that_it_would_meet(stage):
    stage.ask(Quotes(stage.yes().market, Buy(stage.no(), price=0.61, shares=20)))
    assert [order.state for order in stage.no().orders] == ["PENDING"]
    stage.wait(1)
    assert (resting(stage.yes()), resting(stage.no())) == ([], [(0.61, 20)])


def test_of_quotes_that_would_trade_with_each_other_the_new_one_is_refused(stage):
    stage.do(Quotes(stage.yes().market, *bids(stage.yes(), 0.40).orders, Buy(stage.no(), price=0.60, shares=20)))
    assert (resting(stage.yes()), stage.no().orders, stage.refusals) == ([(0.40, 20)], (), ["bad_price"])


def test_a_quote_is_pulled_though_its_replacement_is_refused(stage):
    stage.do(bids(stage.yes(), 0.41, 0.39, 0.38, shares=1))
    assert (stage.yes().orders, stage.refusals) == ((), ["too_small"])


def test_a_refused_quote_is_tried_once_a_tick_however_often_it_is_yielded():
    stage = Stage(risk={"max_order": 5})
    for _ in range(40):
        stage.ask(bids(stage.yes(), 0.40))
        stage.wait(0.05)
    assert stage.core.snapshot.counters().funnel["max_order"] in (2, 3)
    assert (stage.refusals, stage.yes().refusal.reason) == (["max_order"], "max_order")


@pytest.mark.parametrize(
    "make",
    [
        lambda yes, other: Quotes(yes),
        lambda yes, other: Quotes(yes.market, [Buy(yes, price=0.4, shares=5)]),
        lambda yes, other: Quotes(yes.market, Buy(other, price=0.4, shares=5)),
        lambda yes, other: Quotes(yes.market, Buy(yes, price=0.4, shares=5, order_type="FAK")),
        lambda yes, other: Quotes(yes.market, Buy(yes, price=0.4, shares=5, tag="top")),
        lambda yes, other: Quotes(yes.market, Sell(yes, price=0.4, role="stop_exit")),
        lambda yes, other: Quotes(yes.market, min_left=2),
    ],
)
def test_a_malformed_intent_raises_where_it_is_written(make):
    stage = Stage(make_event({"A": 0.5, "B": 0.5}))
    with pytest.raises((TypeError, ValueError)):
        make(stage.yes(0), stage.yes(1))


def test_without_room_a_safe_quote_rests_on_and_only_the_latest_wish_is_placed(stage):
    hold_orders(stage, 20)
    for top in 0.41, 0.43, 0.42:
        stage.do(bids(stage.yes(), top, 0.40, 0.39))
    assert [price for price, _ in resting(stage.yes())] == [0.38, 0.39, 0.40]
    assert stage.core.snapshot.counters().quotes == QuoteCounts(3, 3, 1, pytest.approx(9, abs=1))
    stage.wait(12)
    assert ([order.price for order in stage.orders[3:]], stage.refusals, stage.yes().refusal) == ([0.42], [], None)


@pytest.mark.parametrize(("expires", "lifetime"), [(300, 280), (125, 120)])
def test_a_wait_does_not_put_off_a_quotes_expiry_unless_the_venue_needs_it(stage, expires, lifetime):
    hold_orders(stage, 20)
    stage.ask(Quotes(stage.no().market, Buy(stage.no(), price=0.2, shares=10, expires=expires)))
    stage.wait(21)
    assert [order.lifetime for order in stage.no().orders] == [lifetime]


def test_a_price_that_comes_back_before_its_turn_costs_nothing(stage):
    hold_orders(stage, 5)
    stage.do(bids(stage.yes(), 0.41, 0.40, 0.39))
    stage.do(bids(stage.yes(), 0.40, 0.39, 0.38))
    assert ([order.state for order in stage.orders], stage.refusals) == (["PLACED"] * 3, [])


@pytest.mark.parametrize(
    ("prices", "shares", "left"),
    [((0.38, 0.37, 0.36), 20, [0.38]), ((0.39, 0.35), 20, [0.39]), ((0.43, 0.42, 0.41), 9, [])],
)
def test_without_room_a_dangerous_quote_is_pulled_at_once(stage, prices, shares, left):
    hold_orders(stage, 20)
    stage.ask(bids(stage.yes(), *prices, shares=shares))
    stage.wait(0.2)
    assert [price for price, _ in resting(stage.yes()) if price >= min(left, default=0)] == left


def test_a_replace_also_leaves_a_safe_order_resting_and_pulls_a_dangerous_one():
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.30, shares=10), Buy(stage.no(), price=0.50, shares=10))
    hold_orders(stage, 4)
    stage.do(Replace(stage.yes().orders[0], price=0.31), Replace(stage.no().orders[0], price=0.49))
    assert (resting(stage.yes()), resting(stage.no())) == ([(0.30, 10)], [])
    stage.wait(2)
    assert (resting(stage.yes()), resting(stage.no())) == ([(0.31, 10)], [(0.49, 10)])


def test_an_unquoted_market_goes_first_then_gaps_and_then_moves():
    stage = Stage(make_event({"A": 0.3, "B": 0.3, "C": 0.4}))
    stage.do(bids(stage.yes(0), 0.10), bids(stage.yes(1), 0.20))
    stage.state.order_manager.order_queue.budgets["orders"].cap(0, stage.now)
    stage.do(bids(stage.yes(0), 0.11), bids(stage.yes(1), 0.20, 0.19), bids(stage.yes(2), 0.30))
    assert [order.price for order in stage.orders[2:]] == [0.30, 0.19, 0.11]


def test_falling_behind_for_long_raises_an_alert(stage):
    hold_orders(stage, 60)
    stage.do(bids(stage.yes(), 0.39, 0.38, 0.37))
    stage.wait(25)
    assert stage.alerts == []
    stage.wait(10)
    (alert,) = stage.alerts
    assert "2 of 3 rest, and 1 wait" in str(alert)


@pytest.mark.parametrize(("tier", "least", "most"), [("standard", 70, 80), ("silver", 200, 200)])
def test_paper_keeps_to_the_tier_that_is_set(tier, least, most):
    stage = Stage(paper={"rate_tier": tier})
    stage.ask(bids(stage.yes(), *[0.1] * 200, shares=5))
    stage.wait(1)
    assert least <= len(stage.orders) <= most


def halt_briefly(stage):
    stage.act(SetHalt(HaltKind.DRAIN))
    stage.act(LiftHalt(HaltKind.DRAIN))


ENDINGS = {
    "a halt": halt_briefly,
    "a failure": lambda stage: stage.ask("not an intent"),
    "a hold": lambda stage: stage.state.holds._save(held=(StrategyHold("puppet", "", "it hung"),)),
    "an exit": lambda stage: stage.ask(Exit(stage.yes())),
    "a shutdown": lambda stage: stage.core.receive(PhaseEntered(Phase.DRAINING), stage.now),
    "a restart": lambda stage: stage.restart(),
    "a closure": lambda stage: stage.close(stage.yes(), pays=1),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_quotes_that_wait_are_never_placed_after(stage, ending):
    stage.trade(stage.yes(), "SELL", 0.40, 5)
    hold_orders(stage, 5)
    stage.ask(bids(stage.yes(), 0.44, 0.43, 0.42, 0.41))
    assert len(stage.state.order_manager.admission.held.signals) == 4
    ENDINGS[ending](stage)
    stage.wait(10)
    assert [order.price for order in stage.orders if order.side == "BUY" and order.price > 0.40] == []
    assert [order for order in stage.state.ledger.open_orders.values() if order.is_quote] == []
    assert stage.state.order_manager.admission.held.signals == []


class Joiner(Strategy):
    """Yields only when it is called for a book."""

    def on_market(self, ctx):
        if ctx.outcomes[0].ask:
            yield bids(ctx.outcomes[0], 0.40)


def test_a_strategy_in_a_quiet_market_is_called_again_when_a_quote_has_filled():
    box = Sandbox(Joiner())
    box.quote(box.yes(), 0.30, 0.50)
    box.wait(1)
    box.trade(box.yes(), "SELL", 0.40, 20)
    box.wait(2)
    assert (box.yes().held, resting(box.yes())) == (20, [(0.40, 20)])


class Picky(Joiner):
    def select(self, events):
        return [event for event in events if event.volume_24h]


def test_a_bid_that_waits_ends_when_its_event_is_no_longer_selected():
    box = Sandbox(Picky(), make_event(volume_24h=1))
    box.core._state.order_manager.order_queue.budgets["orders"].hold(box.now.timestamp() + 5)
    box.quote(box.yes(), 0.30, 0.50)
    box.wait(1)
    assert [order.state for order in box.yes().orders] == ["PENDING"]
    box.relist(make_event(volume_24h=0))
    box.wait(70)
    assert (box.orders, box.followed) == ([], [])
