"""The filters of `[universe]`."""

import math

import attrs

from pm_engine.engine.records.markets import Event, matches


@attrs.frozen(kw_only=True)
class UniverseFilter:
    """Which events make up the universe. By default, all do."""

    tags: tuple[str, ...] = ()
    slug_parts: tuple[str, ...] = ()
    series: tuple[str, ...] = ()  # slugs or ids
    min_seconds_to_end: float = -math.inf
    max_seconds_to_end: float = math.inf
    min_volume_24h: float = 0
    min_liquidity: float = 0

    @property
    def has_figures(self) -> bool:
        """Whether it has any filter that an event can come to pass, or cease to."""
        return attrs.evolve(self, tags=(), slug_parts=(), series=()) != UniverseFilter()

    def passes_names(self, event: Event) -> bool:
        """Whether the event passes the filters on its tags, slugs and series, which do not change."""
        in_series = not self.series or not {*event.series, *event.series_ids}.isdisjoint(self.series)
        return in_series and matches(event, self.tags, self.slug_parts)

    def passes_figures(self, event: Event, now: float) -> bool:
        """Whether it passes the filters on its end, volume and liquidity. One market that ends in range is enough."""
        if self.min_volume_24h and event.volume_24h < self.min_volume_24h:
            return False
        if self.min_liquidity and event.liquidity < self.min_liquidity:
            return False
        if (self.min_seconds_to_end, self.max_seconds_to_end) == (-math.inf, math.inf):
            return True
        left = (market.ends_at.timestamp() - now if market.ends_at else math.inf for market in event.markets)
        return any(self.min_seconds_to_end <= seconds <= self.max_seconds_to_end for seconds in left)

    def next_change(self, event: Event, since: float) -> float:
        """The first time from `since` on at which one of the event's markets comes into range, or leaves it."""
        bounds = [bound for bound in (self.min_seconds_to_end, self.max_seconds_to_end) if math.isfinite(bound)]
        times = (market.ends_at.timestamp() - bound for bound in bounds for market in event.markets if market.ends_at)
        return min((time for time in times if time >= since), default=math.inf)
