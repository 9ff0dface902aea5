"""Where each record goes: its table, its key in `meta`, and its kind in the outbox."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from pm_engine.adapters.layout import Layout
from pm_engine.adapters.store.codec.control import (
    ACT,
    ALERT,
    ENTRY_BAN,
    HALT,
    HALT_CAUSE,
    HOLDS,
    PAUSES,
    PHASE_CHANGE,
    RISK,
    SOUND_MARKS,
)
from pm_engine.adapters.store.codec.markets import EVENT, SEEN_MARKET
from pm_engine.adapters.store.codec.measures import MARKOUT, RUN_COUNTERS, SAMPLE, STRATEGY_SAMPLE
from pm_engine.adapters.store.codec.operations import (
    BOOKED_TRANSACTION,
    BY_HAND,
    MOVEMENT,
    OPERATION,
    REDEMPTION,
    TRANSACTIONS,
)
from pm_engine.adapters.store.codec.orders import FILL, ORDER, SIGNAL, STOP
from pm_engine.adapters.store.codec.portfolio import (
    ACCOUNT,
    ADOPTION,
    CASH_CHECK,
    CASH_ENTRY,
    CURSOR,
    DISPOSAL,
    INCOME_CURSOR,
    LEFTOVERS,
    OTHER_STORE,
    OUTSIDE,
    POSITION,
    REWARD_ESTIMATE,
)
from pm_engine.adapters.store.codec.strategies import (
    FILL_TOLD,
    FILLS_TOLD_UP_TO,
    NOTE,
    PASSED_OVER,
    SKIP,
    STRATEGY_STATE,
)
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.feeds import PassedOver
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.measures import RunCounters
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.orders import Lineage
from pm_engine.engine.records.stored import OutboxEvent, StoredRecord
from pm_engine.engine.records.wallet import Redemption

T = TypeVar("T")


class RecordTable(Generic[T]):
    """A table with a column for each field of a record. `derived` columns copy its properties, for queries."""

    def __init__(self, name: str, key: str, layout: Layout[T], derived: Mapping[str, str] | None = None) -> None:
        self.layout = layout
        self._derived = dict(derived or {})
        self._columns = [*layout.names, *self._derived]
        self.upsert = _upsert_sql(name, key, self._columns)

    def values(self, record: T) -> list[Any]:
        """The parameters of `upsert`."""
        values = self.layout.values(record)
        for attribute in self._derived.values():
            values.append(getattr(record, attribute))
        return values

    def row_from_json(self, body: str) -> dict[str, Any]:
        """The row that the table would hold for the body of an outbox row."""
        return dict(zip(self._columns, self.values(self.layout.from_json(body)), strict=True))

    def load(self, row: Mapping[str, Any]) -> T:
        return self.layout.from_columns({name: value for name, value in row.items() if name not in self._derived})


def _upsert_sql(table: str, key: str, columns: Sequence[str]) -> str:
    """The SQL to insert or update a row. `replace` would answer a broken unique index by deleting the other row."""
    updates = ", ".join(f"{column} = excluded.{column}" for column in columns if column not in key.split(", "))
    places = ", ".join("?" * len(columns))
    return f"insert into {table} ({', '.join(columns)}) values ({places}) on conflict ({key}) do update set {updates}"


_TABLES: list[RecordTable[Any]] = [
    RecordTable("signals", "signal_id", SIGNAL),
    RecordTable("orders", "id", ORDER, derived={"open": "open", "reserved": "reserved"}),
    RecordTable("fills", "order_id, trade_id", FILL),
    RecordTable("positions", "id", POSITION),
    RecordTable("disposals", "rowid", DISPOSAL),
    RecordTable("adoptions", "rowid", ADOPTION),
    RecordTable("movements", "rowid", MOVEMENT),
    RecordTable("cash_entries", "id", CASH_ENTRY),
    RecordTable("booked_transactions", "hash", BOOKED_TRANSACTION),
    RecordTable("acts", "rowid", ACT),
    RecordTable("stops", "token_id", STOP),
    RecordTable("entry_bans", "token_id", ENTRY_BAN),
    RecordTable("skips", "market_id, token_id, strategy", SKIP),
    RecordTable("markets", "id", SEEN_MARKET),
    RecordTable("cursors", "name", CURSOR),
    RecordTable("samples", "at", SAMPLE),
    RecordTable("strategy_samples", "strategy, at", STRATEGY_SAMPLE),
    RecordTable("markouts", "order_id, trade_id, seconds", MARKOUT),
    RecordTable("halts", "kind", HALT),
    RecordTable("halt_causes", "kind, cause", HALT_CAUSE),
    RecordTable("strategy_states", "event_id, strategy", STRATEGY_STATE),
    RecordTable("notes", "rowid", NOTE),
    RecordTable("fills_told", "strategy, fill_id", FILL_TOLD),
    RecordTable("fills_told_up_to", "strategy", FILLS_TOLD_UP_TO),
]
TABLES: dict[type, RecordTable[Any]] = {table.layout.record_type: table for table in _TABLES}

# These hold a record as JSON, beside the columns by which it is found.
UPSERT_EVENT = _upsert_sql("events", "id", ["id", "listing"])
UPSERT_REDEMPTION = _upsert_sql("redemptions", "market_id", ["market_id", "done", "body"])
UPSERT_OPERATION = _upsert_sql("operations", "id", ["id", "event_id", "open", "refused", "body"])
UPSERT_META = _upsert_sql("meta", "key", ["key", "value"])

# Records of which `meta` holds the latest.
# Its other keys hold plain JSON: mode, wallet, run, notes, history and pruned_to.
META_KEYS: dict[str, Layout[Any]] = {
    "account": ACCOUNT,
    "cash_check": CASH_CHECK,
    "income_cursor": INCOME_CURSOR,
    "reward_estimate": REWARD_ESTIMATE,
    "other_store": OTHER_STORE,
    "pauses": PAUSES,
    "holds": HOLDS,
    "transactions": TRANSACTIONS,
    "by_hand": BY_HAND,
    "outside": OUTSIDE,
    "leftovers": LEFTOVERS,
    "phasechange": PHASE_CHANGE,
    "risk": RISK,
    "sound_marks": SOUND_MARKS,
    "vitals": RUN_COUNTERS,
}
OUTBOX_KINDS: dict[str, Layout[Any]] = {
    "signal": SIGNAL,
    "order": ORDER,
    "fill": FILL,
    "disposal": DISPOSAL,
    "adoption": ADOPTION,
    "operation": OPERATION,
    "movement": MOVEMENT,
    "cash": CASH_ENTRY,
    "position": POSITION,
    "stoprule": STOP,
    "entryban": ENTRY_BAN,
    "redemption": REDEMPTION,
    "halt": HALT,
    "phasechange": PHASE_CHANGE,
    "alert": ALERT,
    "act": ACT,
    "passedover": PASSED_OVER,
}
_META = {layout.record_type: (key, layout) for key, layout in META_KEYS.items()}
_OUTBOX = {layout.record_type: (kind, layout) for kind, layout in OUTBOX_KINDS.items()}


def to_statement(record: StoredRecord) -> tuple[str, Sequence[Any]] | None:
    """The SQL that stores a record, with its parameters. None for one that only the outbox holds."""
    if table := TABLES.get(type(record)):
        return table.upsert, table.values(record)
    if type(record) is Event:
        return UPSERT_EVENT, (record.id, EVENT.to_json(record))
    if type(record) is Operation:
        return UPSERT_OPERATION, (
            record.id,
            record.event_id,
            record.open,
            bool(record.refusal),
            OPERATION.to_json(record),
        )
    if type(record) is Redemption:
        return UPSERT_REDEMPTION, (record.market_id, record.done, REDEMPTION.to_json(record))
    if type(record) in (Alert, PassedOver):
        return None
    if type(record) not in _META:
        raise TypeError(f"the store has no place for a {type(record).__name__}")
    key, layout = _META[type(record)]
    stored = layout.dump(record)
    if type(record) is RunCounters:
        stored.marks = msgspec.UNSET  # they go to `positions.mark`
    return UPSERT_META, (key, msgspec.json.encode(stored).decode())


def to_outbox(outbox_event: OutboxEvent) -> tuple[str, str | None, str]:
    """The kind, signal_id and body of an event's outbox row."""
    if type(outbox_event) not in _OUTBOX:
        raise TypeError(f"the outbox has no kind for a {type(outbox_event).__name__}")
    kind, layout = _OUTBOX[type(outbox_event)]
    return kind, outbox_event.signal_id if isinstance(outbox_event, Lineage) else None, layout.to_json(outbox_event)
