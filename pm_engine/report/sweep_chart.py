"""The geometry of a sweep's scatter charts. Coordinates are percentages, as in `chart`."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean, median
from typing import Any, Self, TypeAlias

import attrs

from pm_engine.formatting.display import printable
from pm_engine.report.chart import AmountAxis, AxisTick
from pm_engine.research.sweep.space import Axis, Range

Dot: TypeAlias = tuple[float, float]  # across, and down
Spell: TypeAlias = Callable[[float], str]

MARGIN = 5  # at each side, so that the outermost dots and labels fit
MOST_LABELS = 6
MOST_SINGLE_VALUES = 12  # a parameter with more has its medians taken over bins
BINS = 8
LONGEST_LABEL = 40
SIDESTEP = 0.9  # between the dots of the two parts at one value
LOG_RATIO = 30  # listed values that span this ratio, and mostly lie at the low end, get a log scale
GRID_UNITS = 10**9  # the largest figure is scaled to about this, where `AmountAxis` has every step that it needs


@attrs.frozen
class Series:
    name: str  # its class in the page
    dots: str  # SVG paths
    medians: str = ""
    winner: str = ""


@attrs.frozen
class Scatter:
    series: Sequence[Series]
    across: Sequence[AxisTick]
    down: Sequence[AxisTick]
    zero: str  # an SVG path


@attrs.frozen
class _Figures:
    """An upright axis of any figures, which holds zero."""

    axis: AmountAxis
    scale: float

    @classmethod
    def around(cls, figures: Iterable[float], lines: int = 5) -> Self:
        drawn = [figure for figure in figures if figure and math.isfinite(figure)] or [1]
        scale = GRID_UNITS / 10 ** math.floor(math.log10(max(map(abs, drawn))))
        return cls(AmountAxis.around([0, *(round(figure * scale) for figure in drawn)], lines), scale)

    def place(self, figure: float) -> float:
        return self.axis.place(figure * self.scale)

    def ticks(self, spell: Spell) -> list[AxisTick]:
        amounts = range(self.axis.bottom, self.axis.top + 1, self.axis.step)
        return [(self.axis.place(amount), spell(amount / self.scale)) for amount in amounts]


@attrs.frozen
class _Parameter:
    """A level axis of a parameter's values."""

    place: Callable[[Any], float]
    ticks: Sequence[AxisTick]
    ordered: bool  # whether its values are numbers, so that a line may join them
    binned: bool

    @classmethod
    def of(cls, axis: Axis) -> Self:
        if isinstance(axis, Range):
            return cls._numbers(axis.low, axis.high, axis.log, ())
        if axis.numeric and len(set(axis.values)) > 1:
            low, high = axis.extremes
            log = low > 0 and high / low >= LOG_RATIO and median(axis.values) < high / 4
            return cls._numbers(low, high, log, sorted(axis.values) if len(axis.values) <= MOST_SINGLE_VALUES else ())
        places = {repr(value): 100 * (index + 0.5) / len(axis.values) for index, value in enumerate(axis.values)}
        ticks = [(places[repr(value)], printable(str(value)[:LONGEST_LABEL])) for value in axis.values]
        return cls(lambda value: places[repr(value)], _thinned(ticks), ordered=False, binned=False)

    @classmethod
    def _numbers(cls, low: float, high: float, log: bool, listed: Sequence[float]) -> Self:
        scaled: Callable[[float], float] = math.log10 if log else float

        def place(value: float) -> float:
            return MARGIN + (100 - 2 * MARGIN) * (scaled(value) - scaled(low)) / (scaled(high) - scaled(low))

        if listed:
            values = listed
        elif log:
            powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
            values = [times * 10.0**power for power in powers for times in (1, 3)]
        else:
            values = _round_numbers(low, high)
        inside = [value for value in values if low < value < high and place(value) < 100 - 100 / MOST_LABELS]
        ticks = [(place(value), f"{value:,g}") for value in (low, *inside)]
        return cls(place, [*_thinned(ticks), (place(high), f"{high:,g}")], ordered=True, binned=not listed)


def by_parameter(axis: Axis, values: Sequence[Any], parts: Mapping[str, Sequence[float]], spell: Spell) -> Scatter:
    """Each part's figures against the parameter's values. On a choice's chart, the first of each is the winner's."""
    across = _Parameter.of(axis)
    down = _Figures.around(figure for figures in parts.values() for figure in figures)
    series = []
    for index, (name, figures) in enumerate(parts.items()):
        aside = 0 if across.binned else SIDESTEP * (2 * index - len(parts) + 1)
        pairs = zip(values, figures, strict=True)
        dots = [(across.place(value) + aside, down.place(figure)) for value, figure in pairs]
        series.append(Series(name, _dots(dots), _medians(dots, across), _dots(dots[:1])))
    return Scatter(series, across.ticks, down.ticks(spell), f"M0 {down.place(0):.1f}H100")


def against_each_other(fitted: Sequence[float], held_out: Sequence[float], spell: Spell) -> Scatter:
    """Each try's held-out figure against its fitted one. The first is the winner."""
    across, down = _Figures.around(fitted, lines=4), _Figures.around(held_out)

    def sideways(place: float) -> float:
        return MARGIN + (100 - place) * (100 - 2 * MARGIN) / 100

    dots = [(sideways(across.place(x)), down.place(y)) for x, y in zip(fitted, held_out, strict=True)]
    ticks = [(sideways(place), label) for place, label in across.ticks(spell)]
    zero = f"M0 {down.place(0):.1f}H100M{sideways(across.place(0)):.1f} 0V100"
    return Scatter([Series("held-out", _dots(dots), winner=_dots(dots[:1]))], ticks, down.ticks(spell), zero)


def _round_numbers(low: float, high: float) -> list[float]:
    """A few, evenly spaced, from `low` to `high`."""
    figures = _Figures.around([high - low], lines=MOST_LABELS - 1)
    step = figures.axis.step / figures.scale
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _thinned(ticks: Sequence[AxisTick]) -> list[AxisTick]:
    """Without the labels that would run into the one before."""
    kept: list[AxisTick] = []
    for tick in ticks:
        if not kept or tick[0] - kept[-1][0] >= 100 / (MOST_LABELS + 1):
            kept.append(tick)
    return kept


def _drawable(dots: Iterable[Dot]) -> list[Dot]:
    return [dot for dot in dots if all(map(math.isfinite, dot))]


def _dots(dots: Iterable[Dot]) -> str:
    """Lines of no length, which the page draws with round ends, so that they stay round as the chart stretches."""
    return "".join(dict.fromkeys(f"M{x:.1f} {y:.1f}h0" for x, y in _drawable(dots)))


def _medians(dots: Iterable[Dot], across: _Parameter) -> str:
    groups = defaultdict[float, list[Dot]](list)
    for dot in _drawable(dots):
        groups[dot[0] * BINS // 100 if across.binned else dot[0]].append(dot)
    middles = [(fmean(x for x, _ in group), median(y for _, y in group)) for _, group in sorted(groups.items())]
    if across.ordered:
        return "".join(f"{'L' if index else 'M'}{x:.1f} {y:.1f}" for index, (x, y) in enumerate(middles))
    return "".join(f"M{x - 3:.1f} {y:.1f}h6" for x, y in middles)
