"""The timers that strategies set with `Wake`."""

import heapq
import math
from collections.abc import Iterator
from typing import Generic, TypeVar

import attrs

T = TypeVar("T")

SHORTEST_WAIT_SECONDS = 0.001  # so that a timer which sets itself again lets a backtest's time pass
MAX_WAITING = 10_000  # of one owner


@attrs.define(eq=False)
class TimerOwner(Generic[T]):
    """Whom timers call. Setting `target` to None cancels them all, and lets the target go."""

    target: T | None
    waiting: int = 0


class Timers(Generic[T]):
    def __init__(self) -> None:
        self.due = math.inf
        self._heap: list[tuple[float, int, TimerOwner[T], object]] = []
        self._count = 0  # so that timers of one time fire in the order in which they were set

    def set(self, owner: TimerOwner[T], at: float, tag: object, now: float) -> None:
        if owner.waiting >= MAX_WAITING:
            raise RuntimeError(f"{MAX_WAITING:,} timers are waiting. Each Wake sets a new one")
        owner.waiting += 1
        self._count += 1
        heapq.heappush(self._heap, (max(at, now + SHORTEST_WAIT_SECONDS), self._count, owner, tag))
        self.due = self._heap[0][0]

    def take_due(self, now: float) -> Iterator[tuple[T, object]]:
        """The target and tag of each timer whose time has come."""
        while self.due <= now:
            _, _, owner, tag = heapq.heappop(self._heap)
            self.due = self._heap[0][0] if self._heap else math.inf
            owner.waiting -= 1
            if owner.target is not None:
                yield owner.target, tag
