"""Reads the file of `--inputs`. Its lines are kept in sorted, compressed blocks, as a month of prices is millions."""

import heapq
import io
import json
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import msgspec

from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.display import printable
from pm_engine.formatting.times import seconds_of

EXAMPLE = '{"at": "2026-07-03T06:00Z", "input": "high", "event": "its-slug", "value": 21}'
LONGEST_LINE = 5_000_000  # characters
LINES_A_BLOCK = 5000
UNIX_SECONDS = (1e9, 1e10)  # from 2001 to 2286

# A value's time, the number of its line, the name of its input, the slug of its event or "", and the value itself.
Supplied: TypeAlias = tuple[float, int, str, str, Any]


class _Line(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    at: str | float
    input: str
    value: Any
    event: str | None = None


_decode_line = msgspec.json.Decoder(_Line).decode
_decode_block = msgspec.json.Decoder(list[Supplied]).decode


@attrs.frozen
class _Block:
    first_at: float
    names: frozenset[str]
    packed: bytes

    def values(self) -> Iterator[Supplied]:
        """A marker with line 0 comes first, so that a merge unpacks the block only when its time has come."""
        yield self.first_at, 0, "", "", None
        yield from _decode_block(zlib.decompress(self.packed))


@attrs.frozen
class SuppliedFile:
    path: Path
    first_lines: Mapping[str, int]  # of each input that it names
    with_events: frozenset[str]  # the inputs of which some line names an event
    _blocks: Sequence[_Block]

    def values(self, names: Collection[str]) -> Iterator[Supplied]:
        """Those of these inputs, oldest first, and in the file's order where their times are equal."""
        blocks = (block.values() for block in self._blocks if not block.names.isdisjoint(names))
        merged = heapq.merge(*blocks, key=lambda value: value[:2])
        return (value for value in merged if value[1] and value[2] in names)

    def refusal(self, line: int, problem: object) -> RefusedError:
        return _refusal(self.path, line, problem)


def read_supplied(path: Path) -> SuppliedFile:
    first_lines: dict[str, int] = {}
    with_events: set[str] = set()
    blocks: list[_Block] = []
    values = _values_in(path)
    while block := list(islice(values, LINES_A_BLOCK)):
        for _, line, name, slug, _ in block:
            first_lines.setdefault(name, line)
            if slug:
                with_events.add(name)
        block.sort()
        names = frozenset(value[2] for value in block)
        blocks.append(_Block(block[0][0], names, zlib.compress(msgspec.json.encode(block), 1)))
    if not blocks:
        raise RefusedError(f"{path} holds no values. Write each on a line, as {EXAMPLE}")
    return SuppliedFile(path, first_lines, frozenset(with_events), blocks)


def _values_in(path: Path) -> Iterator[Supplied]:
    try:
        with path.open("rb") as raw, io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4])) as file:
            for number, text in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
                if not text.isspace():
                    yield _parse(text, path, number)
    except OSError as error:
        raise RefusedError(f"{path}: {error.strerror}. Give --inputs a file that you can read.") from None
    except UnicodeError:
        raise RefusedError(f"{path} is not UTF-8 text. Save it as that.") from None


def _parse(text: str, path: Path, number: int) -> Supplied:
    try:
        line = _decode_line(text)
        return _seconds(line.at), number, line.input.strip(), (line.event or "").strip(), line.value
    except RefusedError as error:
        raise RefusedError(f"{path}, line {number}: {printable(str(error)[:300])}") from None
    except (ValueError, RecursionError) as error:
        raise _refusal(path, number, f"{str(error)[:200]}. Write each line as {EXAMPLE}") from None


def _seconds(at: str | float) -> float:
    """A Unix time may count seconds, or thousandths, millionths or billionths of them. Its size tells which."""
    if isinstance(at, str) and (len(at) < len("1000000000") or not at.strip().replace(".", "", 1).isdecimal()):
        return seconds_of(at, "at")
    for parts in (1, 1e3, 1e6, 1e9):
        if UNIX_SECONDS[0] <= (seconds := float(at) / parts) < UNIX_SECONDS[1]:
            return seconds
    raise RefusedError(f"at is not a Unix time of this century: {at}. Write it as 1783058400 or 2026-07-03T06:00Z.")


def _refusal(path: Path, line: int, problem: object) -> RefusedError:
    return RefusedError(f"{path}, line {line}: {printable(str(problem)[:400])}")
