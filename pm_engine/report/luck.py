"""Lays out the interval of the profit, and the profit of each event."""

from collections.abc import Sequence

import attrs

from pm_engine.adapters.store.event_results import EventResult
from pm_engine.report.chart import AmountAxis
from pm_engine.research.statistics import Interval

MOST_BARS = 200


@attrs.frozen
class IntervalBar:
    """Places are percentages from the left."""

    low: float
    high: float
    profit: float
    zero: float


@attrs.frozen
class EventBars:
    axis: AmountAxis
    gains: str  # SVG paths
    losses: str


def interval_bar(interval: Interval, profit: int) -> IntervalBar:
    left, right = min(interval.low, 0), max(interval.high, 0)
    return IntervalBar(
        *(100 * (each - left) / (right - left or 1) for each in (interval.low, interval.high, profit, 0))
    )


def event_bars(events: Sequence[EventResult]) -> EventBars:
    """A bar for each event, best first. Of very many, each bar stands for its neighbours, and shows the largest."""
    profits = sorted((event.profit for event in events), reverse=True)
    axis = AmountAxis.around([0, *profits], lines=4)
    count = min(len(profits), MOST_BARS)
    gains: list[str] = []
    losses: list[str] = []
    for bar in range(count):
        profit = max(profits[bar * len(profits) // count : (bar + 1) * len(profits) // count], key=abs)
        left, width = 100 * (bar + 0.1) / count, 80 / count
        path = f"M{left:.2f} {axis.place(0):.1f}V{axis.place(profit):.1f}h{width:.2f}V{axis.place(0):.1f}z"
        (gains if profit > 0 else losses).append(path)
    return EventBars(axis, "".join(gains), "".join(losses))
