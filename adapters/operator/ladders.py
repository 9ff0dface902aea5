"""An event's markets and quotes for the dashboard, with buckets in rising order."""

import math

from pm_engine.engine.records.health import Ladder
from pm_engine.engine.records.markets import Event, Market


def list_entry(event: Event) -> dict[str, object]:
    """What the page needs to search among events and their markets."""
    titles = [_title(market) for market in event.markets if market.active]
    return {"id": event.id, "title": event.title, "market_titles": titles}


def describe(ladder: Ladder) -> dict[str, object]:
    event = ladder.event
    markets = [market for market in event.markets if market.active]
    if all(market.bucket for market in markets):
        markets.sort(key=_lower_bound)
    rows = [
        {
            "id": market.id,
            "title": _title(market),
            "state": market.state,
            "token_ids": market.token_ids,
            "outcomes": market.outcome_names,
            "quotes": [ladder.quotes[token_id][:2] for token_id in market.token_ids],
            "payouts": market.payouts,
        }
        for market in markets
    ]
    return {"id": event.id, "title": event.title, "slug": event.slug, "markets": rows}


def _title(market: Market) -> str:
    return market.title or market.question


def _lower_bound(market: Market) -> float:
    return market.bucket.low if market.bucket and market.bucket.low is not None else -math.inf
