"""Streams the rows of a Parquet file in batches, reading only those of the markets that are wanted.

A file that unpacks out of all proportion to its size is refused.
"""

import bisect
import functools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

from pm_engine.adapters.polymarket.archives.catalogue import Listings
from pm_engine.adapters.polymarket.archives.cells import BINARY_ID_BYTES, Kind, read_kind, read_time
from pm_engine.adapters.polymarket.archives.columns import LISTS, Column, ReadingOptions
from pm_engine.adapters.polymarket.archives.files import Input, NotMarketDataError, malformed
from pm_engine.adapters.polymarket.archives.filtering import ImportFilter, Selection
from pm_engine.adapters.polymarket.archives.tables import Batch, Header, header_of
from pm_engine.engine.errors import RefusedError

# A file may unpack to so many bytes, plus so many times its size.
FREE_BYTES = 16 * 2**20
MOST_RATIO = 1000
LEAST_ROW_BYTES = 64  # what a row counts as, however short it is
LONGEST_ROW_BYTES = 2**20
SCANNED_ROWS = 2**15  # at a time
CONVERTED_BYTES = 2**20  # of rows that are made into Python objects at a time
RUST_BOUND_BYTES = 64
_TOO_LARGE = f"it unpacks to more than {FREE_BYTES >> 20} MB plus {MOST_RATIO:,} times its size"


def row_groups_to_read(metadata: Any, wanted: ImportFilter) -> list[int]:
    """The row groups that an import with these ids and times reads. `metadata` is a pyarrow FileMetaData."""
    header = header_of(metadata.schema.to_arrow_schema().names, ReadingOptions())
    return _Statistics(metadata, header, Selection(wanted, Listings([]))).groups_to_read()


def batches(source: Input, options: ReadingOptions, selection: Selection) -> Iterator[Batch]:
    try:
        import pyarrow.parquet  # here, since it is an extra
    except ImportError:
        raise RefusedError(
            f"{source.name} is Parquet, which needs an extra: run pip install '.[parquet]' in your clone of pm-engine."
        ) from None

    with source.opened_on_disk() as content:
        scan = _Scan(content, selection)
        try:
            metadata = pyarrow.parquet.read_metadata(content)
            header = header_of(metadata.schema.to_arrow_schema().names, options)
            if not header.is_readable:
                raise malformed(source.name, "row 1", header.why_unreadable, NotMarketDataError)
            header.check(options)
            yield from scan.batches(metadata, header)
        except (ValueError, OverflowError, OSError, pyarrow.ArrowException) as error:
            raise malformed(source.name, f"row {scan.done + 1}", error) from None


class _Statistics:
    """Rules out row groups by the least and the greatest value of each column, which the file's footer states."""

    def __init__(self, metadata: Any, header: Header, selection: Selection) -> None:
        self._groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        self._places = {
            metadata.schema.column(place).path: place
            for place in range(metadata.num_columns)
            if not _has_shortened_bounds(metadata, place)
        }
        self._columns = header.layouts[0].columns
        self._end = selection.end
        self.key: Column | None = None  # the column by which rows are chosen
        self.ids: set[str] = set()  # the values that it may have
        if selection.only_markets and self._holds_condition_ids():
            self.key = self._columns["market"]
            self.ids = selection.only_markets
        elif selection.only_tokens and "token" in self._columns and len(header.layouts) == 1:
            self.key = self._columns["token"]
            self.ids = selection.only_tokens

    def groups_to_read(self) -> list[int]:
        """Groups of nothing but quotes are left out of a file that has changes, since each change states them."""
        spellings = sorted(spelling for each in self.ids for spelling in _spellings(each))
        kinds = [self._only_kind(group) for group in self._groups]
        repeated = [Kind.QUOTE] if Kind.CHANGE in kinds else []
        return [
            number
            for number, group in enumerate(self._groups)
            if kinds[number] not in repeated and self._may_hold(group, spellings) and not self._is_late(group)
        ]

    def _holds_condition_ids(self) -> bool:
        """A column of that name may instead hold slugs, or Gamma's own numbers."""
        bounds = [found for group in self._groups if (found := self._bounds(group, "market"))]
        return bool(bounds) and all(
            isinstance(bound, bytes) and (bound.startswith(b"0x") or len(bound) == BINARY_ID_BYTES)
            for pair in bounds
            for bound in pair
        )

    def _only_kind(self, group: Any) -> Kind | str | None:
        bounds = self._bounds(group, "kind")
        return read_kind(bounds[0]) if bounds and bounds[0] == bounds[1] else None

    def _may_hold(self, group: Any, spellings: Sequence[bytes]) -> bool:
        bounds = self.key and self._bounds(group, self.key.field)
        if not bounds or not isinstance(bounds[0], bytes):
            return True
        return bisect.bisect_left(spellings, bounds[0]) < bisect.bisect_right(spellings, bounds[1])

    def stated_times(self) -> list[int]:
        """The first and the last time of each row group, which are known without reading it."""
        return [at for group in self._groups for at in self._span(group)]

    def _is_late(self, group: Any) -> bool:
        return min(self._span(group), default=-math.inf) >= self._end

    def _span(self, group: Any) -> list[int]:
        bounds = self._bounds(group, "received" if "received" in self._columns else "time")
        with suppress(ValueError):
            return [read_time(bound) or 0 for bound in bounds or () if isinstance(bound, int)]
        return []

    def _bounds(self, group: Any, field: str) -> tuple[Any, Any] | None:
        """None unless they are stated, and hold for every row."""
        if field not in self._columns or (place := self._places.get(self._columns[field].name)) is None:
            return None
        statistics = group.column(place).statistics
        if statistics is None or not statistics.has_min_max or statistics.null_count != 0:
            return None
        return statistics.min_raw, statistics.max_raw


def _has_shortened_bounds(metadata: Any, place: int) -> bool:
    """Rust's writer shortens long bounds. If the column has a fixed width, reading them makes pyarrow abort."""
    return "parquet-rs" in (metadata.created_by or "") and metadata.schema.column(place).length > RUST_BOUND_BYTES


def _spellings(text: str) -> Iterator[bytes]:
    """The ways in which a file may store an id: as text or as bytes, and a market's with or without its last zero."""
    for each in {text, text.removesuffix("00")}:
        yield each.encode()
        with suppress(ValueError, OverflowError):
            yield bytes.fromhex(each[2:]) if each.startswith("0x") else int(each).to_bytes(BINARY_ID_BYTES)


class _Scan:
    """One pass over a file. It raises ValueError as soon as a limit is known to be passed."""

    def __init__(self, content: IO[bytes], selection: Selection) -> None:
        self._content = content
        self._selection = selection
        self._allowed = FREE_BYTES + MOST_RATIO * os.fstat(content.fileno()).st_size
        self.done = 0  # the rows before those at hand

    def batches(self, metadata: Any, header: Header) -> Iterator[Batch]:
        import pyarrow.parquet

        schema = metadata.schema.to_arrow_schema()
        for column in header.columns:
            kind = schema.field(column.place).type
            if pyarrow.types.is_nested(kind) and column.field not in (*LISTS, "frame"):
                raise ValueError(f"the column {column.name} holds {kind}, not text or numbers")
        names = [column.name for column in header.columns]
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        sizes = [_unpacked_size(group, metadata.schema, names) for group in groups]
        if max(sum(sizes), LEAST_ROW_BYTES * metadata.num_rows) > self._allowed:
            raise ValueError(_TOO_LARGE)
        # A value that is stored once can fill every row. None is larger than its row group, so such a batch fits.
        most_rows = min(SCANNED_ROWS, self._allowed // max([1, *sizes]))
        statistics = _Statistics(metadata, header, self._selection)
        if statistics.key and not header.is_unusual:
            self._selection.left_out.add(statistics.stated_times())
        repeating = [each.name for each in header.columns if each.field in ("kind", "token", "market", "side")]
        file = pyarrow.parquet.ParquetFile(
            self._content, metadata=metadata, read_dictionary=repeating, buffer_size=2**20, pre_buffer=False
        )
        for number in statistics.groups_to_read():
            self.done = sum(group.num_rows for group in groups[:number])
            for rows in file.iter_batches(most_rows, [number], names, use_threads=False):
                self._allowed -= rows.nbytes
                if self._allowed < 0:
                    raise ValueError(_TOO_LARGE)
                numbers = None
                if statistics.key:
                    numbers = _wanted_rows(rows, statistics.key, statistics.ids)
                    self._selection.left_out.add(header.sampled_times(rows.num_rows, functools.partial(_cells, rows)))
                yield from self._converted(rows, numbers, header)
                self.done += rows.num_rows

    def _converted(self, rows: Any, numbers: Any, header: Header) -> Iterator[Batch]:
        """`numbers` are those of the rows to take, or None for all."""
        rows = rows if numbers is None else rows.take(numbers)
        step = max(1, min(2048, CONVERTED_BYTES * rows.num_rows // max(1, rows.nbytes)))
        for start in range(0, rows.num_rows, step):
            part = rows.slice(start, step)
            if part.num_rows == 1 and part.nbytes > LONGEST_ROW_BYTES + _dictionary_bytes(part):
                raise ValueError(f"it is longer than {LONGEST_ROW_BYTES >> 20} MB")
            cells = {each.place: _values(part.column(each.name)) for each in header.columns}
            times = {each.place: found for each in header.columns if (found := _times(part.column(each.name), each))}
            yield Batch(header, part.num_rows, cells, functools.partial(_place, self.done, numbers, start), times)


def _place(done: int, numbers: Any, start: int, index: int) -> str:
    return f"row {done + 1 + (start + index if numbers is None else numbers[start + index].as_py())}"


def _cells(rows: Any, column: Column, numbers: range) -> list[Any]:
    return _values(rows.column(column.name).take(list(numbers)))


def _dictionary_bytes(rows: Any) -> int:
    return sum(column.nbytes for column in rows.columns if hasattr(column, "dictionary"))


def _wanted_rows(rows: Any, key: Column, ids: set[str]) -> Any:
    """The numbers of the rows that have one of these ids, or none at all, in the key column."""
    from pyarrow import array, compute

    column = rows.column(key.name)
    runs = compute.run_end_encode(getattr(column, "indices", column))  # the archive is sorted, so runs are long
    distinct = compute.unique(runs.values)
    values = column.dictionary.take(distinct) if hasattr(column, "dictionary") else distinct
    passing = distinct.filter(array([_may_pass(value, key, ids) for value in values.to_pylist()], "bool"))
    wanted = compute.is_in(runs.values, value_set=passing)
    return compute.indices_nonzero(compute.run_end_decode(type(runs).from_arrays(runs.run_ends, wanted)))


def _may_pass(value: Any, key: Column, ids: set[str]) -> bool:
    with suppress(ValueError):
        return (found := key.read(value)) is None or found in ids
    return True  # so that it is refused with its row


def _unpacked_size(group: Any, schema: Any, names: Sequence[str]) -> int:
    """By the file's own account. A column of fixed width takes it even for a null, and a list's item 8 bytes."""
    size = 0
    for place in range(len(schema)):
        path = schema.column(place).path
        if path in names or path.partition(".")[0] in names:
            chunk = group.column(place)
            size += max(
                chunk.total_uncompressed_size, schema.column(place).length, 8 * (chunk.num_values - group.num_rows)
            )
    return size


def _values(column: Any) -> list[Any]:
    import pyarrow
    from pyarrow import compute, types

    if types.is_dictionary(column.type):
        codes = column.indices.dictionary_encode(null_encoding="encode")
        return list(map(_values(column.dictionary.take(codes.dictionary)).__getitem__, codes.indices.to_pylist()))
    if types.is_timestamp(column.type):
        column = column.cast(pyarrow.int64())
    elif types.is_decimal(column.type):
        column = column.cast(pyarrow.float64())
    elif types.is_floating(column.type):
        column = compute.if_else(compute.is_nan(column), None, column)  # as pandas writes an empty cell
    elif types.is_temporal(column.type) or types.is_boolean(column.type):
        column = column.cast(pyarrow.string())
    return [None] * len(column) if column.null_count == len(column) else list(column.to_pylist())


def _times(values: Any, column: Column) -> list[int | None] | None:
    """A column of timestamps in microseconds. None for any other, and for one that has an impossible time."""
    import pyarrow
    from pyarrow import compute

    if column.field not in ("time", "received") or not pyarrow.types.is_timestamp(values.type):
        return None
    times = values.cast(pyarrow.timestamp("us", values.type.tz), safe=False).cast(pyarrow.int64())
    with suppress(ValueError):
        if all(read_time(bound) == bound for bound in compute.min_max(times).as_py().values()):
            return list(times.to_pylist())
    return None
