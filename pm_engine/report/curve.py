"""Follows profit and drawdown through every sample, and keeps only what a chart can show."""

from collections.abc import Iterable
from itertools import groupby

import attrs

from pm_engine.report.chart import Point, TimeAxis, extremes


@attrs.frozen
class Drawdown:
    depth: int = 0
    peak_at: float = 0
    trough_at: float = 0


@attrs.frozen
class Curve:
    profit: list[Point]
    drawdown: list[Point]  # at or below zero
    worst: Drawdown


def trace(profits: Iterable[Point], axis: TimeAxis) -> Curve:
    profit: list[Point] = []
    drawdown: list[Point] = []
    peak = 0
    peak_at = axis.start
    worst = Drawdown()
    for _, column in groupby(profits, key=lambda point: axis.column(point[0])):
        points = list(column)
        falls = []
        for at, amount in points:
            if amount >= peak:
                peak = amount
                peak_at = at
            elif peak - amount > worst.depth:
                worst = Drawdown(peak - amount, peak_at, at)
            falls.append((at, amount - peak))
        profit += extremes(points)
        drawdown += extremes(falls)
    return Curve(profit, drawdown, worst)
