"""The queries behind alerts: the outbox events that concern a person, and the markets and totals that go with them."""

import json
import sqlite3
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pm_engine.adapters.store.codec import CASH_KIND, EVENT, HALT, OUTBOX_KINDS
from pm_engine.adapters.store.outbox import MICROS
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.cash import INCOME_KINDS
from pm_engine.engine.records.halts import Halt
from pm_engine.engine.records.ledger import Disposal, Fill
from pm_engine.engine.records.markets import Event

OutboxKey = tuple[int, int]  # an outbox row's seq and micros
Notification = Alert | Halt | Fill | Disposal

FOUND_IN = {  # by kind of subject; those with no index are searched newest first
    "order": """orders where id = ?1
        union all select event_id, market_id from packed_orders join packed_markets using (market)
        join markets on markets.id = market_id where packed_orders.id = ?1""",
    "trade": "fills where trade_id = ? order by rowid desc",
    "token": "positions where token_id = ? order by rowid desc",
    "market": "positions where market_id = ?",
}


class Period(NamedTuple):
    realized: int
    fills: int
    income: int


def latest_until(connection: sqlite3.Connection, micros: int) -> OutboxKey:
    """The key of the last outbox row that was stored by this time."""
    latest = f"select seq, {MICROS} from outbox where {MICROS} <= ? order by seq desc limit 1"
    seq, at = connection.execute(latest, [micros]).fetchone() or (0, micros)
    return seq, at


def notifications_after(
    connection: sqlite3.Connection, key: OutboxKey, kinds: Collection[str], rows: int
) -> tuple[Sequence[Notification], OutboxKey]:
    """Reads up to `rows` outbox rows. Returns the events of these kinds, and the key of the last row read."""
    wanted = f"iif(kind in ({', '.join('?' * len(kinds))}), body, null)"
    later = f"select seq, {MICROS}, kind, {wanted} from outbox where seq > ? order by seq limit ?"
    found = connection.execute(later, [*kinds, key[0], rows]).fetchall()
    notifications = [OUTBOX_KINDS[kind].from_json(body) for _, _, kind, body in found if body]
    return notifications, (found[-1][0], found[-1][1]) if found else key


def halts(connection: sqlite3.Connection) -> list[Halt]:
    """The latest state of each halt, lifted ones included."""
    rows = connection.execute("select * from halts order by at")
    return [HALT.from_columns(dict(row)) for row in rows]


def market_of(connection: sqlite3.Connection, about: str, subject: str) -> tuple[Event, str] | None:
    """The event as it was last listed, and the id of the market, for the id of an order, trade, token or market."""
    owner = f"select event_id, market_id from {FOUND_IN[about]} limit 1"
    row = connection.execute(f"select listing, market_id from ({owner}) join events on id = event_id", [subject])
    return next(((EVENT.from_json(listing), market_id) for listing, market_id in row), None)


def period_since(connection: sqlite3.Connection, at: float) -> Period:
    realized = "ifnull((select realized from samples where at <= {} order by at desc limit 1), 0)"
    earlier_fill = "ifnull((select rowid from fills where at <= ?1 order by rowid desc limit 1), 0)"
    fills = f"select count(*) from fills where rowid > {earlier_fill} and settlement != 'FAILED'"
    income = "select ifnull(sum(cash), 0) from cash_entries where at > ?1 and kind in (select value from json_each(?2))"
    query = f"select {realized.format('9e999')} - {realized.format('?1')}, ({fills}), ({income})"
    kinds = json.dumps([CASH_KIND.dump(kind) for kind in INCOME_KINDS])
    return Period(*connection.execute(query, [at, kinds]).fetchone())
