"""Keeps since when each feed has been down, for the health snapshot, and alerts of one that stays down.

The core sees the outages of its own feeds. Those of the feeds that strategies declare are reported by their tasks.
"""

from collections.abc import Sequence

from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.health import Feed, Outage, feed_of
from pm_engine.engine.trading.state import TradingState

FEED_ALERT_SECONDS = 60  # one that comes back sooner is only a line in the log
MARKET_TEXT = "Some books have had no market socket for {}. Nothing is bought in them, and their stops rely on REST."
USER_TEXT = "Our orders have been in doubt for {}: the user socket is down, or REST cannot be read. Entries wait."
RTDS_TEXT = "RTDS has been silent for {}. Stops go by the market channel's trades alone."


def check_feeds(state: TradingState, now: float, *, has_rtds: bool) -> None:
    """Look at the engine's own feeds."""
    for feed, since, text in (
        (Feed.MARKET, state.shard.status().counters.outage_since, MARKET_TEXT),
        (Feed.USER, now if now > state.gate.account_known_until else None, USER_TEXT),
        (Feed.RTDS, now if has_rtds and state.shard.has_stops and not state.rtds_up else None, RTDS_TEXT),
    ):
        note_outages(state, feed, [] if since is None else [Outage(seconds=now - since, text=text)], now)


def note_outages(state: TradingState, feed: Feed, outages: Sequence[Outage], now: float) -> None:
    """These are all of the feed's outages. One that is already known keeps its start."""
    down = state.feeds_down
    by_name = {f"{feed} {outage.part}".rstrip(): outage for outage in outages}
    for name in [name for name in down if feed_of(name) is feed and name not in by_name]:
        del down[name]
    for name, outage in by_name.items():
        seconds = now - down.setdefault(name, now - outage.seconds)
        if outage.text and seconds >= FEED_ALERT_SECONDS:
            text = outage.text.replace("{}", f"{seconds // 60:.0f} min", 1)
            state.journal.alert(Alert(AlertCode.FEED_DOWN, text, now, subject=name))
