"""Reads the wallet's order and trade records, which the user channel and REST share."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from typing import Any

import msgspec

from pm_engine.adapters.polymarket.frames import IdField, count_values, tidy
from pm_engine.adapters.polymarket.receipts import Word
from pm_engine.adapters.polymarket.replies import order_id_of
from pm_engine.engine.amounts import CENT, LARGEST, MICRO, parse_micros
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.feed import Payload
from pm_engine.engine.records.markets import full_condition_id
from pm_engine.engine.records.order_states import Ending
from pm_engine.engine.records.reports import (
    ListedOrder,
    OrderEnded,
    OrderSeen,
    OrderTraded,
    Redeemed,
    Report,
    TradeStatus,
    VenueNotice,
)

MOST_FRAME_VALUES = 2**16  # in a frame
LONGEST_TEXT_CHARACTERS = 200
SETTLEMENTS = {
    **dict.fromkeys(("MATCHED", "MATCHED_NOT_BROADCASTED", "MINED", "RETRYING"), TradeStatus.MATCHED),
    "CONFIRMED": TradeStatus.CONFIRMED,
    "FAILED": TradeStatus.FAILED,
}


class _OrderRow(msgspec.Struct):
    """An order as the venue writes it.

    Here and below, a field that no money depends on has the type `Any`, so that an odd value in it cannot make the row
    unreadable.
    """

    id: str
    status: str = ""
    type: str = ""
    asset_id: str = ""
    side: str = ""
    price: Decimal = Decimal(0)
    original_size: Decimal = Decimal(0)
    size_matched: Decimal | None = None
    market: Any = None
    outcome: Any = None
    owner: Any = None
    order_owner: Any = None  # on the user channel, where `owner` may be the listener
    maker_address: Any = None
    created_at: Any = None


class _Maker(msgspec.Struct):
    """One maker order's part in a trade."""

    order_id: str
    asset_id: str
    price: Decimal
    matched_amount: Decimal
    maker_address: str = ""
    owner: Any = None


class _TradeRow(msgspec.Struct):
    """A trade as the venue writes it. The asset, size and price are the taker's, even when we were a maker."""

    id: IdField
    taker_order_id: str
    asset_id: str
    size: Decimal
    price: Decimal
    status: str
    trader_side: str = ""
    transaction_hash: Any = None
    maker_orders: list[_Maker] = []
    owner: Any = None
    trade_owner: Any = None  # like `order_owner`
    maker_address: Any = None  # the taker's wallet
    match_time: Any = None
    matchtime: Any = None


class _AutoRedeem(msgspec.Struct):
    """The user channel's notice that the venue redeemed the wallet's shares."""

    condition_id: IdField
    txn_hash: Word


def read_user_frames(
    payloads: Iterable[Payload], funder: str, scrub: Callable[[str], str], api_keys: Collection[str] = ()
) -> list[Report]:
    """The reports in some messages of the user channel. What cannot be read becomes a notice."""
    reports: list[Report] = []
    for payload in payloads:
        try:
            frame = _decode(bytes(payload))
        except (ValueError, RecursionError):
            frame = None
        for row in frame if isinstance(frame, list) else [frame]:
            try:
                reports += _read_user_message(row, funder, api_keys)
            except (ValueError, RecursionError) as error:
                # The frame itself is not quoted: it holds the API key. Reconciling finds whatever it said.
                reports.append(
                    VenueNotice(AlertCode.ANSWER_NOT_UNDERSTOOD, scrub(f"Skipped a frame of the user channel: {error}"))
                )
    return reports


def _decode(payload: bytes) -> Any:
    if count_values(payload) > MOST_FRAME_VALUES:
        return None
    return [] if payload.strip() == b"PONG" else msgspec.json.decode(payload)


def read_listed(row: object, funder: str = "", api_keys: Collection[str] = ()) -> ListedOrder | None:
    """A row of the open orders. None if the row says that its order has ended."""
    order = msgspec.convert(tidy(row), _OrderRow, strict=False)
    if _status(order).startswith(("CANCELED", "CANCELLED", "INVALID", "MATCHED")):
        return None
    return ListedOrder(
        order_id=order_id_of(order.id),
        token_id=order.asset_id,
        side=order.side,
        price=parse_micros(order.price),
        shares=parse_micros(order.original_size),
        matched=parse_micros(order.size_matched or 0),
        market_id=full_condition_id(_text(order.market).lower()),
        outcome=_text(order.outcome),
        own_key=_is_own_key(order.owner, order.maker_address, funder, api_keys),
        at=_seconds(order.created_at),
    )


def read_trade(row: object, funder: str, api_keys: Collection[str] = ()) -> list[Report]:
    """One report for each order in a trade, other traders' included. The ledger knows which are ours."""
    trade = msgspec.convert(tidy(row), _TradeRow, strict=False)
    status = trade.status.upper().removeprefix("TRADE_STATUS_")
    settlement = SETTLEMENTS.get(status, TradeStatus.MATCHED)
    reports: list[Report] = []
    if status not in SETTLEMENTS:
        reports.append(
            VenueNotice(
                AlertCode.ANSWER_NOT_UNDERSTOOD,
                f"The venue gave a trade the unknown status {status[:40]!r}, so it counts as unsettled.",
            )
        )

    def part(
        order_id: str, legs: list[tuple[int, int]], token_id: str | None, *, maker: bool, own_key: bool
    ) -> OrderTraded:
        total = sum(shares for _, shares in legs)
        if total > LARGEST * MICRO or not all(0 < price < MICRO and shares > 0 for price, shares in legs):
            raise ValueError(f"trade {trade.id} has a price or size that cannot be true")
        return OrderTraded(
            order_id=order_id_of(order_id),
            trade_id=trade.id,
            legs=legs,
            maker=maker,
            settlement=settlement,
            wallet_token=token_id,
            transaction=_text(trade.transaction_hash).lower(),
            own_key=own_key,
            at=_seconds(trade.match_time or trade.matchtime),
        )

    makers: defaultdict[str, list[_Maker]] = defaultdict(list)
    for maker in trade.maker_orders:
        if maker.matched_amount:
            makers[maker.order_id].append(maker)
    for order_id, rows in makers.items():
        first = rows[0]
        legs = [(parse_micros(row.price), parse_micros(row.matched_amount)) for row in rows]
        own_token = first.asset_id if first.maker_address.lower() == funder.lower() else None
        own_key = _is_own_key(first.owner, first.maker_address, funder, api_keys)
        reports.append(part(order_id, legs, own_token, maker=True, own_key=own_key))

    own_token = trade.asset_id if trade.trader_side.upper() == "TAKER" else None
    own_key = bool(own_token) and _is_own_key(trade.trade_owner or trade.owner, trade.maker_address, funder, api_keys)
    reports.append(part(trade.taker_order_id, _taker_legs(trade), own_token, maker=False, own_key=own_key))
    return reports


def _is_own_key(owner: object, wallet: object, funder: str, api_keys: Collection[str]) -> bool:
    """Whether the engine's API key placed an order for this wallet.

    `owner` is the API key that placed it. One key serves all of a signer's wallets, so the wallet must match too.
    """
    return _text(owner) in api_keys and _text(wallet).lower() == funder.lower()


def _text(value: object) -> str:
    return value[:LONGEST_TEXT_CHARACTERS] if isinstance(value, str) else ""


def _seconds(value: object) -> float:
    """A time in Unix seconds, as a number or as text. Anything else reads as 0."""
    digits = str(value)
    return int(digits) if len(digits) == 10 and digits.isdecimal() else 0


def _taker_legs(trade: _TradeRow) -> list[tuple[int, int]]:
    """The price and shares of each part of the taker's fill.

    The trade's own price may be only the taker's limit. Each part went at its maker's price, or at 1 minus that price
    if the maker traded the other outcome. Shares that no maker accounts for get the trade's price.
    """
    legs = []
    for maker in trade.maker_orders:
        if maker.matched_amount:
            price = parse_micros(maker.price)
            if maker.asset_id != trade.asset_id:
                price = MICRO - price
            legs.append((price, parse_micros(maker.matched_amount)))
    size = parse_micros(trade.size)
    unexplained = size - sum(shares for _, shares in legs)
    if unexplained >= CENT or not legs:
        legs.append((parse_micros(trade.price), unexplained))
    return legs


def _read_user_message(row: Any, funder: str, api_keys: Collection[str]) -> list[Report]:
    kind = row.get("event_type") if isinstance(row, dict) else None
    if kind == "trade":
        return read_trade(row, funder, api_keys)
    if kind in ("auto_redeem", "combo_auto_redeem"):
        payout = msgspec.convert(row, _AutoRedeem)
        return [Redeemed(full_condition_id(payout.condition_id.lower()), payout.txn_hash.lower())]
    if kind != "order":
        raise ValueError(f"its event_type is {str(kind)[:40]!r}")
    order = msgspec.convert(tidy(row), _OrderRow, strict=False)
    order_id = order_id_of(order.id)
    status = _status(order)
    matched = None if order.size_matched is None else parse_micros(order.size_matched)
    if status == "MATCHED":  # if shares are left, only a cancellation proves that they are off the book
        ending: Ending = "cancelled" if order.type == "CANCELLATION" else "filled"
        return [OrderEnded(order_id, ending, matched, "the venue cut off the rest")]
    if order.type == "CANCELLATION" or status.startswith(("CANCELED", "CANCELLED", "INVALID")):
        return [OrderEnded(order_id, "cancelled", matched, f"the venue says {order.status[:200]}")]
    if status in ("LIVE", "DELAYED", "UNMATCHED", ""):
        own_key = _is_own_key(order.order_owner or order.owner, order.maker_address, funder, api_keys)
        return [OrderSeen(order_id, matched or 0, status == "LIVE", own_key, _seconds(order.created_at))]
    text = f"The venue gave an order the unknown status {order.status[:80]!r}, so it counts as live."
    return [OrderSeen(order_id, matched or 0), VenueNotice(AlertCode.ANSWER_NOT_UNDERSTOOD, text)]


def _status(order: _OrderRow) -> str:
    return order.status.upper().removeprefix("ORDER_STATUS_")
