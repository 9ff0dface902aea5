"""Runs one backtest, and prints, reports or saves its results."""

import gc
import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from pm_engine.formatting.display import describe_status, printable
from pm_engine.formatting.progress import showing_progress
from pm_engine.research.backtest import run_setup
from pm_engine.research.saving import check_new_folder, save_store
from pm_engine.research.setup import Setup
from pm_engine.research.statistics import read_statistics
from pm_engine.research.summary import describe_backtest, print_logged


def run_backtest(setup: Setup, save: Path | None, report: Path | None, as_json: bool) -> int:
    if save:
        check_new_folder(save, "--save", Path(setup.settings.data_dir))
    if report:
        from pm_engine.report import check_report_place, write_report

        check_report_place(report)
    gc.freeze()
    with tempfile.TemporaryDirectory(prefix="pm-engine-backtest-") as scratch:
        with showing_progress("Backtest") as show, redirect_stdout(sys.stderr if as_json else sys.stdout):
            folder = Path(scratch) / "store"
            result = run_setup(setup, folder, lambda at: show(setup.plan.share_before(at)), print_logged)
        statistics = read_statistics(folder)
        result["statistics"] = statistics.as_json()
        try:
            if report:
                write_report(folder, report)
            if save:  # only now, or an interrupted run would look like a whole one
                save_store(folder, save)
        finally:  # last, since a reader such as `head` may hang up
            figures = [*list(describe_status(result))[1:], ""]
            print(json.dumps(result) if as_json else "\n".join(describe_backtest(result, statistics, figures)))
    if result["failure"]:
        print(f"pm-engine: {printable(result['failure'])}", file=sys.stderr)
        return 1
    return 0
