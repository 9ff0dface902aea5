"""Decides which books need a fresh snapshot (a resync), and which to check against REST.

- A broken book is resynced at once, and an inconsistent one if it does not mend itself. A request that brings no
  snapshot is repeated after a wait that doubles. A disconnected book waits for its socket instead.
- A trusted book that has gone quiet may have a dead subscription, so an audit compares it with REST. If they differ, it
  is frozen. If nothing confirms it for long enough, it is unverified. Either breaks it.
- The sequence rule, that each change's number is the last one's plus one, is our guess. If gaps keep following fresh
  snapshots, the rule is doubted: it is switched off for every book, and tried again later.
"""

import math
from collections import Counter
from collections.abc import Container, Iterable

import attrs

from pm_engine.engine.market_data.book import Book
from pm_engine.engine.records.feed import BookFault, BookSnapshot
from pm_engine.engine.records.measures import Count
from pm_engine.engine.util.backoff import backoff_seconds

MEND_WAIT_SECONDS = 2  # how long an inconsistent book gets to mend itself
RESYNC_PAUSE_SECONDS = 1  # between two resyncs of one book
SNAPSHOT_WAIT_SECONDS = 5  # for the answer to a first request
MAX_SNAPSHOT_WAIT_SECONDS = 120
QUIET_SECONDS = 20  # with no change, after which a book is checked against REST
UNVERIFIED_SECONDS = 300  # with no change and no such check, after which it is distrusted
MAX_BOOKS_PER_AUDIT = 2000
GAPS_TO_DOUBT = 3  # in a row in one book, after which the sequence rule is switched off
CLEAN_RUN_CHANGES = 10  # changes in sequence after a snapshot, which start that count again
DOUBT_SECONDS = 3600  # for which the rule stays off


@attrs.define
class _BookHistory:
    """One followed book's recent history."""

    confirmed_at: float  # when a snapshot, a change or REST last showed it to be current
    requested_at: float = -math.inf
    unanswered: int = 0  # snapshot requests since the last snapshot
    restored_seq: int = 0  # of the snapshot that last repaired it
    gaps: int = 0  # in a row, each soon after a fresh snapshot
    freezes: int = 0  # REST checks that disagreed, since the last change


class BookHealth:
    def __init__(self) -> None:
        self.untrusted_since: dict[Book, float] = {}
        self.resyncs: Counter[str] = Counter()
        self.sequence_rule_doubted_at: float | None = None  # when the sequence rule was switched off
        self._histories: dict[Book, _BookHistory] = {}
        self._mended_before = 0  # in books no longer followed

    @property
    def coverage(self) -> tuple[int, int]:
        """Trusted books, out of those followed."""
        return len(self._histories) - len(self.untrusted_since), len(self._histories)

    @property
    def mended(self) -> int:
        """How often a book had to drop levels that were better than the venue's stated best."""
        return self._mended_before + sum(book.mended for book in self._histories)

    @property
    def broken(self) -> int:
        """How many followed books only a snapshot can repair."""
        return sum(book.trouble not in (None, BookFault.NO_PRICE_YET) for book in self.untrusted_since)

    @property
    def outage_since(self) -> float | None:
        """When the outage began, if a book is disconnected or none is trusted."""
        trusted, _ = self.coverage
        untrusted = self.untrusted_since.items()
        if not trusted:
            return min(self.untrusted_since.values(), default=None)
        return min((since for book, since in untrusted if book.trouble is BookFault.DISCONNECTED), default=None)

    @property
    def counts(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        if mended := self.mended:
            counts[Count.BOOKS_MENDED] = mended
        for trouble, count in self.resyncs.items():
            counts[f"resyncs_{trouble}"] = count
        return counts

    def forget_mending(self) -> None:
        """Start `mended` again from zero."""
        self._mended_before -= self.mended

    def follow(self, book: Book, now: float) -> None:
        book.distrust(BookFault.DISCONNECTED)
        book.sequenced = self.sequence_rule_doubted_at is None
        self._histories[book] = _BookHistory(confirmed_at=now)
        self.untrusted_since[book] = now

    def drop(self, book: Book) -> None:
        book.distrust(BookFault.UNFOLLOWED)
        self._mended_before += book.mended
        book.mended = 0
        self._histories.pop(book, None)
        self.untrusted_since.pop(book, None)

    def snapshot_requested(self, book: Book, now: float) -> None:
        if history := self._histories.get(book):
            history.requested_at = now
            history.unanswered += 1

    def replace(self, book: Book, snapshot: BookSnapshot, now: float) -> None:
        if history := self._histories.get(book):
            if book.trouble:
                history.restored_seq = snapshot.seq
                history.unanswered = 0
                book.restored_at = now
            history.confirmed_at = now
            book.replace(snapshot)

    def due_resyncs(self, now: float) -> dict[Book, BookFault]:
        """The books to subscribe to again, and why. The caller reports each to `Books.lose` as NO_SNAPSHOT."""
        due: dict[Book, BookFault] = {}
        for book, since in self.untrusted_since.items():
            history = self._histories[book]
            trouble = book.trouble or BookFault.INCONSISTENT
            if trouble is BookFault.NO_SNAPSHOT:
                wait = backoff_seconds(SNAPSHOT_WAIT_SECONDS, MAX_SNAPSHOT_WAIT_SECONDS, history.unanswered)
            else:
                wait = RESYNC_PAUSE_SECONDS
            mending = book.trouble is None and now - since < MEND_WAIT_SECONDS
            if trouble is not BookFault.DISCONNECTED and not mending and now - history.requested_at >= wait:
                due[book] = trouble
                self.resyncs[trouble.name.lower()] += 1
                if trouble is BookFault.GAP:
                    self._note_gap(book, history, now)
        return due

    def keeps_freezing(self, book: Book) -> bool:
        """Whether the book froze again after a fresh snapshot, which suggests that its socket is at fault."""
        return book.trouble is BookFault.FROZEN and self._histories[book].freezes > 1

    def sequence_doubt_has_lapsed(self, now: float) -> bool:
        """Whether it is time to try the sequence rule again."""
        return self.sequence_rule_doubted_at is not None and now - self.sequence_rule_doubted_at >= DOUBT_SECONDS

    def audit(self, now: float, at_stake: Container[str]) -> tuple[list[str], list[str]]:
        """The tokens of the quiet books to check against REST, and of those that have gone unconfirmed too long.

        Books of the markets `at_stake`, which have our money in them, are checked first.
        """
        quiet = []
        unverified = []
        for book, history in self._histories.items():
            if book.heard:
                book.heard = False
                history.confirmed_at = now
                history.freezes = 0
            elif book.trusted and now - history.confirmed_at >= UNVERIFIED_SECONDS:
                unverified.append(book.token_id)
            elif book.trusted and (history.freezes or now - history.confirmed_at >= QUIET_SECONDS):
                quiet.append(book)
        quiet.sort(key=lambda book: (book.market.id not in at_stake, self._histories[book].confirmed_at))
        return [book.token_id for book in quiet[:MAX_BOOKS_PER_AUDIT]], unverified

    def compare(self, readings: Iterable[tuple[Book, BookSnapshot]], read_at: float) -> list[Book]:
        """The books that stayed silent while REST showed another quote. Those that agree are confirmed."""
        frozen = []
        for book, rest in readings:
            history = self._histories.get(book)
            if not history or not book.trusted or book.heard or history.confirmed_at > read_at:
                continue
            bid = max(rest.bids, default=None)
            ask = min(rest.asks, default=None)
            if book.quote == (bid, ask, bid and rest.bids[bid], ask and rest.asks[ask]):
                history.confirmed_at = read_at
            else:
                history.freezes += 1
                frozen.append(book)
        return frozen

    def _note_gap(self, book: Book, history: _BookHistory, now: float) -> None:
        """Count a gap against the sequence rule, and switch the rule off if gaps keep following fresh snapshots."""
        if book.seq - history.restored_seq >= CLEAN_RUN_CHANGES:
            history.gaps = 0
        history.gaps += 1
        if history.gaps >= GAPS_TO_DOUBT and self.sequence_rule_doubted_at is None:
            self.doubt_sequence_rule(now)

    def doubt_sequence_rule(self, since: float | None) -> None:
        """Switch the sequence rule off from this time, or on again with None."""
        self.sequence_rule_doubted_at = since
        for book, history in self._histories.items():
            book.sequenced = since is None
            book.epoch = ""
            history.gaps = 0
