"""The queries behind `explain`, which follow ids from a market or position to its signals, orders and fills."""

import json
import math
import sqlite3
from operator import itemgetter
from typing import Any, TypeAlias

from pm_engine.adapters.store.codec import TABLES
from pm_engine.adapters.store.notes import latest_notes
from pm_engine.adapters.store.packs import PackedOrder, PackReader
from pm_engine.engine.records.markets import full_condition_id
from pm_engine.engine.records.orders import Order, Signal

StoredRow: TypeAlias = dict[str, Any]
MOST_MATCHES = 20
LATEST_ROWS = 20


class LineageReader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._packs = PackReader(connection)
        self._packed: dict[str, PackedOrder] = {}  # those that have been found, by signal

    def orders_starting(self, prefix: str) -> list[StoredRow]:
        found = self._orders("where id >= ?1 and id < ?1 || '~' order by id limit ?2", prefix, MOST_MATCHES)
        return sorted(found, key=itemgetter("id"))[:MOST_MATCHES]

    def orders_of_market(self, market_id: str) -> list[StoredRow]:
        found = self._orders("where market_id = ? order by number desc limit ?", market_id, LATEST_ROWS)
        return sorted(found, key=itemgetter("number"))[-LATEST_ROWS:]

    def position(self, position_id: str) -> StoredRow | None:
        return next(iter(self._rows("select * from positions where id = ?", position_id)), None)

    def positions_starting(self, prefix: str) -> list[StoredRow]:
        return self._rows("select * from positions where id >= ?1 and id < ?1 || '~' limit ?2", prefix, MOST_MATCHES)

    def market(self, market_id: str) -> StoredRow | None:
        """By its own id, or by that of one of its tokens."""
        by_token = "select * from markets where ? in (yes_token, no_token)"  # which has no index
        found = self._rows("select * from markets where id = ?", market_id)
        if not found and market_id.isdecimal():
            found = self._rows(by_token, market_id)
        return next(iter(found), None)

    def markets_named(self, name: str) -> list[StoredRow]:
        """The markets with this id, token, slug or question, or else those whose question and slug hold its words."""
        if "://" in name:  # a link ends in the slug
            name = name.rstrip("/").rpartition("/")[2]
        exact = """select * from markets
            where ?1 in (id, yes_token, no_token, slug) or id = ?2 or lower(question) = lower(?1)"""
        words = name.lower().split()
        holds_all = " and ".join(["instr(lower(question || ' ' || slug), ?)"] * len(words)) or "0"
        return self._rows(exact, name, full_condition_id(name.lower())) or self._rows(
            f"select * from markets where {holds_all} limit ?", *words, MOST_MATCHES
        )

    def signal(self, signal_id: str) -> StoredRow:
        """The signal of an order that this reader has already found."""
        if packed := self._packed.get(signal_id):
            return TABLES[Signal].row_from_json(packed.signal_json)
        return self._rows("select * from signals where signal_id = ?", signal_id)[0]

    def history(self, signal_id: str) -> list[tuple[str, StoredRow]]:
        """Every stored state of an order and its fills, or of an operation and its movements, oldest first."""
        if packed := self._packed.get(signal_id):
            rows = [(row.kind, row.body) for row in packed.entries]
        else:
            sql = "select kind, body from outbox where signal_id = ? order by seq"
            rows = self._connection.execute(sql, [signal_id]).fetchall()
        return [(kind, json.loads(body)) for kind, body in rows if kind in ("order", "fill", "operation", "movement")]

    def orders_of_position(self, position: StoredRow) -> list[StoredRow]:
        """Those that filled, and those that are open while it is."""
        filled = "select order_id from fills where position_id = ?"
        resting = "select id from orders where open and token_id = ?"
        latest = f"select * from orders where id in ({filled} union all {resting}) order by rowid desc limit ?"
        token_id = None if position["closed_at"] else position["token_id"]
        return self._rows(latest, position["id"], token_id, LATEST_ROWS)[::-1]

    def order_ids_of_position(self, position_id: str, side: str) -> list[str]:
        """The latest that filled on that side."""
        latest = """select order_id from fills where position_id = ? and side = ?
            group by order_id order by max(at) desc limit ?"""
        return [row["order_id"] for row in reversed(self._rows(latest, position_id, side, LATEST_ROWS))]

    def positions_of_order(self, order: StoredRow) -> list[StoredRow]:
        """Those that its fills changed. With no fill, the one that was open when it was made."""
        filled = "select * from positions where id in (select position_id from fills where order_id = ?)"
        open_then = """select * from positions where market_id = ?1 and token_id = ?2
            and opened_at <= ?3 and ifnull(closed_at > ?3, 1)"""
        return self._rows(filled, order["id"]) or self._rows(
            open_then, order["market_id"], order["token_id"], order["created_at"]
        )

    def positions_of_request(self, request_id: str) -> list[StoredRow]:
        """Those that the operator's request with this id exited, or that its order traded."""
        subjects = "select value from acts, json_each(subjects) where request_id = ?1 and request_id != ''"
        traded = f"select position_id from fills where order_id in ({subjects})"
        return self._rows(f"select * from positions where id in ({subjects} union {traded})", request_id)

    def acts_on(self, *subjects: str) -> list[StoredRow]:
        """The operator's latest acts that touched any of these ids, oldest first."""
        touched = " or ".join(["instr(subjects, json_quote(?))"] * len(subjects))
        return self._rows(f"select * from acts where {touched} order by rowid desc limit ?", *subjects, LATEST_ROWS)[
            ::-1
        ]

    def touched_by(self, act: StoredRow) -> StoredRow | None:
        """The market and label of one order or position that the act touched."""
        subjects = "select value from json_each(?1)"
        found = f"""select market_id, label from signals where signal_id in ({subjects})
            union all select market_id, label from positions where id in ({subjects}) limit 1"""
        return next(iter(self._rows(found, act["subjects"])), None)

    def acts_on_position(self, position: StoredRow) -> list[StoredRow]:
        """With those on its token, from the end of the position before it until its own."""
        before = "select max(closed_at) as at from positions where market_id = ? and token_id = ? and closed_at <= ?"
        earlier = self._rows(before, position["market_id"], position["token_id"], position["opened_at"])[0]["at"] or 0
        acts = self.acts_on(position["id"], position["token_id"])
        return [act for act in acts if earlier < act["at"] <= (position["closed_at"] or math.inf)]

    def adoptions(self, position_id: str) -> list[StoredRow]:
        return self._rows("select * from adoptions where position_id = ? order by rowid", position_id)

    def disposals(self, position_id: str) -> list[StoredRow]:
        return self._rows("select * from disposals where position_id = ? order by rowid", position_id)

    def movements(self, position_id: str) -> list[StoredRow]:
        latest = "select * from movements where position_id = ? order by rowid desc limit ?"
        return self._rows(latest, position_id, LATEST_ROWS)[::-1]

    def operation(self, operation_id: str) -> StoredRow | None:
        return next(iter(self._operations("id = ?", operation_id)), None)

    def operations_in_transaction(self, transaction_hash: str) -> list[StoredRow]:
        holds = "exists (select 1 from json_each(body, '$.transactions') where value = ?)"
        return self._operations(holds, transaction_hash) if transaction_hash.startswith("0x") else []

    def operations_of_market(self, market: StoredRow) -> list[StoredRow]:
        """The latest that take its shares or bring them, and the latest refusal of each kind."""
        in_market = "event_id = ? and instr(body, ?)"
        admitted = self._operations(f"{in_market} and not refused", market["event_id"], market["id"])
        refused = self._operations(f"{in_market} and refused", market["event_id"], market["id"])
        latest = {(each["strategy"], each["kind"], each["refusal"]): each for each in refused}
        return sorted([*admitted, *latest.values()], key=itemgetter("created_at"))

    def stop(self, token_id: str) -> StoredRow | None:
        return next(iter(self._rows("select * from stops where token_id = ? and active", token_id)), None)

    def of_market(self, table: str, market_id: str, condition: str = "1") -> list[StoredRow]:
        sql = f"select * from {table} where market_id = ? and {condition} order by rowid desc limit ?"
        return self._rows(sql, market_id, LATEST_ROWS)[::-1]

    def of_strategy(self, table: str, name: str) -> list[StoredRow]:
        return self._rows(f"select * from {table} where strategy = ? order by rowid desc limit ?", name, LATEST_ROWS)[
            ::-1
        ]

    def knows_strategy(self, name: str) -> bool:
        """Whether it was shown a market, has passed one over, or has asked for anything."""
        known = """select 1 from markets where instr(', ' || shown_to || ', ', ', ' || ?1 || ', ')
            union all select 1 from skips where strategy = ?1
            union all select 1 from signals where strategy = ?1 limit 1"""
        return bool(name and self._rows(known, name))

    def notes_before(self, signal: StoredRow) -> list[StoredRow]:
        """The last that its strategy had noted: on its outcome, on the market's other outcome, and on neither."""
        markets = self._rows("select yes_token, no_token from markets where id = ?", signal["market_id"])
        token_ids = dict.fromkeys([signal["token_id"], *(token_id for row in markets for token_id in row.values())])
        return latest_notes(self._connection, signal["strategy"], signal["event_id"], token_ids, signal["created_at"])

    def notes_of_market(self, market: StoredRow) -> list[StoredRow]:
        """The latest of each strategy that was shown the market, or has noted something on it."""
        event_id, token_ids = market["event_id"], (market["yes_token"], market["no_token"])
        noting = "select distinct strategy from notes where event_id = ? and token_id in (?, ?, '')"
        strategies = {
            *market["shown_to"].split(", "),
            *(row["strategy"] for row in self._rows(noting, event_id, *token_ids)),
        }
        return [
            note
            for name in sorted(strategies)
            for note in latest_notes(self._connection, name, event_id, token_ids, math.inf)
        ]

    def _operations(self, condition: str, *values: object) -> list[StoredRow]:
        latest = f"select body from operations where {condition} order by rowid desc limit {LATEST_ROWS}"
        return [json.loads(row["body"]) for row in reversed(self._rows(latest, *values))]

    def _orders(self, clauses: str, *values: object) -> list[StoredRow]:
        """Those that the clauses choose from `orders`, and then those that they choose from `packed_orders`."""
        rows = self._rows(f"select rowid as number, * from orders {clauses}", *values)
        for packed in self._packs.orders(clauses, *values):
            row = TABLES[Order].row_from_json(packed.order_json)
            self._packed[row["signal_id"]] = packed
            rows.append({"number": packed.number, **row})
        return rows

    def _rows(self, sql: str, *values: object) -> list[StoredRow]:
        return [dict(row) for row in self._connection.execute(sql, values)]
