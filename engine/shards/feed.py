"""Tells the tasks that keep a shard's sockets what to subscribe to, what to ask for again, and what to check."""

from collections.abc import Container, Iterable, Sequence

import attrs

from pm_engine.engine.events import BooksLost, MarketEvent, SequenceRuleSet
from pm_engine.engine.market_data.books import Books
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.feed import BookFault, BookSnapshot
from pm_engine.engine.records.shard_output import ShardOutput
from pm_engine.engine.stops.stops import Stops
from pm_engine.engine.strategy.views import ShardState


@attrs.frozen
class Resync:
    """A book that needs a fresh snapshot."""

    token_id: str
    pair: tuple[str, str]  # the tokens of its market, which share a socket
    label: str
    fault: BookFault
    reconnect: bool  # snapshots have not helped, so its socket is the suspect


@attrs.frozen
class ShardFeed:
    """Whatever changes a book is returned as a market event, for the caller to submit, so that it is recorded."""

    _state: ShardState
    _books: Books
    _stops: Stops
    _staked: Container[str]  # the markets in which we have had an order or a position
    _output: list[ShardOutput]

    @property
    def reports(self) -> int:
        """A count that stands still for as long as the books have nothing to tell the shard."""
        return self._books.reports

    @property
    def has_untrusted_books(self) -> bool:
        return bool(self._books.health.untrusted_since)

    @property
    def has_subscriptions(self) -> bool:
        """Whether `take_subscriptions` has any."""
        return bool(self._books.subscriptions)

    def needs_check(self, due: float) -> bool:
        """Whether there is a market to subscribe to or a book to restore, or the shard's time has reached `due`."""
        books = self._books
        return bool(books.subscriptions or books.health.untrusted_since) or self._state.now >= due

    def take_subscriptions(self) -> dict[tuple[str, str], bool]:
        """The pairs of tokens to subscribe to, as True, and to leave."""
        changes, self._books.subscriptions = self._books.subscriptions, {}
        return changes

    def any_trusted(self, token_ids: Iterable[str]) -> bool:
        books = map(self._books.by_token.get, token_ids)
        return any(book and book.trusted for book in books)

    def due_resyncs(self, now: float) -> tuple[list[Resync], list[MarketEvent]]:
        health = self._books.health
        rule_was_believed = health.sequence_rule_doubted_at is None
        resyncs = [
            Resync(
                book.token_id,
                book.market.token_ids,
                book.market.label(book.token_id),
                fault,
                health.keeps_freezing(book),
            )
            for book, fault in health.due_resyncs(now).items()
        ]
        if not rule_was_believed or health.sequence_rule_doubted_at is None:
            return resyncs, []
        text = (
            "The market feed's sequence numbers keep skipping, even after fresh snapshots. "
            "For an hour the engine ignores them, "
            "and checks its books against the venue's best prices and REST API instead."
        )
        self._output.append(Alert(AlertCode.SEQUENCE_RULE, text, now))
        return resyncs, [SequenceRuleSet(believed=False)]

    def audit(self, now: float) -> tuple[list[str], list[MarketEvent]]:
        """The quiet books to read over REST: a socket can answer every PING and still send nothing."""
        health, events = self._books.health, list[MarketEvent]()
        if health.sequence_doubt_has_lapsed(now):
            events.append(SequenceRuleSet(believed=True))
        quiet, unverified = health.audit(now, self._staked)
        if unverified:
            events.append(BooksLost(unverified, BookFault.UNVERIFIED))
        return quiet, events

    def compare_with_rest(self, snapshots: Sequence[BookSnapshot], read_at: float) -> list[MarketEvent]:
        frozen = self._books.frozen(snapshots, read_at)
        return [BooksLost(frozen, BookFault.FROZEN)] if frozen else []

    def tokens_of_blind_stops(self) -> list[str]:
        """Those whose stops have no trusted book, and make do with REST."""
        return self._stops.tokens_without_book()
