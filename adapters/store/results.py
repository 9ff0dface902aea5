"""Sums a store's trading, for a report. SQLite does the adding, so memory does not follow the count of fills."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from random import Random
from typing import Any

import attrs

from pm_engine.adapters.store.codec import ACCOUNT, ORDER_TYPE, REWARD_ESTIMATE, STRATEGY_STATUS
from pm_engine.engine.amounts import worth
from pm_engine.engine.records.ledger import Account
from pm_engine.engine.records.orders import OrderType
from pm_engine.engine.records.strategy_status import StrategyStatus

FILLS = """select strategy, event_id, count(*), sum(cash), sum(fee) from fills
    where settlement != 'FAILED' group by event_id, strategy"""
DISPOSALS = "select strategy, event_id, sum(cash) from disposals group by event_id, strategy"
MOVEMENTS = "select strategy, event_id, sum(cash), sum(fee) from movements group by event_id, strategy"
OPEN_POSITIONS = "select strategy, event_id, shares, mark, cost from positions where closed_at is null and shares != 0"
# Not the sum of fills: a position that closes with cost left over books that as a loss of its own.
REALIZED = "select event_id, sum(realized) from positions where realized != 0 group by event_id"
FILL_RATES = """with failed as (select order_id as id, sum(shares) as lost from fills
        where settlement != 'CONFIRMED' and settlement = 'FAILED' group by order_id)
    select order_type, count(*), sum(filled > ifnull(lost, 0)), sum(shares), sum(min(filled - ifnull(lost, 0), shares))
    from (select order_type, shares, filled, lost from orders left join failed using (id)
        union all select order_type, shares, 0, 0 from packed_orders) group by order_type"""
MOVES = """select maker, seconds, count(*),
    total(iif(side = 'BUY', 1.0, -1.0) * (midpoint - price) * shares) / total(shares)
    from fills cross join markouts using (order_id, trade_id)
    where fills.rowid in (select value from json_each(?)) and settlement != 'FAILED' group by maker, seconds"""
FAILURE = """select at, json_extract(body, '$.text') from outbox
    where kind = 'alert' and json_extract(body, '$.code') = 'strategy_failed' order by seq limit 1"""
HALTS = "select at, kind || ' was set, and still holds: ' || cause || '.' from halts where active"
MOST_FILLS_FOLLOWED = 100_000  # for price moves, where each costs a search


@attrs.define
class Totals:
    """The totals of one strategy, one event or the whole account."""

    fills: int = 0
    traded: int = 0
    fees: int = 0
    paid_out: int = 0  # by disposals
    from_operations: int = 0  # the net cash of splits, merges and converts
    realized: int = 0
    unrealized: int = 0
    held: int = 0  # the cost of open positions

    @property
    def profit(self) -> int:
        return self.realized + self.unrealized

    @classmethod
    def of(cls, parts: Iterable["Totals"]) -> "Totals":
        return cls(*map(sum, zip(*map(attrs.astuple, parts), strict=True)))


@attrs.frozen
class FillRate:
    order_type: OrderType
    orders: int
    orders_filled: int  # in whole or in part
    shares: int
    shares_filled: int


@attrs.frozen
class PriceMove:
    """How far the midpoint stood in our favour, some seconds after fills."""

    fills: int
    per_share: float


@attrs.frozen(kw_only=True)
class Results:
    mode: str = ""
    account: Account = attrs.Factory(Account)
    estimated_rewards: int = 0
    open_profit_for_limits: int | None = None  # by the book's depth and by sure payouts
    strategies: dict[str, Totals] = attrs.Factory(dict)
    events: dict[str, Totals] = attrs.Factory(dict)
    fill_rates: list[FillRate] = attrs.Factory(list)
    # By whether we were the maker, and by seconds.
    moves: dict[tuple[bool, int], PriceMove] = attrs.Factory(dict)
    funnel: dict[str, int] = attrs.Factory(dict)
    counts: dict[str, int] = attrs.Factory(dict)
    strategy_statuses: list[StrategyStatus] = attrs.Factory(list)
    pruned: bool = False  # retention has deleted orders that never filled
    incidents: list[tuple[float, str]] = attrs.Factory(list)  # what kept strategies from trading, and since when
    notes: list[str] = attrs.Factory(list)  # of a backtest


def read_results(connection: sqlite3.Connection) -> Results:
    meta: dict[str, Any] = {key: json.loads(value) for key, value in connection.execute("select key, value from meta")}
    account = ACCOUNT.from_columns(meta.get("account", {}))
    run_counters = meta.get("vitals", {})
    strategies, events = _totals(connection, account)
    return Results(
        mode=meta.get("mode", ""),
        account=account,
        estimated_rewards=REWARD_ESTIMATE.from_columns(meta.get("reward_estimate", {})).total,
        open_profit_for_limits=run_counters.get("open_profit_for_limits"),
        strategies=strategies,
        events=events,
        fill_rates=[FillRate(ORDER_TYPE.load(kind), *sums) for kind, *sums in connection.execute(FILL_RATES)],
        moves=_moves(connection),
        funnel=run_counters.get("funnel", {}),
        counts=run_counters.get("counts", {}),
        strategy_statuses=list(map(STRATEGY_STATUS.from_columns, run_counters.get("strategies", ()))),
        pruned="pruned_to" in meta,
        incidents=sorted([*first_failure(connection), *map(tuple, connection.execute(HALTS))]),
        notes=backtest_notes(connection),
    )


def backtest_notes(connection: sqlite3.Connection) -> list[str]:
    """What a backtest lacked or assumed."""
    row = connection.execute("select value from meta where key = 'notes'").fetchone()
    return list(json.loads(row[0])) if row else []


def first_failure(connection: sqlite3.Connection) -> list[tuple[float, str]]:
    """The time and text of the first error that a strategy raised, if any did."""
    return list(map(tuple, connection.execute(FAILURE)))


def event_title(connection: sqlite3.Connection, event_id: str) -> str:
    names = "select json_extract(listing, '$.title'), json_extract(listing, '$.slug') from events where id = ?"
    return str(next(filter(None, connection.execute(names, [event_id]).fetchone() or ()), event_id))


def event_totals(connection: sqlite3.Connection) -> dict[str, Totals]:
    return _totals(connection, Account())[1]


def _moves(connection: sqlite3.Connection) -> dict[tuple[bool, int], PriceMove]:
    """The average price moves after fills. Very many fills are sampled, in the same way each time."""
    (fills,) = connection.execute("select ifnull(max(rowid), 0) from fills").fetchone()
    chosen = json.dumps(Random(0).sample(range(1, fills + 1), min(fills, MOST_FILLS_FOLLOWED)))
    return {(bool(maker), seconds): PriceMove(*sums) for maker, seconds, *sums in connection.execute(MOVES, [chosen])}


def _totals(connection: sqlite3.Connection, account: Account) -> tuple[dict[str, Totals], dict[str, Totals]]:
    strategies = defaultdict(Totals, {name: Totals(realized=amount) for name, amount in account.realized_by.items()})
    events = defaultdict(Totals, {name: Totals(realized=amount) for name, amount in connection.execute(REALIZED)})
    for strategy, event_id, fills, cash, fees in connection.execute(FILLS):
        for totals in (strategies[strategy], events[event_id]):
            totals.fills += fills
            totals.traded += cash
            totals.fees += fees
    for strategy, event_id, cash in connection.execute(DISPOSALS):
        for totals in (strategies[strategy], events[event_id]):
            totals.paid_out += cash
    for strategy, event_id, cash, fees in connection.execute(MOVEMENTS):
        for totals in (strategies[strategy], events[event_id]):
            totals.from_operations += cash
            totals.fees += fees
    for strategy, event_id, shares, mark, cost in connection.execute(OPEN_POSITIONS):
        for totals in (strategies[strategy], events[event_id]):
            totals.unrealized += worth(shares, mark) - cost
            totals.held += cost
    return dict(strategies), dict(events)
