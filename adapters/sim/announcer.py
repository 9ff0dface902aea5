"""Announces new and resolved markets on the market channel, subject to the fault rules."""

import math
from functools import partial

from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.faults.rules import catching
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import ONE, Frame, Json, timestamp, to_text

EVENT_FIELDS = ("id", "ticker", "slug", "title", "description")


class Announcer:
    def __init__(self, timeline: Timeline, faults: Faults) -> None:
        self._timeline = timeline
        self._faults = faults

    def new_market(self, listing: Listing, *, event_message: bool) -> None:
        row = listing.row
        event = listing.event
        fields = {
            "condition_id": listing.condition_id,
            "question": row["question"],
            "slug": row["slug"],
            "description": row["description"],
            "group_item_title": row.get("groupItemTitle", ""),
            "outcomes": [asset.outcome for asset in listing.assets],
            "clob_token_ids": [listing.yes, listing.no],
            "active": True,
            "game_start_time": row["gameStartTime"] if "sportsMarketType" in row else "",
            "order_price_min_tick_size": to_text(listing.market.tick),
            "fees_enabled": row["feesEnabled"],
            "tags": [tag["slug"] for tag in event["tags"]],
            "event_message": {name: event[name] for name in EVENT_FIELDS} if event_message else None,
        }
        self._send("new_market", listing, fields)

    def market_resolved(self, listing: Listing) -> None:
        winner = next((asset for asset in listing.assets if asset.payout == ONE), None)
        fields = {
            "winning_asset_id": winner and winner.id,
            "winning_outcome": winner and winner.outcome,
            "tags": [tag.get("label") for tag in listing.event["tags"]],
            "event_message": None,
        }
        self._send("market_resolved", listing, fields)

    def _send(self, event_type: str, listing: Listing, fields: Json) -> None:
        message = {
            "id": listing.row["id"],
            "market": listing.condition_id,
            "assets_ids": [listing.yes, listing.no],
            **fields,
            "timestamp": timestamp(self._timeline.now),
            "event_type": event_type,
        }
        rules = catching(self._faults.announcement_rules, message)
        frames: list[Frame] = [message] * math.prod(rule.copies for rule in rules)
        self._timeline.now_or_after(sum(rule.seconds for rule in rules), partial(self._timeline.publish, frames))
