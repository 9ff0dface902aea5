"""Gathers the messages that an import keeps, from all its files, into one spool."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from pm_engine.adapters.polymarket.archives.cells import SECOND
from pm_engine.adapters.polymarket.archives.files import Input, NotMarketDataError
from pm_engine.adapters.polymarket.archives.messages import BATCH_MESSAGES, Message
from pm_engine.adapters.polymarket.archives.reading import Reader
from pm_engine.adapters.polymarket.archives.spool import Spool, spooling
from pm_engine.adapters.polymarket.archives.survey import Coverage, Survey
from pm_engine.adapters.polymarket.archives.timing import Timing
from pm_engine.adapters.polymarket.archives.transactions import SENT, once_each
from pm_engine.engine.market_data import Book
from pm_engine.engine.records.feed import BookFault, BookSnapshot, PriceSample, QuoteSample, TickChange
from pm_engine.engine.records.markets import Market

PROGRESS_EVERY_MESSAGES = 50_000
SAME_TRADE_MICROSECONDS = 5 * SECOND  # by so much, a listed trade's time may differ from that of its frame
_ANY_MARKET = Market(id="", question="", token_ids=("", ""), tick=0)  # for a book whose market is yet to be found


class Gatherer:
    """Call `read` for each file, and then `finish`. The messages are then in `spool`, and `survey` describes them."""

    def __init__(self, reader: Reader, spools: Iterable[Spool], skipped: Counter[str]) -> None:
        self._reader = reader
        self._skipped = skipped
        # Whether a secondary message is needed is known only at the end. Early ones serve to build the first books.
        self.spool, self._secondary, self._transactions, self._early = spools
        self.timing = Timing()
        self.survey = Survey()
        self.read_messages = 0  # with those that the filter left out

    def read(self, source: Input, progress: Callable[[int], None] | None) -> bool:
        """Returns whether the file held market data."""
        before = self.read_messages
        try:
            for batch in self.timing.place(self._wanted(self._reader.messages(source), progress)):
                self._take(batch)
        except NotMarketDataError:
            if not source.found or self.read_messages > before:
                raise
            self._skipped[f"a file that holds no market data, {source.name}"] += 1
        return self.read_messages > before

    def finish(self) -> None:
        self._open_books()
        for message in once_each(self._transactions.sorted(), self._skipped):
            self._secondary.add([message])
        finer = self.survey.by_market()
        for batch in self._secondary.sorted_lists():
            needed = []
            for message in batch:
                if reason := _why_needless(message, finer):
                    self._skipped[reason] += 1
                else:
                    needed.append(message)
            self._keep(needed)

    def _wanted(
        self, lists: Iterable[list[Message]], progress: Callable[[int], None] | None
    ) -> Iterator[list[Message]]:
        """The messages that pass the filter, in batches."""
        selection = self._reader.selection
        naming = self._reader.naming
        batch: list[Message] = []
        for messages in lists:
            self.read_messages += len(messages)
            if progress and self.read_messages % PROGRESS_EVERY_MESSAGES < len(messages):
                progress(self.read_messages)
            batch += selection.narrow(messages, naming)
            if len(batch) >= BATCH_MESSAGES:
                yield batch
                batch = []
        yield batch

    def _take(self, messages: Iterable[Message]) -> None:
        start = self._reader.selection.start
        end = self._reader.selection.end
        kept = []
        for message in messages:
            if message.secondary:
                # A bucket's price is seen at its end, but belongs to the period in which the bucket began.
                if start <= (message.at if message.received else message.sent) < end:
                    (self._transactions if message.transaction else self._secondary).add([message])
            elif start <= message.at < end:
                kept.append(message)
            elif message.at < start:
                self._early.add([message])
        self._keep(kept)

    def _keep(self, messages: list[Message]) -> None:
        self.survey.note(messages)
        self.spool.add(messages)

    def _open_books(self) -> None:
        """Adds a snapshot of each book as it stood at the start, if its market goes on from there."""
        books: dict[str, tuple[Book, Message]] = {}
        for message in self._early.sorted():
            bulletin = message.bulletin
            if isinstance(bulletin, BookSnapshot):
                if bulletin.token_id not in books:
                    books[bulletin.token_id] = Book(bulletin.token_id, _ANY_MARKET), message
                    books[bulletin.token_id][0].distrust(BookFault.NO_SNAPSHOT)
                books[bulletin.token_id][0].replace(bulletin)
            elif isinstance(bulletin, TickChange) and bulletin.token_id in books:
                books[bulletin.token_id][0].tick = bulletin.tick
            for change in message.changes:
                if change.token_id in books:
                    books[change.token_id][0].change(change)
        going_on = self.survey.by_market()
        for token_id, (book, first) in books.items():
            if not book.trouble and (token_id in going_on or first.market_id in going_on):
                snapshot = book.snapshot()
                snapshot.tick = snapshot.tick or None
                at = int(self._reader.selection.start) - 1  # before any other message, and shown at the start
                opening = Message(at, 0, True, first.market_id, bulletin=snapshot, mirrored=first.mirrored)
                self._keep([opening])


@contextmanager
def gathering(reader: Reader, skipped: Counter[str]) -> Iterator[Gatherer]:
    with spooling() as kept, spooling() as secondary, spooling(SENT) as transactions, spooling() as early:
        yield Gatherer(reader, (kept, secondary, transactions, early), skipped)


def _why_needless(message: Message, finer: dict[str, Coverage]) -> str | None:
    """Why a price, a quote or a listed trade adds nothing to what the market channel said of its market."""
    if not (held := finer.get(message.market_id) or finer.get(message.bulletin.token_id)):
        return None
    if isinstance(message.bulletin, QuoteSample):
        return "best prices of markets whose changes state them" if held.has_changes else None
    if isinstance(message.bulletin, PriceSample):
        return "prices of markets whose books are in the same import" if held.has_books else None
    is_repeat = held.first_trade - SAME_TRADE_MICROSECONDS <= message.at <= held.last_trade + SAME_TRADE_MICROSECONDS
    return "listed trades from a time for which the market's frames give its trades" if is_repeat else None
