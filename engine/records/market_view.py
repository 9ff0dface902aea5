"""What a running engine knows of one market, for the dashboard."""

import attrs

from pm_engine.engine.records.markets import Event, Market


@attrs.frozen
class ListedMarket:
    event: Event
    market: Market
    followers: tuple[str, ...] = ()  # the strategies that are called for it
