"""Questions about a recorded or imported history, from Python. See docs/queries.md."""

import math
import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from functools import partial
from itertools import chain, islice
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from pm_engine.adapters.history.queries import paging, survey
from pm_engine.adapters.history.queries.coverage import Coverage, Span, coverage
from pm_engine.adapters.history.queries.names import NamedOutcome, find_outcome, find_outcomes
from pm_engine.adapters.history.queries.paging import BadQueryError, Keyed, Page, RowT_co, Scan
from pm_engine.adapters.history.queries.rows import (
    BookLevel,
    Candle,
    Gap,
    MarketSeen,
    OutcomeName,
    Quote,
    Trade,
    columns_of,
    time_of_micros,
)
from pm_engine.adapters.history.queries.series import Series
from pm_engine.adapters.history.stretches import stretches
from pm_engine.adapters.history.tape import Tape, tapes_in
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.engine.amounts import MICRO, ceil_to, micros
from pm_engine.engine.errors import CorruptHistoryError, RefusedError
from pm_engine.formatting.times import seconds_of, text_of
from pm_engine.research.extra import require
from pm_engine.research.frames import Frame, frame_of

__all__ = [
    "BadQueryError", "BookLevel", "Candle", "CorruptHistoryError", "Coverage", "Gap", "History", "MarketSeen",
    "OutcomeName", "Page", "Query", "Quote", "RefusedError", "Span", "Trade",
]  # fmt: skip

FOREVER_MICROS = 2**62
LONGEST_PERIOD_SECONDS = 366 * 86_400
MOST_TIMES = 1_000_000  # at which books or midpoints are asked for
MOST_MIDPOINTS = 100_000_000

Time: TypeAlias = date | str | None
Names: TypeAlias = str | Iterable[str] | None
Rows: TypeAlias = Callable[[Series, int, int], Keyed[tuple[NamedOutcome, Any]]]


@attrs.frozen
class Query(paging.Query[RowT_co]):
    """The rows of a query. Iterate over them, take a page at a time, or take them all as a frame."""

    _shape: type = attrs.field(kw_only=True)
    _of_several: bool = attrs.field(kw_only=True)  # each row is then a pair of an OutcomeName and a `_shape`

    def frame(self) -> Frame:
        """A pandas frame. That of several outcomes also has the columns of `OutcomeName`, after `at`."""
        columns = columns_of(self._shape)
        rows: Iterable[Any] = self
        if not self._of_several:
            return frame_of(columns, rows)
        columns = {"at": datetime} | columns_of(OutcomeName) | columns
        return frame_of(columns, ((row[0], *name, *row[1:]) for name, row in rows))

    def __repr__(self) -> str:
        return f"<Query for {self._shape.__name__} rows: iterate over it, or call .frame()>"


class History:
    """A folder of tapes, which is only ever read.

    In a query, `name` is a token id, or a market's slug or id, and `outcome` chooses between a market's two. A list of
    names, in which an event's slug stands for all its markets, is answered in one pass, and None means every market.
    The range holds `start` but not `end`, and None leaves that side open.
    """

    def __init__(self, folder: str | os.PathLike[str] = "history") -> None:
        self.folder: Path = Path(folder)  # where the tapes are
        if not os.path.isdir(self.folder):  # noqa: PTH112  # Path's own can raise
            raise BadQueryError(f"There is no history at {self.folder}. `pm-engine record` or `import` makes one.")

    def __fspath__(self) -> str:
        """So that it can be given wherever a history's folder is."""
        return str(self.folder)

    def coverage(self) -> Coverage:
        """The periods that the history covers. This reads only each tape's label, so it is quick."""
        return coverage(tapes_in(self.folder))

    def markets(self) -> list[MarketSeen]:
        """Every market in the history. This reads every tape."""
        return survey.markets(tapes_in(self.folder), read_frames)

    def gaps(self) -> list[Gap]:
        """The gaps between tapes and inside them. This reads every tape."""
        return survey.gaps(tapes_in(self.folder), read_frames)

    def trades(
        self, name: Names = None, start: Time = None, end: Time = None, *, outcome: str | None = None
    ) -> Query[Any]:
        """The trades, as `Trade` rows in the order of the venue's time."""
        return self._query("trades", Trade, Series.trades, name, outcome, *_range(start, end))

    def quotes(
        self, name: Names = None, start: Time = None, end: Time = None, *, outcome: str | None = None
    ) -> Query[Any]:
        """Each change of the best prices or their sizes, as `Quote` rows."""
        return self._query("quotes", Quote, Series.quotes, name, outcome, *_range(start, end))

    def candles(
        self, name: Names = None, start: Time = None, end: Time = None, *, every: int = 60, outcome: str | None = None
    ) -> Query[Any]:
        """The trades as `Candle` rows, each `every` seconds long. A period with no trade and no price has none."""
        rows = partial(Series.candles, every=_period(every, "A candle lasts"))
        return self._query(f"candles {every}", Candle, rows, name, outcome, *_range(start, end))

    def books(
        self, name: Names, at: Time | Iterable[Time], *, depth: int | None = None, outcome: str | None = None
    ) -> Query[Any]:
        """Every level of the books as they stood at one time or at several, or only the best `depth` of each side."""
        if depth is not None and (not isinstance(depth, Integral) or depth < 1):
            raise BadQueryError(f"The depth is a whole number of levels, from 1, not {depth!r}.")
        given = list(islice(at, MOST_TIMES + 1)) if isinstance(at, Iterable) and not isinstance(at, str) else [at]
        if not 1 <= len(given) <= MOST_TIMES or any(time is None for time in given):
            raise BadQueryError(f"Give a time, or a list of 1 to {MOST_TIMES:,} times.")
        times = sorted({_edge(time, "The time", 0) for time in given})
        spans = [(micros(span.start.timestamp()), micros(span.end.timestamp())) for span in self.coverage().spans]
        if not any(bisect_left(times, start) < bisect_right(times, end) for start, end in spans):
            which = text_of(times[0] / MICRO) if len(times) == 1 else "any of those times"
            raise BadQueryError(f"The history does not cover {which}. Its coverage() tells what it does.")

        def rows(series: Series, since: int, stop: int) -> Keyed[tuple[NamedOutcome, BookLevel]]:
            return series.levels(times[bisect_left(times, since) :], depth)

        return self._query(
            f"books {depth} {hash(tuple(times))}", BookLevel, rows, name, outcome, times[0], times[-1] + 1
        )

    def midpoints(
        self, name: Names = None, start: Time = None, end: Time = None, *, every: int = 60, outcome: str | None = None
    ) -> Frame:
        """A pandas frame with a column for each outcome, and a row for each multiple of `every` that is covered.

        A midpoint is NaN unless the book is trusted then, and has a bid and an ask. Of prices or trades alone, it is
        the latest price.
        """
        first, stop = _range(start, end)
        step, tapes = _period(every, "Midpoints are apart by"), tapes_in(self.folder)
        named = find_outcomes(_listed(name), outcome, tapes)
        spans = ((max(micros(each.start), first), min(micros(each.end) + 1, stop)) for each in stretches(tapes))
        grids = [range(ceil_to(since, step), until, step) for since, until in spans]
        if (count := sum(map(len, grids))) > MOST_TIMES or count * len(named) > MOST_MIDPOINTS:
            raise BadQueryError(
                f"That is {count:,} times for {len(named):,} outcomes, and the most is {MOST_TIMES:,} times and "
                f"{MOST_MIDPOINTS:,} midpoints. Raise `every`, or ask for less."
            )
        times, places = list(chain(*grids)), {each: place for place, each in enumerate(named)}
        table = require("numpy").full((count, len(named)), math.nan)
        for row, found in zip(table, Series(tapes, read_frames, list(named)).midpoints(times), strict=True):
            for each, midpoint in found.items():
                row[places[each]] = midpoint
        index = frame_of({"at": datetime}, ([time_of_micros(at)] for at in times))["at"]
        return require("pandas").DataFrame(table, index, _headings(list(named.values())), copy=False)

    def _query(
        self, kind: str, shape: type, rows: Rows, name: Names, outcome: str | None, first: int, stop: int
    ) -> Query[Any]:
        of_several = name is None or (isinstance(name, Iterable) and not isinstance(name, str))
        names = _listed(name)

        def scan_from(reached: int | None) -> Scan[Any]:
            since = first if reached is None else max(first, reached)
            tapes = tapes_in(self.folder)
            if of_several:
                named = find_outcomes(names, outcome, tapes)
                found = list(named)
            else:
                found = [find_outcome(str(name), outcome, *_split(tapes, since, stop), sure=reached is not None)]
            keyed = rows(Series(tapes, read_frames, found), since, stop)
            return Scan(
                f"{kind} {' '.join(each.token_id for each in found)} {first} {stop}",
                ((key, (named[each], row) if of_several else row) for key, (each, row) in keyed),
            )

        return Query(scan_from, shape=shape, of_several=of_several)


def _listed(name: Names) -> list[str] | None:
    if name is None:
        return None
    return list(map(str, name)) if isinstance(name, Iterable) and not isinstance(name, str) else [str(name)]


def _headings(names: Sequence[OutcomeName]) -> list[str]:
    """Each market's slug, with the outcome where both are given, or the token where two markets share a slug."""
    spellings = ([each.market for each in names], [f"{each.market} {each.outcome}" for each in names])
    return next((each for each in spellings if len(set(each)) == len(names)), [each.token_id for each in names])


def _period(every: int, words: str) -> int:
    if not isinstance(every, Integral) or not 1 <= every <= LONGEST_PERIOD_SECONDS:
        raise BadQueryError(f"{words} 1 to {LONGEST_PERIOD_SECONDS:,} whole seconds, not {every!r}.")
    return int(every) * MICRO


def _range(start: Time, end: Time) -> tuple[int, int]:
    first = _edge(start, "The start", -FOREVER_MICROS)
    stop = _edge(end, "The end", FOREVER_MICROS)
    if first >= stop:
        raise BadQueryError("The range is empty. Its end must come after its start.")
    return first, stop


def _edge(time: Time, name: str, default: int) -> int:
    if time is None:
        return default
    try:
        return micros(seconds_of(time, name))
    except RefusedError as error:
        raise BadQueryError(str(error)) from None


def _split(tapes: list[Tape], start: int, end: int) -> tuple[list[Tape], list[Tape]]:
    """The tapes that touch a range, and the others, nearest first."""
    touching = {tape: None for tape in tapes if micros(tape.end) >= start and micros(tape.label.start) < end}
    others = sorted((tape for tape in tapes if tape not in touching), key=lambda tape: abs(micros(tape.end) - start))
    return list(touching), others
