from datetime import timedelta
from random import Random

import attrs
import pytest

from pm_engine import Buy, Cancel, Sell
from pm_engine.engine.records.feed import BookSnapshot, DeepChanges, Print
from pm_engine.engine.records.fees import FeeSchedule
from pm_engine.testing import START, make_event
from tests.kit.payloads import change, facts
from tests.kit.stage import Stage

LADDER = {0.42: 10, 0.43: 10, 0.50: 100}


@pytest.fixture
def stage():
    stage = Stage()
    stage.book(stage.yes(), {0.40: 100}, LADDER)
    return stage


def test_an_order_meets_the_book_as_it_stands_on_arrival(stage):
    stage.ask(Buy(stage.yes(), price=0.42, shares=10, order_type="FAK"))
    stage.wait(0.1)
    stage.quote(stage.yes(), 0.44, 0.46)
    stage.wait(0.1)
    stage.quote(stage.yes(), 0.40, 0.42)
    assert (stage.last.state, stage.yes().held) == ("REJECTED", 0)


def test_a_buy_walks_the_book_and_its_remainder_rests(stage):
    stage.do(Buy(stage.yes(), price=0.45, shares=30))
    assert (stage.last.state, stage.yes().held, stage.yes().cost) == ("PARTIAL", 20, 8.5)
    assert stage.cash == 10_000 - 8.5 - 4.5


@pytest.mark.parametrize("book_first", [False, True])
@pytest.mark.parametrize(("queue", "held"), [(1, 0), (0.5, 10), (0.45, 15), (0, 30)])
def test_the_queue_setting_says_how_much_of_a_level_is_ahead(queue, held, book_first):
    stage = Stage(paper={"queue": queue})
    stage.book(stage.yes(), {0.40: 100}, LADDER)
    stage.do(Buy(stage.yes(), price=0.40, shares=30))
    if book_first:
        stage.book(stage.yes(), {0.40: 40}, LADDER)
    stage.trade(stage.yes(), "SELL", 0.40, 60)
    assert stage.yes().held == held


def test_fak_takes_what_there_is_and_fok_all_or_nothing(stage):
    stage.do(Buy(stage.yes(), price=0.43, cash=10, order_type="FOK"))
    assert (stage.last.state, stage.yes().held) == ("REJECTED", 0)
    stage.do(Buy(stage.yes(), price=0.43, cash=10, order_type="FAK"))
    assert (stage.last.state, stage.yes().held, stage.cash) == ("CANCELLED", 20, 10_000 - 8.5)
    stage.do(Sell(stage.yes(), price=0.30, order_type="FOK"))
    assert (stage.last.state, stage.yes().held, stage.realized) == ("FILLED", 0, -0.5)


def test_an_immediate_buy_spends_its_cash_so_a_better_price_brings_more_shares(stage):
    stage.quote(stage.yes(), 0.97, 0.98)
    stage.do(Buy(stage.yes(), price=0.99, cash=4.95, order_type="FAK"))
    assert (stage.last.state, stage.yes().held) == ("FILLED", 5.05102)
    assert 4.9499 < stage.yes().cost <= 4.95


@pytest.mark.parametrize("seed", range(30))
def test_on_a_book_that_stands_still_a_buy_brings_its_shares_to_within_a_cents_worth(seed):
    rng, stage = Random(seed), Stage(make_event(tick=0.001))
    asks = {rng.randrange(100, 900) / 1000: rng.randrange(1000, 4000) / 100 for _ in range(6)}
    limit, shares = rng.randrange(round(min(asks) * 1000), 1000) / 1000, rng.randrange(1100, 6000) / 100
    stage.book(stage.yes(), {}, asks)
    stage.do(Buy(stage.yes(), price=limit, shares=shares, order_type="FAK"))
    possible = min(shares, sum(size for price, size in asks.items() if price <= limit))
    assert -1e-5 <= possible - stage.yes().held < 0.01 / min(asks)


@pytest.mark.parametrize(("ask", "held"), [(0.05, 40), (0.20, 10), (0.26, 0)])
def test_if_the_book_moves_a_buy_still_spends_what_it_would_have_and_keeps_to_its_limit(stage, ask, held):
    stage.quote(stage.yes(), 0.04, 0.10)
    stage.ask(Buy(stage.yes(), price=0.25, shares=20, order_type="FOK"))
    stage.quote(stage.yes(), 0.04, ask)
    stage.wait(3)
    assert stage.yes().held == held


def test_a_games_start_cancels_an_order_before_any_trade_after_it_can_fill_it():
    stage = Stage(make_event(clears_at=START + timedelta(seconds=10.2)))
    stage.do(Buy(stage.yes(), price=0.41, shares=10))
    stage.wait(7.3)
    stage.trade(stage.yes(), "SELL", 0.30, 5000)
    assert (stage.last.state, stage.yes().held) == ("CANCELLED", 0)


@pytest.mark.parametrize(
    ("meanwhile", "held"),
    [(({}, {}), 0), (({}, LADDER), 0), (({0.01: 9}, {0.99: 9}), 0), (({0.39: 100}, LADDER), 10)],
)
def test_an_emptied_book_moves_no_order_up_but_cancels_at_its_price_alone_do(stage, meanwhile, held):
    stage.do(Buy(stage.yes(), price=0.40, shares=10))
    stage.book(stage.yes(), *meanwhile)
    stage.wait(5)
    stage.book(stage.yes(), {0.40: 300}, LADDER)
    stage.trade(stage.yes(), "SELL", 0.40, 300)
    assert stage.yes().held == held
    stage.book(stage.yes(), {0.40: 500}, LADDER)  # these came after it
    stage.trade(stage.yes(), "SELL", 0.40, 10)
    assert stage.yes().held == 10


def test_liquidity_is_used_once_and_only_what_is_added_can_be_had_again(stage):
    for ask_size, held in [(10, 10), (10, 10), (16, 16), (4, 16), (10, 22)]:
        stage.book(stage.yes(), {0.40: 100}, {0.42: ask_size})
        stage.do(Buy(stage.yes(), price=0.42, cash=50, order_type="FAK"))
        stage.wait(2)
        assert stage.yes().held == held


@pytest.mark.parametrize("condensed", [False, True])
@pytest.mark.parametrize("side", ["bid", "ask"])
def test_a_taken_level_behind_the_best_price_can_be_had_again_once_it_was_replaced(stage, side, condensed):
    yes, no = stage.yes().token_id, stage.no().token_id
    stage.book(stage.yes(), {0.40: 10, 0.39: 10}, LADDER)
    outcome, price = (stage.no(), 0.61) if side == "bid" else (stage.yes(), 0.43)
    stage.do(Buy(outcome, price=price, cash=50, order_type="FAK"))
    for size in (0, 10):
        if condensed:  # a sequence number of -1 makes the other outcome's book ignore the row
            row = (yes, size, 0.39, 0, 0.61, -1) if side == "bid" else (no, size, 0.57, -1, 0.43, 0)
            stage.feed([DeepChanges([row])])
        else:
            level = ("BUY", 0.39) if side == "bid" else ("SELL", 0.43)
            stage.feed(facts(change(yes, *level, size, (0.40, 0.42))))
    stage.book(stage.yes(), {0.40: 10, 0.39: 10}, LADDER)
    stage.do(Buy(outcome, price=price, cash=50, order_type="FAK"))
    assert outcome.held == 30


def test_yes_and_no_share_their_liquidity(stage):
    stage.do(Buy(stage.no(), price=0.60, shares=70))
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    stage.do(Sell(stage.no(), price=0.58, shares=10, order_type="FAK"))  # that bid is the ask just taken
    assert stage.last.state == "REJECTED"
    stage.book(stage.yes(), {0.40: 74}, LADDER)
    stage.do(Sell(stage.yes(), price=0.40, order_type="FAK"))
    assert stage.last.filled == 4


def test_liquidity_taken_before_a_restart_stays_taken(stage):
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    stage.restart()
    stage.do(Buy(stage.yes(), price=0.42, shares=10, order_type="FAK"))
    assert stage.yes().held == 10


def test_so_does_an_offer_that_crossed_a_resting_bid(stage):
    stage.do(Buy(stage.yes(), price=0.41, shares=10))
    stage.quote(stage.yes(), 0.40, 0.41, size=10)
    stage.wait(3)
    stage.restart()
    stage.do(Buy(stage.yes(), price=0.41, shares=10))
    assert stage.yes().held == 10


@pytest.mark.parametrize(("traded_after", "held"), [(-0.1, 0), (0.4, 10)])
def test_a_late_print_fills_no_order_that_came_after_its_trade(stage, traded_after, held):
    asked_at = stage.now
    stage.ask(Buy(stage.yes(), price=0.41, shares=10))
    stage.wait(0.5)
    stage.feed([Print(stage.yes().token_id, "SELL", 0.41, 50, asked_at + traded_after)])
    assert stage.yes().held == held


def test_a_resting_order_fills_only_after_the_queue_ahead_of_it(stage):
    stage.do(Buy(stage.yes(), price=0.40, shares=10))
    stage.book(stage.yes(), {0.40: 500}, LADDER)  # these join behind us
    stage.trade(stage.yes(), "BUY", 0.42, 500)  # the other side of the book
    stage.trade(stage.yes(), "SELL", 0.40, 97)
    assert stage.yes().held == 0
    stage.trade(stage.no(), "BUY", 0.60, 7)  # buying No at 0.60 hits the same bids
    assert (stage.yes().held, stage.yes().cost) == (4, 1.6)


def test_a_trade_that_the_book_showed_before_its_print_is_not_counted_twice(stage):
    stage.do(Buy(stage.yes(), price=0.40, shares=10))
    stage.book(stage.yes(), {0.40: 20}, LADDER)
    stage.wait(0.02)
    stage.trade(stage.yes(), "SELL", 0.40, 80)
    assert stage.yes().held == 0
    stage.trade(stage.yes(), "SELL", 0.40, 25)
    assert stage.yes().held == 5


def test_cancels_move_us_up_only_when_too_little_is_left_to_be_ahead(stage):
    stage.do(Buy(stage.yes(), price=0.39, shares=10), Buy(stage.yes(), price=0.40, shares=10, tag="top"))
    stage.feed(facts(change("yes-0", "BUY", 0.40, 30, (0.40, 0.42))))
    stage.wait(5)
    stage.trade(stage.yes(), "SELL", 0.40, 33)
    assert [order.filled for order in stage.orders] == [0, 3]


def test_a_trade_through_our_prices_fills_the_best_first_and_no_more_than_its_size(stage):
    stage.do(Buy(stage.yes(), price=0.39, shares=10), Buy(stage.yes(), price=0.40, shares=10, tag="top"))
    stage.trade(stage.yes(), "SELL", 0.38, 114)
    assert ([order.filled for order in stage.orders], stage.yes().cost) == ([4, 10], 5.56)


def test_an_offer_through_our_bid_fills_it_at_our_price_once(stage):
    stage.do(Buy(stage.yes(), price=0.40, shares=10))
    for _ in range(2):
        stage.book(stage.yes(), {0.37: 5}, {0.38: 6})
    assert (stage.yes().held, stage.yes().cost) == (6, 2.4)


def test_post_only_never_takes(stage):
    stage.do(Buy(stage.yes(), price=0.42, shares=10, post_only=True))
    assert (stage.last.state, stage.last.reason) == ("REJECTED", "invalid post-only order: order crosses book")


def test_a_marketable_buy_needs_a_dollar_and_a_resting_one_does_not(stage):
    stage.quote(stage.yes(), 0.04, 0.05)
    stage.do(Buy(stage.yes(), price=0.05, shares=10), Buy(stage.yes(), price=0.04, shares=10, tag="rests"))
    assert [(order.state, order.price) for order in stage.orders] == [("PLACED", 0.04)]
    stage.do(Buy(stage.yes(), price=0.05, shares=10))
    assert str(stage.yes().refusal) == "too_small: a buy that meets the ask must spend at least $1, not $0.50"


def test_an_order_that_meets_our_own_loses_its_remainder(stage):
    stage.do(Buy(stage.yes(), price=0.41, shares=10))
    stage.do(Buy(stage.no(), price=0.60, shares=10))
    assert ([order.state for order in stage.orders], stage.no().held) == (["PLACED", "CANCELLED"], 0)


def test_a_gtd_order_expires_and_fills_no_more(stage):
    stage.do(Buy(stage.yes(), price=0.41, shares=10, expires=120.2))
    stage.wait(117.1)
    assert stage.last.state == "PLACED"
    stage.wait(0.2)
    stage.trade(stage.yes(), "SELL", 0.30, 100)
    assert (stage.last.state, stage.cash) == ("EXPIRED", 10_000)


def test_a_cancel_takes_time_and_can_lose_the_race(stage):
    stage.do(Buy(stage.yes(), price=0.41, shares=10))
    stage.ask(Cancel(*stage.yes().orders))
    stage.trade(stage.yes(), "SELL", 0.41, 4)
    assert stage.yes().orders[0].cancelling
    stage.wait(1)
    assert (stage.last.state, stage.last.filled, stage.yes().orders) == ("CANCELLED", 4, ())


def test_shares_cannot_be_sold_until_they_settle(stage):
    stage.ask(Buy(stage.yes(), price=0.42, shares=10))
    stage.wait(2)
    stage.ask(Sell(stage.yes(), price=0.40, shares=10))
    assert (stage.yes().held, stage.yes().sellable, stage.refusals) == (10, 0, ["not_enough_shares"])
    stage.wait(0.2)
    assert stage.yes().sellable == 10


def test_the_markets_own_fee_is_reserved_and_charged_to_takers_only():
    stage = Stage(fee_rate=0.05)
    stage.quote(stage.yes(), 0.12, 0.13)
    stage.ask(Buy(stage.yes(), price=0.13, shares=25))
    assert (stage.yes().fee(0.13, 25), stage.cash) == (0.14137, 10_000 - 3.39138)
    stage.wait(3)
    assert stage.yes().cost == 3.39137
    stage.do(Sell(stage.yes(), price=0.20))
    stage.trade(stage.yes(), "BUY", 0.20, 25)
    assert stage.realized == 1.60863


def test_a_schedule_may_have_another_exponent_and_charge_makers():
    stage = Stage(make_event(fees=FeeSchedule(0.25, 2, taker_only=False)))
    stage.do(Buy(stage.yes(), price=0.40, shares=100, post_only=True))
    stage.trade(stage.yes(), "SELL", 0.39, 1100)
    assert stage.yes().cost == 41.44


def test_a_market_with_a_delay_holds_takers_but_not_makers():
    stage = Stage(make_event(delay=3))
    stage.ask(Buy(stage.yes(), price=0.42, shares=10), Buy(stage.yes(), price=0.30, shares=10, tag="rests"))
    stage.wait(3)
    assert [order.state for order in stage.orders] == ["NEW", "PLACED"]
    stage.wait(0.2)
    assert stage.yes().held == 10


def test_nothing_matches_against_an_untrusted_book(stage):
    stage.ask(Buy(stage.yes(), price=0.42, shares=10))
    stage.feed(facts(change("yes-0", "BUY", 0.30, 1, (0.41, 0.42))))
    stage.wait(6)
    assert (stage.last.state, stage.yes().held) == ("REJECTED", 0)


def test_closure_cancels_what_rests_and_refuses_what_follows(stage):
    stage.do(Buy(stage.yes(), price=0.45, shares=30))
    stage.close(stage.yes())
    stage.do(Sell(stage.yes(), price=0.40))
    assert (stage.orders[0].state, stage.refusals) == ("CANCELLED", ["market_closed"])


def test_a_paused_market_takes_no_order(stage):
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    stage.relist(attrs.evolve(stage.event, markets=(attrs.evolve(stage.event.markets[0], accepting_orders=False),)))
    stage.do(Buy(stage.yes(), price=0.43, shares=10), Sell(stage.yes(), price=0.40))
    assert (stage.refusals, stage.orders[-1].state) == (["not_accepting_orders"], "REJECTED")


@pytest.mark.parametrize("in_one_read", [False, True])
@pytest.mark.parametrize(
    ("price", "left", "traded", "held"), [(0.39, {0.39: 150, 0.38: 50}, 1050, 0), (0.38, {0.38: 46}, 1204, 4)]
)
def test_what_a_sweep_took_at_better_prices_does_not_reach_us(in_one_read, price, left, traded, held):
    stage = Stage()
    stage.book(stage.yes(), {0.40: 1000, 0.39: 200, 0.38: 50}, LADDER)
    stage.do(Buy(stage.yes(), price=0.39, shares=10))
    token_id = stage.yes().token_id
    sweep = [BookSnapshot(token_id, bids, dict(LADDER)) for bids in ({0.39: 200, 0.38: 50}, dict(left))]
    sweep.append(Print(token_id, "SELL", price, traded))
    for read in [sweep] if in_one_read else [[fact] for fact in sweep]:
        stage.feed(read)
        stage.wait(0.02)
    assert stage.yes().held == held


def test_better_bids_that_were_cancelled_shield_us_from_no_trade():
    stage = Stage()
    stage.book(stage.yes(), {0.40: 1000, 0.38: 50}, LADDER)
    stage.do(Buy(stage.yes(), price=0.39, shares=10))
    stage.book(stage.yes(), {0.38: 50}, LADDER)
    stage.wait(0.2)
    stage.book(stage.yes(), {0.38: 20}, LADDER)
    stage.trade(stage.yes(), "SELL", 0.38, 30)
    assert stage.yes().held == 10


def test_a_sweep_through_our_price_first_serves_the_queue_ahead():
    stage = Stage()
    stage.book(stage.yes(), {0.40: 1000, 0.39: 1000}, {0.42: 1000})
    stage.do(Buy(stage.yes(), price=0.40, shares=500))
    stage.book(stage.yes(), {0.39: 995}, {0.42: 1000})
    stage.trade(stage.yes(), "SELL", 0.39, 1005)  # as the simulator prints it: the total, at the last price
    assert stage.yes().held == 5
