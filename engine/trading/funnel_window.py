"""Remembers the strategies' funnels as they lately stood, to tell what the last minute has added."""

from collections import Counter, deque
from collections.abc import Mapping

WINDOW_SECONDS = 60
STEP_SECONDS = 5  # so the window is up to this much longer


class FunnelWindow:
    def __init__(self, now: float) -> None:
        self._past: deque[tuple[float, Mapping[str, Counter[str]]]] = deque([(now, {})])  # oldest first

    def note(self, funnels: Mapping[str, Counter[str]], now: float) -> None:
        """`funnels` are by strategy, and must not change afterwards."""
        self._past.append((now, funnels))
        while now - self._past[1][0] >= WINDOW_SECONDS:
            self._past.popleft()

    @property
    def due(self) -> float:
        return self._past[-1][0] + STEP_SECONDS

    def added(self, strategy: str, funnel: Counter[str]) -> Counter[str]:
        return funnel - self._past[0][1].get(strategy, Counter())
