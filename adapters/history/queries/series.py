"""Trades, quotes, candles and whole books, of any number of outcomes in one pass, each in order of its key.

Times are in microseconds, and ranges are half-open.
"""

import heapq
import itertools
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias, cast

import attrs

from pm_engine.adapters.history.codec import ReadFrames
from pm_engine.adapters.history.finest import JOIN_WITHIN_SECONDS
from pm_engine.adapters.history.queries.names import NamedOutcome
from pm_engine.adapters.history.queries.paging import Key, Keyed
from pm_engine.adapters.history.queries.rebuild import BookRebuilder
from pm_engine.adapters.history.queries.rows import BookLevel, Candle, Quote, Trade, time_of_micros
from pm_engine.adapters.history.stretches import TapeGroup, stretches
from pm_engine.adapters.history.tape import Tape
from pm_engine.engine.amounts import MICRO, ceil_to, micros
from pm_engine.engine.events import SocketRead, TimedEvent
from pm_engine.engine.market_data import Book
from pm_engine.engine.records.coarse import DEFAULT_RULES, CoarseRules, Detail
from pm_engine.engine.records.feed import NO_QUOTE, BestQuotes, Fact, Payload, PriceSample, Print

MOST_SKEW_MICROS = 600 * MICRO  # a venue time further than this from the receive time is not believed
MOST_TOKENS_SEARCHED = 8  # for in each frame. With more, it is quicker to parse them all
OTHER_SIDE = {"BUY": "SELL", "SELL": "BUY"}
NO_SIDE = ""  # of a price sample, which goes into candles as a trade of no shares

Top: TypeAlias = tuple[BestQuotes, bool, str | None]  # the best prices and sizes, whether they are trusted, the detail
NO_TOP: Top = NO_QUOTE, False, None


class _Moment(NamedTuple):
    """How things stood at one time. It holds only until the next is taken."""

    at: int
    books: list[tuple[NamedOutcome, Book]]  # the trusted ones
    prices: dict[str, Print | PriceSample]  # the latest of each market, in a history with coarse data


@attrs.frozen
class Series:
    """Each row comes with the outcome that it is about."""

    tapes: Sequence[Tape]
    read_frames: ReadFrames
    outcomes: Sequence[NamedOutcome]
    rules: CoarseRules = DEFAULT_RULES  # by which books are made from coarse data

    def trades(self, start: int, end: int) -> Keyed[tuple[NamedOutcome, Trade]]:
        return self._trades(start, end, (Print,))

    def candles(self, start: int, end: int, every: int) -> Keyed[tuple[NamedOutcome, Candle]]:
        """The candles that open in the range, each with all of its trades, or else with its price samples."""
        trades = self._trades(ceil_to(start, every), ceil_to(end, every), (Print, PriceSample))
        for opens, keyed in itertools.groupby(trades, lambda each: each[0][0] // every * every):
            candles: dict[int, Candle] = {}
            for _, (outcome, trade) in keyed:
                place = self._places[outcome.token_id]
                candles[place] = _with_trade(candles.get(place), trade, opens)
            for place in sorted(candles):
                yield (opens, 0, place), (self.outcomes[place], candles[place])

    def quotes(self, start: int, end: int) -> Keyed[tuple[NamedOutcome, Quote]]:
        for at, ties in itertools.groupby(self.tops(start, end), lambda top: top[0]):
            if at >= start:
                time = time_of_micros(at)
                for index, (_, token_id, (quote, trusted, detail)) in enumerate(ties):
                    yield (at, 0, index), (self._by_token[token_id], Quote(time, *quote, trusted, detail))

    def levels(self, times: Sequence[int], depth: int | None) -> Keyed[tuple[NamedOutcome, BookLevel]]:
        """At each of these sorted times, the bids and then the asks of each trusted book, best first."""
        for at, books, _ in self._books(times):
            time, index = time_of_micros(at), itertools.count()
            for outcome, book in books:
                for side, levels in (("bid", book.bids), ("ask", book.asks)):
                    for number, price in enumerate(sorted(levels, reverse=side == "bid")[:depth], 1):
                        level = BookLevel(time, side, number, price, levels[price], _detail_of(book))
                        yield (at, 0, next(index)), (outcome, level)

    def midpoints(self, times: Sequence[int]) -> Iterator[dict[NamedOutcome, float]]:
        """For each of these sorted times that is covered. A book that was made around a price gives that price."""
        for _, books, prices in self._books(times):
            found = {}
            for outcome, book in books:
                if book.coarse and book.coarse.detail <= Detail.TRADES and (last := prices.get(book.market.id)):
                    found[outcome] = _price_for(outcome, last)
                elif (bid := book.quote[0]) and (ask := book.quote[1]):
                    found[outcome] = round((bid + ask) / 2, 7)
            yield found

    def _books(self, times: Sequence[int]) -> Iterator[_Moment]:
        """After all that had come by each of these sorted times. A time that is not covered is left out."""
        for stretch in self._stretches:
            if inside := times[bisect_left(times, micros(stretch.start)) : bisect_right(times, micros(stretch.end))]:
                yield from self._books_in(self._needed(stretch, inside[0], inside[-1] + 1), inside)

    def _books_in(self, stretch: TapeGroup, times: Sequence[int]) -> Iterator[_Moment]:
        trusted: dict[str, Book] = {}
        prices: dict[str, Print | PriceSample] = {}
        coarse = any(tape.label.coarse for tape in stretch.tapes)
        market_of = {token: each.market.id for each in self.outcomes for token in each.market.token_ids}

        def touched(book: Book, now: float) -> None:
            if book.trusted and book.token_id in self._by_token:
                trusted[book.token_id] = book
            else:
                trusted.pop(book.token_id, None)

        rebuilder = self._rebuilder(touched)
        entries = self._entries(stretch, self._by_token, times[0], times[-1] + 1)
        coming = next(entries, None)
        for at in times:
            while coming and micros(coming[0]) <= at:
                rebuilder.take(read := coming[1], coming[0])
                if coarse and type(read) is SocketRead:
                    points = (fact for fact in read.facts if isinstance(fact, Print | PriceSample))
                    prices |= {market_of[each.token_id]: each for each in points if each.token_id in market_of}
                coming = next(entries, None)
            tokens = sorted(trusted, key=self._places.__getitem__)
            yield _Moment(at, [(self._by_token[token], trusted[token]) for token in tokens], prices)

    def _trades(self, start: int, end: int, kinds: tuple[type, ...]) -> Keyed[tuple[NamedOutcome, Trade]]:
        """In order of the venue's time. Each is buffered until no print still to come could be older."""
        waiting: list[tuple[Key, tuple[NamedOutcome, Trade]]] = []
        prints = self._prints(start - MOST_SKEW_MICROS, end + MOST_SKEW_MICROS, kinds)
        for received, ties in itertools.groupby(prints, lambda each: each[0]):
            while waiting and waiting[0][0][0] < received - MOST_SKEW_MICROS:
                yield heapq.heappop(waiting)
            for index, (_, outcome, trade) in enumerate(ties):
                believed = abs(trade.at * MICRO - received) < MOST_SKEW_MICROS and trade.at
                if start <= (at := micros(trade.at) if believed else received) < end:
                    heapq.heappush(waiting, ((at, received, index), (outcome, _trade(outcome, trade, at, received))))
        yield from sorted(waiting)

    def _prints(self, start: int, end: int, kinds: tuple[type, ...]) -> Iterator[tuple[int, NamedOutcome, Print]]:
        """Each print, once for every outcome of its market that was asked for."""
        asked = defaultdict[str, list[NamedOutcome]](list)
        for outcome in self.outcomes:
            for token_id in outcome.market.token_ids:
                asked[token_id].append(outcome)
        for stretch in self._stretches:
            needed = attrs.evolve(stretch, tapes=[tape for tape in stretch.tapes if micros(tape.end) >= start])
            for at, market_event in self._entries(needed, asked, -math.inf, end):
                if isinstance(market_event, SocketRead):
                    for fact in market_event.facts:
                        if type(fact) in kinds:
                            trade = Print(fact.token_id, NO_SIDE, fact.price, 0) if type(fact) is PriceSample else fact
                            assert type(trade) is Print
                            yield from ((micros(at), outcome, trade) for outcome in asked.get(trade.token_id, ()))

    def tops(self, start: int, end: int) -> Iterator[tuple[int, str, Top]]:
        """The changes of the best prices, from `start` or earlier. An untrusted quote marks the start of each gap."""
        for stretch in self._stretches:
            if (ends := micros(stretch.end)) >= start:
                trusted = {}
                for at, token_id, top in self._changes(self._needed(stretch, start, end), start, end):
                    trusted[token_id] = top[1]
                    yield at, token_id, top
                if ends < end and stretch is not self._stretches[-1]:
                    yield from ((ends, token_id, NO_TOP) for token_id in self._by_token if trusted.get(token_id))

    def _needed(self, stretch: TapeGroup, start: int, end: int) -> TapeGroup:
        """The stretch, less the early tapes that the books of this range do not rest on.

        It keeps what the whole history knows, such as that a market trades on in a later import. An import has no
        keyframe, so those before `start` are needed back to the last that has a snapshot of every book.
        """
        tapes = self._holding(stretch.tapes, end)
        few = len(self.outcomes) <= MOST_TOKENS_SEARCHED  # of many, some have ended, and the search would read it all
        if few and all(tape.label.kind == "imported" and not tape.label.coarse for tape in tapes):
            earlier = {market_id for tape in self._holding(tapes, start) for market_id in tape.label.market_ids}
            lacking = {each.token_id for each in self.outcomes if each.market.id in earlier} or set(self._by_token)
            for tape in reversed(self._holding(tapes[1:], start)):
                for _, token_id, _ in self._changes(attrs.evolve(stretch, tapes=[tape]), start, start):
                    lacking.discard(token_id)
                    if not lacking:
                        kept = [each for each in stretch.tapes if each.end >= tape.label.start]
                        return attrs.evolve(stretch, tapes=kept)
        return stretch

    def _changes(self, stretch: TapeGroup, start: int, end: int) -> Iterator[tuple[int, str, Top]]:
        touched: dict[str, Book] = {}
        rebuilder = self._rebuilder(lambda book, _: touched.__setitem__(book.token_id, book))
        shown = dict.fromkeys(self._by_token, NO_TOP)
        for at, market_event in self._entries(stretch, self._by_token, start, end):
            rebuilder.take(market_event, at)
            if touched:
                for token_id, book in touched.items():
                    if token_id in shown:
                        top = (book.quote, True, _detail_of(book)) if book.trusted else NO_TOP
                        if top != shown[token_id]:
                            shown[token_id] = top
                            yield micros(at), token_id, top
                touched.clear()

    def _rebuilder(self, on_touch: Callable[[Book, float], None]) -> BookRebuilder:
        return BookRebuilder(on_touch, only=self._market_ids)

    def _entries(self, stretch: TapeGroup, token_ids: Collection[str], start: float, end: int) -> Iterator[TimedEvent]:
        """Tapes that are not needed stay in the stretch, emptied, since they decide how long a quiet book holds."""
        if not (needed := {tape.name for tape in self._holding(stretch.tapes, end)}):
            return iter(())
        near = (tape for tape in stretch.tapes if tape.label.start < end / MICRO + JOIN_WITHIN_SECONDS)
        tapes = [tape if tape.name in needed else attrs.evolve(tape, batches=0) for tape in near]
        stretch = attrs.evolve(stretch, tapes=tapes, imports=())  # so that no earlier import is read for its results
        return _before(end, stretch.entries(self._reader_of(token_ids), (start - 1) / MICRO, self.rules))

    def _holding(self, tapes: Iterable[Tape], end: int) -> list[Tape]:
        begun = (tape for tape in tapes if micros(tape.label.start) < end)
        return [tape for tape in begun if not (ids := tape.label.market_ids) or not self._market_ids.isdisjoint(ids)]

    def _reader_of(self, token_ids: Collection[str]) -> ReadFrames:
        """A reader that parses only the frames that name these tokens, if a search for them is quicker than a parse."""
        if len(token_ids) > MOST_TOKENS_SEARCHED or any(tape.label.coarse for tape in self.tapes):
            return self.read_frames
        tokens = [token_id.encode() for token_id in token_ids]
        read_frames = self.read_frames

        def read_own(payloads: Iterable[Payload]) -> list[Fact]:
            own = []
            for payload in cast(Iterable[bytes], payloads):  # as a tape gives them
                for token in tokens:
                    if token in payload:
                        own.append(payload)
                        break
            return read_frames(own) if own else []

        return read_own

    @cached_property
    def _stretches(self) -> list[TapeGroup]:
        return stretches(self.tapes)

    @cached_property
    def _by_token(self) -> dict[str, NamedOutcome]:
        return {outcome.token_id: outcome for outcome in self.outcomes}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {outcome.token_id: place for place, outcome in enumerate(self.outcomes)}

    @cached_property
    def _market_ids(self) -> set[str]:
        return {outcome.market.id for outcome in self.outcomes}


def _detail_of(book: Book) -> str:
    return (book.coarse.detail if book.coarse else Detail.BOOKS).name.lower()


def _before(end: int, market_events: Iterable[TimedEvent]) -> Iterator[TimedEvent]:
    surely = end / MICRO - 1  # so that only the last few need rounding
    return itertools.takewhile(lambda timed: timed[0] < surely or micros(timed[0]) < end, market_events)


def _trade(outcome: NamedOutcome, trade: Print, at: int, received: int) -> Trade:
    times = time_of_micros(at), time_of_micros(received)
    if trade.token_id == outcome.token_id:
        return Trade(*times, trade.side, trade.price, trade.size, mirrored=False)
    side = OTHER_SIDE.get(trade.side, NO_SIDE)
    return Trade(*times, side, _price_for(outcome, trade), trade.size, mirrored=True)


def _price_for(outcome: NamedOutcome, point: Print | PriceSample) -> float:
    return point.price if point.token_id == outcome.token_id else (MICRO - micros(point.price)) / MICRO


def _with_trade(candle: Candle | None, trade: Trade, opens: int) -> Candle:
    """The candle with one more trade or price sample. Samples count only in a period that has no trade."""
    price, count = trade.price, int(trade.side != NO_SIDE)
    if candle is None or (count and not candle.trades):
        return Candle(time_of_micros(opens), price, price, price, price, trade.size, count)
    if candle.trades and not count:
        return candle
    volume = (micros(candle.volume) + micros(trade.size)) / MICRO
    high, low = max(candle.high, price), min(candle.low, price)
    return Candle(candle.at, candle.open, high, low, price, volume, candle.trades + count)
