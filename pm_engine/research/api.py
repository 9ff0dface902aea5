"""`pm_engine.backtest`: a backtest from Python, with no settings file. See docs/research.md."""

import os
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pm_engine.formatting.progress import showing_progress
from pm_engine.research.backtest import run_setup
from pm_engine.research.plan import Time
from pm_engine.research.result import BacktestResult
from pm_engine.research.setup import Setup
from pm_engine.research.strategies import Strategies
from pm_engine.research.summary import print_logged
from pm_engine.research.supplied_rows import Inputs


def backtest(
    strategy: Strategies,
    history: str | os.PathLike[str] = "history",
    *,
    start: Time = None,
    end: Time = None,
    inputs: Inputs | None = None,
    strict: bool = True,
    **tables: Mapping[str, Any] | None,
) -> BacktestResult:
    """Runs a strategy over a history, on paper rules, and returns the result.

    - `strategy`: an object such as `MyStrategy(cash=5)`, a class, a built-in's name or a file's path. Several that
      share one account go in a list, or in a dict by name. The objects are copied, and never changed.
    - `history`: the folder of tapes, or a `History`.
    - `start`, `end`: dates, times with a zone, or text such as "2026-07-03T14:30Z". The range leaves out its end.
    - `inputs`: past values of the strategy's inputs, as a file, a list of dicts, or a pandas frame. A frame's index of
      times may stand for the column `at`. See docs/backtesting.md#past-inputs.
    - `strict`: whether a strategy's exception ends the backtest and is raised here, with its own traceback, its hook
      and the history's time. If not, it is handled as in a real run, with a warning.
    - `tables`: `risk`, `paper` and `universe`, as dicts with the keys of the settings file: `risk={"max_order": 50}`.
      No settings file is read, so the default limits hold. Every market is taken, unless `universe` has filters.

    Anything that cannot be used raises `RefusedError`, whose text gives the fix.
    """
    setup = Setup.of(strategy, history, start, end, inputs, **tables)
    with tempfile.TemporaryDirectory(prefix="pm-engine-backtest-") as scratch, showing_progress("Backtest") as show:
        store = Path(scratch) / "store"
        summary = run_setup(setup, store, lambda at: show(setup.plan.share_before(at)), print_logged, strict=strict)
        result = BacktestResult(summary, store)
    if result.failure:
        warnings.warn(result.failure, RuntimeWarning, stacklevel=2)
    return result
