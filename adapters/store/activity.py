"""Reads all that the engine did in a market, for its picture: orders, fills, stops, notes and payouts."""

import json
import math
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from pm_engine.adapters.store.codec import ORDER, ORDER_TYPE, SIDE, STOP
from pm_engine.adapters.store.packing import LISTED
from pm_engine.adapters.store.packs import read_pack
from pm_engine.engine.amounts import micros, worth
from pm_engine.engine.records.coarse import DEFAULT_RULES, CoarseRules
from pm_engine.engine.records.orders import OrderType, Side
from pm_engine.engine.records.stops import StopRule

POSITIONS = "select market_id, realized, shares, mark, cost from positions"
UNTRADED = """select id from markets where has_forecast
    or id in (select market_id from orders union select market_id from packed_markets) order by at desc, id limit ?"""
OF_POSITIONS = "position_id in (select id from positions where market_id = ?)"
FILLS = f"""select at, token_id, side, price, shares, maker, strategy from fills
    where {OF_POSITIONS} and settlement != 'FAILED' order by at"""
TRANSFERS = f"""select at, token_id, cause, -shares, cash from disposals where {OF_POSITIONS}
    union all select at, token_id, kind, shares, cash from movements where {OF_POSITIONS}
    union all select at, token_id, 'adopted', shares, -cash from adoptions where {OF_POSITIONS}"""
ORDERS = """select created_at, iif(open, 9e999, updated_at), token_id, side, order_type, price, shares, filled
    from orders where market_id = ?"""
PACKS = """select distinct pack from packed_orders join packed_markets using (market) join packs on packs.id = pack
    where market_id = :market and ended_at >= :start
    and (:end = 9e999 or pack in (select pack from packed_entries where at < :end)) order by pack"""
STOPS = f"""select at, body from outbox
    where kind = 'stoprule' and json_extract(body, '$.token_id') in {LISTED} order by seq"""
NOTES = """select at, token_id, strategy, json from notes
    where event_id = :event and token_id in (:first, :second, '') and at >= :start and at < :end order by at"""
PRICES_SEEN = """select signals.created_at, signals.token_id, (seen_bid + seen_ask) / 2
        from orders join signals using (signal_id) where orders.market_id = :market and seen_bid and seen_ask
    union all select at + seconds, token_id, midpoint from fills join markouts using (order_id, trade_id)
        where position_id in (select id from positions where market_id = :market)
    union all select at, token_id, cast(round(midpoint * 1e6) as integer) from notes
        where event_id = :event and token_id in (:first, :second) and midpoint is not null"""
LABELS = """select token_id, label from orders where market_id = :market
    union select token_id, label from positions where market_id = :market
    union select * from (select token_id, label from notes where event_id = :event and token_id = :first limit 1)
    union select * from (select token_id, label from notes where event_id = :event and token_id = :second limit 1)"""
MOST_PACKS_READ = 300  # for one market, which is up to some 10,000 unfilled orders


class OrderSpan(NamedTuple):
    at: float
    until: float  # infinite while it is open
    token_id: str
    side: Side
    order_type: OrderType
    price: int
    shares: int
    filled: int


class FillPoint(NamedTuple):
    at: float
    token_id: str
    side: Side
    price: int
    shares: int
    maker: bool
    strategy: str


class Transfer(NamedTuple):
    """Shares that came or went by no order, as in a payout or a split."""

    at: float
    token_id: str
    cause: str
    shares: int  # into the position
    cash: int  # into the wallet


class NotePoint(NamedTuple):
    at: float
    token_id: str  # empty if it is about the event
    strategy: str
    figures: dict[str, Any]


@attrs.frozen(kw_only=True)
class Activity:
    """What was done in one market. Each list is in order of time."""

    market_id: str
    slug: str
    question: str
    token_ids: tuple[str, str]
    names: dict[str, str]  # of its outcomes, by token, as far as they are stored
    payout: int | None  # for a share of its first outcome
    resolved_at: float  # infinite until then
    profit: int | None  # None if it was never traded
    open: bool  # shares are still held
    orders: list[OrderSpan]
    all_orders: bool  # False if only a sample of the unfilled ones was read
    fills: list[FillPoint]
    transfers: list[Transfer]
    stops: list[tuple[float, StopRule]]  # each change
    notes: list[NotePoint]


def profit_by_market(connection: sqlite3.Connection) -> dict[str, int]:
    """Of each market that was traded, with open positions at what they would last have fetched."""
    profits: dict[str, int] = {}
    for market_id, realized, shares, mark, cost in connection.execute(POSITIONS):
        profits[market_id] = profits.get(market_id, 0) + realized + worth(shares, mark) - cost
    return profits


def history_played(connection: sqlite3.Connection) -> tuple[Path | None, CoarseRules]:
    """A backtest's folder of tapes, which may have moved since, and the rules by which it read coarse data."""
    if not (row := connection.execute("select value from meta where key = 'history'").fetchone()):
        return None, DEFAULT_RULES
    history = json.loads(row[0])
    return Path(history["folder"]), CoarseRules(history["spread"], history["depth"])


def latest_with_orders_or_forecasts(connection: sqlite3.Connection, most: int) -> list[str]:
    return [market_id for (market_id,) in connection.execute(UNTRADED, [most])]


def read_activities(
    connection: sqlite3.Connection, market_ids: Sequence[str], start: float = -math.inf, end: float = math.inf
) -> list[Activity]:
    """Of those markets that the store has listed. Unfilled orders and notes outside the range may be left out."""
    found = (connection.execute("select * from markets where id = ?", [each]).fetchone() for each in market_ids)
    markets = list(filter(None, found))
    token_ids = [market[key] for market in markets for key in ("yes_token", "no_token")]
    stops = _stop_changes(connection, json.dumps(token_ids))
    profits = profit_by_market(connection)
    return [_activity(connection, market, profits.get(market["id"]), stops, start, end) for market in markets]


def prices_seen(connection: sqlite3.Connection, market_id: str) -> list[tuple[float, str, int]]:
    """The midpoints that were stored with orders, after fills and with forecasts, each with its time and token."""
    market = connection.execute("select * from markets where id = ?", [market_id]).fetchone()
    return sorted(map(tuple, connection.execute(PRICES_SEEN, _ids(market))))


def _stop_changes(connection: sqlite3.Connection, token_ids: str) -> list[tuple[float, StopRule]]:
    """`token_ids` is a JSON list. The whole outbox must be searched, so that is done only if one ever had a stop."""
    if not connection.execute(f"select 1 from stops where token_id in {LISTED}", [token_ids]).fetchone():
        return []
    return [(at, STOP.from_json(body)) for at, body in connection.execute(STOPS, [token_ids])]


def _ids(market: sqlite3.Row) -> dict[str, Any]:
    return {
        "market": market["id"],
        "event": market["event_id"],
        "first": market["yes_token"],
        "second": market["no_token"],
    }


def _activity(
    connection: sqlite3.Connection,
    market: sqlite3.Row,
    profit: int | None,
    stops: Sequence[tuple[float, StopRule]],
    start: float,
    end: float,
) -> Activity:
    market_id = market["id"]
    token_ids = market["yes_token"], market["no_token"]
    values = _ids(market) | {"start": start, "end": end}
    packs = [pack for (pack,) in connection.execute(PACKS, values)]
    sampled = packs[:: math.ceil(len(packs) / MOST_PACKS_READ) or 1]
    held = "select 1 from positions where market_id = ? and closed_at is null"
    return Activity(
        market_id=market_id,
        slug=market["slug"],
        question=market["question"],
        token_ids=token_ids,
        names={token_id: label.partition(" · ")[0] for token_id, label in connection.execute(LABELS, values)},
        payout=None if market["payout"] is None else micros(market["payout"]),
        resolved_at=market["at"] if market["state"] == "resolved" else math.inf,
        profit=profit,
        open=bool(connection.execute(held, [market_id]).fetchone()),
        orders=sorted([*_orders(connection, market_id), *_packed_orders(connection, market_id, sampled)]),
        all_orders=sampled == packs,
        fills=[
            FillPoint(at, token_id, SIDE.load(side), price, shares, bool(maker), strategy)
            for at, token_id, side, price, shares, maker, strategy in connection.execute(FILLS, [market_id])
        ],
        transfers=sorted(map(Transfer._make, connection.execute(TRANSFERS, [market_id] * 3))),
        stops=[(at, rule) for at, rule in stops if rule.token_id in token_ids],
        notes=[
            NotePoint(at, token_id, strategy, json.loads(figures))
            for at, token_id, strategy, figures in connection.execute(NOTES, values)
        ],
    )


def _orders(connection: sqlite3.Connection, market_id: str) -> Iterator[OrderSpan]:
    for at, until, token_id, side, kind, price, shares, filled in connection.execute(ORDERS, [market_id]):
        yield OrderSpan(at, until, token_id, SIDE.load(side), ORDER_TYPE.load(kind), price, shares, filled)


def _packed_orders(connection: sqlite3.Connection, market_id: str, packs: Sequence[int]) -> Iterator[OrderSpan]:
    for pack in packs:
        for entries in read_pack(connection, pack).orders.values():
            if market_id in (body := entries[-1].body) and (order := ORDER.from_json(body)).market_id == market_id:
                terms = order.side, order.order_type, order.price, order.shares
                yield OrderSpan(order.created_at, order.updated_at, order.token_id, *terms, 0)
