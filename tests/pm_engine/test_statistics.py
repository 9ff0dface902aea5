"""Luck or skill: the figures of each event, the capital used, and the interval for the profit."""

import random

import pytest

from pm_engine import Buy, Sell
from pm_engine.adapters.store.event_results import EventResult, EventResults
from pm_engine.engine.amounts import MICRO, micros
from pm_engine.research import statistics
from pm_engine.research.statistics import profit_interval, read_statistics, statistics_of
from pm_engine.testing import make_event
from tests.kit.stage import Stage
from tests.pm_engine.test_results import fail_last_fill, operated, saved


def bets(price, won, lost, shares=100):
    """Events in each of which so many shares were bought at the price, and held to the result."""
    worst, best = -micros(price * shares), micros((1 - price) * shares)
    return [EventResult(str(n), profit, worst, best) for n, profit in enumerate([best] * won + [worst] * lost)]


def judged(events):
    return statistics_of(EventResults(events, 100 * MICRO))


def only_event(stage, folder):
    (event,) = read_statistics(saved(stage, folder)).events
    return event.profit / MICRO, event.worst / MICRO, event.best / MICRO


@pytest.mark.parametrize(
    ("price", "won", "lost", "finding"),
    [
        (0.5, 9, 0, "too_few"),
        (0.5, 10, 0, "edge"),
        (0.5, 55, 45, "unclear"),
        (0.5, 65, 35, "edge"),
        (0.5, 35, 65, "losing"),
        (0.98, 99, 0, "unclear"),  # luck does this 13 times in 100
        (0.98, 300, 0, "edge"),
        (0.98, 90, 10, "losing"),
        (0.02, 0, 99, "unclear"),
        (0.02, 0, 300, "losing"),
        (0.02, 1, 19, "unclear"),
    ],
)
def test_the_price_paid_decides_how_long_a_run_must_be_to_mean_anything(price, won, lost, finding):
    assert judged(bets(price, won, lost)).finding == finding


def test_a_run_with_no_loss_is_as_likely_as_its_prices_say():
    assert profit_interval(bets(0.98, 99, 0)).p_value == pytest.approx(0.98**99, abs=0.02)


@pytest.mark.parametrize(
    ("won", "lost", "low", "high"), [(5, 5, 0.1871, 0.8129), (60, 40, 0.4972, 0.6967), (600, 400, 0.5689, 0.6305)]
)
def test_for_equal_bets_the_interval_is_the_exact_binomial_one(won, lost, low, high):
    interval = profit_interval(bets(0.5, won, lost))
    rates = [0.5 + end / MICRO / 100 / (won + lost) for end in (interval.low, interval.high)]
    assert rates == pytest.approx([low, high], abs=(high - low) / 25)


def test_small_wins_prove_nothing_beside_a_few_large_stakes_that_have_not_lost_yet():
    assert judged(bets(0.5, 50, 50, shares=2) + bets(0.98, 20, 0, shares=1000)).finding == "unclear"


@pytest.mark.parametrize("price", [0.05, 0.5, 0.95])
def test_a_strategy_with_no_edge_is_seldom_called_skilled(price, monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLES", 200)
    dice = random.Random(1)
    wins = [sum(dice.random() < price for _ in range(25)) for _ in range(100)]
    assert sum(judged(bets(price, won, 25 - won)).finding == "edge" for won in wins) <= 5


def test_a_higher_confidence_asks_for_more():
    results = EventResults(bets(0.5, 16, 4))
    assert (statistics_of(results).finding, statistics_of(results, 0.998).finding) == ("edge", "unclear")


def test_the_interval_depends_on_the_seed_and_not_on_the_order_of_events():
    events = bets(0.5, 20, 10) + bets(0.8, 9, 3)
    assert profit_interval(events) == profit_interval(events[::-1]) != profit_interval(events, seed=1)


def test_the_verdict_and_the_figures_are_given_as_text_and_as_json():
    few, many = judged(bets(0.4, 2, 1)), judged(bets(0.5, 10, 12))
    assert list(few.describe()) == [
        "Won 2 of 3 events (66.7%)",
        "Return +80.0% on $100.00 of capital used",
        "Luck cannot be told from skill with 3 events: that takes at least 10.",
    ]
    assert few.as_json().items() >= {"profit_low": None, "capital": "100", "return_on_capital": 0.8}.items()
    assert many.verdict == "No edge is shown: luck alone could give a loss of $100.00 over 22 events."
    assert float(many.as_json()["profit_low"]) < -100 < 0 < float(many.as_json()["profit_high"])


def test_a_store_with_no_trade_tells_nothing(tmp_path):
    assert list(read_statistics(tmp_path).describe()) == ["Nothing was traded, so nothing can be told."]


def test_an_open_position_counts_at_its_bid_and_could_lose_its_cost(tmp_path):
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=100))
    assert only_event(stage, tmp_path) == (-2, -42, 58)
    assert (read_statistics(tmp_path).open_events, read_statistics(tmp_path).capital) == (1, 42 * MICRO)


def test_a_position_that_was_sold_keeps_the_risk_that_it_ran(tmp_path):
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=100))
    stage.quote(stage.yes(), 0.45, 0.47)
    stage.do(Sell(stage.yes(), price=0.45))
    assert only_event(stage, tmp_path) == (3, -42, 58)


def test_trades_that_never_pause_still_run_a_risk(tmp_path):
    stage = Stage(paper={"settlement_seconds": 0})
    for side, price in ((Buy, 0.42), (Sell, 0.40)):
        for n in range(6):
            stage.ask(side(stage.yes(), price=price, shares=10, tag=str(n)))
            stage.wait(0.6)
    profit, worst, _ = only_event(stage, tmp_path)
    assert (profit, worst) == (-1.2, -25.2)


def test_both_outcomes_of_a_market_risk_only_what_they_cost_above_a_dollar(tmp_path):
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=100), Buy(stage.no(), price=0.60, shares=100))
    stage.close(stage.yes(), pays=1)
    stage.wait(5)
    assert only_event(stage, tmp_path) == (-2, -2, 0)


@pytest.mark.parametrize(("markets", "worst"), [(3, 0), (2, -60)])
def test_a_whole_basket_of_a_neg_risk_event_risks_nothing(tmp_path, markets, worst):
    stage = Stage(make_event({"a": 0.4, "b": 0.3, "c": 0.3}))
    for market in range(3):
        stage.quote(stage.yes(market), 0.29, 0.30)
    stage.do(*(Buy(stage.yes(market), price=0.30, shares=100) for market in range(markets)))
    stage.close(stage.yes(), pays=1)
    stage.wait(5)
    assert only_event(stage, tmp_path)[1] == worst


def test_capital_is_what_was_held_at_once_and_what_had_been_lost(tmp_path):
    stage = Stage(paper={"settlement_seconds": 1})
    for _ in range(3):
        stage.quote(stage.yes(), 0.40, 0.42)
        stage.do(Buy(stage.yes(), price=0.42, shares=100))
        stage.do(Sell(stage.yes(), price=0.40))
    figures = read_statistics(saved(stage, tmp_path))
    assert (figures.capital, figures.return_on_capital) == (46 * MICRO, -6 / 46)


def test_a_failed_fill_is_no_trade(tmp_path):
    stage = Stage(paper={"settlement_seconds": 600})
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    fail_last_fill(stage)
    assert (read_statistics(saved(stage, tmp_path)).events, read_statistics(tmp_path).capital) == ([], 0)


def test_with_splits_merges_and_converts_the_profit_is_the_ledgers(tmp_path):
    stage = operated()
    figures, ledger = read_statistics(saved(stage, tmp_path)), stage.state.ledger
    assert (figures.profit, figures.capital) == (ledger.account.realized + ledger.unrealized, 74 * MICRO)
