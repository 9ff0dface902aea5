"""Reads what a dashboard shows. SQLite builds the JSON, and does so without holding Python's lock."""

import sqlite3
from functools import cached_property
from pathlib import Path

import msgspec

from pm_engine.adapters.store.folder import reading
from pm_engine.adapters.store.outbox import ROW_KEYS, Outbox
from pm_engine.engine.amounts import MICRO

LATEST_ROWS = 100  # of each kind of finished record
CATCH_UP_BYTES = 500_000  # past this, a fresh seed is the cheaper way
CURVE_POINTS = 300


def _array(columns: str, rows: str) -> str:
    pairs = ", ".join(f"'{column}', {column}" for column in columns.split())
    return f"select json_group_array(json_object({pairs})) from ({rows})"


def _latest(table: str, condition: str = "1", rows: int = LATEST_ROWS) -> str:
    newest = f"select rowid from {table} where {condition} order by rowid desc limit {rows}"
    return f"select * from {table} where rowid in ({newest}) order by rowid"


def _curve(table: str, profit: str, condition: str = "1") -> str:
    """It looks into the index once for each point, so a year costs what an hour does."""
    rows = f"from {table} where {condition}"
    return f"""with recursive
    span(start, end) as (select max(:since, (select min(at) {rows})), max(:since, (select max(at) {rows}))),
    steps(n) as (select 0 union all select n + 1 from steps where n < {CURVE_POINTS}),
    times(t) as (select distinct start + (end - start) * (n / {CURVE_POINTS}.0) from span, steps where start not null)
    select json_group_array(json_array(t, (select {profit} {rows} and at <= t order by at desc limit 1))) from times"""


# Orders are stored as they are placed, but one may rest for days. The outbox has them in the order in which they
# changed, as far back as it is kept.
LATELY_FINISHED = f"""select * from (
    select * from orders where rowid in (
        select distinct orders.rowid from outbox cross join orders on orders.id = json_extract(body, '$.id')
        where kind = 'order' and not open order by seq desc limit {LATEST_ROWS})
    union select * from ({_latest("orders", "not open")})
    order by updated_at desc limit {LATEST_ROWS}) order by updated_at"""
# An operation ends within minutes, so those that ended last are among the last that began.
LATELY_ENDED = f"""select * from (
    select body, json_extract(body, '$.updated_at') as ended
    from ({_latest("operations", "not open and not refused", 10 * LATEST_ROWS)})
    order by ended desc limit {LATEST_ROWS}) order by ended"""
# A remainder keeps a position open, so its latest buy can be long after its opening.
BOUGHT_AT = """max(opened_at,
    ifnull((select at from fills where position_id = positions.id and side = 'BUY' order by at desc limit 1), 0),
    ifnull((select max(at) from movements where position_id = positions.id and shares > 0), 0),
    ifnull((select max(at) from adoptions where position_id = positions.id), 0))"""
OWNER = "strategy event_id market_id token_id label"
ORDER_COLUMNS = f"id signal_id {OWNER} side role order_type price shares filled state detail created_at updated_at"
FILL_COLUMNS = f"order_id trade_id {OWNER} side price shares fee realized settlement at"
DISPOSAL_COLUMNS = f"position_id {OWNER} shares cash realized cause at"
RECORDS = {  # by the outbox's names for kinds and fields, so that a client treats both alike
    "halt": _array("kind cause at", "select * from halts where active"),
    "position": _array(
        f"id {OWNER} shares cost mark opened_at bought_at",
        f"select *, {BOUGHT_AT} as bought_at from positions where closed_at is null",
    ),
    "stoprule": _array("token_id below latched operator keep min_price set_aside", "select * from stops where active"),
    "entryban": _array("token_id label cause at", "select * from entry_bans where active"),
    "order": _array(ORDER_COLUMNS, f"select * from ({LATELY_FINISHED}) union all select * from orders where open"),
    "fill": _array(FILL_COLUMNS, _latest("fills")),
    "disposal": _array(DISPOSAL_COLUMNS, _latest("disposals")),
    "cash": _array("id kind cash at correction transaction_hash", _latest("cash_entries")),
    "operation": f"""select json_group_array(json(body)) from (
        select body from ({LATELY_ENDED})
        union all select body from operations where open)""",
    "act": _array("who what result at", _latest("acts")),
    "redemption": "select json_group_array(json(body)) from redemptions where not done",
    "alert": f"""select json_group_array(json(body)) from ({_latest("outbox", "kind = 'alert'")})""",
}
HEAD = f"{ROW_KEYS} order by seq desc limit 1"
# The stored mark lags the market's state, so a resolved market gives its payout instead.
PAYOUT = f"cast(round({MICRO} * iif(token_id = yes_token, payout, 1 - payout)) as integer)"
MARKS = f"""select json_group_object(token_id, json_array(ifnull({PAYOUT}, mark), state))
    from positions left join markets on markets.id = market_id where closed_at is null"""
CURVE = _curve("samples", "realized + unrealized")
# No index leads to a strategy's records, as each would slow every commit. So these queries may read a whole table.
OWN = "strategy = :name"
OWN_FINISHED = f"""select * from orders where rowid in (
    select rowid from orders where {OWN} and not open order by updated_at desc limit {LATEST_ROWS})"""
OF_STRATEGY = {
    "curve": _curve("strategy_samples", "profit", OWN),
    "totals": f"""select json_object('fills', count(*), 'fees', ifnull(sum(fee), 0), 'traded', ifnull(sum(cash), 0),
        'as_maker', ifnull(sum(cash * maker), 0)) from fills where {OWN} and settlement != 'FAILED'""",
    "order": _array(ORDER_COLUMNS, OWN_FINISHED),
    "fill": _array(FILL_COLUMNS, _latest("fills", OWN)),
    "disposal": _array(DISPOSAL_COLUMNS, _latest("disposals", OWN)),
}


class Overview:
    """The dashboard's view of the store.

    A cursor names an outbox row by store, seq and time, since a restored backup reuses a seq.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._outbox = Outbox(folder)

    def seed(self) -> tuple[str, dict[str, msgspec.Raw]]:
        """All open records and the latest finished ones, with the cursor of that snapshot."""
        with reading(self._folder) as connection:
            assert connection
            records = {kind: msgspec.Raw(connection.execute(sql).fetchone()[0]) for kind, sql in RECORDS.items()}
            return self._head(connection), records

    def after(self, cursor: str) -> list[tuple[str, str, str]] | None:
        """The cursor, kind and body of each later outbox row. None if they are too many, or if some are gone."""
        match cursor.split("-"):
            case [self._store, *numbers] if len(numbers) == 2 and all(n.isdecimal() and len(n) < 19 for n in numbers):
                seq, micros = map(int, numbers)
            case _:
                return None
        if seq and not self._outbox.first_held([(seq, micros)]):
            return None
        rows = self._outbox.after(seq, CATCH_UP_BYTES)
        pruned = rows and rows[-1].seq != seq + len(rows)
        if pruned or sum(len(row.body) for row in rows) > CATCH_UP_BYTES:
            return None
        return [(self._cursor(row.seq, row.micros), row.kind, row.body) for row in rows]

    def marks(self) -> tuple[str, dict[str, tuple[int, str | None]]]:
        """The newest cursor, and each held token's mark and market state, which change without an outbox row."""
        with reading(self._folder) as connection:
            assert connection
            (marks,) = connection.execute(MARKS).fetchone()
            return self._head(connection), msgspec.json.decode(marks, type=dict[str, tuple[int, str | None]])

    def curve(self, since: float) -> msgspec.Raw:
        """Pairs of time and profit, evenly spaced up to the last change."""
        with reading(self._folder) as connection:
            assert connection
            return msgspec.Raw(connection.execute(CURVE, {"since": since}).fetchone()[0])

    def strategy(self, name: str, since: float) -> dict[str, msgspec.Raw]:
        """One strategy's curve, the totals of its fills, and its latest finished records by kind."""
        values = {"name": name, "since": since}
        with reading(self._folder) as connection:
            assert connection
            return {key: msgspec.Raw(connection.execute(sql, values).fetchone()[0]) for key, sql in OF_STRATEGY.items()}

    @cached_property
    def _store(self) -> str:
        return self._outbox.identity()[0]

    def _head(self, connection: sqlite3.Connection) -> str:
        return self._cursor(*connection.execute(HEAD).fetchone() or (0, 0))

    def _cursor(self, seq: int, micros: int) -> str:
        return f"{self._store}-{seq}-{micros}"
