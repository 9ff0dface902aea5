"""Records the state of each discovered market, for `status` and `explain`."""

from collections.abc import Iterator

from pm_engine.engine.records.markets import Event, Market, SeenMarket


def seen_markets(before: Event | None, event: Event, shown_to: str, now: float) -> Iterator[SeenMarket]:
    """A record for each market of the event that is new, or whose state has changed since `before`."""
    known = {market.id: market.state for market in before.markets} if before else {}
    for market in event.markets:
        if market.state != known.get(market.id):
            yield seen_market(event.id, market, shown_to, now)


def seen_market(event_id: str, market: Market, shown_to: str, now: float) -> SeenMarket:
    names = market.id, event_id, market.slug, market.question, *market.token_ids
    payout = market.payouts[0] if market.payouts else None
    return SeenMarket(*names, market.state, shown_to, now, payout, *market.outcome_names)
