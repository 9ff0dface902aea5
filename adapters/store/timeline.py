"""Reads when a store's engine ran, and how things stood meanwhile."""

import sqlite3
from collections.abc import Iterator
from itertools import pairwise

import attrs

from pm_engine.adapters.store.codec import PHASE
from pm_engine.engine.records.phases import Phase

# A record's own time, not its commit's: books are broken from the instant of a shutdown, and that is no gap.
# A cash entry is the exception, as it is dated back to when its cash moved.
ENDS = """select min(at), max(at) from (
    select min(at) as at from samples union all select max(at) from samples
    union all select iif(kind = 'cash', at, ifnull(json_extract(body, '$.at'), at)) from outbox
    where seq in (select min(seq) from outbox union select max(seq) from outbox)
    union all select at from packed_entries
    where seq in (select min(seq) from packed_entries union select max(seq) from packed_entries))"""
PHASES = """select seq, json_extract(body, '$.phase') as phase, json_extract(body, '$.at') as at from outbox
    where kind = 'phasechange' order by seq"""
LAST_SIGN_OF_LIFE = """select max(at) from (select :known as at
    union all select max(at) from samples where at < :at
    union all select * from (select at from outbox where seq < :seq and at < :at order by seq desc limit 1)
    union all select * from (select at from packed_entries where seq < :seq and at < :at order by seq desc limit 1))"""


@attrs.frozen
class Downtime:
    start: float
    end: float
    killed: bool  # so `start` is only when the run last stored something


def period(connection: sqlite3.Connection) -> tuple[float, float] | None:
    start, end = connection.execute(ENDS).fetchone()
    return None if start is None else (start, end)


def profits(connection: sqlite3.Connection) -> Iterator[tuple[float, int]]:
    return map(tuple, connection.execute("select at, realized + unrealized from samples order by at"))


def broken_books(connection: sqlite3.Connection) -> Iterator[tuple[float, int, int]]:
    """From each time on, how many books were broken, and out of how many."""
    return map(tuple, connection.execute("select at, broken_books, books from samples order by at"))


def downtimes(connection: sqlite3.Connection) -> Iterator[Downtime]:
    """The periods between runs.

    Phases only move forward in a run, so one that does not begins the next run. Only STOPPED may be stored twice.
    """
    order = list(Phase)
    for before, after in pairwise(connection.execute(PHASES)):
        earlier = PHASE.load(before["phase"])
        later = PHASE.load(after["phase"])
        if later is not Phase.STOPPED and order.index(later) <= order.index(earlier):
            start = before["at"]
            if killed := earlier is not Phase.STOPPED:
                (start,) = connection.execute(LAST_SIGN_OF_LIFE, {**after, "known": start}).fetchone()
            if start < after["at"]:
                yield Downtime(start, after["at"], killed)
