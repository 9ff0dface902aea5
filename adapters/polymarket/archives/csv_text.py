"""Streams the rows of a CSV file in batches, having found its separator and its header."""

import csv
import functools
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TextIO

from pm_engine.adapters.polymarket.archives.cells import Kind, plain_number, read_kind
from pm_engine.adapters.polymarket.archives.columns import ReadingOptions
from pm_engine.adapters.polymarket.archives.files import Input, NotMarketDataError, malformed
from pm_engine.adapters.polymarket.archives.tables import Batch, Header, header_of

if TYPE_CHECKING:
    from _csv import Reader

PMXT_EXPORT = (
    "event_type", "asset_id", "bids", "asks", "price", "size", "side", "best_bid", "best_ask", "transaction_hash",
    "fee_rate_bps", "timestamp", "timestamp_received",
)  # fmt: skip
SEPARATORS = ",;\t|"
CHUNK_CHARACTERS = 2**18
LONGEST_ROW_CHARACTERS = 2**20
MOST_TITLE_LINES = 20  # above the header
_TOO_LONG = f"a row is longer than {LONGEST_ROW_CHARACTERS >> 20} MB, or a quote is never closed"
_END = "\x03"  # a row that is put after a chunk. If it joins the last cell, the chunk ends inside quotes


class CsvFile:
    """`header` is None for a later part of a file, which has none of its own, and for what is no market data."""

    def __init__(self, source: Input, options: ReadingOptions) -> None:
        self._source = source
        self._options = options
        self.header: Header | None = None
        self._separator = ","
        self._first_line = 1  # of the header, or else of the first row that has several cells
        self._first_cells: list[str] = []
        csv.field_size_limit(2 * LONGEST_ROW_CHARACTERS)
        with source.opened_text() as file:
            self._find_header(file)

    def batches(self, other_headers: Sequence[Header]) -> Iterator[Batch]:
        """A file with no header takes one of the others that fits it, or else that of the usual pmxt export."""
        if not self._first_cells:
            return
        header = self.header or self._borrowed(other_headers)
        line = self._first_line
        with self._source.opened_text() as file:
            for _ in range(line - 1):
                file.readline()
            while chunk := self._chunk(file, line):
                text, rows = chunk
                start = 0
                for odd in _odd_rows(rows, header):
                    try:
                        next_header = self._header_after(rows[odd], header)
                    except ValueError as error:
                        raise malformed(self._source.name, self._place(text, line, 0, odd), error) from None
                    if next_header:
                        yield from _batch(header, rows[start:odd], functools.partial(self._place, text, line, start))
                        header = next_header
                        start = odd + 1
                yield from _batch(header, rows[start:], functools.partial(self._place, text, line, start))
                line += text.count("\n")

    def _find_header(self, file: TextIO) -> None:
        lines = enumerate(iter(functools.partial(file.readline, LONGEST_ROW_CHARACTERS), ""), 1)
        for line, text in itertools.islice((each for each in lines if not each[1].isspace()), MOST_TITLE_LINES + 1):
            if len(text) == LONGEST_ROW_CHARACTERS:
                raise malformed(self._source.name, f"line {line}", _TOO_LONG)
            brackets = text[text.find("[") : text.rfind("]") + 1] if "[" in text else ""
            separator = max(SEPARATORS, key=lambda mark: text.count(mark) - brackets.count(mark))
            cells = [cell.strip() for cell in next(self._reader(text, separator))]
            self.header = self._header_in(cells)
            is_data = not self.header and len(cells) > 1 and any(map(_is_figure, cells))
            if is_data and len(self._first_cells) == len(cells):
                return  # the row before was its header, of names that are not known
            if self.header or is_data or sum(map(bool, cells)) > sum(map(bool, self._first_cells)):
                self._separator = separator
                self._first_line = line
                self._first_cells = cells
            if self.header or is_data:
                return

    def _header_in(self, cells: Sequence[str]) -> Header | None:
        header = header_of(cells, self._options)
        only_names = len(cells) > 1 and not any(map(_is_figure, cells))
        return header if header.is_readable and (only_names or len(header.columns) > 1) else None

    def _borrowed(self, others: Sequence[Header]) -> Header:
        cells = self._first_cells
        cause = header_of(cells, self._options).why_unreadable
        if any(map(_is_figure, cells)):
            usual = [header_of(PMXT_EXPORT, self._options)] if isinstance(read_kind(cells[0]), Kind) else []
            if fitting := [header for header in (*others, *usual) if len(header.names) == len(cells)]:
                return fitting[0]
            cause = "it has no header. Put the names of its columns above it, such as time,token,price"
        raise malformed(self._source.name, f"line {self._first_line}", cause, NotMarketDataError)

    def _header_after(self, row: list[str], header: Header) -> Header | None:
        """The header of the rows that follow this one, or None if it is data itself. A bad row raises ValueError."""
        cells = [cell.strip().lstrip("\ufeff") for cell in row]
        if not any(cells) or (cells[0].startswith(("#", "```")) and not header.names[0].startswith("#")):
            return header
        if cells == header.names:
            header.check(self._options)
            return header
        if not any(map(_is_figure, cells)) and (new := self._header_in(cells)):
            new.check(self._options)
            return new
        named = max(place for place, name in enumerate(header.names, 1) if name)
        if len(cells) < named or any(cells[len(header.names) :]):
            raise ValueError(f"its number of cells is {len(cells)}, not {named}. Correct or remove it")
        return None

    def _chunk(self, file: TextIO, line: int) -> tuple[str, list[list[str]]] | None:
        """Some whole rows, and their text. None at the end of the file."""
        text = ""
        while more := file.read(CHUNK_CHARACTERS):
            rest = file.readline(LONGEST_ROW_CHARACTERS)
            text += more + rest
            try:
                *rows, last = self._reader(text.removesuffix("\n") + "\n" + _END, self._separator)
            except csv.Error as error:
                raise malformed(self._source.name, f"line {line} or after", error) from None
            if last == [_END] and len(rest) < LONGEST_ROW_CHARACTERS:
                return text, rows
            if len(rest) == LONGEST_ROW_CHARACTERS or sum(map(len, last)) + len(last) > LONGEST_ROW_CHARACTERS:
                break
        if text:
            raise malformed(self._source.name, self._place(text, line, 0, len(rows) - (last == [_END])), _TOO_LONG)
        return None

    def _place(self, text: str, line: int, start: int, index: int) -> str:
        reader = self._reader(text, self._separator)
        for _ in itertools.islice(reader, start + index):
            pass
        return f"line {line + reader.line_num}"

    def _reader(self, text: str, separator: str) -> "Reader":
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")


def _odd_rows(rows: Sequence[list[str]], header: Header) -> Iterator[int]:
    """The rows that may be no data, as they lack the header's length or a time. After a new header, all may be so."""
    width = len(header.names)
    columns = header.layouts[0].columns
    time = next((columns[field].place for field in ("time", "received") if field in columns), 0)
    for odd in [n for n, row in enumerate(rows) if len(row) != width or not row[time][:1].isdigit()]:
        if len(rows[odd]) != width and any(rows[odd]):
            yield from range(odd, len(rows))
            return
        yield odd


def _batch(header: Header, rows: Sequence[list[str]], place_of: Callable[[int], str]) -> Iterator[Batch]:
    """A size of 1,500 or 1.500 is ambiguous by itself, but the prices beside it show which mark is the decimal one."""
    if not rows:
        return
    columns = list(zip(*rows, strict=False))
    cells: dict[int, Sequence[str]] = {each.place: columns[each.place] for each in header.columns}
    prices = "".join("".join(cells[each.place]) for each in header.columns if each.field in ("price", "bid", "ask"))
    marks = [mark for mark in ".," if mark in prices]
    for place in (each.place for each in header.columns if each.field.endswith("size") and len(marks) == 1):
        if marks == [","] or "," in "".join(cells[place]):
            cells[place] = [plain_number(cell, marks[0]) for cell in cells[place]]
    yield Batch(header, len(rows), cells, place_of)


def _is_figure(cell: str) -> bool:
    return cell.replace(".", "", 1).replace(",", "", 1).isdecimal()
