"""Backtests one combination of parameters on one part of the events. This is what a worker runs."""

import pickle
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import cached_property, lru_cache
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, Self

import attrs

from pm_engine.adapters.store.event_results import EventResults, read_event_results
from pm_engine.adapters.store.folder import reading
from pm_engine.engine.amounts import CENT, parse_micros
from pm_engine.engine.errors import RefusedError
from pm_engine.research.backtest import run_setup
from pm_engine.research.setup import Setup
from pm_engine.research.statistics import profit_interval
from pm_engine.research.sweep.decoded import kept_in_memory
from pm_engine.research.sweep.freeing import freeing_files
from pm_engine.research.sweep.lives import Life
from pm_engine.research.sweep.space import Params


@attrs.frozen(slots=False)
class Part:
    """Some of a history's events, to be backtested many times. A worker keeps the last that it was sent."""

    setup: Setup
    strategy: str | None  # whose parameters vary
    size: int  # in events

    @classmethod
    def of(cls, setup: Setup, strategy: str | None, played: Sequence[Life], lives: Sequence[Life]) -> Self:
        """The part of all the `lives` that is `played`."""
        if len(played) < len(lives):
            setup = setup.with_events(life.event_id for life in played)
        token_ids = frozenset(token_id for life in played for token_id in life.token_ids)
        return cls(attrs.evolve(setup, plan=kept_in_memory(setup.plan, token_ids)), strategy, len(played))

    def __reduce__(self) -> tuple[Callable[[bytes], "Part"], tuple[bytes]]:
        return _received, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        try:
            return pickle.dumps((self.setup, self.strategy, self.size))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise RefusedError(f"the strategy cannot be sent to another process: {error}. Give jobs=1.") from None


@lru_cache(maxsize=1)
def _received(pickled: bytes) -> Part:
    return Part(*pickle.loads(pickled))


def forget_part() -> None:
    """Frees the history that this process holds."""
    _received.cache_clear()


@attrs.frozen
class Task:
    part: Part
    params: Params
    with_interval: bool = False
    with_events: bool = False  # each event's result, which is too much to keep of every try


@attrs.frozen(kw_only=True)
class PartResult:
    """What one backtest gave. Amounts are millionths of a dollar, and a figure that cannot be told is None."""

    profit: int = 0
    fees: int = 0
    estimated_rewards: int = 0
    max_drawdown: int = 0
    capital: int = 0
    fills: int = 0
    events: int = 0  # that were traded
    open_events: int = 0
    win_rate: float | None = None
    return_on_capital: float | None = None
    sharpe: float | None = None
    profit_low: int | None = None
    halts: Sequence[str] = ()
    notes: Sequence[str] = ()
    failure: str | None = None
    digest: str | None = None
    by_event: EventResults = attrs.Factory(EventResults)

    @property
    def profit_to_drawdown(self) -> float:
        return self.profit / max(self.max_drawdown, CENT)


@freeing_files()
def run_task(task: Task) -> PartResult:
    setup = task.part.setup.with_values(task.params, task.part.strategy)
    # A strategy's prints stay out of the results.
    with tempfile.TemporaryDirectory(prefix="pm-engine-sweep-") as folder, redirect_stdout(sys.stderr):
        summary: dict[str, Any] = run_setup(setup, Path(folder))
        with reading(Path(folder)) as connection:
            assert connection
            by_event = read_event_results(connection)
    interval = profit_interval(by_event.events) if task.with_interval else None
    return PartResult(
        profit=parse_micros(summary["realized_pnl"]) + parse_micros(summary["unrealized_pnl"]),
        fees=parse_micros(summary["fees"]),
        estimated_rewards=parse_micros(summary["estimated_rewards"]),
        max_drawdown=parse_micros(summary["max_drawdown"]),
        capital=by_event.capital,
        fills=summary["fills"],
        events=len(by_event.events),
        open_events=by_event.open_events,
        win_rate=by_event.win_rate,
        return_on_capital=by_event.return_on_capital,
        sharpe=_sharpe([event.profit for event in by_event.events], task.part.size),
        profit_low=interval.low if interval else None,
        halts=summary["halts"],
        notes=summary["notes"],
        failure=summary["failure"],
        digest=summary["digest"],
        by_event=by_event if task.with_events else EventResults(),
    )


def _sharpe(traded: list[int], events: int) -> float | None:
    """The mean profit of an event over its standard deviation. An event that was not traded made nothing."""
    profits = traded + [0] * (events - len(traded))
    return fmean(profits) / max(pstdev(profits), CENT) if traded and len(profits) > 1 else None
