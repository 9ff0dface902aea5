"""Reads a token's price history, at the finest grain that the venue still has for each part of it.

A point is stamped with the start of its bucket, but its price may be of any moment in the bucket. So it counts as known
at the bucket's end, and belongs to the span that holds that time.
"""

from collections.abc import Iterator
from contextlib import aclosing
from typing import Annotated

import msgspec

from pm_engine.adapters.polymarket.data_api import DataApi, IndexPage
from pm_engine.adapters.polymarket.past.pages import pages

DAY = 86_400
LONGEST_WINDOW_SECONDS = 15 * DAY
POINTS_A_PAGE = 10_000
# Each grain in seconds, and how long the venue promises to keep it. It often keeps a few days more.
RETENTION = {60: 7 * DAY, 300: 60 * DAY, 1800: 90 * DAY, 10_800: 2**40}
MOST_OUTLINE_POINTS = 2100
MOST_EXTRA_SECONDS = 7 * DAY
MARGIN_SECONDS = 1800  # for the time that requests wait, and for a slow clock


class PricePoint(msgspec.Struct, frozen=True):
    timestamp: Annotated[int, msgspec.Meta(ge=0, le=2**40)]
    price: Annotated[float, msgspec.Meta(ge=0, le=1)]
    resolution_seconds: Annotated[int, msgspec.Meta(ge=0, le=2**40)]

    @property
    def known_at(self) -> int:
        return self.timestamp + self.resolution_seconds


async def read_prices(api: DataApi, token_id: str, start: int, end: int, now: int) -> list[PricePoint]:
    """The points that became known in the span, oldest first. It works back from the end, from fine to coarse."""
    points: list[PricePoint] = []
    until = end  # all from here on is read
    for grain, kept_seconds in RETENTION.items():
        promised = now - kept_seconds + grain + MARGIN_SECONDS
        found: list[PricePoint] = []
        for since, before in _windows(max(start, promised), until, LONGEST_WINDOW_SECONDS - grain):
            found += await _read_window(api, token_id, since, before, grain)
        # An empty reply proves nothing, as it is also what an expired grain gives.
        if found:
            until = max(start, promised)
        # The venue may serve nothing for a window that has partly expired, so those that it may still have are short.
        for since, before in _windows(max(start, promised - MOST_EXTRA_SECONDS), min(until, promised), DAY):
            if before != until or not (extra := await _read_window(api, token_id, since, before, grain)):
                break
            found += extra
            first = min(point.known_at for point in extra)
            until = since if first < since + grain else first
        points += found
    return sorted(points, key=lambda point: point.known_at)


async def read_outline(api: DataApi, token_id: str, start: int, end: int, now: int) -> list[tuple[int, float]]:
    """Times and prices for a chart, oldest first. They are all of one grain, so it takes one request for 15 days."""
    grains = [
        grain
        for grain, kept_seconds in RETENTION.items()
        if now - start < kept_seconds - MARGIN_SECONDS and end - start <= grain * MOST_OUTLINE_POINTS
    ]
    grain = min(grains, default=max(RETENTION))
    points: list[PricePoint] = []
    for since, before in _windows(start, end, LONGEST_WINDOW_SECONDS - grain):
        points += await _read_window(api, token_id, since, before, grain)
    return sorted((point.known_at, point.price) for point in points)


def count_points(start: int, end: int, now: int) -> int:
    """About how many points a span has, by the promised retention."""
    points = 0
    for grain, kept_seconds in RETENTION.items():
        since = min(max(start, now - kept_seconds), end)
        points += (end - since) // grain
        end = since
    return points


def _windows(start: int, end: int, seconds: int) -> Iterator[tuple[int, int]]:
    """The span in parts, the latest first."""
    for before in range(end, start, -seconds):
        yield max(start, before - seconds), before


async def _read_window(api: DataApi, token_id: str, since: int, before: int, grain: int) -> list[PricePoint]:
    """Buckets only. The venue ends a reply with the window's last tick, and then with the payout, if there is one."""
    query = {"token_id": token_id, "start": since - grain, "end": before, "bucket_seconds": grain}
    points = []
    async with aclosing(
        pages(api, "/v2/prices-history", IndexPage[PricePoint], query | {"limit": POINTS_A_PAGE})
    ) as walk:
        async for page in walk:
            points += [point for point in page if point.resolution_seconds and since <= point.known_at < before]
    return points
