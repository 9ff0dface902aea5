"""What a backtest prints: its summary, and the lines that its strategies log."""

import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from pm_engine.app.strategy_logs import StrategyLine
from pm_engine.formatting.display import printable
from pm_engine.research.coarse_note import COARSE_NOTE_OPENING
from pm_engine.research.statistics import Statistics


def describe_backtest(summary: dict[str, Any], statistics: Statistics, figures: Iterable[str]) -> Iterator[str]:
    """The lines of `figures`, with what must be known before and after them."""
    yield f"Backtest of {summary['frames']:,} frames, from {summary['start']} to {summary['end']}"
    yield from (printable(note) for note in summary["notes"] if note.startswith(COARSE_NOTE_OPENING))
    yield from figures
    yield from statistics.describe()
    yield f"Digest {summary['digest']}"
    yield from (printable(note) for note in summary["notes"] if not note.startswith(COARSE_NOTE_OPENING))


def print_logged(at: float, line: StrategyLine) -> None:
    time = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S.%f}"[:-3]
    text = printable(f"{line.place}  {line.text}")
    print(f"{time} {line.level:<7} {text}\n{line.traceback}", end="", file=sys.stderr)
