"""`pm_engine.sweep`: a sweep from Python, whose result has pandas frames and shows itself as its report."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.progress import showing_progress
from pm_engine.report.sweep import render_sweep
from pm_engine.research.extra import require
from pm_engine.research.pages import HtmlPage
from pm_engine.research.plan import Time
from pm_engine.research.setup import TABLES, Setup
from pm_engine.research.strategies import Strategies
from pm_engine.research.sweep import workers
from pm_engine.research.sweep.lives import period_of
from pm_engine.research.sweep.measures import Measure, Rank, floats_of
from pm_engine.research.sweep.result import Sweep, Trial
from pm_engine.research.sweep.run import Request, check_whole, run_sweep
from pm_engine.research.sweep.space import Params, space_of
from pm_engine.research.sweep.text import describe
from pm_engine.research.sweep.verdict import Finding

if TYPE_CHECKING:
    import pandas


def sweep(
    strategy: Strategies,
    history: str | os.PathLike[str],
    params: Mapping[str, Iterable[Any] | str],
    *,
    tries: int | None = None,
    rank: Rank = "profit",
    holdout: float | None = None,
    walk_forward: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    dask: str | None = None,
    whose: str | None = None,
    start: Time = None,
    end: Time = None,
    inputs: Any = None,
    **tables: Mapping[str, Any] | None,
) -> "SweepResult":
    """Backtests a strategy with other parameters, ranks the tries, and tests the best on later events.

    `params` gives each parameter its values, or a range as text: `{"cash": [5, 10], "limit": "0.1..0.5"}`. A name may
    be a setting of `paper` or `risk`, such as `"paper.latency_ms"`.

    Without `tries`, every combination is tried. With it, an optimiser chooses that many, the same for the same `seed`.
    `holdout` is the share of the events to hold out, and `walk_forward` divides those into steps, each with a search
    of its own. `jobs` is the number of processes, by default one for each core; with 1, all runs in this one. `dask` is
    a scheduler's address. With several strategies, `whose` names the one that varies. The rest is as in `backtest`.
    """
    require("pandas")
    check_whole("jobs", jobs, 1)
    setup, space = Setup.of(strategy, history, start, end, inputs, **tables), space_of(params)
    of_strategy = any(name.partition(".")[0] not in TABLES for name in space.choices)
    if whose not in setup.names and (whose or (of_strategy and len(setup.names) > 1)):
        raise RefusedError(f"say whose parameters these are, with whose={' or '.join(map(repr, setup.names))}.")
    request = Request(
        setup=setup,
        space=space,
        measure=Measure.of(rank),
        strategy=whose,
        tries=tries,
        holdout=holdout,
        walk_forward=walk_forward,
        seed=seed,
    )
    with _workers(jobs, dask, request.size) as run_tasks, showing_progress("Sweep") as show:
        return SweepResult(run_sweep(request, run_tasks, show))


def _workers(jobs: int | None, dask: str | None, tasks: int) -> AbstractContextManager[workers.RunTasks]:
    if dask:
        return workers.on_cluster(dask)
    return nullcontext(workers.in_this_process) if jobs == 1 else workers.for_python(jobs, tasks)


class SweepResult:
    """What `sweep` returns. A notebook shows it as its report, and `print` as the command does."""

    def __init__(self, result: Sweep) -> None:
        self._sweep = result

    @property
    def best(self) -> Params:
        """The winner's parameters, which hold no `paper` setting."""
        return dict(self._sweep.tries[0].params)

    @property
    def edge(self) -> bool:
        """Whether the winner can be told from luck, under every assumption that was varied."""
        return self.finding == "edge"

    @property
    def finding(self) -> Finding:
        """What the held-out events show of the winner, in one word. See docs/sweeps.md."""
        return self._sweep.verdict.finding

    @property
    def verdict(self) -> str:
        """The finding, in sentences."""
        return self._sweep.verdict.text

    @property
    def notes(self) -> list[str]:
        """What else to know when reading the result, such as coarse data or a strategy's errors."""
        return [*self._sweep.notes, *self._sweep.failures]

    @cached_property
    def trials(self) -> "pandas.DataFrame":
        """A row for each try under each assumption, best first: its parameters, then its figures in each part."""
        trials = self._sweep.trials
        return self._frame(trials, "rank", [trial.rank for trial in trials])

    @cached_property
    def steps(self) -> "pandas.DataFrame":
        """As `trials`, for the winner of each step, by the time at which its held-out events begin."""
        sweep = self._sweep
        rows = [(step.fold, trial) for step in sweep.steps for trial in sweep.trials_of(step.winner)]
        starts = [period_of(fold.held_out)[0] if fold.held_out else None for fold, _ in rows]
        return self._frame(
            [trial for _, trial in rows], "start", require("pandas").to_datetime(starts, unit="s", utc=True)
        )

    @cached_property
    def report(self) -> HtmlPage:
        """The report, as a page."""
        return HtmlPage(render_sweep(self._sweep))

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Saves the report as one HTML file."""
        self.report.write(path)

    def __repr__(self) -> str:
        return "\n".join(describe(self._sweep))

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    def _frame(self, trials: Sequence[Trial], index: str, labels: Sequence[Any]) -> "pandas.DataFrame":
        pandas, measure = require("pandas"), self._sweep.measure
        rows = []
        for trial in trials:
            row = dict(trial.params)
            for part, result in zip(("fitted", "held_out"), trial.results, strict=False):
                figures = floats_of(result) | {measure.name: measure.value(result)}
                row |= {f"{part}_{name}": float(figure) for name, figure in figures.items()}
            rows.append(row | {"remarks": ", ".join(trial.remarks)})
        return pandas.DataFrame(rows, index=pandas.Index(labels, name=index))
