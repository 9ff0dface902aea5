"""Which events a download is of."""

from collections.abc import Callable, Sequence

import attrs

from pm_engine.adapters.polymarket.past.listings import Listings, PastEvent
from pm_engine.download.spans import Span
from pm_engine.engine.records.universe import UniverseFilter


@attrs.frozen
class Selection:
    """The events that pass a filter on names, or those with some slugs."""

    universe: UniverseFilter
    slugs: Sequence[str] = ()  # whole ones, or else parts

    def __str__(self) -> str:
        universe = self.universe
        names = {"the tag": universe.tags, "the series": universe.series, "the slug": self.slugs or universe.slug_parts}
        return " and ".join(f"{kind} {' or '.join(own)}" for kind, own in names.items() if own) or "the venue"

    async def events(self, listings: Listings, period: Span, say: Callable[[str], None]) -> list[PastEvent]:
        """Those that were open at some time in the period, the earliest first."""
        found = set() if self.slugs else await listings.during(self.universe, *period)
        parts = []
        for slug in self.slugs:
            found |= (named := await listings.with_slug(slug))
            if not named:
                parts.append(slug)
        if parts:
            say(
                f"No event or market has the whole slug {' or '.join(parts)}, so every listing is searched for it. "
                "With --tag or --series that is far quicker."
            )
            found |= await listings.during(UniverseFilter(slug_parts=tuple(parts)), *period)
        events = [event for event_id in found if (event := listings.events[event_id]).markets_during(*period)]
        return sorted(events, key=lambda event: (min(market.opened_at for market in event.markets), event.id))
