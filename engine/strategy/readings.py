"""The latest of each input, as a shard keeps it and as a hook reads it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import attrs

from pm_engine.engine.records.feeds import PricePoint, PriceSeries

HISTORY_SECONDS = 3600  # for which a price's points are kept
MAX_GAP_SECONDS = 5  # for which a point stands for the price. The venue sends one a second
TRIM_SECONDS = 60  # old points are dropped together, when they span this long

_time_of = attrgetter("at")


class PriceHistory:
    """The recent points of one price, oldest first."""

    def __init__(self, series: PriceSeries) -> None:
        self.series = series
        self.points: list[PricePoint] = []

    def add(self, points: Iterable[PricePoint]) -> list[PricePoint]:
        """Put each point in its place, unless its time is known. Returns those that were new."""
        known = self.points
        added = []
        for point in points:
            place = bisect_left(known, point.at, key=_time_of)
            if place == len(known) or known[place].at != point.at:
                known.insert(place, point)
                added.append(point)
        if known and known[-1].at - known[0].at > HISTORY_SECONDS + TRIM_SECONDS:
            del known[: bisect_left(known, known[-1].at - HISTORY_SECONDS, key=_time_of)]
        return added

    def value_at(self, time: float) -> float | None:
        place = self._place_in_force(time)
        return None if place is None else self.points[place].price

    def average(self, start: float, end: float) -> float | None:
        """Each point is weighted by the time for which it stood."""
        first = self._place_in_force(start)
        last = self._place_in_force(end)
        if first is None or last is None or start > end:
            return None
        if start == end:
            return self.points[first].price
        total = 0.0
        for place in range(first, last + 1):
            point = self.points[place]
            until = self.points[place + 1].at if place < last else end
            if until - point.at > MAX_GAP_SECONDS:
                return None
            total += point.price * (until - max(point.at, start))
        return total / (end - start)

    def _place_in_force(self, time: float) -> int | None:
        """The index of the last point at or before this time. None in a gap, or if a later point may yet come."""
        points = self.points
        place = bisect_right(points, time, key=_time_of) - 1
        if place < 0 or time > points[-1].at or time - points[place].at > MAX_GAP_SECONDS:
            return None
        return place


@attrs.frozen
class Reading:
    """The latest value of an input, as `ctx.inputs` gives it."""

    value: Any = None  # the latest value, or None until the first has come
    age: float = math.inf  # the seconds since that value, or infinity until the first has come
    missed: int = 0  # the values that were dropped in this run, because they came faster than the strategy took them


@attrs.frozen(kw_only=True)
class PriceReading(Reading):
    """The reading of `feeds.price`, with the last hour of its points. All its times are the source's, and so is `age`.

    After a start, the history reaches back two minutes.
    """

    _history: PriceHistory = attrs.field(repr=False, eq=False)

    @property
    def source(self) -> str:
        """Whose price it is: "chainlink", "pyth" or "binance"."""
        return self._history.series.source

    @property
    def at(self) -> datetime | None:
        """The time of the latest point, or None before the first."""
        points = self._history.points
        return datetime.fromtimestamp(points[-1].at, UTC) if points else None

    def value_at(self, time: datetime) -> float | None:
        """The price at this time, such as a window's start. None until the feed has reached it, or if it had a gap."""
        return self._history.value_at(_seconds(time))

    def average(self, start: datetime, end: datetime) -> float | None:
        """The mean price between these times. None until the feed has reached `end`, or if it had a gap in between."""
        return self._history.average(_seconds(start), _seconds(end))

    def since(self, start: datetime) -> list[tuple[datetime, float]]:
        """Each point from this time on, as its time and its price, oldest first."""
        points = self._history.points
        first = bisect_left(points, _seconds(start), key=_time_of)
        return [(datetime.fromtimestamp(at, UTC), price) for at, price in points[first:]]


@attrs.define(eq=False)
class InputState:
    """What a shard keeps of one input: for all of a strategy's events, or for one."""

    value: Any = None
    at: float = -math.inf
    missed: int = 0
    history: PriceHistory | None = None  # of a price
    waiting_calls: int = 0  # of `on_input`

    def read(self, now: float) -> Reading:
        age = max(now - self.at, 0)  # a source's clock may be ahead of ours
        if self.history is None:
            return Reading(self.value, age, self.missed)
        return PriceReading(self.value, age, self.missed, history=self.history)


def _seconds(time: datetime) -> float:
    if not isinstance(time, datetime) or time.tzinfo is None:
        raise TypeError(f"a time with a time zone is needed, as ctx.now is, not {time!r}")
    return time.timestamp()
