"""Format 11: splits, merges, converts and redemptions as operations, and their movements of positions.

The outbox gains the kinds `operation` and `movement`, and `meta` the keys `transactions` and `by_hand`. A refusal may
be `stop_armed` or `cannot_convert`.
"""

import sqlite3


def changes_reads(connection: sqlite3.Connection) -> bool:
    return True


def apply(connection: sqlite3.Connection) -> None:
    for statement in (
        """create table operations (id text primary key, event_id text not null, open integer not null,
        refused integer not null, body text not null)""",
        "create index open_operations on operations (open) where open",
        "create index admitted_operations on operations (refused) where not refused",
        "create index operations_by_event on operations (event_id)",
        """create table movements (position_id text not null references positions, signal_id text not null,
        strategy text not null, event_id text not null, revision integer not null, market_id text not null,
        token_id text not null, label text not null, kind text not null, shares integer not null,
        cash integer not null, fee integer not null, realized integer not null, transaction_hash text not null,
        at real not null)""",
        "create index movements_by_position on movements (position_id)",
        "create table booked_transactions (hash text primary key, at real not null) without rowid",
    ):
        connection.execute(statement)
