"""Finds the silences among the times at which the market channel was heard."""

import bisect
import itertools
from collections.abc import Iterable

from pm_engine.adapters.polymarket.archives.cells import SECOND

SILENCE = 300 * SECOND  # with no message of the market channel for longer, the connection may have been lost


class HeardTimes:
    """Keeps only the first and the last time in each period of the length of a silence."""

    def __init__(self) -> None:
        self._periods: dict[int, tuple[int, int]] = {}  # by the period's number

    @property
    def kept(self) -> list[int]:
        return [at for period in self._periods.values() for at in period]

    def add(self, heard: Iterable[int]) -> None:
        times = sorted(heard)
        start = 0
        while start < len(times):
            period = times[start] // SILENCE
            end = bisect.bisect_left(times, (period + 1) * SILENCE, start)
            first, last = self._periods.get(period, (times[start], times[start]))
            self._periods[period] = min(first, times[start]), max(last, times[end - 1])
            start = end

    def silences(self, others: "HeardTimes") -> list[tuple[int, int]]:
        """When each began and ended. `others` are the times of markets that were left out, which end a silence too."""
        if not (own := self.kept):
            return []
        first, last = min(own), max(own)
        times = sorted([*own, *(at for at in others.kept if first < at < last)])
        return [(since, until) for since, until in itertools.pairwise(times) if until - since > SILENCE]
