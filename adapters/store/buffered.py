"""Stores a backtest's commits many at a time. It needs the same rows as a live run, but not each as it is made.

An order, its fill, its position and the account each change several times within a few commits. Only the last state of
each is written, in the place of the first, so that rows keep their order. The outbox still gets every state.
"""

import itertools
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any

from pm_engine.adapters.store.sqlite import SqliteStore
from pm_engine.engine.effects import Batch
from pm_engine.engine.records.ledger import Account, Fill, Position
from pm_engine.engine.records.measures import RunCounters
from pm_engine.engine.records.orders import Order
from pm_engine.engine.records.risk import RiskState, SoundMarks
from pm_engine.engine.records.stored import OutboxEvent, StoredRecord
from pm_engine.engine.records.strategies import StrategyState

MOST_ROWS_WAITING = 2000

# For the records that change often, what tells one from another of its type.
_IDENTITIES: dict[type, Callable[[Any], Hashable]] = {
    Order: attrgetter("id"),
    Position: attrgetter("id"),
    Fill: attrgetter("order_id", "trade_id"),
    StrategyState: attrgetter("event_id", "strategy"),
    Account: type,
    RiskState: type,
    SoundMarks: type,
}


class BufferedStore:
    """Call `flush` before the store itself is read."""

    def __init__(self, store: SqliteStore) -> None:
        self._store = store
        self._rows: list[StoredRecord] = []
        self._places: dict[tuple[type, Hashable], int] = {}  # in `_rows`, by type and identity
        self._outbox: list[tuple[float, OutboxEvent]] = []
        self._waiting = 0  # rows, counting each state

    def commit(self, batch: Batch) -> None:
        for row in batch.rows:
            if identity := _IDENTITIES.get(type(row)):
                place = self._places.setdefault((type(row), identity(row)), len(self._rows))
                self._rows[place : place + 1] = [row]
            else:
                self._rows.append(row)
            if type(row) is RunCounters:  # it marks positions, so no later state of one may be written before it
                self._places.clear()
        self._outbox += zip(itertools.repeat(batch.at), batch.published)
        self._waiting += len(batch.rows)
        if self._waiting >= MOST_ROWS_WAITING:
            self.flush()

    def strategy_states(self, event_ids: Sequence[str]) -> list[StrategyState]:
        if self._rows:
            self.flush()
        return self._store.strategy_states(event_ids)

    def flush(self) -> None:
        self._store.write(self._rows, self._outbox)
        self._store.finish_upkeep()
        self._rows, self._places, self._outbox, self._waiting = [], {}, [], 0
