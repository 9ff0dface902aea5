"""Decides when each message is seen. A time is only ever put later, so nothing is seen early."""

from collections.abc import Iterable, Iterator

from pm_engine.adapters.polymarket.archives.cells import SECOND
from pm_engine.adapters.polymarket.archives.messages import Message
from pm_engine.engine.records.feed import BookSnapshot, Print

JITTER_MICROSECONDS = 5 * SECOND  # a longer step back means that the file is not in order of time
STALE_MICROSECONDS = 60 * SECOND
MOST_TIED_TRADES = 10_000  # that are held, to be put in order


class Timing:
    def __init__(self) -> None:
        self.held_back = 0
        self._latest: dict[str, tuple[int, int]] = {}  # by market or token: when seen, and when sent

    def place(self, batches: Iterable[list[Message]]) -> Iterator[list[Message]]:
        """One file's messages, each with its final `at`."""
        latest = self._latest
        for batch in _date_books(_oldest_first(batches)):
            for message in batch:
                if message.secondary and not message.received:
                    continue
                key = message.market_id or (
                    message.changes[0].token_id if message.changes else "".join(message.token_ids)
                )
                at, sent = latest.get(key, (0, 0))
                if at > message.at >= at - JITTER_MICROSECONDS and (message.sent or sent) >= sent:
                    message.at = at
                    self.held_back += 1
                if type(message.bulletin) is not Print:
                    latest[key] = message.at, message.sent
            yield batch


def _oldest_first(batches: Iterable[list[Message]]) -> Iterator[list[Message]]:
    """Reverses the trades of one moment in a list that runs from the newest, as the venue's do."""
    tied: list[Message] = []
    steps_back = 0  # less the steps forward
    for batch in batches:
        ready: list[Message] = []
        for message in batch:
            if tied and (message.at != tied[0].at or not message.secondary or len(tied) == MOST_TIED_TRADES):
                steps_back += (message.at < tied[0].at) - (message.at > tied[0].at)
                ready += reversed(tied) if steps_back > 0 else tied
                tied = []
            if message.secondary and type(message.bulletin) is Print:
                tied.append(message)
            else:
                ready.append(message)
        yield ready
    yield tied[::-1] if steps_back > 0 else tied


def _date_books(batches: Iterable[list[Message]]) -> Iterator[list[Message]]:
    """Give a time to each book that has no receive time, from the messages around it.

    A book's own timestamp will not do, as it is that of its last change.
    """
    books: dict[str, Message] = {}
    clock = 0
    for batch in batches:
        ready: list[Message] = []
        for message in batch:
            if message.received or type(message.bulletin) is not BookSnapshot:
                if books:
                    ready += _dated(books, clock, message.at)
                clock = message.at
                ready.append(message)
            else:
                if message.bulletin.token_id in books:
                    ready += _dated(books, clock, None)
                    clock = ready[-1].at
                books[message.bulletin.token_id] = message
        yield ready
    yield _dated(books, clock, None)


def _dated(books: dict[str, Message], clock: int, following: int | None) -> list[Message]:
    """Takes out the books that lie between messages of these two times, and gives each its time."""
    dated = list(books.values())
    books.clear()
    if not clock or (following and following < clock - JITTER_MICROSECONDS):  # they open the file, or a new run in it
        clock = max((book.at for book in dated), default=0)
        clock = following if following and following - clock > STALE_MICROSECONDS else clock
    for book in dated:
        clock = max(clock, book.at)
        book.at = max(book.at, min(clock, following or clock))  # never behind the next change, which it would undo
    return dated
