"""Sorts an import's messages by time on disk, so that it need not fit in memory.

Messages are sorted a run at a time, and each run is stored in small blocks. To read them back, the blocks are taken in
order of their first times: all that is earlier than the next block's first time has then been loaded.

Runs that overlap in time must be loaded together, so they are long, and few. While the messages come in order, as most
do, runs are short, and are stored while they are still in the processor's cache.
"""

import bisect
import itertools
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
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
SHORT_RUNS = 32  # that would make one of full length
MESSAGE_BYTES = 200  # what a message counts as, and each of its changes too
BLOCK_MESSAGES = 128
_BULLETINS = (*OF_ONE_TOKEN, Resolution, Announcement)
_AT = attrgetter("at")
_BULLETIN = attrgetter("bulletin")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Message]).decode
_decode_bulletin = [msgspec.msgpack.Decoder(each).decode for each in _BULLETINS]

TimeOf: TypeAlias = Callable[[Message], int]


class Spool:
    def __init__(self, db: sqlite3.Connection, time_of: TimeOf) -> None:
        self._time_of = time_of
        self._db = db
        self._run: list[Message] = []
        self._room = RUN_BYTES // SHORT_RUNS  # that is left in the run
        self._ends = (0, 0)  # the last times of the last two runs
        self._compress = zstandard.ZstdCompressor(level=1).compress
        db.executescript("""
            pragma journal_mode = off;
            create table blocks (first integer, messages blob);
            create index by_time on blocks (first);
        """)

    def add(self, messages: Sequence[Message]) -> None:
        """Takes the messages over, so the caller must not use them again."""
        parts = 0
        for message in messages:
            if (bulletin := message.bulletin) is None:
                parts += 1 + len(message.changes)
            else:
                message.bulletin = bytes([_BULLETINS.index(type(bulletin))]) + _encode(bulletin)
                parts += 2 + len(message.bulletin) // MESSAGE_BYTES
        self._run += messages
        self._room -= parts * MESSAGE_BYTES
        if self._room <= 0:
            self._store_run()

    def sorted(self) -> Iterator[Message]:
        """The messages in order of time. Those of one time keep the order in which they came."""
        return itertools.chain.from_iterable(self.sorted_lists())

    def sorted_lists(self) -> Iterator[list[Message]]:
        for messages in self._packed_lists():
            for message in filter(_BULLETIN, messages):
                packed = message.bulletin
                message.bulletin = _decode_bulletin[packed[0]](packed[1:])
            yield messages

    def _store_run(self) -> None:
        if not (run := sorted(self._run, key=self._time_of)):
            return
        in_order = self._time_of(run[0]) >= self._ends[0]  # it may overlap the last run, as sockets' frames interleave
        blocks = (run[start : start + BLOCK_MESSAGES] for start in range(0, len(run), BLOCK_MESSAGES))
        rows = ((self._time_of(block[0]), self._compress(_encode(block))) for block in blocks)
        self._db.executemany("insert into blocks values (?, ?)", rows)
        self._ends = self._ends[1], self._time_of(run[-1])
        self._run = []
        self._room = RUN_BYTES // SHORT_RUNS if in_order else RUN_BYTES

    def _packed_lists(self) -> Iterable[list[Message]]:
        self._store_run()
        decompress = zstandard.ZstdDecompressor().decompress
        held: dict[int, list[Message]] = {}  # what is left of each loaded block, by its number
        cursor = self._db.execute("select rowid, first, messages from blocks order by first, rowid")
        most_held = 1
        for number, first, data in cursor:
            if len(held) >= most_held:
                yield _take_before(held, first, number, self._time_of)
                most_held = 1 + len(held) * 5 // 4  # each taking looks at them all, so it must not be often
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
