"""Writes rows to a CSV or Parquet file, whole or not at all."""

import csv
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.engine.errors import RefusedError

ROWS_A_GROUP = 20_000
FORMULA_MARKS = frozenset("=+-@\t\r\n")

Columns = Mapping[str, type]
Rows = Iterable[Sequence[Any]]


def write_table(path: Path, columns: Columns, rows: Iterable[Sequence[object]]) -> int:
    """Columns are str, int, float, bool, Decimal (to six places) or datetime (UTC). Returns how many rows it wrote."""
    write = {".csv": _write_csv, ".parquet": _write_parquet}.get(path.suffix.lower())
    if write is None:
        raise RefusedError(f"{path}: the name must end in .csv or .parquet, which chooses the format.")
    with replacing(path) as draft:
        return write(draft, columns, rows)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary name, which takes the place of `path` only if all goes well."""
    if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113  # Path's own can raise
        raise RefusedError(f"{path} is a folder or a device. Name a file.")
    draft = path.with_name(f".pm-engine-{os.getpid()}.partial")
    try:
        draft.touch()
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise_if_disk_fault(error, path)
        raise RefusedError(f"{path} cannot be written: {error.strerror or error}. Choose another place.") from None


def _write_csv(path: Path, columns: Columns, rows: Rows) -> int:
    spell = [SPELLINGS[kind] for kind in columns.values()]
    count = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in rows:
            writer.writerow([None if cell is None else how(cell) for how, cell in zip(spell, row, strict=True)])
            count += 1
    return count


def _no_formula(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if text[:1] in FORMULA_MARKS or text.lstrip()[:1] in FORMULA_MARKS else text


def _iso(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


SPELLINGS: dict[type, Callable[[Any], str]] = {
    str: _no_formula,
    int: str,
    float: repr,
    bool: lambda flag: "true" if flag else "false",
    Decimal: "{:.6f}".format,
    datetime: _iso,
}


def _write_parquet(path: Path, columns: Columns, rows: Rows) -> int:
    try:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter
    except ImportError:
        raise RefusedError(
            "Parquet needs pyarrow: pip install '.[parquet]' in your clone of pm-engine. Or write a .csv file."
        ) from None
    types = {
        str: pa.string(),
        int: pa.int64(),
        float: pa.float64(),
        bool: pa.bool_(),
        Decimal: pa.decimal128(38, 6),
        datetime: pa.timestamp("us", tz="UTC"),
    }
    schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
    count = 0
    remaining = iter(rows)
    with path.open("wb") as file, ParquetWriter(file, schema, compression="zstd") as writer:
        while group := list(islice(remaining, ROWS_A_GROUP)):
            writer.write_batch(pa.record_batch(list(zip(*group, strict=True)), schema=schema))
            count += len(group)
    return count
