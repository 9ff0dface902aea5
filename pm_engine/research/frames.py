"""Turns rows into a pandas frame, whose columns have the same types whether or not it is empty."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any, TypeAlias

from pm_engine.research.extra import require

Frame: TypeAlias = Any  # a pandas.DataFrame. pandas is imported only when one is made

ROWS_A_PART = 50_000  # held as Python objects at one time
DTYPES = {str: "str", int: "int64", float: "float64", Decimal: "float64", bool: "bool", datetime: "datetime64[us, UTC]"}


def frame_of(columns: Mapping[str, type], rows: Iterable[Sequence[object]]) -> Frame:
    """None becomes NaN or NaT, so a column of whole numbers that may lack one must be declared as float."""
    pandas = require("pandas")

    def part_of(cells: Iterable[Sequence[object]]) -> Frame:
        named = zip(columns.items(), cells, strict=True)
        return pandas.DataFrame({name: pandas.Series(each, dtype=DTYPES[kind]) for (name, kind), each in named})

    remaining, parts = iter(rows), []
    while part := list(islice(remaining, ROWS_A_PART)):
        parts.append(part_of(zip(*part, strict=True)))
    return pandas.concat(parts, ignore_index=True) if parts else part_of([()] * len(columns))
