import json
import runpy
from datetime import timedelta
from pathlib import Path

import attrs
import pytest

from pm_engine.adapters.polymarket.rows import read_event
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.strategies.basket import Basket
from pm_engine.strategies.dip import BuyTheDip
from pm_engine.strategies.patient import PatientBidder
from pm_engine.strategies.quoter import Quoter
from pm_engine.testing import START, Sandbox, make_event, make_game
from tests.kit.captures import gamma_rows
from tests.kit.stage import skips


def test_dip_takes_a_cheap_yes_and_offers_it_again_after_a_restart():
    box = Sandbox(BuyTheDip())
    box.quote(box.yes(), 0.30, 0.31)
    box.wait(1)
    assert box.orders == []
    box.quote(box.yes(), 0.24, 0.25)
    box.wait(4)
    box.restart()
    box.wait(2)
    assert [(order.side, order.price, order.shares) for order in box.yes().orders] == [("SELL", 0.28, 20)]
    box.quote(box.yes(), 0.40, 0.41)
    assert box.realized == 0.6


def test_dip_sells_a_fill_that_is_too_small_to_rest():
    box = Sandbox(BuyTheDip())
    box.book(box.yes(), {0.19: 100}, {0.20: 4, 0.31: 1000})
    box.wait(10)
    box.quote(box.yes(), 0.60, 0.61)
    box.wait(5)
    assert (box.yes().held, box.realized) == (0, 1.6)


def test_patient_follows_the_bid_on_the_favourites_and_stops_after_its_entries():
    box = Sandbox(PatientBidder(ranks=1, entries=1), make_event({"a": 0.2, "b": 0.8}))
    for market in (0, 1):
        box.quote(box.no(market), 0.20, 0.23)
    box.wait(2)
    box.quote(box.no(1), 0.21, 0.23)
    box.wait(13)
    box.trade(box.no(1), "SELL", 0.20, 1050)
    box.wait(4)
    box.trade(box.no(1), "BUY", 0.24, 1050)
    box.restart()
    box.wait(5)
    assert [(order.price, order.state) for order in box.orders] == [
        (0.2, "CANCELLED"),
        (0.21, "FILLED"),
        (0.23, "FILLED"),
    ]


def working(box):
    return sorted((o.outcome.name, o.side, o.price) for outcome in (box.yes(), box.no()) for o in outcome.orders)


def test_the_quoter_quotes_both_sides_leans_from_its_inventory_and_sells_what_it_holds():
    box = Sandbox(Quoter(max_inventory=20))
    box.quote(box.yes(), 0.45, 0.55)
    box.wait(3)
    assert working(box) == [("No", "BUY", 0.48), ("Yes", "BUY", 0.48)]
    box.trade(box.yes(), "SELL", 0.47, 10)
    box.wait(6)
    assert working(box) == [("Yes", "BUY", 0.47), ("Yes", "SELL", 0.51)]
    box.trade(box.yes(), "SELL", 0.46, 10)
    box.wait(6)
    assert (working(box), box.refusals) == ([("Yes", "SELL", 0.50)], [])
    box.quote(box.yes(), 0.05, 0.07)
    box.wait(1)
    assert working(box) == []


def test_the_quoter_does_not_take_the_middle_of_an_empty_book_for_a_price():
    box = Sandbox(Quoter())
    box.quote(box.yes(), 0.01, 0.99)
    box.wait(3)
    assert box.orders == []


def test_a_basket_with_a_strong_favourite_fits_the_default_limits():
    box = Sandbox(Basket(), make_event({"a": 0.9, "b": 0.05, "c": 0.05}))
    for market, ask in enumerate([0.85, 0.05, 0.05]):
        box.quote(box.yes(market), ask - 0.01, ask)
    box.wait(5)
    assert (holdings(box), box.refusals) == ([25] * 3, [])


def basket(fee_rate=0.0):
    box = Sandbox(Basket(max_sets=20), make_event({"a": 0.5, "b": 0.3, "c": 0.2}, fee_rate=fee_rate))
    for market, ask in enumerate([0.48, 0.29, 0.20]):
        box.quote(box.yes(market), ask - 0.02, ask)
    return box


def holdings(box):
    return [round(box.yes(market).held) for market in range(3)]


@pytest.mark.parametrize(("fee_rate", "held"), [(0.01, 20), (0.05, 0)])
def test_the_basket_is_bought_only_if_it_is_cheap_after_fees(fee_rate, held):
    box = basket(fee_rate)
    box.wait(30)
    assert (holdings(box), len(box.orders)) == ([held] * 3, 3 * bool(held))


@pytest.mark.parametrize(("new_ask", "held"), [(0.22, 20), (0.40, 0)])
def test_a_basket_with_a_killed_leg_is_completed_or_sold_off(new_ask, held):
    box = basket()
    box.quote(box.yes(2), 0.18, new_ask)  # while the orders are on their way
    box.wait(30)
    assert holdings(box) == [held] * 3


NAMED = {"a": 0.3, "b": 0.3, "c": 0.3}
RANGES = {"19°C or below": 0.3, "20°C": 0.3, "21°C or higher": 0.3}


def cheap_set(event):
    box = Sandbox(Basket(max_sets=20), event)
    for market in range(len(event.markets)):
        box.quote(box.yes(market), 0.01, 0.25)
    box.wait(5)
    return box


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (attrs.evolve(make_event(NAMED), open_ended=True), "not listed could win"),
        (attrs.evolve(make_event(NAMED), open_ended=None), "does not say"),
        (attrs.evolve(make_event(NAMED), neg_risk=False), "not neg-risk"),
        (make_event(NAMED, version="v2"), "unlisted Other"),
        (make_event(NAMED, outcome_names=("Up", "Down")), "has no Yes"),
        (make_event(dict.fromkeys("abcdefghijklmnop", 0.05)), "from 2 to 15 legs"),
    ],
)
def test_the_basket_says_why_it_buys_no_set_that_need_not_pay(event, reason):
    box = cheap_set(event)
    (skip,) = skips(box)
    assert (box.orders, reason in skip) == ([], True)


def test_the_basket_says_why_it_passes_over_a_real_augmented_event(captures):
    (row,) = gamma_rows(captures / "gamma/event-neg-risk-world-cup.json")
    box = cheap_set(read_event(json.dumps(row).encode())[0])
    assert (box.orders, skips(box)) == ([], {"a placeholder or an outcome that is not listed could win"})


def test_buckets_that_cover_every_value_are_a_set_on_protocol_v2_too():
    assert holdings(cheap_set(make_event(RANGES, version="v2"))) == [20] * 3


@pytest.mark.parametrize(("pays", "held"), [(0, [0, 20, 20]), (None, [0, 0, 0]), (1, [0, 0, 0])])
def test_the_basket_does_without_a_closed_market_only_if_that_has_lost(pays, held):
    box = Sandbox(Basket(max_sets=20), make_event(NAMED))
    box.close(box.yes(0), pays=pays)
    for market in (1, 2):
        box.quote(box.yes(market), 0.24, 0.25)
    box.wait(5)
    assert holdings(box) == held


def cheap_nos(event, asks):
    """The first No is that cheap only until it has been bought."""
    box = Sandbox(Basket(max_sets=20), event)
    for market, ask in reversed(list(enumerate(asks))):
        box.quote(box.no(market), ask - 0.02, ask)
    box.wait(0.5)
    box.quote(box.no(0), 0.50, 0.90)
    return box


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_basket_converts_a_cheap_set_of_no_in_any_neg_risk_event_and_then_takes_the_next(version):
    box = cheap_nos(attrs.evolve(make_event(NAMED, version=version), open_ended=True), [0.55, 0.70, 0.70])
    box.wait(10)
    assert (box.realized, box.cash, [each.kind for each in box.operations]) == (1, 10_001, ["convert"])
    box.quote(box.no(0), 0.53, 0.55)
    box.wait(10)
    assert (box.realized, box.refusals) == (2, [])


def test_the_basket_sells_the_yes_that_a_convert_brings():
    box = cheap_nos(make_event(NAMED), [0.45, 0.50])
    box.wait(10)
    box.quote(box.yes(2), 0.05, 0.30)
    box.wait(5)
    assert (box.yes(2).held, box.realized) == (0, 1 + 1)


def test_the_basket_counts_the_fee_of_a_convert():
    assert cheap_nos(attrs.evolve(make_event(NAMED), convert_fee=20_000), [0.55, 0.70, 0.70]).orders == []


@pytest.mark.parametrize(("new_ask", "converts"), [(0.72, 1), (0.95, 0)])
def test_a_set_of_no_with_a_killed_leg_is_completed_or_sold_off(new_ask, converts):
    box = Sandbox(Basket(max_sets=20), make_event(NAMED))
    for market, ask in enumerate([0.57, 0.70, 0.70]):
        box.quote(box.no(market), ask - 0.02, ask)
    box.quote(box.no(2), 0.68, new_ask)
    box.wait(30)
    assert (len(box.operations), [box.no(market).held for market in range(3)]) == (converts, [0, 0, 0])


def test_the_basket_merges_a_yes_and_a_no_that_cost_under_a_dollar():
    box = Sandbox(Basket(max_sets=20), make_game())
    yes, no = box.yes(), box.no()
    box.feed([BookSnapshot(yes.token_id, {}, {0.45: 20}), BookSnapshot(no.token_id, {}, {0.50: 20})])
    box.wait(1)
    box.quote(yes, 0.45, 0.50)
    box.wait(10)
    assert ([each.kind for each in box.operations], box.realized, box.cash) == (["merge"], 1, 10_001)


def test_the_forecaster_buys_the_bucket_of_a_fresh_forecast_and_guards_it():
    forecaster = runpy.run_path(Path(__file__).parents[2] / "examples/forecast.py")["Forecaster"]
    box = Sandbox(forecaster(), make_event({"19°C or below": 0.3, "20°C": 0.3, "21°C or higher": 0.4}))
    for market in range(3):
        box.quote(box.yes(market), 0.38, 0.40)
    box.supply("high", 22)
    box.wait(1)
    assert ([box.yes(market).held for market in range(3)], box.yes(2).stop) == ([0, 0, 12.5], 0.2)

    box.quote(box.yes(2), 0.17, 0.18)
    box.wait(60)
    box.quote(box.yes(2), 0.18, 0.19)
    box.wait(5)
    assert [order.side for order in box.orders] == ["BUY", "SELL"]


def test_a_leg_that_gets_cheaper_on_the_way_does_not_break_the_set():
    box = Sandbox(Basket(max_sets=20), make_event({"a": 0.6, "b": 0.3, "c": 0.1}))
    for market, ask in enumerate([0.58, 0.29, 0.10]):
        box.quote(box.yes(market), ask - 0.02, ask)
    box.quote(box.yes(2), 0.03, 0.04)
    box.wait(30)
    assert [box.yes(market).held for market in range(3)] == [20, 20, 50]


def test_the_sports_example_pulls_its_bids_before_kick_off_and_on_a_score():
    kickoff = runpy.run_path(str(Path(__file__).parents[2] / "examples/kickoff.py"))["Kickoff"]
    box = Sandbox(kickoff(), [make_game(start=START + timedelta(minutes=2)), make_event()])
    box.quote(box.yes(), 0.59, 0.61)
    bids = [("Away", "BUY", 0.37), ("Home", "BUY", 0.57)]
    box.wait(55)
    assert (working(box), len(box.followed)) == (bids, 1)
    box.wait(65)
    assert working(box) == []
    box.supply("game", {"live": True, "score": "0-0"}, event=0)
    box.wait(32)
    box.supply("game", {"live": True, "score": "0-0", "elapsed": "1"}, event=0)
    assert working(box) == bids
    box.supply("game", {"live": True, "score": "1-0"}, event=0)
    box.wait(0.2)
    assert working(box) == []
