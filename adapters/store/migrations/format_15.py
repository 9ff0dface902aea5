"""Format 15: what the view of a market needs.

A market has the names of its outcomes, `yes_name` and `no_name`. An older one gets them from its event's listing
if that is stored, and otherwise when it is next listed. The outbox's stops can be found by their token.
"""

import sqlite3

LISTED_NAMES = """select json_extract(value, '$.outcome_names[0]'), json_extract(value, '$.outcome_names[1]'),
    json_extract(value, '$.id') from events, json_each(events.listing, '$.markets')"""


def changes_reads(connection: sqlite3.Connection) -> bool:
    return True


def apply(connection: sqlite3.Connection) -> None:
    for statement in (
        "alter table markets add column yes_name text not null default ''",
        "alter table markets add column no_name text not null default ''",
        "create index stops_by_token on outbox (json_extract(body, '$.token_id')) where kind = 'stoprule'",
    ):
        connection.execute(statement)
    names = connection.execute(LISTED_NAMES).fetchall()
    connection.executemany("update markets set yes_name = ?, no_name = ? where id = ?", names)
