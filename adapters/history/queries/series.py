"""One outcome's trades, quotes and candles, each in order of its key. Ranges are half-open, in microseconds."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias, cast

import attrs

from pm_engine.adapters.history.codec import ReadFrames
from pm_engine.adapters.history.queries.names import NamedOutcome
from pm_engine.adapters.history.queries.paging import Key, Keyed
from pm_engine.adapters.history.queries.rebuild import BookRebuilder
from pm_engine.adapters.history.queries.rows import Candle, Quote, Trade, time_of_micros
from pm_engine.adapters.history.stretches import TapeGroup, stretches
from pm_engine.adapters.history.tape import Tape
from pm_engine.engine.amounts import MICRO, ceil_to, micros
from pm_engine.engine.events import SocketRead, TimedEvent
from pm_engine.engine.market_data import Book
from pm_engine.engine.records.feed import NO_QUOTE, BestQuotes, Fact, Payload, Print

MOST_SKEW_MICROS = 600 * MICRO  # a venue time further than this from the receive time is not believed
OTHER_SIDE = {"BUY": "SELL", "SELL": "BUY"}

TopOfBook: TypeAlias = tuple[int, BestQuotes, bool]  # when, the best prices and sizes, and whether they are trusted


@attrs.frozen
class Series:
    tapes: Sequence[Tape]
    read_frames: ReadFrames
    outcome: NamedOutcome

    def trades(self, start: int, end: int) -> Keyed[Trade]:
        """The trades in order of the venue's time. Each is buffered until no print still to come could be older."""
        waiting: list[tuple[Key, Trade]] = []
        for received, ties in itertools.groupby(
            self._prints(start - MOST_SKEW_MICROS, end + MOST_SKEW_MICROS), lambda p: p[0]
        ):
            while waiting and waiting[0][0][0] < received - MOST_SKEW_MICROS:
                yield heapq.heappop(waiting)
            for index, (_, trade) in enumerate(ties):
                believed = abs(trade.at * MICRO - received) < MOST_SKEW_MICROS and trade.at
                if start <= (at := micros(trade.at) if believed else received) < end:
                    heapq.heappush(waiting, ((at, received, index), self._trade(trade, at, received)))
        yield from sorted(waiting)

    def candles(self, start: int, end: int, every: int) -> Keyed[Candle]:
        """The candles that open in the range, each with all of its trades."""
        trades = self.trades(ceil_to(start, every), ceil_to(end, every))
        for opens, keyed in itertools.groupby(trades, lambda each: each[0][0] // every * every):
            yield (opens, 0, 0), _candle(opens, (trade for _, trade in keyed))

    def quotes(self, start: int, end: int) -> Keyed[Quote]:
        for at, ties in itertools.groupby(self._tops(start, end), lambda top: top[0]):
            if at >= start:
                for index, (_, quote, trusted) in enumerate(ties):
                    yield (at, 0, index), Quote(time_of_micros(at), *quote, trusted)

    def _prints(self, start: int, end: int) -> Iterator[tuple[int, Print]]:
        tokens = self.outcome.market.token_ids
        tapes = [tape for tape in self._holding(self.tapes, end) if micros(tape.end) >= start]
        for stretch in stretches(tapes):
            for at, market_event in _before(end, stretch.entries(self.read_frames)):
                if isinstance(market_event, SocketRead):
                    for fact in market_event.facts:
                        if type(fact) is Print and fact.token_id in tokens:
                            yield micros(at), fact

    def _trade(self, trade: Print, at: int, received: int) -> Trade:
        times = time_of_micros(at), time_of_micros(received)
        if trade.token_id == self.outcome.token_id:
            return Trade(*times, trade.side, trade.price, trade.size, mirrored=False)
        return Trade(*times, OTHER_SIDE[trade.side], (MICRO - micros(trade.price)) / MICRO, trade.size, mirrored=True)

    def _tops(self, start: int, end: int) -> Iterator[TopOfBook]:
        """The changes of the best prices, from `start` or earlier. An untrusted quote marks the start of each gap."""
        found = stretches(self.tapes)
        for stretch in found:
            if (ends := micros(stretch.end)) >= start and (tapes := self._holding(stretch.tapes, end)):
                needed = TapeGroup(self._from_last_snapshot(tapes, start), stretch.end)
                trusted = False
                for top in self._changes(needed, start, end):
                    trusted = top[2]
                    yield top
                if trusted and ends < end and stretch is not found[-1]:
                    yield ends, NO_QUOTE, False

    def _from_last_snapshot(self, tapes: list[Tape], start: int) -> list[Tape]:
        """Skips the imports before the last one with a snapshot of the book by `start`. Imports have no keyframe."""
        if all(tape.label.kind == "imported" for tape in tapes):
            for tape in reversed(self._holding(tapes[1:], start)):
                if any(self._changes(TapeGroup([tape], tape.end), start, start)):
                    return [each for each in tapes if each.end >= tape.label.start]
        return tapes

    def _changes(self, stretch: TapeGroup, start: int, end: int) -> Iterator[TopOfBook]:
        token_id = self.outcome.token_id
        touched: dict[str, Book] = {}
        rebuilder = BookRebuilder(lambda book, _: touched.__setitem__(book.token_id, book), only=self.outcome.market.id)
        shown = NO_QUOTE, False
        for at, market_event in _before(end, stretch.entries(self._own_frames_reader(), since=(start - 1) / MICRO)):
            rebuilder.take(market_event, at)
            if (book := touched.pop(token_id, None)) and (book.quote, book.trusted) != shown:
                shown = book.quote, book.trusted
                yield micros(at), *shown

    def _holding(self, tapes: Iterable[Tape], end: int) -> list[Tape]:
        return [tape for tape in tapes if micros(tape.label.start) < end and self.outcome.may_be_on(tape)]

    def _own_frames_reader(self) -> ReadFrames:
        """A reader that parses only the frames that name this token. Few do, and a search is quicker than a parse."""
        token = self.outcome.token_id.encode()
        read_frames = self.read_frames

        def read_own(payloads: Iterable[Payload]) -> list[Fact]:
            own = [payload for payload in payloads if token in cast(bytes, payload)]  # as a tape gives them
            return read_frames(own) if own else []

        return read_own


def _before(end: int, market_events: Iterable[TimedEvent]) -> Iterator[TimedEvent]:
    surely = end / MICRO - 1  # so that only the last few need rounding
    return itertools.takewhile(lambda timed: timed[0] < surely or micros(timed[0]) < end, market_events)


def _candle(opens: int, trades: Iterator[Trade]) -> Candle:
    first = next(trades)
    high = low = close = first.price
    volume = micros(first.size)
    count = 1
    for trade in trades:
        high = max(high, trade.price)
        low = min(low, trade.price)
        close = trade.price
        volume += micros(trade.size)
        count += 1
    return Candle(time_of_micros(opens), first.price, high, low, close, volume / MICRO, count)
