"""The parts of a tick, each of which says when it is next due, so that a backtest can skip the ticks between.

A part's `due` is asked once a tick has run and nothing has happened since. It answers for as long as nothing does: the
time from which `run` could change anything. Too early an answer only costs time, but a late one changes a result.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

NEXT_TICK = -math.inf
NEVER = math.inf


class TimedPart(NamedTuple):
    run: Callable[[float], object]
    due: Callable[[float], float]  # takes the time of the latest tick
    skip: Callable[[float], None] | None = None  # takes that of a skipped tick, if the part counts from the last one


def after_changes(ticked_at: float) -> float:
    """The `due` of a part that does not depend on the time. Every part runs at the first tick after a change."""
    return NEVER


def each_tick_while(busy: Callable[[], object]) -> Callable[[float], float]:
    """The `due` of a part that has work at every tick, or else none."""
    return lambda ticked_at: NEXT_TICK if busy() else NEVER


def asked_once(part: TimedPart) -> TimedPart:
    """The part, with its `due` kept until it next runs. It is for one that a hook cannot change without some output."""
    kept: float | None = None

    def run(now: float) -> None:
        nonlocal kept
        kept = None
        part.run(now)

    def due(ticked_at: float) -> float:
        nonlocal kept
        if kept is None:
            kept = part.due(ticked_at)
        return kept

    return TimedPart(run, due, part.skip)


class TimedParts:
    """Parts that run in this order. Together they can be one part of a larger tick."""

    def __init__(self, *parts: TimedPart) -> None:
        self._runs = [part.run for part in parts]
        self._dues = [part.due for part in parts if part.due is not after_changes]
        self._skips = [part.skip for part in parts if part.skip]

    @property
    def as_part(self) -> TimedPart:
        return TimedPart(self.run, self.due, self.skip)

    def run(self, now: float) -> None:
        for run in self._runs:
            run(now)

    def due(self, ticked_at: float) -> float:
        earliest = NEVER
        for due_of in self._dues:
            if (due := due_of(ticked_at)) < earliest:
                if due <= ticked_at:
                    return NEXT_TICK
                earliest = due
        return earliest

    def skip(self, at: float) -> None:
        for skip in self._skips:
            skip(at)
