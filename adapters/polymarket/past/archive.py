"""The public archive of order books: one Parquet file for each hour, or one for each category of it.

A file holds the whole venue, sorted by market. So only its footer and the row groups that may hold the wanted markets
are fetched, by HTTP ranges, into a sparse file that reads as the whole one does.
"""

import io
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs
import httpx
import msgspec

from pm_engine.adapters.polymarket.http import Http, HttpReply
from pm_engine.engine.errors import VenueError

HOUR = 3600
REQUESTS_A_WINDOW = 30  # of the 40 that the archive allows
TAIL_BYTES = 2**18  # enough for most footers
LARGEST_FOOTER_BYTES = 2**25
LARGEST_FILE_BYTES = 2**35
BYTES_A_REQUEST = 2**24
JOIN_WITHIN_BYTES = 2**16  # parts that are closer than this come in one request
MAGIC = b"PAR1"
END_BYTES = 8  # the footer's length, and the magic again
HEADERS = {"Accept-Encoding": "identity", "User-Agent": "pm-engine"}


@attrs.frozen
class Licence:
    name: str
    url: str
    commercial: bool  # whether it allows commercial use


BY = Licence("CC BY 4.0", "https://creativecommons.org/licenses/by/4.0/", commercial=True)
BY_NC = Licence("CC BY-NC 4.0", "https://creativecommons.org/licenses/by-nc/4.0/", commercial=False)


@attrs.frozen
class Era:
    """The hours that one collector recorded in one layout."""

    author: str
    licence: Licence
    first: str
    last: str
    path: str  # of an hour's file, as a format for `strftime`; or of its manifest, if it has several

    def holds(self, hour: int) -> bool:
        return self.first <= f"{datetime.fromtimestamp(hour, UTC):%Y-%m-%dT%H}" <= self.last


ONGOING = "9999"
# An hour is taken from the first of these that has it.
ERAS = (
    Era("pmxt", BY, "2026-04-13T19", "2026-08-09T23", "pmxt/v2/polymarket_orderbook_%Y-%m-%dT%H.parquet"),
    Era("pmxt", BY, "2026-02-21T18", "2026-04-15T08", "pmxt/v1/polymarket_orderbook_%Y-%m-%dT%H.parquet"),
    Era("pendulumflow", BY_NC, "2026-10-27T00", ONGOING, "v3.1/%Y-%m-%d/%H/%Y-%m-%dT%H.manifest.json"),
    # It began under CC BY 4.0, but its publisher has since stated the stricter licence for all of its hours.
    Era("pendulumflow", BY_NC, "2026-08-18T06", ONGOING, "v3/%Y-%m-%d/%H/%Y-%m-%dT%H.parquet"),
)


def eras_of(hour: int) -> list[Era]:
    return [era for era in ERAS if era.holds(hour)]


class _ListedFile(msgspec.Struct):
    file: str
    category: str = ""
    role: str = ""


class _Manifest(msgspec.Struct):
    files: list[_ListedFile]


@attrs.frozen
class RemoteFile:
    """A file of the archive, of which only the end has been read."""

    url: str
    size: int
    version: str  # its ETag
    tail: bytes = attrs.field(repr=False)
    parts: Sequence[tuple[int, int]] = ()  # the other bytes that are needed

    @property
    def needed_bytes(self) -> int:
        return len(self.tail) + sum(end - start for start, end in self.parts)


@attrs.frozen
class Archive:
    http: Http
    url: str

    async def open_hour(
        self, era: Era, hour: int, tags: Collection[Collection[str]], row_groups: Callable[[Any], Iterable[int]]
    ) -> list[RemoteFile]:
        """The hour's files, if it has any.

        `tags` are those of each wanted event, and `row_groups` chooses from a file's metadata.
        """
        url = f"{self.url}/{datetime.fromtimestamp(hour, UTC).strftime(era.path)}"
        urls = await self._files_of(url, tags) if url.endswith(".json") else [url]
        return [file for each in urls if (file := await self._open(each, row_groups))]

    async def fetch(self, file: RemoteFile, path: Path, progress: Callable[[int], None]) -> None:
        with path.open("wb") as local:
            local.write(MAGIC)
            for start, end in file.parts:
                local.seek(start)
                for at in range(start, end, BYTES_A_REQUEST):
                    progress(local.write(await self._read(file, at, min(at + BYTES_A_REQUEST, end))))
            local.seek(file.size - len(file.tail))
            progress(local.write(file.tail))

    async def _files_of(self, manifest_url: str, tags: Collection[Collection[str]]) -> list[str]:
        """Where every event has a category among its tags, the other categories' files are left out."""
        reply = await self.http.request("GET", manifest_url, headers=HEADERS)
        if reply.status == httpx.codes.NOT_FOUND:
            return []
        files = [each for each in reply.read(_Manifest).files if each.role == "lean"]
        if not all(re.fullmatch(r"\w[\w.-]{0,200}\.parquet", each.file, re.ASCII) for each in files):
            raise VenueError(f"{reply.route}: the manifest names a file that is not beside it")
        categories = {each.category for each in files}
        if not any(categories.isdisjoint(own) for own in tags):
            files = [each for each in files if any(each.category in own for own in tags)]
        return sorted({f"{manifest_url.rpartition('/')[0]}/{each.file}" for each in files})

    async def _open(self, url: str, row_groups: Callable[[Any], Iterable[int]]) -> RemoteFile | None:
        import pyarrow  # here, since it is an extra
        import pyarrow.parquet

        reply = await self.http.request("GET", url, headers={**HEADERS, "Range": f"bytes=-{TAIL_BYTES}"})
        if reply.status == httpx.codes.NOT_FOUND:
            return None
        start, size = _place_of(reply)
        file = RemoteFile(url, size, reply.headers.get("ETag", ""), bytes(reply.body))
        footer_bytes = int.from_bytes(file.tail[-END_BYTES : -len(MAGIC)], "little") + END_BYTES
        ends_well = start + len(file.tail) == size and file.tail.endswith(MAGIC)
        if not ends_well or footer_bytes > min(size, LARGEST_FOOTER_BYTES) or size > LARGEST_FILE_BYTES:
            raise VenueError(f"{reply.route}: this is no Parquet file, or one of over {LARGEST_FILE_BYTES >> 30} GB")
        if footer_bytes > len(file.tail):
            file = attrs.evolve(file, tail=await self._read(file, size - footer_bytes, start) + file.tail)
        try:
            metadata = pyarrow.parquet.read_metadata(io.BytesIO(MAGIC + file.tail[-footer_bytes:]))
            extents = [_extent(metadata.row_group(number)) for number in row_groups(metadata)]
        except (ValueError, OSError, pyarrow.ArrowException) as error:
            raise VenueError(f"{reply.route}: its footer cannot be read: {str(error)[:200]}") from None
        return attrs.evolve(file, parts=_joined(extents, size - len(file.tail)))

    async def _read(self, file: RemoteFile, start: int, end: int) -> bytes:
        reply = await self.http.request("GET", file.url, headers={**HEADERS, "Range": f"bytes={start}-{end - 1}"})
        if _place_of(reply) != (start, file.size) or reply.headers.get("ETag", "") != file.version:
            raise VenueError(f"{reply.route}: the file changed while it was read")
        if len(reply.body) != end - start:
            raise VenueError(f"{reply.route}: the reply is not of the length that was asked for")
        return bytes(reply.body)


def _place_of(reply: HttpReply) -> tuple[int, int]:
    """Where in its file the reply's body starts, and the size of the file."""
    if reply.status == httpx.codes.OK:
        return 0, len(reply.body)
    stated = re.fullmatch(r"bytes (\d{1,20})-\d+/(\d{1,20})", reply.headers.get("Content-Range", ""))
    if reply.status != httpx.codes.PARTIAL_CONTENT or not stated:
        raise VenueError(f"{reply.route}: HTTP {reply.status}")
    return int(stated[1]), int(stated[2])


def _extent(group: Any) -> tuple[int, int]:
    """The bytes that a row group takes. A column starts with its dictionary, if it has one."""
    columns = [group.column(place) for place in range(group.num_columns)]
    starts = [column.dictionary_page_offset or column.data_page_offset for column in columns]
    return min(starts), max(start + column.total_compressed_size for start, column in zip(starts, columns, strict=True))


def _joined(extents: Iterable[tuple[int, int]], limit: int) -> list[tuple[int, int]]:
    parts: list[tuple[int, int]] = []
    for start, end in sorted((max(start, 0), min(end, limit)) for start, end in extents):
        if parts and start - parts[-1][1] < JOIN_WITHIN_BYTES:
            parts[-1] = parts[-1][0], max(end, parts[-1][1])
        elif start < end:
            parts.append((start, end))
    return parts
