"""Format 17: each strategy's pause, standing and profit over time.

In `meta`, the key `pauses` is new, and `vitals` gains `strategies`. A refusal may be `paused`. The curve of a strategy
begins with its first run in this format.
"""

import sqlite3


def changes_reads(connection: sqlite3.Connection) -> bool:
    return True


def apply(connection: sqlite3.Connection) -> None:
    connection.execute(
        """create table strategy_samples (strategy text not null, at real not null, profit integer not null,
        primary key (strategy, at))"""
    )
