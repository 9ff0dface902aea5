"""Compares a run with the backtest of its recording, and prints or writes what it found."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from pm_engine.commands.params import params_of
from pm_engine.config.settings_file import read_settings
from pm_engine.formatting.progress import showing_progress
from pm_engine.formatting.tables import write_table
from pm_engine.research.compare.result import COLUMNS
from pm_engine.research.compare.run import compare_run
from pm_engine.research.plan import range_of


def compare_and_print(
    *,
    config: Path,
    store: Path | None,
    history: Path | None,
    start: str | None,
    end: str | None,
    param: Sequence[str],
    strategy: str | None,
    search: bool,
    orders: Path | None,
    as_json: bool,
) -> None:
    first, last = range_of(start or None, end or None, "--")
    values = params_of(param)
    with showing_progress("Compare") as show, redirect_stdout(sys.stderr):  # a strategy may print
        comparison = compare_run(
            read_settings(config),
            store=store,
            history=history,
            start=first,
            end=last,
            adjust=lambda setup: setup.with_values(values, strategy),
            search=search,
            progress=show,
        )
    try:
        if orders:
            write_table(orders, COLUMNS, comparison.cells())
    finally:  # last, since a reader such as `head` may hang up
        print(json.dumps(comparison.as_json()) if as_json else comparison)
