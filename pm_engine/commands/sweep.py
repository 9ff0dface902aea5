"""Runs a sweep, in local processes or on a Dask cluster, and prints or reports its result."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from pm_engine.commands.params import texts_of
from pm_engine.formatting.progress import showing_progress
from pm_engine.research.setup import Setup
from pm_engine.research.sweep import workers
from pm_engine.research.sweep.measures import Measure
from pm_engine.research.sweep.run import Request, run_sweep
from pm_engine.research.sweep.space import space_of
from pm_engine.research.sweep.text import describe


def sweep_and_print(
    setup: Setup,
    params: tuple[str, ...],
    *,
    rank: str,
    jobs: int | None,
    cluster: str | None,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> int:
    if report:
        from pm_engine.report import check_report_place, write_page
        from pm_engine.report.sweep import render_sweep

        check_report_place(report)
    with redirect_stdout(sys.stderr):  # a strategy's prints stay out of the results
        request = Request(
            setup=setup, space=space_of(texts_of(params, "cash=5,10")), measure=Measure.of(rank), **options
        )
        pool = workers.on_cluster(cluster) if cluster else workers.for_a_command(jobs)
        with pool as run_tasks, showing_progress("Sweep") as show:
            result = run_sweep(request, run_tasks, show)
    try:
        if report:
            write_page(report, lambda: render_sweep(result))
    finally:  # last, since a reader such as `head` may hang up
        print(json.dumps(result.as_json(), default=str) if as_json else "\n".join(describe(result)))
    return int(bool(result.failures))
