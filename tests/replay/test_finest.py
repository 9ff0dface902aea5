"""Histories whose tapes overlap, or hold a market in more than one way."""

import pytest

from pm_engine import Buy, backtest
from pm_engine.adapters.history.codec import StoredChange
from pm_engine.engine.events import BooksLost
from pm_engine.engine.records.coarse import Detail
from pm_engine.engine.records.feed import BookFault, BookSnapshot, Print
from pm_engine.history import History
from tests.kit.coarse import payout, played, prices, read, run, trades, write
from tests.kit.tapes import books


def buy(price):
    return lambda yes: Buy(yes, price=price, shares=10)


def raise_bid(price, ask):
    return read(StoredChange("yes-0", price, 50, "BUY", price, ask))


@pytest.mark.parametrize("kind", ["imported", "recorded"])
def test_real_books_win_while_their_tape_lasts(tmp_path, kind):
    write(tmp_path, Detail.PRICES, prices(dict.fromkeys(range(0, 301, 50), 0.5)))
    write(tmp_path, Detail.BOOKS, [(70, books(0.3, 0.4)), (160, raise_bid(0.35, 0.4))], kind=kind)

    result = run(tmp_path, {130: buy(0.6), 180: buy(0.6)})

    assert result.quotes == [(0, 0.49, 0.51), (70, 0.3, 0.4), (160, 0.35, 0.4), (160, None, None), (200, 0.49, 0.51)]
    assert [fill[:3] for fill in result.fills] == [(130, "BUY", 0.4)]


def test_a_backtest_that_real_books_cover_says_nothing_of_coarse_data(tmp_path):
    write(tmp_path, Detail.BOOKS, [(0, books(0.3, 0.4)), (100, books(0.3, 0.4))])
    write(tmp_path, Detail.PRICES, prices({10: 0.5, 90: 0.5}))

    assert run(tmp_path).summary["notes"] == []


def test_prices_stand_in_while_a_real_book_is_lost(tmp_path):
    lost = BooksLost(["yes-0", "no-0"], BookFault.DISCONNECTED)
    write(tmp_path, Detail.BOOKS, [(0, books(0.3, 0.4)), (20, lost), (40, lost), (60, books(0.2, 0.3))])
    write(tmp_path, Detail.PRICES, prices({10: 0.6, 30: 0.5}))

    assert run(tmp_path).quotes == [(0, 0.3, 0.4), (20, None, None), (30, 0.49, 0.51), (60, 0.2, 0.3)]


def test_a_made_book_does_not_outlast_the_other_outcomes_snapshot(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.5, 50: 0.5}))
    write(tmp_path, Detail.BOOKS, [(10, read(BookSnapshot("no-0", {0.1: 5}, {0.2: 5}))), (60, raise_bid(0.5, 0.51))])

    assert run(tmp_path).quotes == [(0, 0.49, 0.51), (10, None, None)]


def test_changes_carry_on_the_real_book_of_the_tape_before(tmp_path):
    write(tmp_path, Detail.BOOKS, [(0, books(0.3, 0.4))])
    write(tmp_path, Detail.CHANGES, [(30, raise_bid(0.35, 0.4)), (200, raise_bid(0.36, 0.4))])

    result = run(tmp_path)

    assert (result.quotes, result.summary["notes"]) == ([(0, 0.3, 0.4), (30, 0.35, 0.4), (200, 0.36, 0.4)], [])


def test_changes_of_another_tape_are_not_applied_to_a_real_book(tmp_path):
    write(tmp_path, Detail.BOOKS, [(0, books(0.3, 0.4)), (200, raise_bid(0.31, 0.4))])
    write(tmp_path, Detail.CHANGES, [(30, raise_bid(0.35, 0.4))])

    assert run(tmp_path).quotes == [(0, 0.3, 0.4), (200, 0.31, 0.4)]


def test_a_trade_outranks_the_prices_of_the_next_minute(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.5, 40: 0.52, 80: 0.54}))
    write(tmp_path, Detail.TRADES, trades({10: ("BUY", 0.6, 5)}))

    assert run(tmp_path).quotes == [(0, 0.49, 0.51), (10, 0.59, 0.61), (80, 0.53, 0.55)]


def test_a_trade_counts_once_however_many_tapes_hold_it(tmp_path):
    trade = Print("yes-0", "BUY", 0.4, 5)
    write(tmp_path, Detail.TRADES, [(0, read(trade, trade)), (22, read(trade)), (200, read(trade))])
    write(tmp_path, Detail.TRADES, [(0, read(trade, trade, trade)), (200, read(trade))])
    write(tmp_path, Detail.BOOKS, [(10, books(0.3, 0.4)), (20, read(trade)), (30, books(0.3, 0.4))])

    assert [at for at, _ in played(tmp_path, Print)] == [0, 0, 0, 20, 200]


def test_a_market_is_paid_out_at_its_time_and_stays_closed(tmp_path):
    later = prices({100: 0.5}, "yes-9")
    write(tmp_path, Detail.PRICES, [*prices({0: 0.5}), (50, payout(1)), *later])
    write(tmp_path, Detail.TRADES, trades({70: ("BUY", 0.9, 50), 200: ("BUY", 0.9, 50)}))

    result = run(tmp_path, {1: buy(0.51)})

    assert (result.summary["realized_pnl"], played(tmp_path, Print)) == ("4.9", [])


def test_a_payout_for_want_of_later_data_waits_for_the_tape_that_has_it(tmp_path):
    write(tmp_path, Detail.PRICES, [*prices({0: 0.5, 50: 0.5}), (50, payout(1))])
    write(tmp_path, Detail.PRICES, [*prices({100: 0.7}), (110, payout(1))])

    assert run(tmp_path).quotes[:2] == [(0, 0.49, 0.51), (100, 0.69, 0.71)]


def test_an_order_rests_from_one_tape_of_a_series_to_the_next(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.5, 10: 0.5}))
    write(tmp_path, Detail.PRICES, prices({600: 0.3, 610: 0.3}))

    result = run(tmp_path, {1: buy(0.4)})

    assert ([fill[:3] for fill in result.fills], len(result.summary["notes"])) == ([(600, "BUY", 0.4)], 1)
    assert History(tmp_path).gaps() == []


def test_sparse_points_are_no_gap_but_missing_days_are(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.5, 90 * 86_400: 0.5}))
    write(tmp_path, Detail.PRICES, prices({93 * 86_400: 0.5}))

    assert [(gap.end - gap.start).days for gap in History(tmp_path).gaps()] == [3]


def test_the_report_shows_no_outage_while_a_market_waits_for_its_first_price(tmp_path):
    write(tmp_path, Detail.PRICES, [*prices({0: 0.5}, "yes-9"), *prices({600: 0.5, 610: 0.5})])
    backtest("dip", tmp_path).write_report(page := tmp_path / "report.html")

    assert "Coarse data: prices for 1 market" in page.read_text()
    assert "books missing or untrusted" not in page.read_text()


@pytest.mark.parametrize("other", [Detail.PRICES, Detail.BOOKS])
def test_a_book_is_not_traded_on_after_its_tape_while_another_market_goes_on(tmp_path, other):
    write(tmp_path, Detail.BOOKS, [(0, books(0.3, 0.4)), (20, books(0.3, 0.4))])
    data = prices({-100: 0.5, 200: 0.5}, "yes-1")
    write(tmp_path, other, data if other is Detail.PRICES else [(at, books(0.5, 0.6, 1)) for at, _ in data], market=1)

    assert [fill[0] for fill in run(tmp_path, {10: buy(0.4), 100: buy(0.4)}).fills] == [10]
