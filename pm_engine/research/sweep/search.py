"""Chooses what to try: every combination, or those that Optuna's optimiser proposes from the scores so far.

The optimiser is asked for a batch at a time, and told the scores in the order of asking. The size of a batch depends
only on the number of tries, so a seed gives the same tries however many workers there are.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pm_engine.research.extra import require
from pm_engine.research.sweep.space import Axis, Params, Range, Space

if TYPE_CHECKING:
    import optuna

SMALLEST_BATCH = 8
MOST_BATCHES = 25
RANDOM_SHARE = 0.25  # of the tries, which come first
MOST_MISSES = 200  # proposals in a row that were tried before or refused. After those, the space is taken as used up


def search(
    space: Space,
    tries: int | None,
    seed: int,
    accepts: Callable[[Params], bool],
    score: Callable[[Sequence[Params]], Sequence[float]],
) -> None:
    """Calls `score` with batches of new combinations that `accepts` passes. Only those count as tries."""
    if tries is None or not is_guided(space, tries):
        score(list(filter(accepts, space.grid())))
        return
    size = max(SMALLEST_BATCH, math.ceil(tries / MOST_BATCHES))
    with _optuna() as library:
        optimiser = _Optimiser(library, space, seed, max(size, round(tries * RANDOM_SHARE)), accepts)
        while tries and (batch := optimiser.ask(min(size, tries))):
            optimiser.tell(score(batch))
            tries -= len(batch)


def is_guided(space: Space, tries: int | None) -> bool:
    """Whether the optimiser chooses the tries, as there are too few to cover every combination."""
    return tries is not None and tries < space.size


class _Optimiser:
    """A tree-structured Parzen estimator that never proposes a combination twice."""

    def __init__(
        self, library: Any, space: Space, seed: int, random_tries: int, accepts: Callable[[Params], bool]
    ) -> None:
        self._space, self._accepts, self._random_tries = space, accepts, random_tries
        self._guided = library.samplers.TPESampler(seed=seed, n_startup_trials=0)
        self._random = library.samplers.RandomSampler(seed=seed)
        self._study: optuna.Study = library.create_study(direction="maximize")
        self._skipped = library.trial.TrialState.FAIL  # which the sampler ignores
        self._asked: list[optuna.Trial] = []
        self._seen: set[str] = set()
        self._told = 0
        self._used_up = False

    def ask(self, count: int) -> list[Params]:
        proposals = (self._propose() for _ in range(count) if not self._used_up)
        return [params for params in proposals if params is not None]

    def tell(self, scores: Sequence[float]) -> None:
        for trial, score in zip(self._asked, scores, strict=True):
            self._study.tell(trial, score)
        self._told += len(scores)
        self._asked = []

    def _propose(self) -> Params | None:
        """A guided proposal that misses is replaced by a random one, as the next guided one would be much the same."""
        for misses in range(MOST_MISSES):
            guided = not misses and self._told >= self._random_tries
            self._study.sampler = self._guided if guided else self._random
            trial = self._study.ask()
            params = {name: _suggest(trial, name, axis) for name, axis in self._space.choices.items()}
            is_new = repr(params) not in self._seen
            self._seen.add(repr(params))
            if not is_new:
                self._study.tell(trial, state=self._skipped)
            elif self._accepts(params):
                self._asked.append(trial)
                return params
            else:
                self._study.tell(trial, -math.inf)
        self._used_up = True
        return None


def _suggest(trial: "optuna.Trial", name: str, axis: Axis) -> Any:
    if isinstance(axis, Range):
        if axis.whole:
            return trial.suggest_int(name, int(axis.low), int(axis.high), log=axis.log)
        return axis.rounded(trial.suggest_float(name, axis.low, axis.high, log=axis.log))
    if axis.numeric:  # by its place in order, so that the sampler knows which values are neighbours
        return sorted(axis.values)[trial.suggest_int(name, 0, len(axis.values) - 1)]
    return axis.values[trial.suggest_categorical(name, range(len(axis.values)))]


@contextmanager
def _optuna() -> Iterator[Any]:
    """The library, without its line of log for each try."""
    optuna = require("optuna")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield optuna
    finally:
        optuna.logging.set_verbosity(verbosity)
