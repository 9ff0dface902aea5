from random import Random

import pytest

from pm_engine.strategies.copier import Copier
from pm_engine.testing import Sandbox
from tests.kit.stage import skips

ONE, TWO = "0x" + "11" * 20, "0x" + "22" * 20


def copying(**params):
    box = Sandbox(Copier([ONE, TWO], **params))
    box.quote(box.yes(), 0.39, 0.40)
    return box


def lead(box, side, shares, price=0.40, wallet=ONE, age=0, wait=4):
    trade = {"outcome": box.yes(), "side": side, "price": price, "shares": shares, "wallet": wallet}
    box.supply("leaders", trade, age=age)
    box.wait(wait)


def test_small_clips_add_up_however_far_apart_and_across_a_restart():
    box = copying()
    lead(box, "BUY", 10, wait=100)
    lead(box, "BUY", 10)
    box.restart()
    assert box.orders == []
    lead(box, "BUY", 10)
    assert [order.filled for order in box.orders] == [3]


def test_clips_that_come_while_an_order_is_out_are_bought_after_it():
    box = copying()
    for _ in range(3):
        lead(box, "BUY", 100, wait=0.01)
    box.wait(5)
    assert [order.filled for order in box.orders] == [10, 20]


def test_it_waits_for_the_price_to_come_back_but_not_past_the_age_limit():
    box = copying()
    lead(box, "BUY", 100, price=0.37, wait=30)
    assert (box.orders, skips(box)) == ([], {"the price has moved past the tolerance"})
    box.quote(box.yes(), 0.38, 0.39)
    box.wait(4)
    assert box.yes().held == 10
    lead(box, "BUY", 100, price=0.30, wait=61)
    box.quote(box.yes(), 0.29, 0.30)
    lead(box, "BUY", 50, price=0.30)
    assert box.yes().held == 15


def test_a_small_dear_clip_does_not_raise_the_price_of_what_is_owed():
    box = copying()
    box.quote(box.yes(), 0.59, 0.60)
    lead(box, "BUY", 200, price=0.40)
    lead(box, "BUY", 2, price=0.60)
    assert box.orders == []


def test_an_old_buy_is_not_copied_but_counts_for_the_proportion_and_an_old_sale_is_followed():
    box = copying()
    lead(box, "BUY", 100, age=61)
    lead(box, "BUY", 100)
    lead(box, "SELL", 100, price=0.39, age=600)
    assert ([order.filled for order in box.orders], skips(box)) == ([10, 5], {"the leader's buy is too old"})


def test_a_large_buy_fills_the_limits_unrefused_and_half_of_what_was_bought_is_sold():
    box = copying()
    lead(box, "BUY", 10_000, wait=10)
    held = box.yes().held
    assert (48.5 < box.yes().cost <= 50, box.refusals) == (True, [])
    lead(box, "SELL", 5000, price=0.39, wait=70)
    assert abs(box.yes().held - held / 2) < 0.011


def test_each_leader_sells_its_own_part():
    box = copying()
    lead(box, "BUY", 100)
    lead(box, "SELL", 500, price=0.39, wallet=TWO)
    lead(box, "BUY", 300, wallet=TWO)
    lead(box, "SELL", 500, price=0.39)
    assert box.yes().held == 30
    lead(box, "SELL", 300, price=0.39, wallet=TWO)
    assert (box.yes().held, box.refusals) == (0, [])


def test_it_does_not_sell_into_the_hole_that_the_leader_has_left_but_follows_a_real_fall():
    box = copying()
    lead(box, "BUY", 200)
    box.quote(box.yes(), 0.10, 0.40)
    lead(box, "SELL", 100, price=0.39, wait=120)
    assert box.yes().held == 20
    box.quote(box.yes(), 0.29, 0.30)
    box.wait(4)
    assert box.yes().held == 10


def test_it_leaves_in_the_end_when_the_leaders_have():
    box = copying()
    lead(box, "BUY", 200)
    box.quote(box.yes(), 0.25, 0.32)
    lead(box, "SELL", 200, price=0.39, wait=55)
    assert box.yes().held == 20
    box.wait(200)
    assert box.yes().held == 0


def test_a_restart_with_a_buy_on_its_way_buys_it_once():
    box = copying()
    lead(box, "BUY", 100, wait=0)
    box.restart()
    box.wait(10)
    box.restart()
    box.wait(10)
    assert box.yes().held == 10


def test_it_does_not_follow_a_leader_into_a_thin_book():
    box = copying()
    box.quote(box.yes(), 0.20, 0.40)
    lead(box, "BUY", 200)
    assert (box.orders, skips(box)) == ([], {"the book is too thin to leave"})


def test_a_sale_that_it_has_yet_to_follow_is_not_undone_by_a_small_buy():
    box = copying()
    lead(box, "BUY", 200, wait=0.5)
    lead(box, "SELL", 200, price=0.39, wait=0.5)  # our shares have not settled
    lead(box, "BUY", 30, wait=10)
    assert box.yes().held == 3


def test_a_buy_that_comes_while_it_is_selling_is_copied_after_the_sale():
    box = copying()
    lead(box, "BUY", 200)
    lead(box, "SELL", 200, price=0.39, wait=0)
    lead(box, "BUY", 50, wait=10)
    assert box.yes().held == 5


def test_trades_that_come_while_its_buy_is_on_its_way_leave_it_at_the_ratio():
    box = copying()
    lead(box, "BUY", 200, wait=0)
    lead(box, "SELL", 100, price=0.39, wait=0)
    lead(box, "BUY", 30, wait=10)
    assert box.yes().held == 13


def test_a_buy_that_is_heard_of_after_the_sale_that_followed_it_is_not_copied():
    box = copying()
    lead(box, "SELL", 200, price=0.39)
    lead(box, "BUY", 200, age=10)
    assert (box.orders, skips(box)) == ([], {"the leader has sold since"})


def test_a_sale_of_shares_that_it_never_saw_bought_changes_nothing():
    box = copying()
    lead(box, "SELL", 200, price=0.39)
    lead(box, "BUY", 100)
    assert [order.filled for order in box.orders] == [10]


@pytest.mark.parametrize("seed", range(8))
def test_whatever_the_pace_of_a_leaders_trades_it_ends_at_no_more_than_the_ratio(seed):
    rng, box, theirs = Random(seed), copying(), 0
    for _ in range(40):
        side, shares = rng.choice(("BUY", "SELL")), rng.choice((2, 30, 80))
        theirs = theirs + shares if side == "BUY" else max(theirs - shares, 0)
        lead(box, side, shares, price=0.40 if side == "BUY" else 0.39, wait=rng.choice((0, 0.1, 1, 4)))
    box.wait(70)
    assert box.yes().held <= theirs / 10 + 0.1
    assert box.refusals == []


def test_clips_that_come_while_its_sale_is_out_do_not_buy_the_sold_shares_back():
    box = copying()
    lead(box, "BUY", 300)
    lead(box, "SELL", 300, price=0.39, wait=0.01)
    for _ in range(2):
        lead(box, "BUY", 50, wait=0.01)
    box.wait(10)
    assert [order.filled for order in box.orders] == [30, 30, 10]
