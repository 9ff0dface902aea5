"""Sorts an import's messages by time on disk, so that it need not fit in memory.

Messages are sorted a run at a time, and each run is stored in small blocks. To read them back, the blocks are taken in
order of their first times: all that is earlier than the next block's first time has then been loaded.
"""

import bisect
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from operator import attrgetter
from typing import TypeAlias

import msgspec
import zstandard

from pm_engine.adapters.disk import is_disk_fault
from pm_engine.adapters.polymarket.archives.messages import OF_ONE_TOKEN, Message
from pm_engine.engine.errors import DiskError, RefusedError
from pm_engine.engine.records.feed import Announcement, Resolution

RUN_BYTES = 8 * 2**20  # roughly, as its messages lie in memory
MESSAGE_BYTES = 200  # what a message counts as, and each of its changes too
BLOCK_MESSAGES = 128
LOADED_BLOCKS = 4  # at a time, at least
_BULLETINS = (*OF_ONE_TOKEN, Resolution, Announcement)
_AT = attrgetter("at")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Message]).decode
_decode_bulletin = [msgspec.msgpack.Decoder(each).decode for each in _BULLETINS]

TimeOf: TypeAlias = Callable[[Message], int]


class Spool:
    def __init__(self, db: sqlite3.Connection, time_of: TimeOf) -> None:
        self._time_of = time_of
        self._db = db
        self._run: list[Message] = []
        self._run_bytes = 0
        db.executescript("""
            pragma journal_mode = off;
            create table blocks (first integer, messages blob);
            create index by_time on blocks (first);
        """)

    def add(self, message: Message) -> None:
        """Takes the message over, so the caller must not use it again."""
        if (bulletin := message.bulletin) is None:
            self._run_bytes += MESSAGE_BYTES * (1 + len(message.changes))
        else:
            message.bulletin = bytes([_BULLETINS.index(type(bulletin))]) + _encode(bulletin)
            self._run_bytes += 2 * MESSAGE_BYTES + len(message.bulletin)
        self._run.append(message)
        if self._run_bytes >= RUN_BYTES:
            self._store_run()

    def sorted(self) -> Iterator[Message]:
        """The messages in order of time. Those of one time keep the order in which they came."""
        for messages in self._sorted_lists():
            for message in messages:
                if packed := message.bulletin:
                    message.bulletin = _decode_bulletin[packed[0]](packed[1:])
                yield message

    def _store_run(self) -> None:
        run = sorted(self._run, key=self._time_of)
        self._run = []
        self._run_bytes = 0
        compress = zstandard.ZstdCompressor(level=1).compress
        blocks = (run[start : start + BLOCK_MESSAGES] for start in range(0, len(run), BLOCK_MESSAGES))
        self._db.executemany(
            "insert into blocks values (?, ?)", ((self._time_of(each[0]), compress(_encode(each))) for each in blocks)
        )

    def _sorted_lists(self) -> Iterable[list[Message]]:
        self._store_run()
        decompress = zstandard.ZstdDecompressor().decompress
        held: dict[int, list[Message]] = {}  # what is left of each loaded block, by its number
        cursor = self._db.execute("select rowid, first, messages from blocks order by first, rowid")
        most_held = LOADED_BLOCKS
        for number, first, data in cursor:
            if len(held) >= most_held:
                yield _take_before(held, first, number, self._time_of)
                most_held = LOADED_BLOCKS + len(held) * 5 // 4  # each taking looks at them all, so it must not be often
            held[number] = _decode(decompress(data))
        yield _take_before(held, 2**63, 0, self._time_of)


def _take_before(held: dict[int, list[Message]], at: int, next_number: int, time_of: TimeOf) -> list[Message]:
    """Removes and sorts the held messages that go before the next block, which has this first time and number."""
    taken: list[Message] = []
    for number in sorted(held):
        block = held[number]
        count = bisect.bisect_left(block, at + (number < next_number), key=time_of)
        taken += block[:count]
        del block[:count]
        if not block:
            del held[number]
    return sorted(taken, key=time_of)


@contextmanager
def spooling(time_of: TimeOf = _AT) -> Iterator[Spool]:
    try:
        with closing(sqlite3.connect("")) as db:  # a file with no name, which even a kill leaves nothing of
            yield Spool(db, time_of)
    except sqlite3.OperationalError as error:
        error_type = DiskError if is_disk_fault(error) else RefusedError
        raise error_type(f"The import cannot be sorted: {error}. Point TMPDIR at a disk with room.") from None
