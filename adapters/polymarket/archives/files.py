"""Opens the inputs of an import: files, folders and archives of them, compressed or not, and rows in memory."""

import bz2
import functools
import gzip
import hashlib
import io
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any, TextIO, cast

import attrs
import msgspec
import zstandard

from pm_engine.engine.errors import RefusedError

DATA_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".txt", ".log"}
PACKED_SUFFIXES = {".gz", ".zst", ".zstd", ".xz", ".bz2", ".zip", ".tar", ".tgz"}
ZSTD_CHUNK_BYTES = 1024  # decompressed at a time, since so few can expand to 32 MB
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, zipfile.BadZipFile, tarfile.TarError)


@attrs.frozen
class Rows:
    """Parsed JSON, given in place of a file that has one of the values on each line."""

    name: str
    values: Sequence[Any]


class NotMarketDataError(RefusedError):
    """Something in an input is of no kind that is read."""


def malformed(name: str, place: str, cause: object, error_type: type[RefusedError] = RefusedError) -> RefusedError:
    return error_type(f"{name}, {place}: {str(cause)[:500].rstrip('.')}. Nothing was imported.")


@attrs.frozen(eq=False)
class Input:
    """One file. It can be opened any number of times, and is given decompressed."""

    name: str
    _open: Callable[[], IO[bytes]]
    path: Path | None = None  # if it is a file by itself
    found: bool = False  # whether it lay in a folder or an archive, which may hold other things too

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        with _refusing_damage(self.name), self._open() as file, _decompressed(file) as content:
            yield content

    @contextmanager
    def opened_text(self) -> Iterator[TextIO]:
        with self.opened() as file, io.TextIOWrapper(file, "utf-8-sig") as text:
            text._CHUNK_SIZE = 2**16  # type: ignore[attr-defined]  # at the usual 8 kB, a line takes twice as long
            yield text

    @contextmanager
    def opened_on_disk(self) -> Iterator[IO[bytes]]:
        """Its content as a file in which a reader can seek quickly."""
        with self.opened() as file:
            if self.path and isinstance(getattr(file, "raw", None), io.FileIO):
                yield file
            else:
                with tempfile.TemporaryFile() as copy:
                    shutil.copyfileobj(file, copy)
                    yield copy

    def start(self) -> bytes:
        with self.opened() as file:
            return file.read(4096)

    def sha256(self) -> str:
        with self.opened() as file:
            return hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").hexdigest()


class Inputs(ExitStack):
    """Finds the files in what the user named, and keeps the archives among them open until it is closed."""

    def __init__(self, skipped: Counter[str]) -> None:
        super().__init__()
        self._skipped = skipped

    def files_in(self, given: Iterable[Path | Rows]) -> list[Input]:
        files: list[Input] = []
        for each in given:
            if isinstance(each, Rows):
                lines = msgspec.json.Encoder().encode_lines(each.values)
                files.append(Input(each.name, functools.partial(_in_memory, lines)))
            elif each.is_dir():
                inside = sorted(path for path in each.rglob("*") if path.is_file())
                for path in inside:
                    if self._may_hold_data(path.relative_to(each)):
                        files += self._unpacked(path, found=True)
            else:
                files += self._unpacked(each, found=False)
        return files

    def _unpacked(self, path: Path, found: bool) -> list[Input]:
        """The file itself or, if it is a zip or a tar, the files in it."""
        if path.exists() and not path.is_file():
            raise RefusedError(f"{path} is a pipe or a device, which cannot be read twice. Save it as a file first.")
        file = Input(str(path), lambda: path.open("rb"), path, found)
        start = file.start()
        members: dict[str, Callable[[], Any]]
        with _refusing_damage(file.name):
            if start.startswith(b"PK\x03\x04"):
                members = _zip_members(self.enter_context(zipfile.ZipFile(self.enter_context(file.opened_on_disk()))))
            elif start[257:262] == b"ustar":
                content = self.enter_context(file.opened_on_disk())
                content.seek(0)
                tar = self.enter_context(tarfile.TarFile(fileobj=content))
                members = {each.name: functools.partial(tar.extractfile, each) for each in tar if each.isfile()}
            else:
                return [file]
        names = [name for name in sorted(members) if self._may_hold_data(PurePath(name))]
        return [Input(f"{path}/{name}", members[name], found=True) for name in names]

    def _may_hold_data(self, path: PurePath) -> bool:
        if any(part.startswith((".", "__MACOSX")) for part in path.parts):
            return False
        if {suffix.lower() for suffix in path.suffixes}.isdisjoint(DATA_SUFFIXES | PACKED_SUFFIXES):
            self._skipped[f"files whose names end in {path.suffix or 'no suffix'}"] += 1
            return False
        return True


def _in_memory(content: bytes) -> IO[bytes]:
    return io.BufferedReader(io.BytesIO(content))


def _zip_members(archive: zipfile.ZipFile) -> dict[str, Callable[[], Any]]:
    if "[Content_Types].xml" in archive.namelist():
        raise zipfile.BadZipFile("it is a spreadsheet, so save it as CSV")

    def open_member(member: zipfile.ZipInfo) -> IO[bytes]:
        try:
            return archive.open(member)
        except RuntimeError as error:  # it is encrypted, or compressed in a way that Python lacks
            raise zipfile.BadZipFile(error) from None

    return {each.filename: functools.partial(open_member, each) for each in archive.infolist() if not each.is_dir()}


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise RefusedError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    except UnicodeDecodeError:
        raise RefusedError(
            f"{name} is not UTF-8 text. Save it as UTF-8, plain or compressed with gzip, zstd, xz, bzip2 or zip."
        ) from None


def _decompressed(file: Any) -> Any:
    start = file.peek(6)
    if start.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return io.BufferedReader(_ZstdFile(file), 2**16)
    if start.startswith(b"\xfd7zXZ\0"):
        return lzma.LZMAFile(file)
    return bz2.BZ2File(file) if start.startswith(b"BZh") else file


class _ZstdFile(io.RawIOBase):
    """The library's own reader takes a file that is cut off for a whole one. This one raises EOFError, as gzip does."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._frame = zstandard.ZstdDecompressor().decompressobj()
        self._ready = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            if not (data := self._frame.unused_data or self._file.read(ZSTD_CHUNK_BYTES)):
                if self._frame.eof:
                    return 0
                raise EOFError("it ends before its compressed data does")
            if self._frame.eof:
                self._frame = zstandard.ZstdDecompressor().decompressobj()
            self._ready = memoryview(self._frame.decompress(data))
        size = min(len(buffer), len(self._ready))
        buffer[:size] = self._ready[:size]
        self._ready = self._ready[size:]
        return size
