"""Forward paging by key. A cursor holds the last key of a page, and a checksum that ties it to its query."""

import base64
import hashlib
import struct
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Generic, TypeAlias, TypeVar

import attrs

from pm_engine.engine.errors import RefusedError

LARGEST_PAGE_ROWS = 100_000
CHECKSUM_BYTES = 9
_KEY = struct.Struct(">qqq")

RowT_co = TypeVar("RowT_co", covariant=True)
Key: TypeAlias = tuple[int, int, int]  # a row's time in microseconds, then what breaks ties
Keyed: TypeAlias = Iterator[tuple[Key, RowT_co]]


class BadQueryError(RefusedError):
    """The question cannot be answered as it was asked. Nothing is wrong with the history."""


@attrs.frozen
class Page(Generic[RowT_co]):
    """Some of a query's rows."""

    rows: list[RowT_co]  # in the query's order
    next_cursor: str | None  # what to give `page` or `after` for the rows that follow. None on the last page


@attrs.frozen
class Scan(Generic[RowT_co]):
    """One pass over a query's rows, which can be paused between pages."""

    identity: str  # equal for two queries that ask the same
    rows: Keyed[RowT_co]
    ahead: tuple[Key, RowT_co] | None = None  # taken from `rows` to see whether there was more

    def __iter__(self) -> Keyed[RowT_co]:
        return chain([self.ahead], self.rows) if self.ahead else self.rows


@attrs.frozen
class Query(Generic[RowT_co]):
    """The rows of a query. Iterate over them all, or take a page at a time: either is one pass over the tapes."""

    _scan_from: Callable[[int | None], Scan[RowT_co]]
    _paused: dict[str, Scan[RowT_co]] = attrs.field(factory=dict, eq=False, repr=False)  # by the latest cursor

    def __iter__(self) -> Iterator[RowT_co]:
        return self.after(None)

    def after(self, cursor: str | None) -> Iterator[RowT_co]:
        """All the rows that follow the page whose `next_cursor` this is."""
        return (row for _, row in self._resume(cursor))

    def page(self, limit: int = 1000, cursor: str | None = None) -> Page[RowT_co]:
        """Up to `limit` rows: the first, or those that follow the page whose `next_cursor` is given."""
        if not isinstance(limit, int) or not 1 <= limit <= LARGEST_PAGE_ROWS:
            raise BadQueryError(f"A page holds 1 to {LARGEST_PAGE_ROWS:,} rows, not {limit!r}. For more, take several.")
        scan = self._resume(cursor)
        taken = list(islice(scan, limit))
        rows = [row for _, row in taken]
        following = next(scan.rows, None)
        self._paused.clear()
        if following is None:
            return Page(rows, None)
        cursor = _cursor(scan.identity, taken[-1][0])
        self._paused[cursor] = attrs.evolve(scan, ahead=following)
        return Page(rows, cursor)

    def _resume(self, cursor: str | None) -> Scan[RowT_co]:
        if cursor is None:
            return self._scan_from(None)
        last = _key_in(cursor)
        if paused := self._paused.pop(cursor, None):
            return paused
        scan = self._scan_from(last[0])
        if cursor != _cursor(scan.identity, last):
            raise BadQueryError("That cursor is from another query. Repeat its query exactly, or leave it out.")
        return Scan(scan.identity, ((key, row) for key, row in scan.rows if key > last))


def _cursor(identity: str, key: Key) -> str:
    packed = _KEY.pack(*key)
    checksum = hashlib.sha256(identity.encode() + packed).digest()[:CHECKSUM_BYTES]
    return base64.urlsafe_b64encode(packed + checksum).decode()


def _key_in(cursor: str) -> Key:
    try:
        return _KEY.unpack(base64.urlsafe_b64decode(cursor)[:-CHECKSUM_BYTES])
    except (ValueError, TypeError, struct.error):
        raise BadQueryError("That is not a cursor. Pass the one that came with the last page, whole.") from None
