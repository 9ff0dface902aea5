"""Rebuilds the watched books from the frames, with the engine's own parser and book, and notes how each fared."""

from collections.abc import Iterable, Sequence

import attrs

from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.engine.market_data import Book
from pm_engine.engine.records.feed import BestQuotes, BookFault, BookSnapshot, Bulletin, Change, Fact, Unreadable
from pm_engine.engine.records.markets import Market
from pm_engine.probe.recording import RecordedFrame

SideAndPrice = tuple[str, float]  # side and price
TimedFact = tuple[float, Fact]


def facts_of(frames: Iterable[RecordedFrame]) -> list[TimedFact]:
    return [(frame.at, fact) for frame in frames for fact in read_frames([frame.payload])]


def size_at(snapshot: BookSnapshot, level: SideAndPrice) -> float:
    side, price = level
    return (snapshot.bids if side == "BUY" else snapshot.asks).get(price, 0)


@attrs.define
class BookHistory:
    book: Book
    first: BookSnapshot | None = None
    quotes: list[tuple[float, BestQuotes | None]] = attrs.Factory(list)  # with its start; None if distrusted
    changed_at: list[float] = attrs.Factory(list)
    stated_sizes: set[tuple[SideAndPrice, float]] = attrs.Factory(set)
    without_best: int = 0  # changes that state no best prices
    sizes_compared: int = 0  # with a later snapshot
    sizes_wrong: int = 0
    missed_a_frame: bool = False
    _since_snapshot: dict[SideAndPrice, float] = attrs.Factory(dict)

    def replace(self, at: float, snapshot: BookSnapshot) -> None:
        self.first = self.first or snapshot
        self.sizes_compared += len(self._since_snapshot)
        self.sizes_wrong += sum(size != size_at(snapshot, level) for level, size in self._since_snapshot.items())
        self._since_snapshot.clear()
        self.book.replace(attrs.evolve(snapshot, bids=dict(snapshot.bids), asks=dict(snapshot.asks)))
        self._note_quote(at)

    def change(self, at: float, change: Change) -> None:
        if self.book.trouble:
            return
        level = change.side, change.price
        self._since_snapshot[level] = change.size
        self.stated_sizes.add((level, change.size))
        self.changed_at.append(at)
        if change.best_bid is None and change.best_ask is None:
            self.without_best += 1
        self.book.change(change)
        self._note_quote(at)

    def quotes_between(self, start: float, end: float) -> list[BestQuotes]:
        return [quote for since, until, quote in self._spans(end) if quote and since <= end and until >= start]

    def longest_distrust(self, end: float) -> float:
        return max((until - since for since, until, quote in self._spans(end) if quote is None), default=0)

    def _spans(self, end: float) -> list[tuple[float, float, BestQuotes | None]]:
        ends = [at for at, _ in self.quotes[1:]] + [end]
        return [(since, until, quote) for (since, quote), until in zip(self.quotes, ends, strict=False)]

    def _note_quote(self, at: float) -> None:
        quote = self.book.quote if self.book.trusted else None
        if not self.quotes or self.quotes[-1][1] != quote:
            self.quotes.append((at, quote))


def rebuild_books(markets: Sequence[Market], facts: Sequence[TimedFact]) -> dict[str, BookHistory]:
    """Each token's history. `seq` is ignored, so that a wrong guess about it cannot hide how the books behave."""
    histories = {}
    for market in markets:
        for token_id in market.token_ids:
            book = Book(token_id, market)
            book.distrust(BookFault.NO_SNAPSHOT)
            book.sequenced = False
            histories[token_id] = BookHistory(book)
    for at, fact in facts:
        if isinstance(fact, Unreadable):
            for token_id in histories.keys() & fact.token_ids:
                histories[token_id].missed_a_frame = True
        elif isinstance(fact, BookSnapshot) and fact.token_id in histories:
            histories[fact.token_id].replace(at, fact)
        elif not isinstance(fact, Bulletin) and fact.token_id in histories:
            histories[fact.token_id].change(at, fact)
    return histories
