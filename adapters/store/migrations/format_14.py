"""Format 14: what it takes to score a strategy's forecasts.

A note has its `forecast` and the market's `midpoint`. A market has its `payout`, and `has_forecast` once such a note is
about it. `meta` may hold `history`, a backtest's folder and coarse rules. Older notes are not scored.
"""

import sqlite3


def changes_reads(connection: sqlite3.Connection) -> bool:
    return True


def apply(connection: sqlite3.Connection) -> None:
    for statement in (
        "alter table notes add column forecast real",
        "alter table notes add column midpoint real",
        "alter table markets add column payout real",
        "alter table markets add column has_forecast integer not null default 0",
        "create index awaited_results on markets (event_id) where has_forecast and payout is null",
    ):
        connection.execute(statement)
