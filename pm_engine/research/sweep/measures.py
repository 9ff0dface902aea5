"""The figures of one backtest in a sweep, and the measures by which tries are ranked. Higher is better."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from statistics import fmean
from typing import Self, TypeAlias

import attrs

from pm_engine.config.settings_file import suggest
from pm_engine.engine.amounts import MICRO, dollars
from pm_engine.engine.errors import RefusedError
from pm_engine.research.statistics import FEWEST_EVENTS
from pm_engine.research.sweep.parts import PartResult

Rank: TypeAlias = str | Callable[[Mapping[str, float]], float]

AMOUNTS = ("profit", "fees", "estimated_rewards", "max_drawdown", "capital")
COUNTS = ("fills", "events", "open_events")
RATIOS = ("win_rate", "return_on_capital", "sharpe", "profit_to_drawdown")
LABELS = {
    "profit": "profit",
    "profit_low": "low end of the profit's interval",
    "return_on_capital": "return on capital",
    "win_rate": "win rate",
    "sharpe": "Sharpe ratio",
    "profit_to_drawdown": "profit over drawdown",
}
OWN = "score"  # the name of a measure that is the user's own function


def floats_of(result: PartResult) -> dict[str, float]:
    """Its figures, with amounts in dollars, and NaN for what cannot be told."""
    others = {name: getattr(result, name) for name in COUNTS + RATIOS}
    amounts = {name: getattr(result, name) / MICRO for name in AMOUNTS}
    return amounts | {name: math.nan if figure is None else figure for name, figure in others.items()}


@attrs.frozen
class Measure:
    name: str
    function: Callable[[Mapping[str, float]], float] | None = None

    @classmethod
    def of(cls, rank: Rank) -> Self:
        if callable(rank):
            return cls(OWN, rank)
        if (name := str(rank).strip().lower().replace("-", "_")) not in LABELS:
            raise RefusedError(f"tries cannot be ranked by {rank}. {suggest(name, LABELS)}")
        return cls(name)

    @property
    def label(self) -> str:
        return LABELS.get(self.name, OWN)

    @property
    def heading(self) -> str:
        return self.name.replace("_", " ").capitalize()

    @property
    def is_amount(self) -> bool:
        return self.name in ("profit", "profit_low")

    @property
    def is_share(self) -> bool:
        return self.name in ("return_on_capital", "win_rate")

    @property
    def needs_interval(self) -> bool:
        return self.name == "profit_low"

    def value(self, result: PartResult) -> float:
        """NaN if it cannot be told."""
        if self.needs_interval:
            return math.nan if result.profit_low is None else result.profit_low / MICRO
        if not self.function:
            return floats_of(result)[self.name]
        if not isinstance(value := self.function(floats_of(result)), Real):
            raise RefusedError(f"the function that ranks must return a number, not {type(value).__name__}.")
        return float(value)

    def score(self, results: Sequence[PartResult], events: int) -> float:
        """The mean over a try's results under each assumption, or minus infinity if it cannot be ranked.

        A ratio from a few trades is mostly luck, so it counts only from ten events, or half of all the `events`.
        """
        fewest = min(FEWEST_EVENTS, events / 2) if self.name in RATIOS else 0
        values = [self.value(result) if result.events >= fewest else math.nan for result in results]
        if any(result.failure for result in results) or not all(map(math.isfinite, values)):
            return -math.inf
        return fmean(values)

    def spelled(self, value: float) -> str:
        if not math.isfinite(value):
            return "n/a"
        if self.is_amount:
            return dollars(round(value * MICRO))
        return f"{value:z,.1%}" if self.is_share else f"{value:z,.2f}"
