"""The geometry of a step chart. Coordinates are percentages, so the drawing stretches and its labels do not."""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import TypeAlias

import attrs

from pm_engine.engine.amounts import CENT, MICRO, ceil_to, dollars, floor_to
from pm_engine.report.wording import moment

Point: TypeAlias = tuple[float, int]  # a time and an amount
AxisTick: TypeAlias = tuple[float, str]  # a place and its label

COLUMNS = 800
MOST_TIME_TICKS = 4.5  # so that their labels fit on a phone
LAST_LABEL_PLACE = 96  # a label further right would stick out
MINUTE_SECONDS = 60
HOUR_SECONDS = 3600
DAY_SECONDS = 86_400
TIME_STEPS = {
    "%H:%M:%S": [1, 2, 5, 10, 15, 30],
    "%H:%M": [*(n * MINUTE_SECONDS for n in (1, 2, 5, 10, 15, 30)), *(n * HOUR_SECONDS for n in (1, 2, 3, 6, 12))],
    "%b %d": [n * DAY_SECONDS for n in (1, 2, 4, 7, 14, 30, 60)],
}


@attrs.frozen
class TimeAxis:
    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start

    def place(self, at: float) -> float:
        return 100 * (at - self.start) / self.length if self.length else 0

    def column(self, at: float, columns: int = COLUMNS) -> int:
        return min(max(int(self.place(at) * columns / 100), 0), columns - 1)

    @property
    def ticks(self) -> list[AxisTick]:
        least = self.length / MOST_TIME_TICKS
        steps = ((step, pattern) for pattern, steps in TIME_STEPS.items() for step in steps if step >= least)
        step, pattern = next(steps, (math.ceil(least), "%b %Y"))
        times = range(ceil_to(math.ceil(self.start), step), int(self.end) + 1, step)
        return [
            (self.place(at), moment(at, "%b %d" if step < DAY_SECONDS and at % DAY_SECONDS == 0 else pattern))
            for at in times
            if self.place(at) < LAST_LABEL_PLACE
        ]


@attrs.frozen
class AmountAxis:
    """An upright axis of amounts, which ends on grid lines. Its places count from the top."""

    bottom: int
    top: int
    step: int

    @classmethod
    def around(cls, amounts: Sequence[int], lines: int = 7) -> "AmountAxis":
        """One that holds all these amounts, with at most about `lines` grid lines."""
        step = _round_step((max(amounts) - min(amounts)) / lines)
        top = ceil_to(max(amounts), step)
        return cls(min(floor_to(min(amounts), step), top - step), top, step)

    def place(self, amount: float) -> float:
        return 100 * (self.top - amount) / (self.top - self.bottom)

    @property
    def ticks(self) -> list[AxisTick]:
        no_cents = ".00" if self.step >= MICRO else ""
        amounts = range(self.bottom, self.top + 1, self.step)
        return [(self.place(amount), dollars(amount).removesuffix(no_cents)) for amount in amounts]


@attrs.frozen
class Chart:
    line: str  # an SVG path that starts at the left end of the zero line
    zero: float
    ticks: list[AxisTick]


def draw(points: Sequence[Point], axis: TimeAxis, lines: int = 7) -> Chart:
    """Lays out a chart of the points, with at most about `lines` grid lines. Zero is always one of them."""
    amounts = AmountAxis.around([0, *(amount for _, amount in points)], lines)
    steps = "".join(f"H{axis.place(at):.2f}V{amounts.place(amount):.2f}" for at, amount in points)
    return Chart(f"M0 {amounts.place(0):.2f}{steps}H100", amounts.place(0), amounts.ticks)


def extremes(points: list[Point]) -> list[Point]:
    """The points to draw in one column: the lowest and highest in order of time, and then the last."""
    low = min(points, key=itemgetter(1))
    high = max(points, key=itemgetter(1))
    return [*sorted({low, high} - {points[-1]}), points[-1]]


def _round_step(least: float) -> int:
    """One, two or five times a power of ten, and no less than a cent."""
    power: int = 10 ** int(math.log10(max(least, CENT)))
    return next(power * times for times in (1, 2, 5, 10) if power * times >= least)
