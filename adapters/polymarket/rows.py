"""Reads Gamma's event and market rows. A bad market is left out, and its event is marked incomplete."""

import re
import sys
from typing import Annotated, Any, Literal

import msgspec

from pm_engine.adapters.polymarket.neg_risk_ids import question_index, with_convert_terms
from pm_engine.adapters.polymarket.row_details import RowDetails, read_time
from pm_engine.engine.records.fees import FeeSchedule
from pm_engine.engine.records.markets import Bucket, Event, Market, full_condition_id

_Proportion = Annotated[float, msgspec.Meta(ge=0, le=1)]
_BoundedNumber = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
GammaId = Annotated[str, msgspec.Meta(pattern=r"^[!-~]{1,100}\Z")]  # it goes into requests
Serial = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]

RESOLVED = ("resolved", "settled")
PAYOUTS = ((1, 0), (0, 1), (0.5, 0.5))
CRYPTO_TAKER_DELAY_SECONDS = 0.15  # in up/down markets; their rows do not state it

_NUMBER = r"-?\d{1,9}(?:\.\d+)?"
_BUCKET = re.compile(
    rf"(?P<low>{_NUMBER})(?: ?(?:-|\N{{EN DASH}}|to) ?(?P<high>{_NUMBER}))? ?[°º] ?(?P<unit>[CF])"
    r"(?: or (?:(?P<below>below|lower|less)|(?P<above>higher|above|more)))?",
    re.IGNORECASE,
)


class _Fees(msgspec.Struct, rename="camel"):
    rate: _Proportion
    exponent: Annotated[float, msgspec.Meta(ge=0, le=10)] = 1
    taker_only: bool = True


class _Tag(msgspec.Struct):
    id: str | int | None = None
    slug: str | None = None


class _MarketRow(msgspec.Struct, rename="camel"):
    condition_id: Annotated[str, msgspec.Meta(pattern=r"^[!-~]{0,100}\Z")] | None = None
    question: str | None = None
    slug: str | None = None
    description: str | None = None
    group_item_title: str | None = None
    version: Literal["v1", "v2", ""] | None = None
    outcomes: str | list[Any] | None = None
    outcome_prices: str | list[Any] | None = None
    clob_token_ids: str | list[Any] | None = None
    position_ids: str | list[Any] | None = None
    active: bool | None = None
    closed: bool | None = None
    archived: bool | None = None
    accepting_orders: bool | None = None
    enable_order_book: bool | None = None
    neg_risk: bool | None = None
    neg_risk_other: bool | None = None
    order_price_min_tick_size: Annotated[float, msgspec.Meta(ge=0.0001, le=0.1)] | None = None
    order_min_size: _BoundedNumber | None = None
    seconds_delay: _BoundedNumber | None = None
    fees_enabled: bool | None = None
    fee_schedule: _Fees | None = None
    uma_resolution_status: str | None = None
    resolution_status: str | None = None
    end_date: str | None = None
    event_start_time: str | None = None
    game_start_time: str | None = None
    clear_book_on_start: bool | None = None


class _Keyed(msgspec.Struct):
    id: GammaId | Serial | None = None


class _EventRow(msgspec.Struct, rename="camel"):
    id: GammaId | Serial
    slug: str | None = None
    title: str | None = None
    active: bool | None = None
    closed: bool | None = None
    archived: bool | None = None
    neg_risk: bool | None = None
    neg_risk_augmented: bool | None = None
    tags: list[_Tag] | None = None
    markets: Annotated[list[msgspec.Raw], msgspec.Meta(max_length=10_000)] | None = None


def row_id(raw: msgspec.Raw | bytes) -> str | None:
    try:
        found = msgspec.json.decode(raw, type=_Keyed).id
    except (ValueError, RecursionError):
        return None
    return None if found is None else str(found)


def read_event(raw: msgspec.Raw | bytes, now: float | None = None) -> tuple[Event, list[str]]:
    """The event, and a description of each market that could not be read. A bad event raises ValueError.

    `now` decides which reward pools are in force. Without it, all that are listed count.
    """
    row = msgspec.json.decode(raw, type=_EventRow, strict=False)
    latest = {row_id(market) or str(place): market for place, market in enumerate(row.markets or ())}
    markets = {}
    rows_read = {}
    unreadable = []
    live = row.active is not False and not row.archived
    for name, market_row in latest.items():
        try:
            market = read_market(market_row, now, live=live, closed=bool(row.closed))
        except (ValueError, RecursionError) as error:
            unreadable.append(f"market {name} of event {(row.slug or str(row.id))[:200]}: {str(error)[:200]}")
        else:
            if market:
                markets[market.id] = market
                rows_read[market.id] = market_row
    details = RowDetails(raw)
    series, series_ids = details.series()
    event = Event(
        id=str(row.id),
        slug=row.slug or "",
        title=(row.title or "").strip(),
        neg_risk=bool(row.neg_risk),
        tags=tuple(tag.slug for tag in row.tags or () if tag.slug),
        tag_ids=tuple(str(tag.id) for tag in row.tags or () if tag.id),
        markets=tuple(markets.values()),
        complete=not unreadable,
        open_ended=bool(row.neg_risk_augmented) or len(markets) + len(unreadable) < len(latest),
        series=series,
        series_ids=series_ids,
        game=details.game(),
        raw_json=details.json_without("markets"),
    )
    return with_convert_terms(event, details, rows_read), unreadable


def read_market(
    raw: msgspec.Raw | bytes, now: float | None = None, *, live: bool = True, closed: bool = False
) -> Market | None:
    """None for a market that has no tokens yet. `live` and `closed` are what its event says."""
    row = msgspec.json.decode(raw, type=_MarketRow, strict=False)
    status = ((row.resolution_status if row.version == "v2" else row.uma_resolution_status) or "").strip().lower()
    closed = closed or bool(row.closed) or status in RESOLVED
    active = live and bool(row.active) and not (row.archived or row.neg_risk_other or row.enable_order_book is False)
    tradable = active and bool(row.accepting_orders) and not closed
    # A row may carry both lists of ids. Its version says which one trades.
    ids_field, ids = ("positionIds", row.position_ids) if row.version == "v2" else ("clobTokenIds", row.clob_token_ids)
    token_ids = _pair(ids_field, ids, GammaId)
    if not (token_ids and row.condition_id):
        if tradable:
            raise ValueError(f"it takes orders but lacks conditionId or {ids_field}")
        return None
    if len({row.condition_id, *token_ids}) < 3:
        raise ValueError(f"{ids_field} holds one id twice, or the conditionId")
    if tradable and row.fees_enabled and not row.fee_schedule:
        raise ValueError("it charges fees but gives no feeSchedule")
    if tradable and not row.order_price_min_tick_size:
        raise ValueError("it takes orders but gives no orderPriceMinTickSize")
    if not (names := _pair("outcomes", row.outcomes, str)):
        raise ValueError("it names no outcomes")
    prices = _pair("outcomePrices", row.outcome_prices, _Proportion)
    fees = row.fee_schedule if row.fees_enabled is not False else None
    details = RowDetails(raw)
    return Market(
        id=full_condition_id(row.condition_id),
        question=(row.question or row.slug or row.condition_id).strip(),
        slug=row.slug or "",
        title=row.group_item_title or "",
        rules=sys.intern(row.description or ""),  # siblings share one text
        token_ids=token_ids,
        outcome_names=names,
        version=row.version or "v1",
        neg_risk=bool(row.neg_risk),
        question_index=question_index(row.version or "v1", token_ids[0], details) if row.neg_risk else None,
        tick=row.order_price_min_tick_size or 0.01,
        min_size=5 if row.order_min_size is None else row.order_min_size,
        fees=FeeSchedule(fees.rate, fees.exponent, fees.taker_only) if fees else FeeSchedule(),
        delay=row.seconds_delay or (CRYPTO_TAKER_DELAY_SECONDS if details.is_crypto_window(names) else 0),
        starts_at=read_time(row.event_start_time or row.game_start_time),
        clears_at=read_time(row.game_start_time) if row.clear_book_on_start else None,
        ends_at=read_time(row.end_date),
        bucket=read_bucket(row.group_item_title or ""),
        no_price=prices[0 if names[0] == "No" else 1] if prices and any(prices) else None,
        active=active,
        accepting_orders=bool(row.accepting_orders),
        closed=closed,
        verdict="proposed" if status == "proposed" else "disputed" if status == "disputed" else "",
        # Prices alone prove nothing: they show 1 and 0 before a result is final, and 0 and 0 in old rows.
        payouts=prices if status in RESOLVED and prices in PAYOUTS else None,
        twap_seconds=details.twap_seconds(),
        rewards=details.rewards(now),
        volume_24h=details.figure("volume24hr", "volume24hrClob"),
        liquidity=details.figure("liquidityNum", "liquidity", "liquidityClob"),
        raw_json=details.json_without("description"),
    )


def read_bucket(title: str) -> Bucket | None:
    if not (match := _BUCKET.fullmatch(title.strip().replace("\N{MINUS SIGN}", "-"))):
        return None
    low = float(match["low"])
    high = float(match["high"] or match["low"])
    return Bucket(None if match["below"] else low, None if match["above"] else high, match["unit"].upper())


def _pair(field: str, value: str | list[Any] | None, item: Any) -> Any:
    """The two items of a list, or None if it is empty. Gamma wraps most lists in a string."""
    try:
        items = msgspec.json.decode(value) if value and isinstance(value, str) else value
        return msgspec.convert(items, tuple[item, item], strict=False) if items else None
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None
