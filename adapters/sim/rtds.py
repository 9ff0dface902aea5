"""RTDS, the venue-wide socket. Its `activity` topic has all fills in `trades`, and takers' in `orders_matched`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import msgspec

from pm_engine.adapters.sim.activity import FillSubscriber, PublicFill
from pm_engine.adapters.sim.chain.evm import checksummed
from pm_engine.adapters.sim.clob.records import OUTSIDER
from pm_engine.adapters.sim.gamma import outcomes_of
from pm_engine.adapters.sim.rest import decode
from pm_engine.adapters.sim.wire import Frame, Json, encode, messages_in
from pm_engine.adapters.sim.world import World

ACTIVITY_TYPES = ("trades", "orders_matched")
FILTER_FIELDS = {"event_slug": "eventSlug", "market_slug": "slug"}  # each with the payload's field that it matches
ROWS_PER_EMPTY_FRAME = 50


class Print(msgspec.Struct):
    market: str
    asset_id: str
    side: str
    price: float
    size: float
    timestamp: int
    transaction_hash: str = ""


class Subscription(msgspec.Struct, frozen=True):
    topic: str
    type: str
    filters: str = ""  # JSON inside a string

    def passes(self, payload: Json) -> bool:
        """Any other filter, such as one for a wallet, is accepted and passes nothing."""
        if not self.filters:
            return True
        if (wanted := decode(self.filters, Json)) is None:
            return False
        return all(name in FILTER_FIELDS and payload[FILTER_FIELDS[name]] == wanted[name] for name in wanted)


class Request(msgspec.Struct):
    action: Literal["subscribe", "unsubscribe"]
    subscriptions: list[Subscription]

    @property
    def activity(self) -> set[Subscription]:
        """Its subscriptions to `activity`, with the type `*` spelt out."""
        return {
            Subscription(each.topic, kind, each.filters)
            for each in self.subscriptions
            for kind in ACTIVITY_TYPES
            if each.topic == "activity" and each.type in (kind, "*")
        }


class RtdsConnection(FillSubscriber):
    channel = "rtds"

    def __init__(self, world: World) -> None:
        super().__init__()
        self._world = world
        self._subscriptions: set[Subscription] = set()
        self._rows_sent = 0

    def offer(self, frames: list[Frame]) -> None:
        """Report the prints of replayed markets, of which only the taker's side is known."""
        for each in _prints_in(frames):
            if each.asset_id not in self._world.backend.exchange.assets:
                terms = each.side, each.price, each.size, each.timestamp, each.transaction_hash
                self.offer_fill(PublicFill(OUTSIDER, each.asset_id, each.market, *terms, as_taker=True))

    def offer_fill(self, fill: PublicFill) -> None:
        if not self._subscriptions:
            return
        payload = self._payload(fill)
        kinds = {each.type for each in self._subscriptions if each.passes(payload)}
        for kind in ACTIVITY_TYPES:
            if kind in kinds and (fill.as_taker or kind == "trades"):
                self.send(encode({"topic": "activity", "type": kind, "timestamp": fill.timestamp, "payload": payload}))
                self._rows_sent += 1
                if self._rows_sent % ROWS_PER_EMPTY_FRAME == 0:
                    self.send("")

    def _handle(self, text: str | bytes) -> None:
        match decode(text, Request):
            case Request(action="subscribe") as request:
                self._subscriptions |= request.activity
                self.send("")  # all the acknowledgement there is
            case Request(action="unsubscribe") as request:
                self._subscriptions -= request.activity
            case _:
                self.send(encode({"message": "Invalid request body"}))

    def _payload(self, fill: PublicFill) -> Json:
        event, row, index = self._world.gamma_rows_of(fill.token_id)
        payload = {
            "asset": fill.token_id,
            "conditionId": fill.condition_id,
            "eventSlug": event.get("slug"),
            "slug": row.get("slug"),
            "title": row.get("question"),
            "outcome": dict(enumerate(outcomes_of(row))).get(index),
            "outcomeIndex": index,
            "proxyWallet": checksummed(fill.wallet),
            "side": fill.side,
            "price": fill.price,
            "size": fill.size,
            "timestamp": fill.timestamp // 1000,
            "transactionHash": fill.transaction_hash,
        }
        return payload | {"fee": fill.fee} if fill.fee else payload


def _prints_in(frames: list[Frame]) -> Iterator[Print]:
    for message in (each for frame in frames for each in messages_in(frame)):
        if message["event_type"] == "last_trade_price":
            with suppress(msgspec.ValidationError):  # a replayed print may lack its size or its side
                yield msgspec.convert(message, Print, strict=False)
