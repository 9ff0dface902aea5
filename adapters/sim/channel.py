"""The market channel's protocol: what a client asks for, and which frames it then gets."""

from typing import Literal

import msgspec

from pm_engine.adapters.sim.connection import ChannelConnection
from pm_engine.adapters.sim.rest import decode
from pm_engine.adapters.sim.wire import Frame, Json, encode, messages_in, tokens_in
from pm_engine.adapters.sim.world import World

CUSTOM_EVENTS = ("best_bid_ask", "new_market", "market_resolved")


class Request(msgspec.Struct):
    assets_ids: list[str]
    type: Literal["market", "MARKET"] | None = None
    operation: Literal["subscribe", "unsubscribe"] | None = None
    custom_feature_enabled: bool = False


class Subscriber(ChannelConnection):
    channel = "market"

    def __init__(self, world: World) -> None:
        super().__init__()
        self._world = world
        self._tokens: set[str] = set()
        self._custom_features = False
        self._opened = False

    def _handle(self, text: str | bytes) -> None:
        match decode(text, Request), self._opened:
            case Request(type=str(), operation=None) as request, False:
                self._subscribe(request)
                self._opened = True
            case Request(operation="subscribe") as request, True:
                self._subscribe(request)
            case Request(operation="unsubscribe") as request, True:
                self._tokens.difference_update(request.assets_ids)
            case _:
                self.send("INVALID OPERATION")

    def offer(self, frames: list[Frame]) -> None:
        for frame in frames:
            if wanted := [message for message in messages_in(frame) if self._wants(message)]:
                self.send(encode(wanted if isinstance(frame, list) else frame))

    def holds(self, token_id: str) -> bool:
        return token_id in self._tokens

    def _subscribe(self, request: Request) -> None:
        self._custom_features = request.custom_feature_enabled  # the venue reapplies it on each subscribe
        new = [token for token in dict.fromkeys(request.assets_ids) if token not in self._tokens]
        self._tokens.update(new)
        self.send("NO NEW ASSETS" if self._opened and not new else encode(self._world.watch(new)))

    def _wants(self, message: Json) -> bool:
        if message["event_type"] in CUSTOM_EVENTS and not self._custom_features:
            return False
        return message["event_type"] == "new_market" or not self._tokens.isdisjoint(tokens_in(message))
