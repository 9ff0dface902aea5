"""Deletes old records that hold no money. Fills, positions, disposals, acts, halts and filled orders stay for ever."""

import sqlite3

from engine.records import Prune

PASSING_NEWS = ("alert", "phasechange", "stoprule")


def prune(connection: sqlite3.Connection, order: Prune, after: int) -> int:
    """Visit the outbox from `after`, oldest first and within the budget. Returns the new cursor."""
    visit = "select seq, at, kind, signal_id from outbox where seq > ? order by seq limit ?"
    for seq, at, kind, signal_id in connection.execute(visit, (after, order.rows)).fetchall():
        if at >= order.before:
            break
        after = seq
        if kind in PASSING_NEWS:
            connection.execute("delete from outbox where seq = ?", (seq,))
        elif kind in ("signal", "order") and _holds_no_money(connection, signal_id, order.before):
            for table in ("outbox", "orders", "signals"):  # the parent last
                connection.execute(f"delete from {table} where signal_id = ?", (signal_id,))
    return after


def _holds_no_money(connection: sqlite3.Connection, signal_id: str, before: float) -> bool:
    """True of a refused signal, and of an order that ended long ago with no fill."""
    in_use = "select 1 from orders where signal_id = ? and (open or filled > 0 or updated_at >= ?)"
    return connection.execute(in_use, (signal_id, before)).fetchone() is None
