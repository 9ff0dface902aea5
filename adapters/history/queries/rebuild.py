"""Rebuilds the engine's books from a history's market events, with no strategy or ledger."""

import math
from collections.abc import Callable, Container

import attrs

from pm_engine.engine.events import BooksLost, DiscoveryEnded, EventListed, MarketEvent, SequenceRuleSet, SocketRead
from pm_engine.engine.market_data import Book, Books, Universe
from pm_engine.engine.records.feed import Bulletin, Resolution
from pm_engine.engine.records.markets import Listing


class BookRebuilder:
    """Applies market events to books, and calls `on_touch` when a book's best prices or trust change.

    With `only`, it follows those markets, even once they are delisted, as an engine with money in them does.
    """

    def __init__(self, on_touch: Callable[[Book, float], None], only: Container[str] | None = None) -> None:
        self._books = Books(on_touch, self._bulletin)
        self._universe = Universe(math.inf)
        self._only = only
        self._resolved: list[str] = []

    def take(self, market_event: MarketEvent, now: float) -> None:
        match market_event:
            case SocketRead():
                if market_event.facts:
                    self._books.apply(market_event.facts, now)
                while self._resolved:
                    self._close(self._resolved.pop(), now)
            case BooksLost(token_ids, fault):
                self._books.lose(token_ids, fault, now)
            case SequenceRuleSet(believed):
                self._books.health.doubt_sequence_rule(None if believed else now)
            case EventListed(event):
                if markets := tuple(each for each in event.markets if self._only is None or each.id in self._only):
                    self._follow(self._universe.update(attrs.evolve(event, markets=markets), now, enterable=True), now)
            case DiscoveryEnded(found) if found is not None and self._only is None:
                for event_id in self._universe.absent_from(set(found)):
                    for market in self._universe.listings[event_id].event.markets:
                        self._books.remove_market(market, now)
                    self._universe.release(event_id)

    def _follow(self, listing: Listing, now: float) -> None:
        for market in listing.event.markets:
            self._books.list_market(market, now)
        self._books.subscriptions.clear()  # there is no feed to take them

    def _close(self, market_id: str, now: float) -> None:
        if (event_id := self._universe.event_of(market_id)) is not None:
            self._follow(self._universe.close_market(event_id, market_id, None), now)

    def _bulletin(self, bulletin: Bulletin, now: float) -> None:
        if isinstance(bulletin, Resolution):
            books = filter(None, map(self._books.by_token.get, bulletin.token_ids[:1]))
            self._resolved += [book.market.id for book in books]
