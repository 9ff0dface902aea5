"""Format 10: strategies' notes, and which fills of followed wallets they have been told of.

The outbox gains the kind `passedover`. A portfolio strategy's state has an empty `event_id`. A stored event may have
its series, game, raw row and what a convert needs, and each of its markets its reward terms, volume, liquidity, TWAP,
question index and raw row.
"""

import sqlite3


def changes_reads(connection: sqlite3.Connection) -> bool:
    return True


def apply(connection: sqlite3.Connection) -> None:
    for statement in (
        """create table notes (strategy text not null, event_id text not null, market_id text not null,
        token_id text not null, label text not null, json text not null, at real not null)""",
        "create index notes_by_subject on notes (event_id, token_id, strategy, at)",
        """create table fills_told (strategy text not null, fill_id text not null, at real not null,
        market_id text not null, token_id text not null, primary key (strategy, fill_id)) without rowid""",
        "create table fills_told_up_to (strategy text primary key, at real not null)",
    ):
        connection.execute(statement)
