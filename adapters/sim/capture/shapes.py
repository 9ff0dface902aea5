"""What the simulator needs of a captured payload. The payload itself is served as it came."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

Id = Annotated[str, Meta(min_length=1)]
TokenId = Annotated[str, Meta(pattern=r"^[0-9]{1,78}$")]
Price = Annotated[str, Meta(pattern=r"^(0|0?\.[0-9]+|1(\.0+)?)$")]
PriceOrBlank = Annotated[str, Meta(pattern=r"^(0|0?\.[0-9]+|1(\.0+)?)?$")]
Size = Annotated[str, Meta(pattern=r"^([0-9]+|[0-9]*\.[0-9]+)$")]
Milliseconds = Annotated[str, Meta(pattern=r"^[0-9]{1,16}$")]
Fraction = Annotated[float, Meta(ge=0, le=1)]
TokenPair = Annotated[list[TokenId], Meta(min_length=2, max_length=2)]


class Level(Struct):
    price: Price
    size: Size


class Change(Level):
    asset_id: TokenId
    side: Literal["BUY", "SELL"]


class Message(Struct, tag_field="event_type"):
    market: Id
    timestamp: Milliseconds


class Book(Message, tag="book"):
    asset_id: TokenId
    bids: list[Level]
    asks: list[Level]
    tick_size: Price = "0.01"
    last_trade_price: PriceOrBlank | None = None


class PriceChange(Message, tag="price_change"):
    price_changes: Annotated[list[Change], Meta(min_length=1)]


class LastTradePrice(Message, tag="last_trade_price"):
    asset_id: TokenId
    price: Price


class TickSizeChange(Message, tag="tick_size_change"):
    asset_id: TokenId
    new_tick_size: Price
    old_tick_size: PriceOrBlank | None = None


class BestBidAsk(Message, tag="best_bid_ask"):
    asset_id: TokenId


class NewMarket(Message, tag="new_market"):
    assets_ids: TokenPair


class MarketResolved(Message, tag="market_resolved"):
    assets_ids: TokenPair


AnyMessage = Book | PriceChange | LastTradePrice | TickSizeChange | BestBidAsk | NewMarket | MarketResolved


class Tag(Struct):
    slug: str | None = None


class Row(Struct):
    id: Id
    tags: list[Tag] | None = None


class FeeSchedule(Struct):
    rate: Fraction = 0
    exponent: Annotated[float, Meta(ge=0, le=10)] = 0


class MarketRow(Row, rename="camel"):
    condition_id: str = ""
    clob_token_ids: str | None = None
    position_ids: list[TokenId] | None = None
    best_bid: Fraction | None = None
    best_ask: Fraction | None = None
    order_price_min_tick_size: Annotated[float, Meta(ge=0.0001, le=0.1)] | None = None
    order_min_size: float | None = None
    seconds_delay: Annotated[float, Meta(ge=0)] | None = None
    fee_schedule: FeeSchedule | None = None
    events: list[Row] | None = None

    def __post_init__(self) -> None:
        try:
            msgspec.json.decode(self.clob_token_ids or "[]", type=list[TokenId])
        except msgspec.DecodeError as error:
            raise ValueError("`clobTokenIds` is not a JSON list of token ids") from error


class EventRow(Row, kw_only=True):
    markets: list[MarketRow]
