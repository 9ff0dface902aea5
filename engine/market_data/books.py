"""Applies the market channel's facts to a shard's books, and tracks which books to subscribe to.

`book.py` tells when a book is trusted.
"""

from collections.abc import Callable, Iterable, Sequence

from pm_engine.engine.events import SequenceRuleSet, SocketRead
from pm_engine.engine.market_data.book import Book
from pm_engine.engine.market_data.health import BookHealth
from pm_engine.engine.records.coarse import Detail
from pm_engine.engine.records.feed import (
    BookFault,
    BookSnapshot,
    Bulletin,
    DeepChanges,
    DeepRow,
    Fact,
    TickChange,
    Unreadable,
)
from pm_engine.engine.records.markets import Market


class Books:
    """A shard's books. After a batch of facts, `on_touch` is called once for each touched book, in its final state.

    `on_bulletin` gets the facts that are no part of a book, such as trades and resolutions.
    """

    def __init__(self, on_touch: Callable[[Book, float], None], on_bulletin: Callable[[Bulletin, float], None]) -> None:
        self.by_token: dict[str, Book] = {}
        self.subscriptions: dict[tuple[str, str], bool] = {}  # token pairs for the feed to add (True) or drop (False)
        self.health = BookHealth()
        self.coarse: dict[str, Detail] = {}  # by market, the coarsest data that a replay has made its books from
        self.reports = 0  # rises whenever `on_touch` or `on_bulletin` is called
        self._on_touch = on_touch
        self._on_bulletin = on_bulletin

    def pair(self, market: Market) -> list[Book]:
        return [self.by_token[token_id] for token_id in market.token_ids]

    def list_market(self, market: Market, now: float) -> None:
        """Make or update a market's two books. They are followed from when it is tradable until it closes."""
        for token_id in market.token_ids:
            if token_id not in self.by_token:
                self.by_token[token_id] = Book(token_id, market)
            book = self.by_token[token_id]
            if market.tick != book.market.tick:  # an unchanged listing may lag behind the socket
                book.tick = market.tick
            book.market = market
        first, second = self.pair(market)
        first.twin = second
        second.twin = first
        if market.closed:
            self._unfollow(market, now)
        elif market.tradable and not self._followed(market):
            self.subscriptions[market.token_ids] = True
            for book in self.pair(market):
                self.health.follow(book, now)

    def remove_market(self, market: Market, now: float) -> None:
        self._unfollow(market, now)
        for token_id in market.token_ids:
            del self.by_token[token_id]

    def apply(self, facts: Iterable[Fact], now: float) -> None:
        find = self.by_token.get
        touched: dict[Book, None] = {}
        for fact in facts:
            if isinstance(fact, Bulletin):
                for book in self._apply_bulletin(fact, now):
                    touched[book] = None
            elif (found := find(fact.token_id)) is not None and found.change(fact):
                touched[found] = None
        if touched:
            self._report(touched, now)

    def lose(self, token_ids: Iterable[str], trouble: BookFault, now: float) -> None:
        """Distrust these books. NO_SNAPSHOT means that they were just subscribed to, so a snapshot is awaited."""
        books = self._distrust(token_ids, trouble)
        if trouble is BookFault.NO_SNAPSHOT:
            for book in books:
                self.health.snapshot_requested(book, now)
        self._report(books, now)

    def restate(self) -> tuple[SequenceRuleSet, SocketRead]:
        """Market events that rebuild the books as they stand, so that a recording can be replayed from here."""
        snapshots = [book.snapshot() for book in self.by_token.values() if not book.trouble]
        return SequenceRuleSet(self.health.sequence_rule_doubted_at is None), SocketRead(0, snapshots)

    def frozen(self, snapshots: Sequence[BookSnapshot], read_at: float) -> list[str]:
        """The tokens whose books have been silent although these REST snapshots show another quote."""
        readings = [(book, rest) for rest in snapshots if (book := self.by_token.get(rest.token_id))]
        return [book.token_id for book in self.health.compare(readings, read_at)]

    def _apply_bulletin(self, bulletin: Bulletin, now: float) -> list[Book]:
        """Returns the books that it touched."""
        if isinstance(bulletin, DeepChanges):
            return self._apply_deep(bulletin.rows)
        if isinstance(bulletin, BookSnapshot):
            if (book := self.by_token.get(bulletin.token_id)) is None:
                return []
            self.health.replace(book, bulletin, now)
            if book.coarse:
                self.coarse[book.market.id] = min(book.coarse.detail, self.coarse.get(book.market.id, Detail.BOOKS))
            return [book]
        if isinstance(bulletin, TickChange):
            for book in self._known([bulletin.token_id]):
                book.tick = book.twin.tick = bulletin.tick
            return []
        self.reports += 1
        self._on_bulletin(bulletin, now)
        if isinstance(bulletin, Unreadable):
            return self._distrust(bulletin.token_ids, BookFault.UNREADABLE)
        return []

    def _apply_deep(self, rows: list[DeepRow]) -> list[Book]:
        """Apply changes behind the best price to both of a market's books. Returns those that are watched."""
        find = self.by_token.get
        watched = []
        for token_id, size, bid, bid_seq, ask, ask_seq in rows:
            if (book := find(token_id)) is None:
                continue
            twin = book.twin
            if book.trusted and bid_seq >= book.seq:
                book.bids[bid] = size
                book.seq = bid_seq
                if not size:
                    del book.bids[bid]
            if twin.trusted and ask_seq >= twin.seq:
                twin.asks[ask] = size
                twin.seq = ask_seq
                if not size:
                    del twin.asks[ask]
            if (book.watchers or bid in book.watched_prices) and book.trusted:
                watched.append(book)
            if (twin.watchers or ask in twin.watched_prices) and twin.trusted:
                watched.append(twin)
        return watched

    def _followed(self, market: Market) -> bool:
        return self.by_token[market.token_ids[0]].trouble is not BookFault.UNFOLLOWED

    def _unfollow(self, market: Market, now: float) -> None:
        if self._followed(market):
            self.subscriptions[market.token_ids] = False
            for book in self.pair(market):
                self.health.drop(book)
            self._report(self.pair(market), now)

    def _distrust(self, token_ids: Iterable[str], trouble: BookFault) -> list[Book]:
        books = [book for book in self._known(token_ids) if book.trouble is not BookFault.UNFOLLOWED]
        for book in books:
            book.distrust(trouble)
        return books

    def _known(self, token_ids: Iterable[str]) -> list[Book]:
        return [book for token_id in token_ids if (book := self.by_token.get(token_id))]

    def _report(self, books: Iterable[Book], now: float) -> None:
        """Note since when each book has been untrusted, and tell the shard that it was touched."""
        self.reports += 1
        untrusted_since = self.health.untrusted_since
        for book in books:
            if book.trusted:
                untrusted_since.pop(book, None)
            elif book.trouble is not BookFault.UNFOLLOWED and book not in untrusted_since:
                untrusted_since[book] = now
            self._on_touch(book, now)
