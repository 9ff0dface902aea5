"""The rows of an export: each change to a position with its lineage, and each cash entry, oldest first."""

import functools
import heapq
import sqlite3
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from operator import itemgetter
from typing import Any

from pm_engine.adapters.store.results import event_title
from pm_engine.engine.amounts import MICRO

COLUMNS: dict[str, type] = {
    "time": datetime,
    **dict.fromkeys(("kind", "strategy", "event", "market", "outcome", "side"), str),
    **dict.fromkeys(("price", "shares", "cash", "fee", "cash_flow", "realized"), Decimal),
    "maker": bool,
    **dict.fromkeys(("settlement", "role", "tag", "hook", "reason", "order_type"), str),
    **dict.fromkeys(("limit_price", "seen_bid", "seen_ask"), Decimal),
    **dict.fromkeys(("seen_rank", "revision"), int),
    **dict.fromkeys(("event_id", "market_id", "token_id", "signal_id", "order_id", "trade_id", "position_id"), str),
    "transaction_hash": str,
}
LINEAGE = {
    **{name: f"own.{name}" for name in ("strategy", "revision", "event_id", "market_id", "token_id", "signal_id")},
    "event": "own.event_id",
    "outcome": "substr(own.label, 1, instr(own.label, ' · ') - 1)",
    "market": "substr(own.label, instr(own.label, ' · ') + 3)",
}
FROM_STORED: dict[type, Callable[[Any], object]] = {
    datetime: lambda seconds: datetime.fromtimestamp(seconds, UTC),
    Decimal: lambda amount: Decimal(amount) / MICRO,
    bool: bool,
}
TITLES_KEPT = 4096


def _select(source: str, **values: str) -> str:
    """A query for all of `COLUMNS`, from an SQL expression for each. A column that is given none is null."""
    return f"select {', '.join((LINEAGE | values).get(name, 'null') for name in COLUMNS)} from {source}"


FILLS = _select(
    "fills own left join signals using (signal_id) order by own.rowid",
    time="at",
    kind="iif(settlement = 'FAILED', 'failed_fill', 'fill')",
    cash="iif(settlement = 'FAILED', 0, own.cash)",
    fee="iif(settlement = 'FAILED', 0, fee)",
    cash_flow="iif(settlement = 'FAILED', 0, iif(own.side = 'BUY', -own.cash, own.cash) - fee)",
    limit_price="signals.price",
    **{name: f"own.{name}" for name in ("side", "price", "shares", "realized", "maker", "settlement")},
    **{name: f"own.{name}" for name in ("order_id", "trade_id", "position_id")},
    **{name: name for name in ("role", "tag", "hook", "reason", "order_type", "seen_bid", "seen_ask", "seen_rank")},
)
DISPOSALS = _select(
    "disposals own order by rowid",
    time="at",
    kind="'disposal'",
    fee="0",
    cash_flow="cash",
    reason="cause",
    **{name: name for name in ("shares", "cash", "realized", "position_id")},
)
ADOPTIONS = _select(
    "adoptions own order by rowid",
    time="at",
    kind="'adoption'",
    price=f"cast(round(cash * {MICRO}.0 / shares) as integer)",
    cash_flow="-cash",
    reason="'adopted by ' || who || ', at ' || basis",
    **dict.fromkeys(("fee", "realized"), "0"),
    **{name: name for name in ("shares", "cash", "position_id")},
)
MOVEMENTS = _select(
    "movements own left join operations on operations.id = signal_id order by own.rowid",
    time="at",
    kind="kind",
    side="iif(shares > 0, 'BUY', 'SELL')",
    price=f"cast(round(abs(cash + fee) * {MICRO}.0 / abs(shares)) as integer)",
    shares="abs(shares)",
    cash="abs(cash + fee)",
    cash_flow="cash",
    hook="json_extract(body, '$.hook')",
    reason="json_extract(body, '$.reason')",
    transaction_hash="nullif(transaction_hash, '')",
    **{name: name for name in ("fee", "realized", "position_id")},
)
ADJUSTMENTS = _select(
    """(select *, realized - (select ifnull(sum(realized), 0) from fills where position_id = id)
        - (select ifnull(sum(realized), 0) from movements where position_id = id)
        - (select ifnull(sum(realized), 0) from disposals where position_id = id) as rest
        from positions where closed_at is not null) own where rest != 0 order by closed_at""",
    time="closed_at",
    kind="'adjustment'",
    realized="rest",
    reason="'the position closed with cost left over'",
    position_id="id",
    **dict.fromkeys(("shares", "cash", "fee", "cash_flow"), "0"),
)
CASH_ENTRIES = _select(
    "cash_entries where cash != 0 order by at, id",
    **dict.fromkeys(LINEAGE, "null"),
    time="at",
    kind="kind",
    cash="abs(cash)",
    cash_flow="cash",
    reason="nullif(correction, '')",
    transaction_hash="nullif(transaction_hash, '')",
    **dict.fromkeys(("fee", "realized"), "0"),
)
SOURCES = (FILLS, MOVEMENTS, ADOPTIONS, DISPOSALS, ADJUSTMENTS, CASH_ENTRIES)


def ledger_rows(connection: sqlite3.Connection) -> Iterator[list[object]]:
    """Rows of `COLUMNS`. Their `fee` and `realized` sum to the account's, and `cash_flow` to all that is explained."""
    title = functools.lru_cache(TITLES_KEPT)(functools.partial(event_title, connection))
    changes = [(index, FROM_STORED[kind]) for index, kind in enumerate(COLUMNS.values()) if kind in FROM_STORED]
    changes.append((list(COLUMNS).index("event"), title))
    for stored in heapq.merge(*map(connection.execute, SOURCES), key=itemgetter(0)):
        row = list(stored)
        for index, change in changes:
            if row[index] is not None:
                row[index] = change(row[index])
        yield row
