"""Turns the universe's filters on end, volume and liquidity into bounds that Gamma can apply.

The filters judge an event by its markets, while Gamma's bounds judge the event's own fields. The two can differ: the
markets of one event may end months apart, and a new event has no figures of its own yet. So the bounds are loose, and
`may_be_hidden` names the events that they could still wrongly leave out.
"""

import math
from datetime import UTC, datetime

import attrs

from pm_engine.adapters.polymarket.row_details import RowDetails, time_or_none
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.universe import UniverseFilter

SLACK_SECONDS = 60  # for the time that a pass takes
FIGURE_MARGIN = 0.5  # an event's own figures are computed at other moments than those of its markets


def is_windows(universe: UniverseFilter) -> bool:
    """Whether it holds only up/down windows. Each has one market and ends with it, so bounds on dates hide none."""
    return bool(universe.series) and all("-up-or-down-" in name for name in universe.series)


def gamma_bounds(universe: UniverseFilter, now: float) -> dict[str, str]:
    """Windows get dates alone, as most are too new to have figures of their own."""
    bounds = {}
    if math.isfinite(universe.min_seconds_to_end):
        bounds["end_date_min"] = gamma_date(now + universe.min_seconds_to_end)
    if math.isfinite(universe.max_seconds_to_end):
        bounds["end_date_max"] = gamma_date(now + universe.max_seconds_to_end + SLACK_SECONDS)
    if universe.min_volume_24h and not is_windows(universe):
        bounds["volume_min"] = f"{universe.min_volume_24h * FIGURE_MARGIN:f}"  # of all time, which holds the last day
    if universe.min_liquidity and not is_windows(universe):
        bounds["liquidity_min"] = f"{universe.min_liquidity * FIGURE_MARGIN:f}"
    return bounds


def may_be_hidden(universe: UniverseFilter, event: Event, now: float, seconds: float) -> bool:
    """Whether the event passes the filters at some time in the next `seconds`, and yet may fail Gamma's bounds."""
    widened = attrs.evolve(universe, max_seconds_to_end=universe.max_seconds_to_end + seconds)
    if not widened.passes_figures(event, now):
        return False
    row = RowDetails(event.raw_json.encode())
    dated = math.isfinite(universe.min_seconds_to_end) or math.isfinite(universe.max_seconds_to_end)
    own_end = time_or_none(row.get("endDate"))
    return (
        (dated and (own_end is None or any(market.ends_at != own_end for market in event.markets)))
        or row.figure("volume") < universe.min_volume_24h * FIGURE_MARGIN
        or row.figure("liquidity") < universe.min_liquidity * FIGURE_MARGIN
    )


def gamma_date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
