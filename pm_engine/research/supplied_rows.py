"""Reads past values of inputs from JSON lines, a CSV file, a list of dicts or a pandas frame.

A table is *long* if it has the columns `input` and `value`. Otherwise it is *wide*: every column but `at` and `event`
is named after an input, and an empty cell holds no value.
"""

import csv
import io
import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime
from itertools import chain
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import attrs
import msgspec

from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.display import printable
from pm_engine.formatting.times import seconds_of

Inputs: TypeAlias = str | os.PathLike[str] | Iterable[Mapping[str, Any]]  # or a pandas frame
# A value's time, the number of its line or row, the name of its input, that of its event or "", and the value itself.
Supplied: TypeAlias = tuple[float, int, str, str, Any]

EXAMPLE = '{"at": "2026-07-03T06:00Z", "input": "high", "event": "its-slug", "value": 21}'
COLUMNS = "at, input, event and value, or else at, event and one for each input"
OWN_COLUMNS = ("at", "input", "event", "value")
LONGEST_LINE = 5_000_000  # characters
MOST_TITLE_LINES = 10  # above a header
SEPARATORS = ",;\t|"
UNIX_SECONDS = (1e9, 1e10)  # from 2001 to 2286

_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # such as 1,234, which is over a thousand or just over one
_DRESSED_NUMBER = re.compile(r"[-+\N{MINUS SIGN}(']?[$€£]?\s?[-+]?\d[\d.,'\N{RIGHT SINGLE QUOTATION MARK}\s]*[%$€£)-]?")


class _Line(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    at: str | float
    input: str
    value: Any
    event: str | None = None


_decode_line = msgspec.json.Decoder(_Line).decode


@attrs.frozen
class Source:
    """How an error names the place of a value."""

    name: str
    is_file: bool

    def place(self, number: int) -> str:
        return f"line {number}" if self.is_file else f"row {number - 1}"  # Python counts from 0

    def refusal(self, number: int, problem: object) -> RefusedError:
        return RefusedError(f"{self.name}, {self.place(number)}: {printable(str(problem)[:700])}")


def values_of(inputs: Inputs) -> tuple[Source, Iterator[Supplied]]:
    if isinstance(inputs, str | os.PathLike):
        source = Source(str(inputs), is_file=True)
        return source, _from_file(Path(inputs), source)
    if not isinstance(inputs, Iterable) or isinstance(inputs, Mapping | bytes):
        raise RefusedError(f"inputs must be a file's path, a pandas frame, or a list of rows such as {EXAMPLE}")
    source = Source("inputs", is_file=False)
    return source, _from_python(_rows_of_frame(inputs) if hasattr(inputs, "itertuples") else inputs, source)


def _from_file(path: Path, source: Source) -> Iterator[Supplied]:
    try:
        with path.open("rb") as raw, io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4])) as file:
            lines = _numbered_lines(file, source)
            if first := next((each for each in lines if not each[1].isspace()), None):
                is_json = first[1].lstrip().startswith(("{", "[")) or path.suffix.lower() in (".json", ".jsonl")
                yield from (_from_json if is_json else _from_csv)(chain([first], lines), source)
    except OSError as error:
        raise RefusedError(f"{path}: {error.strerror}. Give the inputs in a file that you can read.") from None
    except UnicodeError:
        raise RefusedError(f"{path} is not UTF-8 text. Save it as that, in JSON lines or CSV.") from None


def _numbered_lines(file: TextIO, source: Source) -> Iterator[tuple[int, str]]:
    for number, text in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), ""), 1):
        if len(text) > LONGEST_LINE:
            raise source.refusal(number, f"it is longer than {LONGEST_LINE:,} characters.")
        yield number, text


def _from_json(lines: Iterable[tuple[int, str]], source: Source) -> Iterator[Supplied]:
    for number, text in lines:
        if not text.isspace():
            try:
                line = _decode_line(text)
                yield _seconds(line.at), number, line.input.strip(), (line.event or "").strip(), line.value
            except RefusedError as error:
                raise source.refusal(number, error) from None
            except (ValueError, RecursionError) as error:
                raise source.refusal(number, f"{str(error)[:200]}. Write each line as {EXAMPLE}") from None


def _from_csv(lines: Iterator[tuple[int, str]], source: Source) -> Iterator[Supplied]:
    header_line, header, separator = _header_in(lines, source)
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader((text for _, text in lines), delimiter=separator, skipinitialspace=True, strict=True)
    cell_reader = _CellReader(separator)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not any(cells) or list(map(_column, cells)) == header:  # files were joined
                continue
            if any(cells[len(header) :]):
                raise ValueError(f"it has more cells than the header. Put quotes around one that holds {separator!r}.")
            if len(cells) <= max(place for place, name in enumerate(header) if name):
                raise ValueError("it has fewer cells than the header.")
            named = {name: cell or None for name, cell in zip(header, cells, strict=False) if name}
            for at, line, name, event, text in _from_row(named, header_line + reader.line_num):
                yield at, line, name, event, cell_reader.value_of(name, text, line)
    except (csv.Error, ValueError, RefusedError, RecursionError) as error:
        if isinstance(error, UnicodeError):
            raise
        raise source.refusal(header_line + reader.line_num, error) from None


def _header_in(lines: Iterator[tuple[int, str]], source: Source) -> tuple[int, list[str], str]:
    """The number, the columns and the separator of the first line that has a column `at`."""
    for _, (number, text) in zip(range(MOST_TITLE_LINES), lines, strict=False):
        separator = max(SEPARATORS, key=text.count)
        header = list(map(_column, next(csv.reader([text[:100_000]], delimiter=separator, skipinitialspace=True), [])))
        if "at" in header:
            name, count = Counter(filter(None, header)).most_common(1)[0]
            if count > 1:
                raise source.refusal(number, f"the column {name} is given twice. Remove one.")
            return number, header, separator
    raise RefusedError(f"{source.name} has no header with a column at. Name the columns {COLUMNS}.")


def _column(name: object) -> str:
    text = str(name).strip().lstrip("\ufeff")
    return text.lower() if text.lower() in OWN_COLUMNS else text


@attrs.define
class _CellReader:
    """A CSV cell has no type. It is read as a number, true or false, or JSON if it is one, and otherwise as text."""

    separator: str  # any but a comma leaves that free for decimals
    _first: dict[str, tuple[bool, str]] = attrs.Factory(dict)  # of each input: whether it is a number, and what it is

    def value_of(self, name: str, text: str | None, line: int) -> Any:
        if text is None or (value := self._read(text)) is None:
            return None
        is_number = type(value) in (int, float)
        if name not in self._first:
            self._first[name] = is_number, f"{text[:50]!r} on line {line}"
        elif self._first[name][0] != is_number:
            both = f"{self._first[name][1]}, and {text[:50]!r} here"
            raise ValueError(f"{name} has both numbers and other values: {both}. Correct the wrong one, or empty it.")
        return value

    def _read(self, text: str) -> Any:
        if _GROUPED.fullmatch(text) and ("," in text or self.separator == ";"):
            raise ValueError(
                f"{text!r} could have a decimal mark or a thousands separator. "
                "Add a 0 to a decimal, or remove the separator."
            )
        plain = text if self.separator == "," else text.replace(",", ".")
        if _NUMBER.fullmatch(plain):
            number = int(plain) if plain.lstrip("+-").isdecimal() else float(plain)
            if number in (math.inf, -math.inf):
                raise ValueError(f"{text[:50]} is too large a number.")
            return number
        if _DRESSED_NUMBER.fullmatch(text) and not text.isdecimal():  # digits after a zero are an id
            raise ValueError(f"{text[:50]!r} is not a plain number. Write it as 1234.5.")
        if text.lower() in ("true", "false", "null"):
            return json.loads(text.lower())
        return msgspec.json.decode(text) if text.startswith(("{", "[")) else text


def _rows_of_frame(frame: Any) -> Iterator[Mapping[str, Any]]:
    """An index that has a name is taken as columns, and one of times with no name as `at`."""
    if not frame.columns.is_unique:
        raise RefusedError("inputs has two columns of one name. Remove one.")
    if any(frame.index.names):
        frame = frame.reset_index(drop=all(name in frame.columns for name in frame.index.names))
    elif "at" not in map(_column, frame.columns) and hasattr(frame.index, "tz"):
        frame = frame.reset_index(names="at")
    for cells, gaps in zip(frame.itertuples(index=False), frame.isna().itertuples(index=False), strict=True):
        yield {name: None if gap else cell for name, cell, gap in zip(frame.columns, cells, gaps, strict=True)}


def _from_python(rows: Iterable[Any], source: Source) -> Iterator[Supplied]:
    for number, row in enumerate(rows, 1):
        try:
            if not isinstance(row, Mapping):
                raise ValueError(f"it is a {type(row).__name__}. Give each row as a dict, such as {EXAMPLE}")
            for at, _, name, event, value in _from_row({_column(key): each for key, each in row.items()}, number):
                yield at, number, name, event, msgspec.json.decode(msgspec.json.encode(value, enc_hook=_from_numpy))
        except (ValueError, TypeError, OverflowError, RefusedError, RecursionError) as error:
            raise source.refusal(number, error) from None


def _from_numpy(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(
        f"JSON cannot hold a value of the type {type(value).__name__}. Give a number, text, a list or a dict."
    )


def _from_row(row: dict[str, Any], number: int) -> Iterator[Supplied]:
    """The values in one row of a table."""
    if (time := row.pop("at", None)) is None:
        raise ValueError(f"at is missing. The columns are {COLUMNS}.")
    has_event = "event" in row  # then no other column of a long table can be a misspelling of it
    at, event = _seconds(time), row.pop("event", None)
    event = "" if event is None else str(event).strip()
    if "input" not in row:
        yield from ((at, number, name, event, value) for name, value in row.items() if value is not None)
    elif "value" not in row or (len(row) > 2 and not has_event):
        others = [f"the column {name!r} is unknown" for name in row if name not in OWN_COLUMNS]
        raise ValueError(f"{next(iter(others), 'value is missing')}. The columns are {COLUMNS}.")
    else:
        yield at, number, str(row["input"] or "").strip(), event, row["value"]


def _seconds(at: Any) -> float:
    """A Unix time may count seconds, or thousandths, millionths or billionths of them. Its size tells which."""
    if isinstance(at, date | datetime):
        return seconds_of(at, "at")
    if isinstance(at, str) and (len(at) < len("1000000000") or not at.strip().replace(".", "", 1).isdecimal()):
        return seconds_of(at, "at")
    for parts in (1, 1e3, 1e6, 1e9):
        if UNIX_SECONDS[0] <= (seconds := float(at) / parts) < UNIX_SECONDS[1]:
            return seconds
    raise RefusedError(f"at is not a Unix time of this century: {at}. Write it as 1783058400 or 2026-07-03T06:00Z.")
