"""The rows of a backtest's frames that no export has: its orders, its positions, and its equity over time."""

import functools
import itertools
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from pm_engine.adapters.store import timeline
from pm_engine.adapters.store.digest import all_orders
from pm_engine.adapters.store.ledger_rows import TITLES_KEPT
from pm_engine.adapters.store.results import event_title
from pm_engine.engine.amounts import MICRO, worth

NAMES: dict[str, type] = dict.fromkeys(("strategy", "event", "market", "outcome"), str)
IDS = ("event_id", "market_id", "token_id", "signal_id")
ORDER_TEXTS = ("role", "tag", "reason", "cancel_reason", "detail")
ORDER_COLUMNS: dict[str, type] = {
    "time": datetime,
    **NAMES,
    **dict.fromkeys(("side", "order_type", "state"), str),
    **dict.fromkeys(("price", "shares", "filled", "cash", "fee"), float),
    "updated": datetime,
    **dict.fromkeys((*ORDER_TEXTS, *IDS, "order_id"), str),
}
POSITION_COLUMNS: dict[str, type] = {
    **dict.fromkeys(("opened", "closed"), datetime),
    **NAMES,
    **dict.fromkeys(("bought", "entry_price", "shares", "cost", "mark", "realized", "unrealized", "profit"), float),
    **dict.fromkeys((*IDS, "position_id"), str),
}
EQUITY_COLUMNS: dict[str, type] = {
    "time": datetime,
    **dict.fromkeys(("equity", "profit", "realized", "unrealized", "drawdown"), float),
}
POSITIONS = """select positions.*, ifnull(bought, 0) as bought, paid from positions left join (
    select position_id, sum(shares) as bought, sum(cash) as paid from fills
    where side = 'BUY' and settlement != 'FAILED' group by position_id) on position_id = id order by positions.rowid"""


def order_rows(connection: sqlite3.Connection) -> Iterator[list[object]]:
    names = _namer(connection)
    for order in all_orders(connection):
        yield [
            _time(order["created_at"]),
            *names(order),
            *(order[key] for key in ("side", "order_type", "state")),
            *(order[key] / MICRO for key in ("price", "shares", "filled", "traded", "fees")),
            _time(order["updated_at"]),
            *(order[key] for key in (*ORDER_TEXTS, *IDS, "id")),
        ]


def position_rows(connection: sqlite3.Connection) -> Iterator[list[object]]:
    """Open and closed ones. `shares` and `cost` are what was held at the end."""
    names = _namer(connection)
    for each in connection.execute(POSITIONS):
        unrealized = worth(each["shares"], each["mark"]) - each["cost"]
        amounts = each["shares"], each["cost"], each["mark"], each["realized"], unrealized
        yield [
            _time(each["opened_at"]),
            _time(each["closed_at"]),
            *names(each),
            each["bought"] / MICRO,
            each["paid"] / each["bought"] if each["bought"] else None,
            *(amount / MICRO for amount in (*amounts, each["realized"] + unrealized)),
            *(each[key] for key in (*IDS, "id")),
        ]


def equity_rows(connection: sqlite3.Connection, opening_cash: int, final: tuple[int, int]) -> Iterator[list[object]]:
    """A row at the start, one for each sample that differs from the last, and one with the `final` two profits."""
    if not (period := timeline.period(connection)):
        return
    samples = connection.execute("select at, realized, unrealized from samples where at < ? order by at", period[1:])
    peak, last = 0, None
    for at, realized, unrealized in itertools.chain([(period[0], 0, 0)], samples, [(period[1], *final)]):
        if (realized, unrealized) != last or at == period[1]:
            last = realized, unrealized
            peak = max(peak, profit := realized + unrealized)
            amounts = opening_cash + profit, profit, realized, unrealized, peak - profit
            yield [_time(at), *(amount / MICRO for amount in amounts)]


def _namer(connection: sqlite3.Connection) -> Callable[[Mapping[str, Any]], tuple[str, ...]]:
    """Returns a function that gives the columns of `NAMES` for a stored row."""
    title = functools.lru_cache(TITLES_KEPT)(functools.partial(event_title, connection))

    def names(row: Mapping[str, Any]) -> tuple[str, ...]:
        outcome, _, market = row["label"].partition(" · ")
        return row["strategy"], title(row["event_id"]), market, outcome

    return names


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
