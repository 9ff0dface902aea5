"""The figures by which two runs are compared: a digest of their trading, and their worst drawdown."""

import hashlib
import heapq
import itertools
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from pm_engine.adapters.store.codec import TABLES
from pm_engine.adapters.store.folder import reading
from pm_engine.adapters.store.packs import PackReader
from pm_engine.adapters.store.results import first_failure
from pm_engine.engine.records.orders import Order

ORDER_COLUMNS = ("created_at", "strategy", "token_id", "side", "order_type", "price", "shares", "state", "filled")
FILLS = "select at, strategy, token_id, side, price, shares, fee, maker from fills order by rowid"
MOVEMENTS = "select at, strategy, token_id, kind, shares, cash, fee from movements order by rowid"
DRAWDOWN = """select max(peak - equity) from (select realized + unrealized as equity,
    max(max(realized + unrealized) over (order by at), 0) as peak from samples)"""


def read_digest(folder: Path) -> str:
    """A hash of every order, fill and movement of a split, merge or convert, with its time."""
    digest = hashlib.sha256()
    with reading(folder) as connection:
        if connection:
            orders = map(itemgetter(*ORDER_COLUMNS), all_orders(connection, ORDER_COLUMNS))
            for row in itertools.chain(orders, connection.execute(FILLS), connection.execute(MOVEMENTS)):
                digest.update(repr(tuple(row)).encode())
    return digest.hexdigest()


def all_orders(connection: sqlite3.Connection, columns: Sequence[str] = ("*",)) -> Iterator[Mapping[str, Any]]:
    """All orders, packed or not, in the order in which they were made, with at least these columns."""
    stored = connection.execute(f"select rowid, {', '.join(columns)} from orders order by rowid")
    packed = (
        (each.number, TABLES[Order].row_from_json(each.order_json))
        for each in PackReader(connection).orders("order by number")
    )
    return (row for _, row in heapq.merge(((row[0], row) for row in stored), packed, key=itemgetter(0)))


def read_worst(folder: Path) -> tuple[int, str | None]:
    """The deepest fall of profit from a peak, and the first error that a strategy raised."""
    with reading(folder) as connection:
        assert connection
        failure = first_failure(connection)
        return connection.execute(DRAWDOWN).fetchone()[0] or 0, failure[0][1] if failure else None
