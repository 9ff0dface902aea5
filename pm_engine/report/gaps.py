"""Finds the spans in which the engine could not see the market."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter

import attrs

from pm_engine.adapters.store.timeline import Downtime
from pm_engine.report.chart import COLUMNS, TimeAxis

LONGEST_LISTED = 12


@attrs.frozen(order=True)
class DataGap:
    seconds: float
    start: float
    kind: str  # "down" or "broken"
    cause: str


@attrs.define
class DataGaps:
    counts: Counter[str] = attrs.Factory(Counter)  # by kind
    seconds: dict[str, float] = attrs.Factory(lambda: {"down": 0.0, "broken": 0.0})
    longest: list[DataGap] = attrs.Factory(list)  # a heap
    _covered: dict[str, list[float]] = attrs.Factory(lambda: {"down": [0.0] * COLUMNS, "broken": [0.0] * COLUMNS})

    def add(self, gap: DataGap, axis: TimeAxis) -> None:
        self.counts[gap.kind] += 1
        self.seconds[gap.kind] += gap.seconds
        heapq.heappush(self.longest, gap)
        if len(self.longest) > LONGEST_LISTED:
            heapq.heappop(self.longest)
        end = gap.start + gap.seconds
        left, right = (axis.place(at) * COLUMNS / 100 for at in (gap.start, end))
        for column in range(axis.column(gap.start), axis.column(end) + 1):
            self._covered[gap.kind][column] += min(right, column + 1) - max(left, column)

    def bands(self, kind: str) -> Iterator[tuple[float, float]]:
        """The left edge and width of each run of columns that are mostly gap. Brief gaps would shade it all."""
        place = 0.0
        for shaded, columns in groupby(share >= 0.5 for share in self._covered[kind]):
            width = len(list(columns)) * 100 / COLUMNS
            if shaded:
                yield place, width
            place += width


def find_gaps(books: Iterable[tuple[float, int, int]], downtimes: Sequence[Downtime], axis: TimeAxis) -> DataGaps:
    run_ends = [(at, 0, 0) for at in sorted(down.start for down in downtimes)]  # no book is broken between runs
    changes = chain(heapq.merge(books, run_ends, key=itemgetter(0)), [(axis.end, 0, 0)])
    gaps = DataGaps()
    for gap in chain(map(_down, downtimes), _broken(changes)):
        gaps.add(gap, axis)
    return gaps


def _down(down: Downtime) -> DataGap:
    cause = "Killed at or after this time" if down.killed else "Stopped"
    return DataGap(down.end - down.start, down.start, "down", cause)


def _broken(changes: Iterable[tuple[float, int, int]]) -> Iterator[DataGap]:
    since = 0.0
    worst = None
    for at, broken, books in changes:
        if broken and worst:
            worst = max(worst, (broken, books))
        elif broken:
            since = at
            worst = broken, books
        elif worst:
            if at > since:
                yield DataGap(
                    at - since, since, "broken", f"Up to {worst[0]:,} of {worst[1]:,} books missing or untrusted"
                )
            worst = None
