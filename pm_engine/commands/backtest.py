"""Runs one backtest, and prints, reports or saves its results."""

import gc
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.app.strategy_logs import StrategyLine
from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.display import describe_status, printable
from pm_engine.formatting.progress import showing_progress
from pm_engine.research.backtest import run_setup
from pm_engine.research.setup import Setup


def run_backtest(setup: Setup, save: Path | None, report: Path | None, as_json: bool) -> int:
    if save and (
        save.exists()
        or save.resolve() == Path(setup.settings.data_dir).resolve()
        or not save.absolute().parent.is_dir()
    ):
        raise RefusedError(f"{save} cannot take the results. Give --save a new folder, inside one that exists.")
    if report:
        from pm_engine.report import check_report_name, write_report

        check_report_name(report)
        if not report.absolute().parent.is_dir():
            raise RefusedError(f"{report.parent} does not exist, so --report cannot be written there.")
    gc.freeze()
    with tempfile.TemporaryDirectory(prefix="pm-engine-backtest-") as scratch:
        with showing_progress("Backtest") as show, redirect_stdout(sys.stderr if as_json else sys.stdout):
            folder = Path(scratch) / "store"
            result = run_setup(setup, folder, lambda at: show(setup.plan.share_before(at)), _log)
        try:
            if report:
                write_report(folder, report)
            if save:  # only now, or an interrupted run would look like a whole one
                _save(folder, save)
        finally:  # last, since a reader such as `head` may hang up
            print(json.dumps(result) if as_json else "\n".join(_describe(result)))
    if result["failure"]:
        print(f"pm-engine: {printable(result['failure'])}", file=sys.stderr)
        return 1
    return 0


def _log(at: float, line: StrategyLine) -> None:
    time = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S.%f}"[:-3]
    print(
        f"{time} {line.level:<7} {printable(f'{line.place}  {line.text}')}\n{line.traceback}", end="", file=sys.stderr
    )


def _save(folder: Path, save: Path) -> None:
    try:
        shutil.move(folder, save)
    except OSError as error:
        raise_if_disk_fault(error, save)
        raise RefusedError(f"{save} cannot be written: {error.strerror or error}.") from None


def _describe(result: dict[str, Any]) -> Iterator[str]:
    yield f"Backtest of {result['frames']:,} frames, from {result['start']} to {result['end']}"
    yield from list(describe_status(result))[1:]
    yield ""
    yield f"Digest {result['digest']}"
    yield from map(printable, result["notes"])
