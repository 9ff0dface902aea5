"""`/v2/prices-history`: a token's midpoint over time.

The venue observes a price once a minute, and keeps aggregates of several widths, each for its own time. An aggregate
bears the time at which its bucket *starts*. Here its price is the bucket's last, which is the worst case for a client
that takes it to be known at that time.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate

import attrs

from pm_engine.adapters.sim.clob.listing import Asset, Listing
from pm_engine.adapters.sim.data_api.query import SortKey, invalid, page_after
from pm_engine.adapters.sim.market import OBSERVED_AT_SECOND
from pm_engine.adapters.sim.past.markets import Past, PastMarket
from pm_engine.adapters.sim.rest import Request
from pm_engine.adapters.sim.wire import ONE, Json

MINUTE = 60
DAY = 86400
LONGEST_WINDOW = 15 * DAY
PAGE_ROWS = 10_000
MOST_DEFAULT_POINTS = 2500
LONGEST_WINDOW_BY_MINUTE = DAY // 2  # unless `bucket_seconds` asks
KEPT_SECONDS = {60: 7 * DAY, 300: 60 * DAY, 1800: 90 * DAY, 10_800: math.inf, 43_200: math.inf}  # by grain

# For each interval: its span, its default bucket, and its least.
INTERVALS = {
    "1h": (3600, 60, 60),
    "6h": (6 * 3600, 60, 60),
    "1d": (DAY, 60, 60),
    "1w": (7 * DAY, 300, 300),
    "1m": (30 * DAY, 1800, 600),
    "max": (math.inf, 43_200, 600),
    "all": (math.inf, 43_200, 600),
}


class TradedMarket:
    """A market of the exchange, read as one of the past is. Its history begins with its first quote."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self._times = listing.market.midpoint_times
        self.listed_at = self._times[0] if self._times else math.inf
        self.closes_at = self._times[-1] if self._times and listing.market.closed else math.inf

    def price_at(self, at: float) -> int:
        return self.listing.market.midpoints[bisect_right(self._times, at) - 1]


@attrs.frozen
class Series:
    """One token's observations, as of `now`."""

    market: PastMarket | TradedMarket
    outcome: int
    now: float

    def points(self, start: float, end: float, bucket: int) -> list[Json]:
        """The aggregates, then the last observation if it is still kept, and then the payout if there is one."""
        start = max(start, self.now - _kept_seconds(bucket))
        if (last := self._observed_before(end)) is None or last < start:
            return []
        first_bucket = int(max(start, self.market.listed_at)) // bucket * bucket
        points = [point for at in range(first_bucket, last + 1, bucket) if (point := self._aggregate(at, bucket))]
        next_bucket = points[-1]["timestamp"] + bucket
        if self.now - last <= KEPT_SECONDS[MINUTE]:
            points.append(_point(last, self._price(last), 0))
        if payouts := self.market.listing.payouts:  # however long after `end` the market resolved
            points.append(_point(min(next_bucket, end), payouts[self.outcome], 0))
        return points

    def as_of(self, at: int) -> list[Json]:
        """The last observation by then, or if that has expired, the finest aggregate that holds it."""
        if (last := self._observed_before(at + 1)) is None:
            return []
        grain = _finest_grain(self.now - last)
        point = _point(last, self._price(last), 0) if grain == MINUTE else self._aggregate(last // grain * grain, grain)
        return [point] if point else []

    def _aggregate(self, at: int, bucket: int) -> Json | None:
        last = self._observed_before(at + bucket)
        return None if last is None else _point(at, self._price(last), bucket)

    def _observed_before(self, end: float) -> int | None:
        end = min(end, self.market.closes_at, self.now)
        at = (math.ceil(end) - 1 - OBSERVED_AT_SECOND) // MINUTE * MINUTE + OBSERVED_AT_SECOND
        return at if at >= self.market.listed_at else None

    def _price(self, at: int) -> int:
        return self.market.listing.assets[self.outcome].token.price(self.market.price_at(at))


def price_history_reply(
    past: Past, assets: Mapping[str, Asset], request: Request, now: float, most_rows: int | None
) -> Json:
    """A token that is not known has an empty series."""
    if not (token_id := request.parameter("token_id")):
        raise invalid("required query param 'token_id' not provided", "token_id")
    if sum(name in request.query for name in ("interval", "start", "as_of")) != 1:
        raise invalid("provide exactly one of 'interval', 'start' or 'as_of'", "interval")
    if "end" in request.query and "start" not in request.query:
        raise invalid("'end' requires 'start'", "end")
    market = past.by_token.get(token_id) or (TradedMarket(assets[token_id].listing) if token_id in assets else None)
    series = market and Series(market, int(token_id == market.listing.no), now)
    if "as_of" in request.query:
        if "bucket_seconds" in request.query:
            raise invalid("'as_of' takes no 'bucket_seconds'", "bucket_seconds")
        at = _time(request, "as_of")
        points = series.as_of(at) if series else []
    else:
        window = _interval(request, now) if "interval" in request.query else _window(request, now)
        points = series.points(*window) if series else []
    return page_after(request, _keyed(points), PAGE_ROWS, PAGE_ROWS, most_rows)


def _keyed(points: list[Json]) -> list[tuple[SortKey, Json]]:
    """The last aggregate, the last observation and the payout can share a time, so their order is in the key too."""
    exact_so_far = accumulate(int(not point["resolution_seconds"]) for point in points)
    return [((point["timestamp"], count), point) for count, point in zip(exact_so_far, points, strict=True)]


def _interval(request: Request, now: float) -> tuple[float, float, int]:
    if (name := request.parameter("interval")) not in INTERVALS:
        raise invalid(f"interval must be one of {', '.join(INTERVALS)}", "interval")
    span, default, least = INTERVALS[name]
    bucket = _bucket(request, default, least)
    if span == math.inf and _kept_seconds(bucket) < math.inf:
        span = 30 * DAY
    return now - span, math.inf, bucket


def _window(request: Request, now: float) -> tuple[float, float, int]:
    start = _time(request, "start")
    end = _time(request, "end") if "end" in request.query else math.inf
    span = (now if end == math.inf else end) - start
    if not 0 <= span <= LONGEST_WINDOW:
        raise invalid("a window must not end before its start, or span more than 15 days", "start")
    suitable = (
        grain
        for grain in KEPT_SECONDS
        if grain >= _finest_grain(now - start)
        and span / grain < MOST_DEFAULT_POINTS
        and (grain > MINUTE or span <= LONGEST_WINDOW_BY_MINUTE)
    )
    return start, end, _bucket(request, next(suitable), MINUTE)


def _bucket(request: Request, default: int, least: int) -> int:
    if not least <= (bucket := request.number("bucket_seconds", default)) <= DAY:
        raise invalid(f"bucket_seconds must be from {least} to {DAY}", "bucket_seconds")
    return bucket


def _time(request: Request, name: str) -> int:
    if not 0 < (seconds := request.number(name, 0)) < 10**11:
        raise invalid(f"{name} must be a positive time in epoch seconds", name)
    return seconds


def _kept_seconds(bucket: int) -> float:
    """How far back a bucket of this width can be filled, from the grains that are no wider."""
    return max(seconds for grain, seconds in KEPT_SECONDS.items() if grain <= bucket)


def _finest_grain(age: float) -> int:
    return next(grain for grain, seconds in KEPT_SECONDS.items() if age <= seconds)


def _point(at: float, price: int, resolution_seconds: int) -> Json:
    return {"timestamp": int(at), "price": price / ONE, "resolution_seconds": resolution_seconds}
