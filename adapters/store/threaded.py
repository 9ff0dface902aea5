"""The store as a running engine uses it: off the event loop, and one piece of work at a time."""

import sqlite3
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import trio

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.adapters.store.reserve import using_reserve
from pm_engine.adapters.store.sqlite import SqliteStore
from pm_engine.adapters.store.thread import RunsStoreWork
from pm_engine.engine.effects import Batch
from pm_engine.engine.errors import StoreError
from pm_engine.engine.records.instructions import Act
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.records.strategies import StrategyState

T = TypeVar("T")


class ThreadedStore:
    def __init__(self, store: SqliteStore, thread: RunsStoreWork) -> None:
        self._store = store
        self._thread = thread
        self._lock = trio.Lock()

    async def commit(self, batch: Batch, meanwhile: Callable[[], None] | None = None) -> None:
        await self._in_turn(partial(self._store.commit, batch), meanwhile)

    @property
    def needs_upkeep(self) -> bool:
        return self._store.needs_upkeep

    async def upkeep(self) -> None:
        await self._in_turn(self._store.upkeep)

    async def orders(self, order_ids: Sequence[str]) -> Recovered:
        return await self._in_turn(partial(self._store.load, order_ids, []))

    async def strategy_states(self, event_ids: Sequence[str]) -> list[StrategyState]:
        return await self._in_turn(partial(self._store.strategy_states, event_ids)) if event_ids else []

    async def act_of(self, request_id: str) -> Act | None:
        return await self._in_turn(partial(self._store.act_of, request_id))

    async def events_awaiting_results(self) -> list[str]:
        return await self._in_turn(self._store.events_awaiting_results)

    async def _in_turn(self, work: Callable[[], T], meanwhile: Callable[[], None] | None = None) -> T:
        if self._lock.locked():
            await self._lock.acquire()
        else:
            self._lock.acquire_nowait()  # which saves an order a turn of the loop
        try:
            result: T = await self._thread(partial(using_reserve, self._store.path, work), meanwhile)
            return result
        except sqlite3.Error as error:
            raise_if_disk_fault(error, self._store.path)
            raise StoreError(f"{self._store.path}: {error}") from error
        finally:
            self._lock.release()
