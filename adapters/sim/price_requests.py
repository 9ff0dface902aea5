"""What a client may say on the price socket."""

import re
from typing import Any, Literal, get_args

import attrs
import msgspec

from pm_engine.adapters.sim.prices import Provider
from pm_engine.adapters.sim.wire import Json

SPOT = "price.crypto"
TWAP = "price.crypto.twap"
CHANNELS = (SPOT, TWAP, "price.equity", "price.equity.twap")
STATUSES = {"chainlink_key_required": 4010, "provider_required": 4011}  # these are no close codes


class PriceError(Exception):
    """A request that gets an `error` frame with this code."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.fields: Json = {"code": code} | ({"status": STATUSES[code]} if code in STATUSES else {})


@attrs.frozen
class Subscription:
    channel: str
    symbol: str
    provider: Provider  # the one asked for
    window_seconds: int | None


class Item(msgspec.Struct):
    channel: str = ""
    filter: Any = None

    def subscription(self) -> Subscription:
        if self.channel not in CHANNELS:
            raise PriceError("bad_channel")
        if not isinstance(self.filter, dict) or not isinstance(symbol := self.filter.get("symbol"), str):
            raise PriceError("bad_filter")
        window = None
        if self.channel.endswith(".twap"):
            window = self.filter.get("window_seconds")
            if type(window) is not int or window < 1:
                raise PriceError("bad_filter")
        if "provider" not in self.filter:
            raise PriceError("provider_required")
        if self.filter["provider"] not in get_args(Provider):
            raise PriceError("bad_filter")
        return Subscription(self.channel, symbol.lower(), self.filter["provider"], window)


class Request(Item, kw_only=True):
    """A subscription request holds a list of items, or is itself the only one."""

    op: Literal["auth", "subscribe", "unsubscribe", "ping"]
    rid: str | None = None
    subscriptions: list[Item] = []
    auth: dict[str, str] = {}
    chainlink_api_key: Any = None
    camel_case_key: Any = msgspec.field(default=None, name="chainlinkApiKey")

    def credentials(self) -> dict[str, str]:
        has_two_keys = self.chainlink_api_key is not None and self.camel_case_key is not None
        if has_two_keys or not {"apiKey", "secret", "passphrase"} <= self.auth.keys():
            raise PriceError("bad_op")
        return self.auth

    def chainlink_key(self) -> str | None:
        """A key of the wrong shape is ignored."""
        key = self.chainlink_api_key or self.camel_case_key
        return key if isinstance(key, str) and re.fullmatch("[!-~]{1,512}", key) else None
