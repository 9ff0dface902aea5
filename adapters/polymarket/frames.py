"""Decodes the market channel. A well-formed frame is decoded straight into its type, and any other item by item."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeAlias, final, get_args

import msgspec

from pm_engine.engine.records.feed import (
    Announcement,
    BookSnapshot,
    Bulletin,
    Fact,
    Payload,
    Print,
    Resolution,
    TickChange,
    Unreadable,
)
from pm_engine.engine.records.markets import full_condition_id

PriceField = Annotated[float, msgspec.Meta(ge=0.000001, le=0.999999)]  # so that in millionths it is neither 0 nor 1
BestPriceField = Annotated[float, msgspec.Meta(ge=0, le=1)]
SizeField = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
TickField = Annotated[float, msgspec.Meta(ge=0.0001, le=0.1)]
SeqField = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
IdField = Annotated[str, msgspec.Meta(max_length=100)]

EXCERPT_CHARACTERS = 200
MOST_VALUES = 2**20  # in a frame that is decoded item by item
MOST_BAD_ITEMS = 1000
HARMLESS = {b"PONG", b"NO NEW ASSETS", b""}
_TOKEN_ID = re.compile(rb'"asset_id"\s*:\s*"([\w-]+)"')
_BARE_FRACTION = re.compile(r"\.\d+")


class _MarketFrame(msgspec.Struct, tag_field="event_type", gc=False):
    pass


class Level(msgspec.Struct, gc=False):
    price: PriceField
    size: SizeField


class LevelChange(msgspec.Struct, omit_defaults=True, gc=False):
    token_id: str = msgspec.field(name="asset_id")
    price: PriceField
    size: SizeField
    side: Literal["BUY", "SELL"]
    best_bid: BestPriceField | None = None
    best_ask: BestPriceField | None = None
    epoch: str = ""
    seq: SeqField = 0


class _PriceChange(_MarketFrame, tag="price_change"):
    price_changes: list[LevelChange]


class _Book(_MarketFrame, tag="book"):
    asset_id: str
    bids: list[Level]
    asks: list[Level]
    tick_size: TickField | None = None
    epoch: str = ""
    seq: SeqField = 0

    def fact(self) -> BookSnapshot:
        bids = {level.price: level.size for level in self.bids if level.size}
        asks = {level.price: level.size for level in self.asks if level.size}
        return BookSnapshot(self.asset_id, bids, asks, self.tick_size, self.epoch, self.seq)


class _LastTrade(_MarketFrame, tag="last_trade_price"):
    asset_id: str
    side: Literal["BUY", "SELL"]
    price: PriceField
    size: SizeField = 0
    timestamp: float = 0  # milliseconds

    def fact(self) -> Print:
        return Print(self.asset_id, self.side, self.price, self.size, self.timestamp / 1000)


class _TickChange(_MarketFrame, tag="tick_size_change"):
    asset_id: str
    new_tick_size: TickField

    def fact(self) -> TickChange:
        return TickChange(self.asset_id, self.new_tick_size)


class _Resolved(_MarketFrame, tag="market_resolved"):
    assets_ids: list[str]
    winning_asset_id: str | None = None

    def fact(self) -> Resolution:
        return Resolution(self.assets_ids, self.winning_asset_id)


class _NewMarket(_MarketFrame, tag="new_market"):
    market: IdField

    def fact(self) -> Announcement:
        return Announcement(full_condition_id(self.market))


class _BestBidAsk(_MarketFrame, tag="best_bid_ask"):
    def fact(self) -> None:
        """Ignored: it repeats what each change states, arrives ahead of it, and has no sequence number."""


_AnyFrame: TypeAlias = _PriceChange | _Book | _LastTrade | _TickChange | _Resolved | _BestBidAsk | _NewMarket


@final
class _Kind(msgspec.Struct, gc=False):
    """A frame's kind, and all of it if it is a price change.

    The venue puts `event_type` last, so decoding the union would read every frame twice.
    """

    event_type: str
    price_changes: list[LevelChange] | None = None


_decode_kind = msgspec.json.Decoder(_Kind | list[_AnyFrame], strict=False).decode
_DECODERS = {
    kind.__struct_config__.tag: msgspec.json.Decoder(kind, strict=False).decode for kind in get_args(_AnyFrame)
}
_decode_book = msgspec.json.Decoder(_Book, strict=False).decode


def read_frames(payloads: Iterable[Payload]) -> list[Fact]:
    facts: list[Fact] = []
    for payload in payloads:
        try:
            frame = _decode_kind(payload)
            if type(frame) is not _Kind:
                for item in frame:
                    facts += _facts_of(item)
            elif frame.price_changes and frame.event_type == "price_change":
                facts += frame.price_changes
            else:
                facts += _facts_of(_DECODERS[frame.event_type](payload))
        except (ValueError, KeyError, RecursionError):
            facts += _read_leniently(bytes(payload))
    return facts


def read_book(row: msgspec.Raw | bytes) -> BookSnapshot:
    """A REST book, which is a book frame without its `event_type`."""
    try:
        return _decode_book(row).fact()
    except msgspec.ValidationError:
        return msgspec.convert(tidy(msgspec.json.decode(row)), _Book, strict=False).fact()


def _facts_of(frame: _AnyFrame) -> Iterable[Fact]:
    if isinstance(frame, _PriceChange):
        return frame.price_changes
    fact: Bulletin | None = frame.fact()
    return (fact,) if fact else ()


def _read_leniently(payload: bytes) -> list[Fact]:
    if payload.strip() in HARMLESS:
        return []
    if count_values(payload) > MOST_VALUES:
        return [_unreadable(f"over {MOST_VALUES:,} values", payload)]
    try:
        return _salvage(tidy(msgspec.json.decode(payload)))
    except (ValueError, RecursionError):
        return [_unreadable("not JSON", payload)]


def count_values(payload: bytes | bytearray) -> int:
    """An upper bound on the values in some JSON. Decoded with no type, a megabyte of `[],` takes 50 MB."""
    return sum(map(payload.count, b",[{"))


def _salvage(parsed: Any) -> list[Fact]:
    facts: list[Fact] = []
    bad_items = 0
    for item in parsed if isinstance(parsed, list) else (parsed,):
        try:
            facts += _facts_of(_convert(item))
        except ValueError as error:
            if (bad_items := bad_items + 1) > MOST_BAD_ITEMS:
                return [_unreadable(f"over {MOST_BAD_ITEMS:,} bad items", msgspec.json.encode(parsed))]
            # A kind of frame that is new to us must not invalidate the books that it mentions.
            unfamiliar = str(error).startswith("Invalid value") and str(error).endswith("`$.event_type`")
            facts.append(_unreadable(str(error), msgspec.json.encode(item), blame=not unfamiliar))
    return facts


def _convert(item: Any) -> _AnyFrame:
    """Decode one item. The form of `seq` and `epoch` is unconfirmed, so if they are unreadable it is unsequenced."""
    try:
        frame: _AnyFrame = msgspec.convert(item, _AnyFrame, strict=False)
    except msgspec.ValidationError as error:
        if not str(error).endswith((".seq`", ".epoch`")):
            raise
        for part in item["price_changes"] if item["event_type"] == "price_change" else [item]:
            if isinstance(part, dict):
                part.update(seq=0, epoch="")
        frame = msgspec.convert(item, _AnyFrame, strict=False)
    return frame


def tidy(value: Any) -> Any:
    """The value with its empty fields dropped and ".48" written as "0.48". The venue sends both."""
    if isinstance(value, dict):
        return {key: tidy(item) for key, item in value.items() if item not in ("", None)}
    if isinstance(value, list):
        return [tidy(item) for item in value]
    return "0" + value if isinstance(value, str) and _BARE_FRACTION.fullmatch(value) else value


def _unreadable(cause: str, payload: bytes, *, blame: bool = True) -> Unreadable:
    token_ids = [token_id.decode() for token_id in _TOKEN_ID.findall(payload)] if blame else []
    return Unreadable(cause[:EXCERPT_CHARACTERS], payload[:EXCERPT_CHARACTERS].decode(errors="replace"), token_ids)
