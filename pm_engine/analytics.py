"""Copies the outbox to ClickHouse. The table is its own cursor, so neither side has to remember anything."""

import functools
import os
from contextlib import aclosing

import trio
from loguru import logger

from adapters.clickhouse.client import Address, ClickHouseError, Client
from adapters.clickhouse.table import EventsTable, Mark
from adapters.store.outbox import Outbox
from engine.errors import RefusedError
from pm_engine.settings_file import SettingsFile

BATCH_BYTES = 2**20
PAUSE, LONGEST_PAUSE = 1.0, 30.0
CATCH_UP_PAUSE = 0.05  # leaves the interpreter to trading
LAST_FLUSH = 0.8

in_thread = functools.partial(trio.to_thread.run_sync, abandon_on_cancel=True)


def clickhouse_address(file: SettingsFile) -> Address:
    user, password = os.environ.get("CLICKHOUSE_USER", ""), os.environ.get("CLICKHOUSE_PASSWORD", "")
    try:
        return Address.parse(file.settings.analytics.clickhouse_url or "", user, password)
    except ValueError as error:
        raise file.refusal("analytics.clickhouse_url", f"is not a usable URL ({error}). Correct it") from None


async def ship_events(file: SettingsFile) -> None:
    """Runs until it is cancelled, and then for a moment more, to send the last events. The store must be open."""
    stopping, grace = trio.Event(), trio.CancelScope(shield=True)

    async def ship() -> None:
        with grace:  # an insert that is under way ends by itself; cut off and sent again, it could land twice
            try:
                await _ship(file, stopping)
            except Exception as error:
                logger.error("No events go to ClickHouse until the engine restarts: {}", _describe(error))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(ship)
        try:
            await trio.sleep_forever()
        finally:
            grace.deadline = trio.current_time() + LAST_FLUSH
            stopping.set()


async def _ship(file: SettingsFile, stopping: trio.Event) -> None:
    outbox, name = Outbox(file.data_dir), file.settings.analytics.table
    store, mode = await in_thread(outbox.identity)
    async with aclosing(await in_thread(Client, clickhouse_address(file))) as client:  # it loads certificates
        logger.info("Events go to the ClickHouse table {}, as store {}", name, store)
        shipper, outage = _Shipper(outbox, EventsTable(client, name, store, mode)), _Outage()
        while True:
            last_try = stopping.is_set()
            try:
                behind = await shipper.send_batch()
            except Exception as error:
                behind, pause = False, outage.note(error)
            else:
                outage.end()
                pause = CATCH_UP_PAUSE if behind else PAUSE
            if last_try and not behind:
                return
            with trio.move_on_after(pause):
                await stopping.wait()


class _Shipper:
    def __init__(self, outbox: Outbox, table: EventsTable) -> None:
        self._outbox, self._table = outbox, table
        self._sent: Mark | None = None  # the latest event in the table, if any
        self._sure = self._behind = False

    async def send_batch(self) -> bool:
        """Returns whether the batch was full, so that more may wait."""
        sure, self._sure = self._sure, False  # after any failure, only the table knows what has landed
        if not sure:
            await self._table.create_if_missing()
            self._sent = await self._latest_in_both()
        if entries := await in_thread(self._outbox.after, self._sent[0] if self._sent else 0, BATCH_BYTES):
            if sure and not self._behind and self._sent and not await self._table.holds(self._sent):
                return True  # while we paused, it was emptied or lost its latest rows in a crash
            await self._table.insert(await in_thread(self._table.encode, entries))
            self._sent = entries[-1].seq, entries[-1].micros
        self._sure, self._behind = True, sum(len(entry.body) for entry in entries) > BATCH_BYTES
        return self._behind

    async def _latest_in_both(self) -> Mark | None:
        """Not simply the table's latest, which a store that was restored from a backup has never seen."""
        before = None
        while marks := await self._table.marks_before(before):
            if held := await in_thread(self._outbox.first_held, marks):
                return held
            before = marks[-1]
        return None


class _Outage:
    """Logs each cause once, and waits longer after each failure."""

    def __init__(self) -> None:
        self._causes: set[str] = set()
        self._pause = PAUSE

    def note(self, error: Exception) -> float:
        if (cause := error.code if isinstance(error, ClickHouseError) else type(error).__name__) not in self._causes:
            self._causes.add(cause)
            logger.warning("Events are not reaching ClickHouse ({}); they wait in the store", _describe(error))
        pause, self._pause = self._pause, min(self._pause * 2, LONGEST_PAUSE)
        return pause

    def end(self) -> None:
        if self._causes:
            logger.info("Events are reaching ClickHouse again")
        self._causes, self._pause = set(), PAUSE


def _describe(error: Exception) -> str:
    """The text of an error that is not ours might hold the URL."""
    return str(error) if isinstance(error, ClickHouseError | RefusedError) else type(error).__name__
