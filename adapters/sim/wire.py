"""The venue's notation: integers inside the simulator, decimal strings and JSON outside."""

import hashlib
import uuid
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

import msgspec

ONE = 1_000_000  # prices count millionths of a dollar, sizes millionths of a share
CENT = ONE // 100

Side = Literal["BUY", "SELL"]
Currency = Literal["pUSD", "USDC.e"]
SIDES: tuple[Side, Side] = ("BUY", "SELL")

Json = dict[str, Any]
Frame = Json | list[Json]  # one WebSocket frame holds a message or an array of them


def opposite(side: Side) -> Side:
    return "SELL" if side == "BUY" else "BUY"


@lru_cache(maxsize=4096)
def to_text(millionths: int) -> str:
    whole, fraction = divmod(millionths, ONE)
    return f"{whole}.{fraction:06d}".rstrip("0").rstrip(".")


def to_millionths(number: str | float) -> int:
    return round(Decimal(number) * ONE)


def padded(condition_id: str) -> str:
    """The 32-byte form of a condition id. Gamma gives a protocol v2 id as 31 bytes, without the final zero."""
    return condition_id + "00" if len(condition_id) == len("0x") + 62 else condition_id


def timestamp(now: float) -> str:
    return str(int(now * 1000))


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def digest(*parts: object) -> str:
    """64 hex digits that depend on `parts` alone, for making up ids."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def made_up_uuid(*parts: object) -> str:
    return str(uuid.UUID(digest(*parts)[:32], version=4))


def messages_in(frame: Frame) -> list[Json]:
    return frame if isinstance(frame, list) else [frame]


def tokens_in(message: Json) -> list[str]:
    """The tokens that a market-channel message is about."""
    match message["event_type"]:
        case "price_change":
            return [change["asset_id"] for change in message["price_changes"]]
        case "new_market" | "market_resolved":
            return list(message["assets_ids"])
        case _:
            return [message["asset_id"]]
