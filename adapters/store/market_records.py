"""Reads what the store has on one market, for its view on the dashboard. Each answer has a bounded size."""

import sqlite3
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

import attrs

from pm_engine.adapters.store import codec
from pm_engine.adapters.store.folder import reading
from pm_engine.adapters.store.lineage import LineageReader, StoredRow
from pm_engine.adapters.store.notes import noted_series
from pm_engine.engine.records.market_view import ListedMarket
from pm_engine.engine.records.markets import Event, Market, full_condition_id

LATEST_ROWS = 200  # of each kind
OWNER = "strategy market_id token_id label"
ORDER_COLUMNS = f"id {OWNER} side role order_type price shares filled state detail created_at updated_at".split()
POSITIONS = "select id from positions where market_id = :id"
QUERIES = {  # each gives the newest first
    "positions": (
        f"id {OWNER} shares cost realized opened_at closed_at",
        "positions where market_id = :id order by rowid",
    ),
    "fills": (
        f"order_id trade_id {OWNER} side price shares fee realized settlement at",
        f"fills where position_id in ({POSITIONS}) order by at",
    ),
    "disposals": (
        f"position_id {OWNER} shares cash realized cause at",
        f"disposals where position_id in ({POSITIONS}) order by at",
    ),
    "orders": (" ".join(ORDER_COLUMNS), "orders where market_id = :id order by rowid"),
}
STOPS = f"""select at, json_extract(body, '$.below') as below, json_extract(body, '$.active') as active from outbox
    where kind = 'stoprule' and json_extract(body, '$.token_id') = ? order by seq desc limit {LATEST_ROWS}"""


class MarketRecords:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, market_id: str) -> tuple[ListedMarket, float] | None:
        """The market as it was last seen, and when it came to be in that state. It may be named by a token's id."""
        with reading(self._folder) as connection:
            assert connection
            if not (seen := LineageReader(connection).market(full_condition_id(market_id.lower()))):
                return None
            stored = connection.execute("select listing from events where id = ?", [seen["event_id"]]).fetchone()
        event = codec.EVENT.from_json(stored[0]) if stored else Event(id=seen["event_id"], markets=())
        return ListedMarket(event, _as_last_seen(event.market_of(seen["yes_token"]), seen)), seen["at"]

    def activity(self, listed: ListedMarket, since: float) -> dict[str, object]:
        """Our latest records there, oldest first, and what strategies have noted since that time."""
        market = listed.market
        with reading(self._folder) as connection:
            assert connection
            records = {kind: list(_latest(connection, *query, market.id)) for kind, query in QUERIES.items()}
            records["orders"] = _with_packed(connection, records["orders"], market.id)
            stops = {token_id: _stop_levels(connection, token_id) for token_id in market.token_ids}
            notes = noted_series(connection, listed.event.id, market.token_ids, since)
        return {**records, "stops": stops, "notes": notes}


def _as_last_seen(listed: Market | None, seen: StoredRow) -> Market:
    """A listing is stored only with an order, so it may be missing, or older than the market's state."""
    market = listed or Market(
        id=seen["id"],
        question=seen["question"],
        slug=seen["slug"],
        token_ids=(seen["yes_token"], seen["no_token"]),
        outcome_names=(seen["yes_name"] or "First outcome", seen["no_name"] or "Second outcome"),
    )
    state, payout = seen["state"], seen["payout"]
    return attrs.evolve(
        market,
        active=state != "inactive",
        accepting_orders=state == "open",
        closed=state in ("closed", "resolved"),
        verdict=state if state in ("proposed", "disputed") else "",
        payouts=market.payouts if payout is None else (payout, 1 - payout),
    )


def _latest(connection: sqlite3.Connection, columns: str, source: str, market_id: str) -> Iterator[StoredRow]:
    sql = f"select {', '.join(columns.split())} from {source} desc limit {LATEST_ROWS}"
    return map(dict, reversed(connection.execute(sql, {"id": market_id}).fetchall()))


def _with_packed(connection: sqlite3.Connection, orders: list[StoredRow], market_id: str) -> list[StoredRow]:
    """Of the orders that are packed, only the market's very latest are read, as that is slow."""
    latest = LineageReader(connection).orders_of_market(market_id)
    by_id = {order["id"]: {column: order[column] for column in ORDER_COLUMNS} for order in (*orders, *latest)}
    return sorted(by_id.values(), key=itemgetter("created_at"))


def _stop_levels(connection: sqlite3.Connection, token_id: str) -> list[tuple[float, float | None]]:
    """Each time at which the stop was set, with its level, or None where it ended."""
    rows = connection.execute(STOPS, [token_id]).fetchall()
    return [(row["at"], row["below"] if row["active"] and row["below"] else None) for row in reversed(rows)]
