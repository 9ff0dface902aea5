"""Deletes old records that hold no money. Fills, positions, disposals, operations, acts, halts and filled orders stay.

Each function takes one small step, inside the writer's transaction.
"""

import sqlite3

from pm_engine.adapters.store.packing import LISTED, UNFILLED, delete_pack, delete_signals

ROWS_A_STEP = 200
ORDERS_A_STEP = 32

# The outbox rows that are next after the cursor, up to the first that is too recent.
OLD_ROWS_END = f"""with next as (select seq, at from outbox where seq > :after order by seq limit {ROWS_A_STEP})
    select max(seq) from next where seq < ifnull((select min(seq) from next where at >= :before), 9e999)"""
TRANSIENT_KINDS = "kind in ('alert', 'phasechange', 'stoprule', 'passedover')"
REFUSED_SIGNALS = """select json_group_array(signal_id) from outbox where seq > ? and seq <= ? and kind = 'signal'
    and not exists (select 1 from orders where signal_id = outbox.signal_id)"""
REFUSED_OPERATIONS = """select json_group_array(signal_id) from outbox where seq > ? and seq <= ? and kind = 'operation'
    and json_extract(body, '$.state') = 'REFUSED'"""
# The newest order stays while any pack does. SQLite counts on from its rowid, and must not reuse a packed order's.
OLD_UNPACKED_ORDERS = f"""select json_group_array(signal_id), count(*) from (
    select rowid as number, signal_id, updated_at from orders where {UNFILLED} order by rowid limit {ORDERS_A_STEP})
    where updated_at < ? and (number < (select max(rowid) from orders) or not exists (select 1 from packs))"""


def prune_orders(connection: sqlite3.Connection, before: float) -> bool:
    """Deletes unfilled orders that ended before that time. False if none was found.

    A pack goes whole, when all of its orders are old enough.
    """
    oldest_pack = "select id from packs where ended_at < ? order by ended_at limit 1"
    if found := connection.execute(oldest_pack, [before]).fetchone():
        delete_pack(connection, found[0])
        return True
    signal_ids, count = connection.execute(OLD_UNPACKED_ORDERS, [before]).fetchone()
    if count:
        delete_signals(connection, signal_ids)
    return bool(count)


def prune_notes(connection: sqlite3.Connection, before: float) -> bool:
    """Deletes notes from before that time. False if none was found. They are stored in nearly the order of time."""
    oldest = f"select rowid from notes order by rowid limit {ROWS_A_STEP}"
    return connection.execute(f"delete from notes where rowid in ({oldest}) and at < ?", [before]).rowcount > 0


def prune_outbox(connection: sqlite3.Connection, before: float, after: int) -> int:
    """Deletes old refusals and transient events from the outbox rows after the seq `after`. Returns the seq reached."""
    end: int | None = connection.execute(OLD_ROWS_END, {"after": after, "before": before}).fetchone()[0]
    if end is None:
        return after
    connection.execute(f"delete from outbox where seq > ? and seq <= ? and {TRANSIENT_KINDS}", [after, end])
    delete_signals(connection, connection.execute(REFUSED_SIGNALS, [after, end]).fetchone()[0])
    (refused,) = connection.execute(REFUSED_OPERATIONS, [after, end]).fetchone()
    connection.execute(f"delete from operations where id in {LISTED}", [refused])
    connection.execute(f"delete from outbox where signal_id in {LISTED}", [refused])
    return end
