"""Makes an import smaller and quicker to replay.

A change and its mirror image that lie behind the best prices become one short row, and most snapshots that only restate
a book are dropped.
"""

from collections.abc import Iterable, Iterator, Sequence

from pm_engine.engine.events import BooksLost, EventListed, SocketRead, TimedEvent
from pm_engine.engine.market_data import Book, Books
from pm_engine.engine.records.feed import BookSnapshot, Bulletin, Change, DeepChanges, DeepRow, Fact

SNAPSHOT_INTERVAL_SECONDS = 60  # repairs a book that an overlapping tape has changed


class Condenser:
    def __init__(self) -> None:
        self._books = Books(lambda book, now: None, lambda bulletin, now: None)
        self._snapshot_at: dict[str, float] = {}

    def entries(self, market_events: Iterable[TimedEvent]) -> Iterator[TimedEvent]:
        for at, market_event in market_events:
            match market_event:
                case SocketRead(frames, facts):
                    market_event = SocketRead(frames, self._condense(facts, at))
                case EventListed(event):
                    for market in event.markets:
                        self._books.list_market(market, at)
                case BooksLost(token_ids, fault):
                    self._books.lose(token_ids, fault, at)
            yield at, market_event

    def _condense(self, facts: Sequence[Fact], now: float) -> list[Fact]:
        """Condenses one read. Deep changes move to its front, so only those that lead their market's facts qualify."""
        find = self._books.by_token.get
        rows: list[DeepRow] = []
        kept: list[Fact] = []
        seen: set[Book | None] = set()  # the books of the facts that are kept, but for that of `half`
        half: tuple[Book, Change] | None = None  # the last fact kept, if it is deep and waits for its mirror image
        for fact in facts:
            if isinstance(fact, Bulletin):
                seen.add(half[0] if half else None)
                half = None
                if self._apply(fact, book := find(getattr(fact, "token_id", "")), now):
                    kept.append(fact)
                    seen.add(book)
                continue
            deep_in = None  # the book, if the change only sets a level behind its best price
            if book := find(fact.token_id):
                epoch = book.epoch
                book.heard = False
                if not book.change(fact) and book.heard and book.epoch == epoch:
                    deep_in = book
            if half:
                first_book, first = half
                half = None
                if deep_in is first_book.twin and fact.side != first.side and fact.size == first.size:
                    if first.side == "BUY":
                        rows.append((first.token_id, first.size, first.price, first_book.seq, fact.price, deep_in.seq))
                    else:
                        rows.append((fact.token_id, fact.size, fact.price, deep_in.seq, first.price, first_book.seq))
                    kept.pop()
                    continue
                seen.add(first_book)
            kept.append(fact)
            if deep_in and deep_in not in seen and deep_in.twin not in seen:
                half = deep_in, fact
            else:
                seen.add(book)
        return [DeepChanges(rows), *kept] if rows else kept

    def _apply(self, bulletin: Bulletin, book: Book | None, now: float) -> bool:
        """Returns whether the bulletin is needed."""
        if isinstance(bulletin, BookSnapshot):
            if book and self._restates(book, bulletin, now):
                return False
            bulletin = bulletin.copy()
        self._books.apply([bulletin], now)
        return True

    def _restates(self, book: Book, snapshot: BookSnapshot, now: float) -> bool:
        """Whether the snapshot can be dropped: it equals the book, and one was kept lately."""
        held = BookSnapshot(book.token_id, book.bids, book.asks, snapshot.tick and book.tick, book.epoch, book.seq)
        if book.trusted and snapshot == held and now - self._snapshot_at[book.token_id] < SNAPSHOT_INTERVAL_SECONDS:
            return True
        self._snapshot_at[book.token_id] = now
        return False
