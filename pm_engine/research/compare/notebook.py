"""`pm_engine.compare`: a comparison from Python. See docs/compare.md."""

import os
from pathlib import Path

from pm_engine.config.settings_file import read_settings
from pm_engine.formatting.progress import showing_progress
from pm_engine.research.compare.result import Comparison
from pm_engine.research.compare.run import compare_run
from pm_engine.research.plan import Time, range_of


def compare(
    config: str | os.PathLike[str] = "pm-engine.toml",
    *,
    store: str | os.PathLike[str] | None = None,
    history: str | os.PathLike[str] | None = None,
    start: Time = None,
    end: Time = None,
    search: bool = True,
) -> Comparison:
    """Sets a live or paper run beside the backtest of its own recording.

    - `config`: the settings that the run had.
    - `store`, `history`: its data folder and its recording, if they are not where the settings say.
    - `start`, `end`: dates, times with a zone, or text such as "2026-07-03T14:30Z". The range leaves out its end.
    - `search`: whether to try other values of `paper.queue` and `paper.latency_ms` than the measured ones.

    Anything that cannot be used raises `RefusedError`, whose text gives the fix.
    """
    first, last = range_of(start, end)
    with showing_progress("Compare") as show:
        return compare_run(
            read_settings(Path(config)),
            store=None if store is None else Path(store),
            history=None if history is None else Path(history),
            start=first,
            end=last,
            search=search,
            progress=show,
        )
