"""Runs a sweep: for each fold a search on its fitted events, and after that the backtests of its held-out events."""

from collections.abc import Callable, Sequence
from itertools import islice
from numbers import Integral, Real

import attrs

from pm_engine.config.loader import RejectedParamsError
from pm_engine.engine.errors import RefusedError
from pm_engine.research.extra import require
from pm_engine.research.setup import Setup
from pm_engine.research.sweep.freeing import freeing_files
from pm_engine.research.sweep.lives import Life, lives_of
from pm_engine.research.sweep.measures import Measure
from pm_engine.research.sweep.parts import Part, PartResult, Task
from pm_engine.research.sweep.result import Sweep
from pm_engine.research.sweep.search import is_guided, search
from pm_engine.research.sweep.space import Params, Space, spelled
from pm_engine.research.sweep.split import Fold, folds_of
from pm_engine.research.sweep.steps import Step, Try
from pm_engine.research.sweep.verdict import verdict_on
from pm_engine.research.sweep.workers import RunTasks

HOLDOUT = 0.25
WALKED_HOLDOUT = 0.5  # when walking forward
MOST_HOLDOUT = 0.9
MOST_STEPS = 100
MOST_SEED = 2**32 - 1
# The settings that decide which events count. If a sweep varies one, every event of the history does.
NAME_FILTERS = frozenset(f"universe.{key}" for key in ("tags", "slug_contains", "series", "on_demand"))


@attrs.frozen(kw_only=True)
class Request:
    """What the user asks of a sweep. It is checked as it is made."""

    setup: Setup
    space: Space
    measure: Measure
    strategy: str | None = None  # whose parameters vary, if there are several
    tries: int | None = None  # by default, every combination
    holdout: float | None = None
    walk_forward: int | None = None  # the number of steps
    seed: int = 0

    def __attrs_post_init__(self) -> None:
        check_whole("tries", self.tries, 1)
        check_whole("walk_forward", self.walk_forward, 1, MOST_STEPS)
        check_whole("seed", self.seed, 0, MOST_SEED)
        if not isinstance(self.share, Real) or not 0 <= self.share <= MOST_HOLDOUT:
            raise RefusedError(f"holdout must be a share from 0 to {MOST_HOLDOUT}, such as {HOLDOUT}.")
        if self.walk_forward and not self.share:
            raise RefusedError("walking forward tests on held-out events, so the hold-out cannot be 0.")
        self.space.check_size(self.tries)
        if is_guided(self.space, self.tries):
            require("optuna")  # before the history is read
        for params in self.space.samples():
            self.refusal_of(params)

    @property
    def size(self) -> int:
        """The most backtests that one part can take."""
        return int(min(self.space.size, self.tries or self.space.size)) * self.space.scenario_count

    @property
    def share(self) -> float:
        """Of the events, to hold out."""
        if self.holdout is not None:
            return self.holdout
        return WALKED_HOLDOUT if self.walk_forward else HOLDOUT

    @freeing_files()
    def refusal_of(self, params: Params) -> str | None:
        """Why the strategy refuses these parameters, if it does. An unknown name or a wrong type raises instead."""
        try:
            self.setup.with_values(params, self.strategy)
        except RejectedParamsError as error:
            return str(error)
        return None


def check_whole(name: str, value: object, least: int, most: int | None = None) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if value is not None and not (whole and least <= int(value) <= (most or int(value))):  # type: ignore[call-overload]
        raise RefusedError(f"{name} must be a whole number from {least}{f' to {most:,}' if most else ' up'}.")


def run_sweep(request: Request, run_tasks: RunTasks, progress: Callable[[float], None] = lambda share: None) -> Sweep:
    if not (lives := lives_of(request.setup, unfiltered=not NAME_FILTERS.isdisjoint(request.space.choices))):
        raise RefusedError("the history has market data for no event that [universe] and the strategy's filters pass.")
    folds = folds_of(lives, request.share, request.walk_forward)
    runner = _Runner(request, run_tasks, progress, lives, folds)
    steps = [runner.step(fold) for fold in folds]
    guided = is_guided(request.space, request.tries)
    return Sweep(
        strategy=request.strategy or " and ".join(request.setup.names),
        space=request.space,
        measure=request.measure,
        steps=steps,
        verdict=verdict_on(steps, request.space.scenarios(), guided=guided),
        guided=guided,
        holds_out=bool(request.share),
        refused=runner.refused,
        portfolio=any(spec.scope == "portfolio" or spec.selects for spec in request.setup.specs()),
    )


@attrs.define
class _Runner:
    request: Request
    run_tasks: RunTasks
    progress: Callable[[float], None]
    lives: Sequence[Life]
    folds: Sequence[Fold]
    refused: dict[str, str] = attrs.Factory(dict)  # why, by the combination
    _events_played: int = 0

    def step(self, fold: Fold) -> Step:
        """Only the last step plays every try on its held-out events. The others need only their winner."""
        tries = self._search(fold)
        if not fold.held_out:
            [fitted] = self._play(self._part(fold.fitted), [tries[0].params], events_of_first=True)
            return Step(fold, [attrs.evolve(tries[0], fitted=fitted), *tries[1:]])
        tested = tries if fold is self.folds[-1] else tries[:1]
        results = self._play(self._part(fold.held_out), [each.params for each in tested], events_of_first=True)
        return Step(fold, [attrs.evolve(each, held_out=own) for each, own in zip(tested, results, strict=True)])

    def _search(self, fold: Fold) -> list[Try]:
        """The tries, best first. Those that raised an error are last, and equals stay in the order of trying."""
        request, part = self.request, self._part(fold.fitted)
        tries: list[Try] = []

        def score(batch: Sequence[Params]) -> list[float]:
            scores = []
            for params, results in zip(batch, self._play(part, batch), strict=True):
                scores.append(request.measure.score(results, part.size))
                tries.append(Try(params, scores[-1], results))
            return scores

        search(request.space, request.tries, int(request.seed), self._accepts, score)
        if not tries:
            combination, why = next(iter(self.refused.items()))
            raise RefusedError(f"the strategy refuses every combination. With {combination}, {why}")
        return sorted(tries, key=lambda each: (any(result.failure for result in each.fitted), -each.score))

    def _accepts(self, params: Params) -> bool:
        if why := self.request.refusal_of(params):
            self.refused[spelled(params)] = why
        return not why

    def _part(self, played: Sequence[Life]) -> Part:
        return Part.of(self.request.setup, self.request.strategy, played, self.lives)

    def _play(self, part: Part, batch: Sequence[Params], *, events_of_first: bool = False) -> list[list[PartResult]]:
        """For each combination, its result under each of the assumptions."""
        scenarios = self.request.space.scenarios()
        tasks = [
            Task(part, params | scenario, self.request.measure.needs_interval, events_of_first and not index)
            for index, params in enumerate(batch)
            for scenario in scenarios
        ]
        results = iter(self.run_tasks(tasks))
        return [[self._counted(result, part) for result in islice(results, len(scenarios))] for _ in batch]

    def _counted(self, result: PartResult, part: Part) -> PartResult:
        """Shows the progress, taking a backtest's time to follow its number of events."""
        events = sum(len(fold.fitted) for fold in self.folds) + len(self.folds[-1].held_out)
        self._events_played += part.size
        self.progress(min(self._events_played / (self.request.size * events), 1))
        return result
