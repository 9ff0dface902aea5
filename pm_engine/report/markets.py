"""Chooses the markets to draw, and gathers what their pictures need from the store and the history."""

import math
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import attrs

from pm_engine.adapters.store import activity
from pm_engine.adapters.store.activity import Activity
from pm_engine.adapters.store.lineage import LineageReader
from pm_engine.engine.errors import CorruptHistoryError, RefusedError
from pm_engine.formatting.times import text_of
from pm_engine.report.chart import TimeAxis
from pm_engine.report.marks import Marker, main_token
from pm_engine.report.picture import Picture, active_span, draw_market
from pm_engine.report.prices import Prices, frames_between, read_prices

MARKETS_AT_EACH_END = 3
NAMES_SHOWN = 5
MOST_FRAMES_UNASKED = 5_000_000  # of a recording. Each million takes a few seconds to search


@attrs.frozen
class Pictures:
    pictures: list[Picture]
    trouble: str = ""  # why the history was not read


def draw_notable(connection: sqlite3.Connection, run: TimeAxis, history: Path | None, *, backtest: bool) -> Pictures:
    """The report's pictures. A backtest's history is read however long it is, as it took far longer to play."""
    activities = activity.read_activities(connection, _notable_markets(connection))
    spans = [active_span(each, run) for each in activities]
    return _draw(connection, activities, spans, history, math.inf if backtest else MOST_FRAMES_UNASKED)


def draw_named(
    connection: sqlite3.Connection, name: str, run: TimeAxis, history: Path | None, start: float, end: float
) -> Pictures:
    """One market's picture. If both ends of the range are open, it covers the time in which something was done."""
    if start >= end:
        raise RefusedError("the start must be before the end.")
    if start >= run.end or end <= run.start:
        raise RefusedError(f"the run has nothing in that range. It covers {text_of(run.start)} to {text_of(run.end)}.")
    (own,) = activity.read_activities(connection, [_market_named(connection, name)], start, end)
    if math.isinf(start) and math.isinf(end):
        return _draw(connection, [own], [active_span(own, run)], history)
    return _draw(connection, [own], [TimeAxis(max(start, run.start), min(end, run.end))], history)


def _notable_markets(connection: sqlite3.Connection) -> list[str]:
    """Those with the best profits and the worst. If none was traded, the latest that had an order or a forecast."""
    profits = activity.profit_by_market(connection)
    ranked = sorted(profits, key=lambda market_id: (-profits[market_id], market_id))
    if not ranked:
        return activity.latest_with_orders_or_forecasts(connection, 2 * MARKETS_AT_EACH_END)
    return list(dict.fromkeys([*ranked[:MARKETS_AT_EACH_END], *ranked[-MARKETS_AT_EACH_END:]]))


def _market_named(connection: sqlite3.Connection, name: str) -> str:
    """The id of the one market that a slug, an id, a token, a link or some words of its question mean."""
    found = LineageReader(connection).markets_named(name.strip()) if name.strip() else []
    if not found:
        raise RefusedError(f"no market of this run matches {name!r}. Give its slug, its id, or words of its question.")
    if len(found) > 1:
        names = [market["slug"] or market["question"] for market in found]
        if len(set(names)) < len(names):
            names = [market["id"] for market in found]
        raise RefusedError(
            f"several markets match {name!r}. Name one, such as {', '.join(map(repr, names[:NAMES_SHOWN]))}."
        )
    return str(found[0]["id"])


def _draw(
    connection: sqlite3.Connection,
    activities: Sequence[Activity],
    spans: Sequence[TimeAxis],
    history: Path | None,
    most_frames: float = math.inf,
) -> Pictures:
    """Prices come from `history`, or else from the one that a backtest played."""
    token_ids = [main_token(each) for each in activities]
    prices: dict[str, Prices] = {}
    trouble = ""
    played, rules = activity.history_played(connection)
    if (history := history or played) and activities:
        start, end = min(span.start for span in spans), max(span.end for span in spans)
        try:
            if frames_between(history, start, end) > most_frames:
                trouble = "The recording is too long to read for every report. With --market, it is read."
            else:
                prices = read_prices(history, rules, token_ids, start, end)
        except (CorruptHistoryError, RefusedError) as error:  # the store's own figures are still worth having
            trouble = f"The history could not be read: {error}"
    pictures = []
    for each, token_id, span in zip(activities, token_ids, spans, strict=True):
        own = prices.get(token_id)
        quotes = own.quotes if own and any(bid or ask for _, bid, ask in own.quotes) else []
        marker = Marker(attrs.evolve(each, names={token_id: own.name} | each.names) if own else each, token_id)
        seen = [] if quotes else activity.prices_seen(connection, each.market_id)
        pictures.append(draw_market(marker, span, quotes, seen))
    return Pictures(pictures, trouble)
