"""Lays out one market's picture: its price, with the engine's orders, fills, stops and notes on it.

However much was done, a picture stays small: marks that would cover each other are drawn once, and a line keeps only
the extremes of each column.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TypeAlias

import attrs

from pm_engine.adapters.store.activity import Activity
from pm_engine.engine.amounts import CENT, MICRO, micros
from pm_engine.engine.records.strategies import probability_in
from pm_engine.report.chart import AmountAxis, TimeAxis, extremes
from pm_engine.report.marks import Kind, Mark, Marker
from pm_engine.report.prices import Quote

LinePoint: TypeAlias = tuple[float, int | None]  # a time, and the price from then on if there is one

MARGIN = 0.25  # of the time in which things were done, shown before it and after
LEAST_MARGIN_SECONDS = 120
MARGIN_WITHOUT_PRICES = 0.03  # of the time shown
LINE_COLUMNS = 300
MOST_WITH_WORDS = 40  # marks of a kind. More are drawn as one shape, with no words on hover
MARKS_LISTED = 30
GRID = 200, 50  # the columns and rows in which many marks are merged
FOOT = 104  # where a mark with no price is drawn: just under the chart
DRAWING_ORDER: tuple[Kind, ...] = (
    "note",
    "transfer",
    "buy-order",
    "sell-order",
    "stop",
    "bought",
    "sold",
    "stop-fired",
)


@attrs.frozen
class Shape:
    kind: Kind
    lasts: bool  # it is made of lines, and not of dots
    path: str
    at: float = 0  # this and `words` are given only for a single mark
    words: str = ""


@attrs.frozen(kw_only=True)
class Picture:
    activity: Activity
    outcome: str  # the name of the one that is shown
    payout: int | None  # for a share of it
    mirrors: bool  # an order was in the other outcome
    axis: TimeAxis
    prices: AmountAxis
    bid: str  # SVG paths, which may be empty
    ask: str
    seen: str  # the midpoints that the store holds, in place of a history's bids and asks
    forecasts: list[str]  # one for each strategy
    shapes: list[Shape]
    listed: list[tuple[float, str]]  # the latest marks, in words
    unlisted: int


def active_span(activity: Activity, run: TimeAxis) -> TimeAxis:
    """The time in which something was done in the market, with a margin. If nothing was, the whole run."""
    times = [min(at, run.end) for order in activity.orders for at in (order.at, order.until)]
    times += [fill.at for fill in activity.fills]
    times += [transfer.at for transfer in activity.transfers]
    times += [note.at for note in activity.notes if note.token_id]
    if not times:
        return run
    first, last = min(times), run.end if activity.open else max(times)
    margin = max((last - first) * MARGIN, LEAST_MARGIN_SECONDS)
    return TimeAxis(max(first - margin, run.start), min(last + margin, run.end))


def draw_market(
    marker: Marker, axis: TimeAxis, quotes: Sequence[Quote], seen: Iterable[tuple[float, str, int]]
) -> Picture:
    activity = marker.activity
    marks = [mark for mark in marker.marks() if mark.until >= axis.start and mark.at <= axis.end]
    axis = _trimmed(axis, quotes, marks)
    bids = _thinned([(at, bid) for at, bid, _ in quotes], axis)
    asks = _thinned([(at, ask) for at, _, ask in quotes], axis)
    midpoints = _thinned([(at, marker.price(token, price)) for at, token, price in seen if at >= axis.start], axis)
    forecasts = [_thinned(points, axis) for points in _forecasts(marker)]
    drawn = [price for line in (bids, asks, midpoints, *forecasts) for _, price in line if price is not None]
    prices = _price_axis([*drawn, *{mark.price for mark in marks if mark.price is not None}])
    scale = _Scale(axis, prices)
    listed = _latest(marks)
    return Picture(
        activity=activity,
        outcome=activity.names.get(marker.token_id, "its first outcome"),
        payout=None if activity.payout is None else marker.price(activity.token_ids[0], activity.payout),
        mirrors=any(order.token_id != marker.token_id for order in activity.orders),
        axis=axis,
        prices=prices,
        bid=scale.steps(bids),
        ask=scale.steps(asks),
        seen="".join(scale.dot(at, price) for at, price in midpoints),
        forecasts=[scale.steps(line) for line in forecasts],
        shapes=list(_shapes(marks, scale)),
        listed=[(mark.at, mark.words()) for mark in listed],
        unlisted=len(marks) - len(listed),
    )


def _trimmed(axis: TimeAxis, quotes: Sequence[Quote], marks: Sequence[Mark]) -> TimeAxis:
    """Without the time before the first price or mark, and after the last. A market may live for little of a run."""
    if not quotes:
        return axis
    times = [quotes[0][0], axis.end if any(quotes[-1][1:]) else quotes[-1][0], *(mark.at for mark in marks)]
    first, last = max(min(times), axis.start), min(max(times), axis.end)
    margin = (last - first) * MARGIN_WITHOUT_PRICES
    return TimeAxis(max(first - margin, axis.start), min(last + margin, axis.end)) if first < last else axis


def _forecasts(marker: Marker) -> Iterable[list[LinePoint]]:
    lines = defaultdict[str, list[LinePoint]](list)
    for note in marker.activity.notes:
        if note.token_id and (probability := probability_in(note.figures)) is not None:
            lines[note.strategy].append((note.at, marker.price(note.token_id, micros(probability))))
    resolved_at = marker.activity.resolved_at
    return [[*line, (max(resolved_at, line[-1][0]), None)] for line in lines.values()]


def _thinned(points: Sequence[LinePoint], axis: TimeAxis) -> list[LinePoint]:
    """The points that show, beginning with the one that stood at the axis's start."""
    before = [(axis.start, price) for at, price in points if at < axis.start][-1:]
    inside = [point for point in points if axis.start <= point[0] <= axis.end]
    kept: list[LinePoint] = []
    for _, group in groupby([*before, *inside], key=lambda point: axis.column(point[0], LINE_COLUMNS)):
        column = list(group)
        if priced := [(at, price) for at, price in column if price is not None]:
            kept += extremes(priced)
        if column[-1][1] is None:
            kept.append(column[-1])
    return kept


def _price_axis(prices: Sequence[int]) -> AmountAxis:
    if not prices:
        return AmountAxis.around([0, MICRO], lines=5)
    room = max((max(prices) - min(prices)) // 25, CENT // 2)  # so that no mark lies on the edge
    return AmountAxis.around([max(min(prices) - room, 0), min(max(prices) + room, MICRO)], lines=6)


def _latest(marks: Sequence[Mark]) -> list[Mark]:
    """The marks to list, in order of time. Notes and orders, which can be very many, give way to the others."""
    minor = "note", "buy-order", "sell-order"
    chosen = heapq.nlargest(
        MARKS_LISTED, marks, key=lambda mark: (mark.kind not in minor, mark.kind != "note", mark.at)
    )
    return sorted(chosen, key=lambda mark: (mark.at, DRAWING_ORDER.index(mark.kind)))


@attrs.frozen
class _Scale:
    times: TimeAxis
    prices: AmountAxis

    def x(self, at: float) -> float:
        return self.times.place(min(max(at, self.times.start), self.times.end))

    def y(self, price: int | None) -> float:
        return FOOT if price is None else self.prices.place(price)

    def dot(self, at: float, price: int | None) -> str:
        """A line of no length. Its round or square cap keeps its shape however the chart is stretched."""
        return f"M{self.x(at):.1f} {self.y(price):.1f}h0"

    def steps(self, points: Sequence[LinePoint]) -> str:
        """A step line to the chart's right edge, with a break wherever there is no price."""
        parts = []
        drawing = False
        for at, price in points:
            if drawing:
                parts.append(f"H{self.x(at):.1f}" + ("" if price is None else f"V{self.y(price):.1f}"))
            elif price is not None:
                parts.append(f"M{self.x(at):.1f} {self.y(price):.1f}")
            drawing = price is not None
        return "".join(parts) + ("H100" if drawing else "")


def _shapes(marks: Sequence[Mark], scale: _Scale) -> Iterator[Shape]:
    groups = defaultdict[tuple[Kind, bool], list[Mark]](list)
    for mark in marks:
        groups[mark.kind, mark.until > mark.at].append(mark)
    for kind, lasts in sorted(groups, key=lambda key: (DRAWING_ORDER.index(key[0]), key[1])):
        if len(group := groups[kind, lasts]) > MOST_WITH_WORDS:
            yield Shape(kind, lasts, _merged_lines(group, scale) if lasts else _merged_dots(group, scale))
        else:
            for mark in group:
                path = f"M{scale.x(mark.at):.1f} {scale.y(mark.price):.1f}H{scale.x(mark.until):.1f}"
                yield Shape(kind, lasts, path, mark.at, mark.words())


def _merged_dots(marks: Iterable[Mark], scale: _Scale) -> str:
    """One dot for each cell of the grid that holds any."""
    columns, rows = GRID
    cells = {(scale.times.column(mark.at, columns), int(scale.y(mark.price) * rows / 100)): mark for mark in marks}
    return "".join(scale.dot(mark.at, mark.price) for mark in cells.values())


def _merged_lines(marks: Iterable[Mark], scale: _Scale) -> str:
    """One line for those that are at the same height, and overlap or lie less than a column apart."""
    rows = defaultdict[float, list[list[float]]](list)
    for mark in sorted(marks, key=attrgetter("at")):
        row = rows[round(scale.y(mark.price) * 2) / 2]
        left, right = scale.x(mark.at), scale.x(mark.until)
        if row and left - row[-1][1] < 100 / GRID[0]:
            row[-1][1] = max(row[-1][1], right)
        else:
            row.append([left, right])
    return "".join(f"M{left:.1f} {y:g}H{right:.1f}" for y, row in rows.items() for left, right in row)
