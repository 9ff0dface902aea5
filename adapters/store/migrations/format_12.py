"""Format 12: income, deposits, withdrawals and outside trading are entries of their own.

The outbox gains the kind `cash`. In `meta`, the account gains `entered`, `entries`, `unexplained` and `rounding`, and
the keys `cash_check`, `income_cursor` and `reward_estimate` are new. All read as their defaults where they are missing.
"""

import sqlite3


def changes_reads(connection: sqlite3.Connection) -> bool:
    return True


def apply(connection: sqlite3.Connection) -> None:
    connection.execute(
        """create table cash_entries (id integer primary key, kind text not null, cash integer not null,
        at real not null, transaction_hash text not null, correction text not null)"""
    )
