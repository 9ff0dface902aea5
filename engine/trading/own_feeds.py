"""Looks at the feeds that the engine needs whatever strategies declare: books, our orders, and trades for stops."""

from pm_engine.engine.records.health import Feed, Outage
from pm_engine.engine.trading.state import TradingState

MARKET_TEXT = "Some books have had no market socket for {}. Nothing is bought in them, and their stops rely on REST."
USER_TEXT = (
    "Our orders have been in doubt for {}: the socket that reports them is down, or the venue's API cannot be read. "
    "Nothing is bought meanwhile."
)
RTDS_TEXT = (
    "The venue's feed of all trades (RTDS) has been silent for {}. Stops still work, on the market feed's trades alone."
)


def check_feeds(state: TradingState, now: float, *, has_rtds: bool) -> None:
    for feed, since, text in (
        (Feed.MARKET, state.shard.status().counters.outage_since, MARKET_TEXT),
        (Feed.USER, now if now > state.gate.account_known_until else None, USER_TEXT),
        (Feed.RTDS, now if has_rtds and state.shard.has_stops and not state.rtds_up else None, RTDS_TEXT),
    ):
        state.outages.note(feed, [] if since is None else [Outage(seconds=now - since, text=text)], now)


def note_rtds(state: TradingState, *, up: bool) -> None:
    """Losing it is a gap in the evidence only while a stop could have used its trades."""
    if state.rtds_up and not up and state.shard.has_stops:
        state.evidence_gaps[Feed.RTDS] += 1
    state.rtds_up = up
