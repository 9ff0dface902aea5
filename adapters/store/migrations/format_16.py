"""Format 16: the operator's own orders and exits.

An act has the `subjects` that it touched, and the `request_id` by which a repeat is known. A stop that is the
operator's exit has its `operator`, the shares to `keep`, and the strategy's stop that is `set_aside`. The name of a
strategy may be "(operator)".
"""

import sqlite3


def changes_reads(connection: sqlite3.Connection) -> bool:
    return True


def apply(connection: sqlite3.Connection) -> None:
    for statement in (
        "alter table acts add column subjects text not null default '[]'",
        "alter table acts add column request_id text not null default ''",
        "create index acts_by_request on acts (request_id) where request_id != ''",
        "alter table stops add column operator text not null default ''",
        "alter table stops add column keep real not null default 0",
        "alter table stops add column set_aside text",
    ):
        connection.execute(statement)
