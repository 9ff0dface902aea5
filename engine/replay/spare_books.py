"""Stands in for the market socket where strategies choose their events as time goes on.

A history holds few snapshots, so a book that is first followed midway would never be trusted. This keeps the books of
every listed event, and answers a subscription with a snapshot, as the venue would.
"""

from collections.abc import Iterable

from pm_engine.engine.events import BooksLost, EventListed, MarketEvent, SequenceRuleSet, SocketRead
from pm_engine.engine.market_data.books import Books
from pm_engine.engine.records.feed import BookFault, BookSnapshot
from pm_engine.engine.records.markets import Market
from pm_engine.engine.shards.feed import ShardFeed


class SpareBooks:
    def __init__(self, feed: ShardFeed) -> None:
        self._feed = feed
        self._books = Books(on_touch=lambda book, now: None, on_bulletin=lambda bulletin, now: None)
        self._markets: dict[str, Market] = {}  # the open ones, by token

    def take(self, event: MarketEvent, now: float) -> None:
        """Call it with each market event of the history, before the core has it."""
        match event:
            case SocketRead(facts=facts):
                self._books.apply((each.copy() if isinstance(each, BookSnapshot) else each for each in facts), now)
            case EventListed(listed):
                for market in listed.markets:
                    self._list(market, now)
            case BooksLost(token_ids, BookFault.UNSUBSCRIBED):
                # A snapshot that was already on its way must not revive them, so they go until the next subscription.
                self._remove(token_ids, now)
            case BooksLost(token_ids, fault):
                for market in filter(None, map(self._markets.get, token_ids)):
                    self._books.list_market(market, now)
                self._books.lose(token_ids, fault, now)
            case SequenceRuleSet(believed):
                self._books.health.doubt_sequence_rule(None if believed else now)

    def answer_subscriptions(self) -> SocketRead | None:
        """The snapshots for what the shard has subscribed to since the last call, if the history has them."""
        if not self._feed.has_subscriptions:
            return None
        self._books.subscriptions.clear()
        pairs = (pair for pair, wanted in self._feed.take_subscriptions().items() if wanted)
        books = filter(None, (self._books.by_token.get(token_id) for pair in pairs for token_id in pair))
        snapshots = [book.snapshot() for book in books if not book.trouble]
        return SocketRead(0, snapshots) if snapshots else None

    def _list(self, market: Market, now: float) -> None:
        is_new = market.token_ids[0] not in self._markets
        if market.closed:
            self._remove(market.token_ids, now)
            for token_id in market.token_ids:
                self._markets.pop(token_id, None)
            return
        self._markets |= dict.fromkeys(market.token_ids, market)
        if is_new or market.token_ids[0] in self._books.by_token:
            self._books.list_market(market, now)

    def _remove(self, token_ids: Iterable[str], now: float) -> None:
        for token_id in token_ids:
            if book := self._books.by_token.get(token_id):
                self._books.remove_market(book.market, now)
