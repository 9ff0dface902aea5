"""Hands entries to the core, and takes from it those that would rebuild its view of the market."""

from collections.abc import Iterable, Iterator

from engine.core import Core
from engine.entries import (
    Entered,
    Entry,
    InputRead,
    Listed,
    Lost,
    PassEnded,
    Read,
    RestBooks,
    RtdsRead,
    Sequenced,
)
from engine.markets.facts import Snapshot
from engine.records import StrategyState


def take(core: Core, entry: Entry, now: float, states: Iterable[StrategyState] = ()) -> None:
    """`states` are the stored ones of an event that is being listed."""
    shard = core.shard
    match entry:
        case Read():
            core.read(entry.frames, entry.facts, now)
        case Lost(token_ids, trouble):
            shard.books.lose(token_ids, trouble, now)
        case Sequenced(believed):
            shard.books.health.set_doubt(None if believed else now)
        case Listed(event, enterable):
            core.listed(event, states, now, enterable=enterable)
        case PassEnded(found):
            core.pass_ended(None if found is None else set(found), now)
        case RestBooks(books):
            shard.stops.read_over_rest(books, now)
        case RtdsRead(None):
            shard.stops.rtds_heard(None)
        case RtdsRead(prints) if prints is not None:
            shard.rtds_read(prints, now)
        case InputRead(strategy, name, event_id, text, fetched_at):
            shard.input_read(strategy, name, event_id, text, fetched_at)
        case Entered(phase):
            core.enter(phase, now)


def keyframe(core: Core, now: float) -> Iterator[Entry]:
    """The snapshots share their levels with the books, so encode each entry before the core moves on."""
    books = core.shard.books
    yield Sequenced(books.health.doubted_at is None)
    for listing in core.universe.listings.values():
        yield Listed(listing.event, enterable=now <= listing.entries_until)
    yield PassEnded(None)
    yield from core.shard.inputs_read()
    whole = (book for book in books.by_token.values() if not book.trouble)
    yield Read(0, [Snapshot(book.token_id, book.bids, book.asks, book.tick, book.epoch, book.seq) for book in whole])
    yield Entered(core.phase)
