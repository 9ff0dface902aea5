"""Reads the rows of a table, a batch at a time. Values are converted by columns, which costs least."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs

from pm_engine.adapters.polymarket.archives.cells import Kind, read_iso_times, snake_case
from pm_engine.adapters.polymarket.archives.columns import (
    CHANGE_LISTS,
    LISTS,
    NAMEABLE,
    Column,
    Layout,
    ReadingOptions,
    layouts_of,
)
from pm_engine.adapters.polymarket.archives.files import malformed
from pm_engine.adapters.polymarket.archives.filtering import Selection
from pm_engine.adapters.polymarket.archives.messages import Message
from pm_engine.adapters.polymarket.archives.records import FieldError, Record, RecordReader, read_record
from pm_engine.adapters.polymarket.archives.streams import Unwrapper

MOST_NAMED_COLUMNS = 14  # in a message
SAMPLED_TIMES = 128  # of the rows of a batch that a filter leaves out


@attrs.frozen
class Header:
    names: Sequence[str]
    layouts: Sequence[Layout]

    @property
    def columns(self) -> list[Column]:
        """Those that are read."""
        return list({each.place: each for layout in self.layouts for each in layout.columns.values()}.values())

    @property
    def holds_frames(self) -> bool:
        """Whether each row is an envelope, with JSON in one of its columns."""
        return "frame" in self.layouts[0].columns and not self.layouts[0].has_figures

    @property
    def is_readable(self) -> bool:
        layout = self.layouts[0]
        return self.holds_frames or layout.has_figures or layout.kind_is_the_venues

    @property
    def is_unusual(self) -> bool:
        """Whether it is no archive's, so that what its columns mean is a guess."""
        return not self.layouts[0].kind_is_the_venues

    def sampled_times(self, rows: int, cells_of: Callable[[Column, range], Sequence[Any]]) -> list[int]:
        """The times of some of a batch's rows, evenly spread. It has none unless they are an archive's frames."""
        columns = self.layouts[0].columns
        times = []
        if not self.is_unusual and (column := columns.get("received") or columns.get("time")):
            for cell in cells_of(column, range(0, rows, max(rows // SAMPLED_TIMES, 1))):
                with suppress(ValueError):  # a row that is left out is not refused
                    times.append(column.read(cell))
        return [at for at in times if at]

    @property
    def meanings(self) -> str:
        """As --column would give them."""
        columns = sorted(self.columns, key=lambda column: column.place)
        return _some([f"{column.field}={column.name[:30]}" for column in columns if column.field in NAMEABLE])

    def check(self, options: ReadingOptions) -> None:
        """Raises ValueError if it lacks a column that the user named, or has two that would be read by one name."""
        spelled = [snake_case(name) for name in self.names]
        for field, name in options.columns.items():
            if name and snake_case(name) not in spelled and not self.holds_frames:
                raise ValueError(f"--column {field}={name} names none of its columns, which are {self.listed}")
        for column in self.columns:
            if spelled.count(spelled[column.place]) > 1:
                raise ValueError(f"two columns are called {column.name[:60]}. Rename or remove one")

    @property
    def listed(self) -> str:
        return _some([name[:30] for name in self.names])

    @property
    def why_unreadable(self) -> str:
        return (
            f"none of the columns {self.listed} is known to hold a price, quotes, a book or a frame. "
            "Name them, as in --column time=NAME --column price=NAME"
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= MOST_NAMED_COLUMNS else [*names[:MOST_NAMED_COLUMNS], "..."])


def header_of(names: Sequence[str], options: ReadingOptions) -> Header:
    return Header(names, layouts_of(names, options))


@attrs.frozen
class Batch:
    header: Header
    rows: int
    cells: Mapping[int, Sequence[Any]]  # of each column that is read, by its place
    place_of: Callable[[int], str]  # where a row is in the file, such as "line 7"
    converted: Mapping[int, Sequence[Any]] = attrs.Factory(dict)  # the columns that the file's reader has read already

    def row(self, index: int) -> dict[int, Any]:
        return {place: cells[index] for place, cells in self.cells.items()}

    def narrowed(self, selection: Selection) -> "Batch":
        """Without the rows that the selection rules out by their ids, so that they need not be converted.

        The first row always stays, since a file with no messages is taken to hold no market data.
        """
        columns = self.header.layouts[0].columns
        # A list of tokens may name a wanted one, and a price with a width is read with the row before it.
        stands_alone = len(self.header.layouts) == 1 and columns.keys().isdisjoint(("frame", "tokens", "width"))
        if selection.takes_every_market or not stands_alone or "token" not in columns:
            return self
        token = columns["token"]
        market = columns.get("market", token)
        ids = list(zip(self.cells[market.place], self.cells[token.place], strict=True))
        try:
            unwanted = {pair for pair in set(ids) if selection.rules_out(market.read(pair[0]), token.read(pair[1]))}
        except ValueError:  # which is reported with its row
            return self
        selection.left_out.add(self.header.sampled_times(self.rows, self._cells_of))
        kept = [index for index, pair in enumerate(ids) if not index or pair not in unwanted]
        cells = {place: [column[index] for index in kept] for place, column in self.cells.items()}
        return Batch(self.header, len(kept), cells, lambda index: self.place_of(kept[index]))

    def _cells_of(self, column: Column, indexes: range) -> list[Any]:
        return [self.cells[column.place][index] for index in indexes]


class TableReader:
    def __init__(self, name: str, records: RecordReader, unwrapper: Unwrapper) -> None:
        self._name = name
        self._records = records
        self._unwrapper = unwrapper
        self.header: Header | None = None  # of the last batch

    def messages(self, batch: Batch) -> Iterator[list[Message]]:
        self.header = batch.header
        if batch.header.holds_frames:
            return self._frames(batch)
        by_layout = [self._rows(batch, layout) for layout in batch.header.layouts]
        in_order = itertools.chain.from_iterable(zip(*by_layout, strict=True)) if by_layout[1:] else by_layout[0]
        return iter([list(filter(None, in_order))])

    def _rows(self, batch: Batch, layout: Layout) -> list[Message | None]:
        messages: list[Message | None] = []
        read = self._records.message
        try:
            for record in _records(batch, layout):
                messages.append(read(record, layout))
        except ValueError as error:
            raise self._refusal(batch, len(messages), layout, error) from None
        return messages

    def _frames(self, batch: Batch) -> Iterator[list[Message]]:
        layout = batch.header.layouts[0]
        column = layout.columns["frame"]
        kind = Kind.CHANGE if snake_case(column.name) in CHANGE_LISTS else None
        done = 0
        try:
            for outer, frame in zip(_records(batch, layout), batch.cells[column.place], strict=False):
                outer.kind = outer.kind or kind
                outer.received = outer.received or outer.time
                messages = self._unwrapper.messages_in(frame.decode() if isinstance(frame, bytes) else frame, outer)
                if messages is None and frame:
                    raise FieldError("frame", "holds no market data")
                yield messages or []
                done += 1
        except (ValueError, RecursionError) as error:
            raise self._refusal(batch, done, layout, error) from None

    def _refusal(self, batch: Batch, index: int, layout: Layout, error: Exception) -> Exception:
        cause = error.told(layout, batch.row(index), "column") if isinstance(error, FieldError) else error
        return malformed(self._name, batch.place_of(index), cause)


def _records(batch: Batch, layout: Layout) -> Iterator[Record]:
    fields: dict[str, Any] = {field: itertools.repeat(value) for field, value in layout.fixed.items()}
    try:
        for column in layout.cells:
            converted = batch.converted.get(column.place)
            cells = batch.cells[column.place]
            if not converted and column.field in ("time", "received"):
                converted = read_iso_times(cells)
            fields[column.field] = cells if column.field in LISTS else converted or list(map(column.read, cells))
    except (ValueError, TypeError):  # row by row, the error comes with its row and its field
        return (read_record(layout, batch.row(index)) for index in range(batch.rows))
    order = Record.__struct_fields__
    used = order[: 1 + max(map(order.index, fields), default=0)]
    return map(Record, *(fields.get(field) or itertools.repeat(None, batch.rows) for field in used))
