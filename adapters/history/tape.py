"""A history is a folder of tapes. A tape is one file, only ever appended to.

After a first line with the format version come blocks: a head, then that many bytes of one zstd stream. The first
block is the label, and an empty one ends a finished tape.
"""

import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import attrs
import msgspec
import zstandard

from adapters.history import codec
from engine.entries import Timed
from engine.errors import CorruptHistoryError, RefusedError

FORMAT = 1
MAGIC = b"pm-engine history "
FINISHED, UNFINISHED = ".tape", ".open"
_FIELDS = struct.Struct("<IIdQ")
HEAD_SIZE = _FIELDS.size + 4  # with their checksum


@attrs.frozen
class Source:
    name: str
    sha256: str


@attrs.frozen(kw_only=True)
class Label:
    kind: Literal["recorded", "imported"]
    start: float
    keyframe: int = 0  # how many of the first entries restate what went before, so that the tape can stand alone
    continues: str = ""  # the name of a tape that this one follows without a break
    after_gap: str = ""  # why recording was interrupted before this tape, if it was
    sources: tuple[Source, ...] = ()
    market_ids: tuple[str, ...] = ()  # of an import
    assumed: tuple[str, ...] = ()


class _Head(NamedTuple):
    size: int
    checksum: int
    last_at: float
    frames: int  # on the whole tape so far

    def pack(self) -> bytes:
        fields = _FIELDS.pack(*self)
        return fields + zlib.crc32(fields).to_bytes(4)

    @classmethod
    def unpack(cls, data: bytes) -> "_Head | None":
        sound = len(data) == HEAD_SIZE and zlib.crc32(data[:-4]).to_bytes(4) == data[-4:]
        return cls(*_FIELDS.unpack(data[:-4])) if sound else None


class TapeWriter:
    """It blocks. Give the file a finished name only after `finish`."""

    def __init__(self, file: BinaryIO, label: Label) -> None:
        self._file, self._last_at, self._frames = file, label.start, 0
        level = 1 if label.kind == "recorded" else 3  # on raw frames, 1 is both faster and smaller
        self._stream = zstandard.ZstdCompressor(level=level).compressobj()
        file.write(MAGIC + b"%d\n" % FORMAT)
        self._put(self._compress(msgspec.json.encode(label)))

    def append(self, encoded: Sequence[bytes], last_at: float, frames: int) -> None:
        """One block of entries from `codec.encode`, in order of time. About a megabyte is a good size."""
        self._last_at, self._frames = last_at, self._frames + frames
        self._put(self._compress(codec.join(encoded)))

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def finish(self) -> None:
        self._put(b"")
        self.sync()

    def _compress(self, data: bytes) -> bytes:
        return self._stream.compress(data) + self._stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)

    def _put(self, data: bytes) -> None:
        self._file.write(_Head(len(data), zlib.crc32(data), self._last_at, self._frames).pack() + data)


@attrs.frozen
class Tape:
    """A tape as it stood when it was opened. What is appended later is not part of it."""

    path: Path
    label: Label
    end: float
    frames: int
    size: int
    finished: bool  # False while it is being recorded, and after a crash

    @property
    def name(self) -> str:
        return self.path.stem

    def entries(self, read_frames: codec.ReadFrames) -> Iterator[Timed]:
        path = self.path if self.path.exists() else self.path.with_suffix(FINISHED)
        with _reading(path) as file:
            stream = zstandard.ZstdDecompressor().decompressobj()
            for place, (_, data) in enumerate(_blocks(file, self.size, self.finished)):
                block = stream.decompress(data)
                if place and data:
                    yield from codec.decode(block, read_frames)


def tapes_in(folder: Path) -> list[Tape]:
    """In order of their start. A folder that does not exist has none."""
    paths = [path for suffix in (FINISHED, UNFINISHED) for path in folder.glob(f"*{suffix}")]
    return sorted(filter(None, map(_open, paths)), key=lambda tape: (tape.label.start, tape.name))


def _open(path: Path) -> Tape | None:
    """None for a recording that was cut off before its first block."""
    finished = path.suffix == FINISHED
    if not finished and path.stat().st_size <= len(MAGIC) + 2:
        return None
    with _reading(path) as file:
        size = os.fstat(file.fileno()).st_size
        blocks = _blocks(file, size, finished)
        if (first := next(blocks, None)) is None:
            return None
        last: _Head | None = first[0]
        if finished:
            file.seek(size - HEAD_SIZE)
            last = _Head.unpack(file.read(HEAD_SIZE))
        else:
            for head, _ in blocks:
                last = head
        if last is None or (finished and last.size):
            raise ValueError("its end is missing")
        label = msgspec.json.decode(zstandard.ZstdDecompressor().decompressobj().decompress(first[1]), type=Label)
    return Tape(path, label, last.last_at, last.frames, size, finished)


@contextmanager
def _reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            if not (line := file.readline(100)).startswith(MAGIC):
                raise ValueError("it does not begin as a tape does")
            if (version := int(line.removeprefix(MAGIC))) != FORMAT:
                raise CorruptHistoryError(f"{path} has format {version}, not {FORMAT}. Upgrade pm-engine.")
            yield file
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, KeyError, zstandard.ZstdError) as error:
        raise CorruptHistoryError(f"{path} is corrupt: {error}. Restore it, or move it out of the history.") from None


def _blocks(file: BinaryIO, size: int, finished: bool) -> Iterator[tuple[_Head, bytes]]:
    """Only the last block of an unfinished tape may be torn."""
    while (at := file.tell()) < size:
        head = _Head.unpack(file.read(HEAD_SIZE))
        end = at + HEAD_SIZE + (head.size if head else 0)
        data = file.read(head.size) if head and end <= size else None
        if head and data is not None and zlib.crc32(data) == head.checksum:
            yield head, data
        elif finished or (end < size and file.read(2**16).strip(b"\0")):  # a power cut can leave zeros
            raise ValueError(f"the block at byte {at:,} fails its checksum")
        else:
            return
