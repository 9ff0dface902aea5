"""A history is a folder of tapes. A tape is one file, only ever appended to.

After a first line with the format version come blocks: a header, then that many bytes of one zstd stream. An empty
block ends a finished tape. The stream is a run of parts, each after its length: the label, and then batches of
market events.
"""

import errno
import os
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, NamedTuple, TypeAlias

import attrs
import msgspec
import zstandard

from pm_engine.adapters.history import codec
from pm_engine.adapters.history.layouts import DETAIL
from pm_engine.adapters.history.sanity import (
    LONGEST_COARSE_SILENCE_SECONDS,
    LONGEST_SILENCE_SECONDS,
    check_market_event,
)
from pm_engine.adapters.layout import Choice, Each, Layout
from pm_engine.engine.errors import CorruptHistoryError, RefusedError
from pm_engine.engine.events import SocketRead, TimedEvent
from pm_engine.engine.records.coarse import Detail
from pm_engine.engine.records.markets import Event, full_condition_id

# What each format added:
# 2: a listing's `open_ended` and `clears_at`.
# 3: coins' prices, wallets' fills, games, a stream's count of missed values, and the listing of store format 10.
# 4: the points of a price series, best prices with no book, and the label's list of markets whose data is coarse.
FORMAT = 4
MAGIC = b"pm-engine history "
FINISHED = ".tape"
UNFINISHED = ".open"
_FIELDS = struct.Struct("<IIdQI")
HEADER_BYTES = _FIELDS.size + 4  # with their checksum
LARGEST_PART_BYTES = 128 * 2**20
CHUNK_BYTES = 1024  # decompressed at a time, since so few can expand to 32 MB
# The times that a tape may hold: 1970 to 2106.
EARLIEST_SECONDS = 0
LATEST_SECONDS = 2**32
_LENGTH = struct.Struct("<I")


TapeKind: TypeAlias = Literal["recorded", "imported"]


@attrs.frozen
class Source:
    """A file that was imported."""

    name: str
    sha256: str


@attrs.frozen
class CoarseMarket:
    """A market of which an import has no snapshot, and the finest data that it has."""

    market_id: str
    detail: Detail


@attrs.frozen(kw_only=True)
class Label:
    """A tape's metadata, which is stored at its start."""

    kind: TapeKind
    start: float
    # How many of the first market events restate what went before, so that the tape can stand alone.
    keyframe: Annotated[int, msgspec.Meta(ge=0, le=2**32)] = 0
    continues: str = ""  # the name of a tape that this one follows without a break
    after_gap: str = ""  # why recording was interrupted before this tape, if it was
    sources: tuple[Source, ...] = ()
    market_ids: tuple[str, ...] = ()  # of an import
    assumed: tuple[str, ...] = ()
    packed: bool = False  # a recording that was rewritten in large blocks
    coarse: tuple[CoarseMarket, ...] = ()  # those of `market_ids` whose books are made at replay

    @property
    def details(self) -> dict[str, Detail]:
        """What an import holds of each of its markets."""
        return dict.fromkeys(self.market_ids, Detail.BOOKS) | {each.market_id: each.detail for each in self.coarse}

    @property
    def longest_silence(self) -> float:
        """The most seconds between two of its market events."""
        return LONGEST_COARSE_SILENCE_SECONDS if self.coarse else LONGEST_SILENCE_SECONDS


_LABEL = Layout(
    Label,
    {
        "kind": ("kind", Choice(TapeKind, {"recorded": "recorded", "imported": "imported"})),
        "start": "start",
        "keyframe": "keyframe",
        "continues": "continues",
        "after_gap": "after_gap",
        "sources": ("sources", Each(Layout(Source, {"name": "name", "sha256": "sha256"}))),
        "market_ids": "market_ids",
        "assumed": "assumed",
        "packed": "packed",
        "coarse": ("coarse", Each(Layout(CoarseMarket, {"market_id": "market_id", "detail": ("detail", DETAIL)}))),
    },
)


class _BlockHeader(NamedTuple):
    size: int
    checksum: int
    last_at: float
    frames: int  # on the whole tape so far
    batches: int  # likewise

    def pack(self) -> bytes:
        fields = _FIELDS.pack(*self)
        return fields + zlib.crc32(fields).to_bytes(4)

    @classmethod
    def unpack(cls, data: bytes) -> "_BlockHeader | None":
        sound = len(data) == HEADER_BYTES and zlib.crc32(data[:-4]).to_bytes(4) == data[-4:]
        return cls(*_FIELDS.unpack(data[:-4])) if sound else None


class TapeWriter:
    """Writes one tape, with blocking I/O. Give the file a finished name only after `finish`."""

    def __init__(self, file: BinaryIO, label: Label) -> None:
        self._file = file
        self._last_at = label.start
        self._frames = 0
        self._batches = 0
        if label.packed:
            level = 9
        elif label.kind == "recorded":
            level = 1  # on raw frames, 1 is smaller than 3
        else:
            level = 3
        self._stream = zstandard.ZstdCompressor(level=level).compressobj()
        file.write(MAGIC + b"%d\n" % FORMAT)
        self._flush(self._compress(_LABEL.to_json(label).encode()))

    def append(self, encoded: Sequence[bytes], last_at: float, frames: int) -> None:
        """Writes one batch of market events from `codec.encode`, in order of time. About a megabyte is a good size."""
        self._last_at = last_at
        self._frames += frames
        self._batches += 1
        self._flush(self._compress(codec.join(encoded)))

    def copy(self, tape: "Tape") -> None:
        """Writes all of a small tape as one block. The batches stay the same, so an open `Tape` can still read them."""
        self._last_at = tape.end
        self._frames = tape.frames
        self._batches = tape.batches
        self._flush(b"".join(map(self._compress, tape.stored_batches())))

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def finish(self) -> None:
        self._put(b"")
        self.sync()

    def _compress(self, part: bytes) -> bytes:
        if len(part) > LARGEST_PART_BYTES:
            raise OSError(errno.EFBIG, f"one moment of the market takes over {LARGEST_PART_BYTES >> 20} MB")
        return self._stream.compress(_LENGTH.pack(len(part))) + self._stream.compress(part)

    def _flush(self, data: bytes) -> None:
        self._put(data + self._stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))

    def _put(self, data: bytes) -> None:
        self._file.write(
            _BlockHeader(len(data), zlib.crc32(data), self._last_at, self._frames, self._batches).pack() + data
        )


@attrs.frozen
class Tape:
    """A tape as it stood when it was opened. What is appended later is not part of it."""

    path: Path
    label: Label
    end: float
    frames: int
    batches: int
    size: int
    finished: bool  # False while it is being recorded, and after a crash
    short_ids: tuple[str, ...] = ()  # those of the label's markets that the file holds with 62 digits, as it holds them

    @property
    def name(self) -> str:
        return self.path.stem

    def entries(self, read_frames: codec.ReadFrames) -> Iterator[TimedEvent]:
        reached = self.label.start
        end = self.end
        longest_silence = self.label.longest_silence
        with _refusing_damage(self.path):
            for batch in self.stored_batches():
                for timed in codec.decode(batch, read_frames):
                    at, market_event = timed
                    if not reached <= at <= end or at - reached > longest_silence:
                        raise ValueError(f"an entry's time, {at}, is out of order")
                    if type(market_event) is not SocketRead:
                        check_market_event(market_event, at)
                    reached = at
                    yield timed

    def listings(self, *, opening_only: bool = False) -> Iterator[Event]:
        """The events, each time that they are listed. The opening is what comes before the first socket read."""
        with _refusing_damage(self.path):
            for batch in self.stored_batches():
                for event in codec.decode_listings(batch):
                    if event:
                        yield event
                    elif opening_only:
                        return

    def stored_batches(self) -> Iterator[bytes]:
        """The encoded batches. They are the same even if the file has been finished or packed since it was opened."""
        with _refusing_damage(self.path), _opened(self.path) as file:
            yield from islice(_parts(_blocks(file, self.finished)), 1, 1 + self.batches)


def tapes_in(folder: Path) -> list[Tape]:
    """The folder's tapes, in order of their start. A folder that does not exist has none."""
    paths = [path for suffix in (FINISHED, UNFINISHED) for path in folder.glob(f"*{suffix}")]
    return sorted(filter(None, map(open_tape, paths)), key=lambda tape: (tape.label.start, tape.name))


def open_tape(path: Path) -> Tape | None:
    """Reads a tape's label and extent. None for a recording that was cut off before its first block."""
    finished = path.suffix == FINISHED
    with _refusing_damage(path), _opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        if not finished and size <= len(MAGIC) + 2:
            return None
        blocks = _blocks(file, finished)
        if (first := next(blocks, None)) is None and not finished:
            return None
        last = first[0] if first else None
        if finished and first:
            file.seek(size - HEADER_BYTES)
            last = _BlockHeader.unpack(file.read(HEADER_BYTES))
        else:
            for header, _ in blocks:
                last = header
        if first is None or last is None or (finished and last.size):
            raise ValueError("its end is missing")
        label = _LABEL.from_json(next(_parts([first])))
        if not EARLIEST_SECONDS <= label.start <= last.last_at < LATEST_SECONDS:
            raise ValueError("its start and end cannot be true")
    short_ids = tuple(market_id for market_id in label.market_ids if market_id != full_condition_id(market_id))
    label = attrs.evolve(label, market_ids=tuple(dict.fromkeys(map(full_condition_id, label.market_ids))))
    return Tape(path, label, last.last_at, last.frames, last.batches, size, finished, short_ids)


def _parts(blocks: Iterable[tuple[_BlockHeader, bytes]]) -> Iterator[bytes]:
    """Decompresses the blocks into parts. It raises ValueError if asked for more parts than there are."""
    stream = zstandard.ZstdDecompressor().decompressobj()
    unread = bytearray()
    for _, data in blocks:
        for start in range(0, len(data), CHUNK_BYTES):
            unread += stream.decompress(data[start : start + CHUNK_BYTES])
            while len(unread) >= _LENGTH.size:
                if (size := _LENGTH.unpack_from(unread)[0]) > LARGEST_PART_BYTES:
                    raise ValueError(f"a part of it claims over {LARGEST_PART_BYTES >> 20} MB")
                if len(unread) < (end := _LENGTH.size + size):
                    break
                yield bytes(memoryview(unread)[_LENGTH.size : end])
                del unread[:end]
    raise ValueError("it holds less than it says")


def _opened(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except FileNotFoundError:  # the recorder has just finished it
        return path.with_suffix(FINISHED).open("rb")


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, KeyError, OverflowError, RecursionError, zstandard.ZstdError) as error:
        cause = str(error)[:200]
        raise CorruptHistoryError(f"{path} is corrupt: {cause}. Restore it, or move it out of the history.") from None


def _blocks(file: BinaryIO, finished: bool) -> Iterator[tuple[_BlockHeader, bytes]]:
    """The blocks, each checked against its checksum. Only the last block of an unfinished tape may be incomplete."""
    if not (line := file.readline(100)).startswith(MAGIC):
        raise ValueError("it does not begin as a tape does")
    if not 1 <= (version := int(line.removeprefix(MAGIC))) <= FORMAT:
        raise CorruptHistoryError(
            f"{file.name} has format {version}, and this release reads up to {FORMAT}. Upgrade pm-engine."
        )
    size = os.fstat(file.fileno()).st_size
    while (at := file.tell()) < size:
        header = _BlockHeader.unpack(file.read(HEADER_BYTES))
        end = at + HEADER_BYTES + (header.size if header else 0)
        data = file.read(header.size) if header and end <= size else None
        if header and data is not None and zlib.crc32(data) == header.checksum:
            yield header, data
        elif finished or (end < size and file.read(2**16).strip(b"\0")):  # a power cut can leave zeros
            raise ValueError(f"the block at byte {at:,} fails its checksum")
        else:
            return
