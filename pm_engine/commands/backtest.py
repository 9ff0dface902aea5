import gc
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from adapters.store.folder import database_in
from engine.errors import RefusedError
from pm_engine.display import describe_status, printable
from pm_engine.progress import showing_progress
from pm_engine.replay.backtest import Backtest, Plan
from pm_engine.settings_file import SettingsFile


def run_backtest(file: SettingsFile, plan: Plan, save: Path | None, report: Path | None, as_json: bool) -> int:
    if save and (database_in(save).exists() or save.resolve() == file.data_dir.resolve()):
        raise RefusedError(f"{save} is, or holds, another store. Give --save a new folder.")
    if report:
        from pm_engine.report import check_report_name, write_report

        check_report_name(report)
    gc.freeze()
    with tempfile.TemporaryDirectory(prefix="pm-engine-backtest-") as scratch:
        with showing_progress("Backtest") as show, redirect_stdout(sys.stderr if as_json else sys.stdout):
            result = Backtest(file, plan, lambda at: show(plan.share_before(at))).run(folder := save or Path(scratch))
        print(json.dumps(result) if as_json else "\n".join(_describe(result)))
        if report:
            write_report(folder, report)
    if result["failure"]:
        print(f"pm-engine: {printable(result['failure'])}", file=sys.stderr)
    return int(bool(result["failure"]))


def _describe(result: dict[str, Any]) -> Iterator[str]:
    yield f"Backtest of {result['frames']:,} frames, from {result['start']} to {result['end']}"
    yield from list(describe_status(result))[1:]
    yield ""
    yield from map(printable, result["notes"])
    yield f"Digest {result['digest']}"
