from datetime import datetime
from functools import cache, partial
from itertools import groupby
from random import Random

import pytest

from pm_engine import Strategy
from pm_engine.adapters.history.tape import Tape
from pm_engine.engine.events import BooksLost, SequenceRuleSet, SocketRead
from pm_engine.engine.records.feed import BookFault
from pm_engine.history import BadQueryError, CorruptHistoryError, History
from pm_engine.testing import Sandbox
from tests.kit.payloads import book, change, facts
from tests.kit.shelf import T0, at, damage, listed, market, offset, put, random_history, read, trade

KINDS = ["recorded", "imported"]


def paged(ask, limit):
    """`ask` gives the query for each page. A new one each time is what the command line has."""
    page = ask().page(limit)
    rows = page.rows
    while page.next_cursor:
        page = ask().page(limit, page.next_cursor)
        assert page.rows
        rows += page.rows
    return rows


def plain(rows):
    return [(offset(row.at), *row[1:]) for row in rows]


def candles_of(trades, every):
    for opens, group in groupby(trades, lambda row: (T0 + row[0]) // every * every - T0):
        _, _, prices, sizes = zip(*group, strict=True)
        yield opens, prices[0], max(prices), min(prices), prices[-1], sum(sizes), len(prices)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_any_range_at_any_page_size_gives_the_plain_answer(tmp_path, seed, kind):
    made, history, rng = random_history(tmp_path, seed, kind), History(tmp_path), Random(seed)
    edges = [sorted(rng.sample(sorted({row[0] for row in rows}), 2)) for rows in (made.trades, made.quotes)]
    for start, end in [(-1000, 10**6), *edges]:
        asked, every = ("will-rain", at(start), at(end)), rng.choice((1, 60, 77, 900))
        expected = [made.trades, made.quotes, candles_of(made.trades, every)]
        asks = [partial(ask, *asked) for ask in (history.trades, history.quotes, partial(history.candles, every=every))]
        trades, quotes, candles = whole = [list(ask()) for ask in asks]
        found = [[(offset(t.at), t.side, t.price, t.size) for t in trades], plain(quotes), plain(candles)]
        assert found == [[row for row in rows if start <= row[0] < end] for rows in expected]
        for limit in (rng.randint(1, 4), 25):
            assert [paged(ask, limit) for ask in asks] == whole
            assert [paged(cache(ask), limit) for ask in asks] == whole


@pytest.mark.parametrize("series", ["trades", "quotes", "candles"])
def test_all_the_pages_of_one_query_read_a_tape_no_more_than_its_whole_range_does(tmp_path, series, monkeypatch):
    random_history(tmp_path, 1, "imported", tapes=1, steps=300)
    query, opened, entries = getattr(History(tmp_path), series)("will-rain"), [], Tape.entries
    monkeypatch.setattr(Tape, "entries", lambda tape, *rest: opened.append(tape) or entries(tape, *rest))
    whole, once = list(query), len(opened)
    assert (paged(lambda: query, 2), len(opened)) == (whole, 2 * once)
    cursor = query.page(2).next_cursor
    assert [query.page(3, cursor).rows for _ in range(2)] == [whole[2:5]] * 2


def test_a_market_with_no_name_is_found_by_what_it_is_called(tmp_path):
    unnamed = [market(digits * 8, slug="") for digits in ("12345678", "abcdef01", "abcdef01ab")]
    put(tmp_path, "a", [(0, listed(*unnamed)), (5, read(trade(unnamed[0].token_ids[0], 0.5)))])
    for name in ("0x1234567812", "Market 0x1234567812"):
        assert [row.price for row in History(tmp_path).trades(name)] == [0.5]
    for name, said in (("0xabcdef01ab", "could mean 2 markets"), ("0x12", "no market or token")):
        with pytest.raises(BadQueryError, match=said):
            History(tmp_path).trades(name).page()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("series", ["trades", "quotes", "candles"])
def test_a_page_reads_only_the_tapes_near_it_and_never_skips_a_corrupt_one(tmp_path, series, kind):
    made = random_history(tmp_path, 1, kind, tapes=8)
    query, earlier = (getattr(History(tmp_path), series)("will-rain") for _ in range(2))
    rows = list(query)
    cursor = earlier.page(len(rows) - 3).next_cursor
    damage(made.paths[0])
    assert query.page(10, cursor).rows == list(query.after(cursor)) == rows[-3:]
    with pytest.raises(CorruptHistoryError, match=r"t0\.tape is corrupt") as caught:
        list(query)
    assert not isinstance(caught.value, BadQueryError)


def test_quotes_are_what_a_strategy_sees(tmp_path):
    class Watcher(Strategy):
        pass

    sandbox = Sandbox(Watcher())
    frames = [
        book("yes-0", {0.4: 5, 0.3: 7}, {0.6: 5}, epoch="e", seq=1),
        change("yes-0", "SELL", 0.7, 9, best=(0.3, 0.6), epoch="e", seq=2),  # the bid at 0.4 went unannounced
        change("yes-0", "BUY", 0.65, 9, epoch="e", seq=3),  # crossed
        change("yes-0", "SELL", 0.6, 0, epoch="e", seq=4),
        change("yes-0", "BUY", 0.66, 1, epoch="e", seq=9),  # some were missed
        book("yes-0", {}, {0.5: 5}, epoch="e", seq=10),
    ]
    seen = []
    for frame in frames:
        sandbox.core._state.shard.receive(SocketRead(1, facts(frame)), T0)
        seen.append((sandbox.yes().bid, sandbox.yes().ask))
    put(tmp_path, "a", [(0, listed(*sandbox.event.markets)), *enumerate(map(read, frames))])
    assert [(quote.bid, quote.ask) for quote in History(tmp_path).quotes("yes-0")] == seen
    assert seen == [(0.4, 0.6), (0.3, 0.6), (None, None), (0.65, 0.7), (None, None), (None, 0.5)]


def test_quotes_go_empty_at_a_gap_and_at_a_resolution_but_not_while_sequence_numbers_are_doubted(tmp_path):
    opening = read(book("yes-rain", {0.4: 5}, {0.6: 5}, epoch="e", seq=1))
    skipping = read(change("yes-rain", "BUY", 0.5, 1, epoch="e", seq=7))
    resolved = read({"event_type": "market_resolved", "assets_ids": ["yes-rain", "no-rain"]})
    put(tmp_path, "a", [(0, listed()), (1, opening), (2, BooksLost(["yes-snow"], BookFault.GAP))])
    later = [listed(), skipping, SequenceRuleSet(False), opening, skipping, resolved, opening]
    put(tmp_path, "b", list(enumerate(later, 100)))
    quotes = partial(History(tmp_path).quotes, "yes-rain")
    assert [(offset(quote.at), quote.bid, quote.trusted) for quote in paged(quotes, 1)] == [
        (1, 0.4, True), (2, None, False), (103, 0.4, True), (104, 0.5, True), (105, None, False)
    ]  # fmt: skip


def test_a_print_on_the_other_outcome_is_mirrored(tmp_path):
    put(tmp_path, "a", [(0, listed()), (5, read(trade("yes-rain", 0.07, at=4), trade("no-rain", 0.9, 3, at=3)))])
    assert plain(History(tmp_path).trades("will-rain", outcome="no")) == [
        (3, at(5), "BUY", 0.9, 3, False),
        (4, at(5), "SELL", 0.93, 10, True),
    ]


@pytest.mark.parametrize("venue_time", [None, -5000, 1e200])
def test_a_venue_time_that_is_missing_or_far_off_gives_way_to_the_receive_time(tmp_path, venue_time):
    put(tmp_path, "a", [(0, listed()), (5, read(trade("yes-rain", 0.5, at=venue_time)))])
    assert [row.at for row in History(tmp_path).trades("yes-rain")] == [at(5)]


def test_imports_of_other_markets_are_left_unread(tmp_path):
    snow = [(0, listed(market("snow"), event="winter")), (9, read(trade("yes-snow", 0.5)))]
    put(tmp_path, "b", snow, market_ids=("0xsnow",))
    put(tmp_path, "a", [(0, listed(market("rain"))), (5, read(trade("yes-rain", 0.2)))], market_ids=("0xrain",))
    history = History(tmp_path)
    assert [row.price for name in ("0xrain", "0xsnow") for row in history.trades(name)] == [0.2, 0.5]
    damage(tmp_path / "b.tape")
    assert [row.price for row in history.trades("0xrain")] == [0.2]


def test_a_cursor_serves_its_own_query_alone(tmp_path):
    random_history(tmp_path, 0, "recorded")
    history = History(tmp_path)
    cursor = history.candles("will-rain").page(2).next_cursor
    assert history.candles("yes-rain").page(1, cursor).rows == list(history.candles("0xRAIN"))[2:3]
    for other in (
        history.trades("will-rain"),
        history.candles("will-snow"),
        history.candles("will-rain", outcome="No"),
        history.candles("will-rain", every=30),
        history.candles("will-rain", at(0)),
        history.candles("will-rain", end=at(9000)),
    ):
        with pytest.raises(BadQueryError, match="another query"):
            other.page(1, cursor)
    for mangled in ("", "é", cursor[:-3], cursor * 2, "B" + cursor[1:]):
        with pytest.raises(BadQueryError, match="cursor"):
            history.candles("will-rain").page(1, mangled)


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda h: h.trades("will-rain", at(5), at(5)), "range is empty"),
        (lambda h: h.trades("will-rain", datetime(2030, 1, 1)), "no time zone"),  # noqa: DTZ001
        (lambda h: h.quotes("will-rain", end="2030-01-01T12:00"), "no time zone"),
        (lambda h: h.quotes("will-rain", "yesterday"), "not a time"),
        (lambda h: h.candles("will-rain", every=0), "whole seconds"),
        (lambda h: h.trades("will-rain").page(0), "1 to 100,000 rows"),
        (lambda h: h.trades("will-rain").page(100_001), "1 to 100,000 rows"),
        (lambda h: h.trades(" ").page(), "Name a token id"),
        (lambda h: h.trades("snow").page(), "no market or token 'snow'. It has 'will-snow', "),
        (lambda h: h.trades("weather").page(), "2 markets. Name one of 'will-rain', 'will-snow'"),
        (lambda h: h.trades("twin").page(), "2 markets. Name one of '0xa', '0xb'"),
        (lambda h: h.trades("will-rain", outcome="Up").page(), "It has 'Yes', 'No'"),
        (lambda h: h.trades("yes-rain", outcome="No").page(), "not the outcome 'No'"),
        (lambda h: History(h.folder / "elsewhere"), "no history at"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, ask, said):
    put(tmp_path, "a", [(0, listed()), (0, listed(market("a", slug="twin"), event="a"))])
    put(tmp_path, "b", [(900, listed(market("b", slug="twin"), event="b"))])
    with pytest.raises(BadQueryError, match=said):
        ask(History(tmp_path))


def test_a_market_is_found_wherever_it_was_listed(tmp_path):
    put(tmp_path, "a", [(0, listed()), (1, read()), (2, listed(market("hail"), event="storm"))])
    put(tmp_path, "b", [(30, read(trade("yes-hail", 0.5)))])
    history = History(tmp_path)
    assert len(list(history.trades("storm", at(20)))) == 1
    assert history.trades("will-hail", "2031-01-01").page().rows == []
