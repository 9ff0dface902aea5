"""Joins the synchronous core to Trio. A task hands the core a fact, then calls `pump`."""

import math
from collections.abc import Callable, Iterable

import trio
from loguru import logger

from engine.core import Core
from engine.entries import Entry
from engine.errors import AccessDeniedError, VenueError
from engine.intake import take
from engine.journal import Batch
from engine.orders.reports import Denied
from engine.ports import Recorder
from engine.records import Alert, StrategyState

SLICE = 0.001  # seconds of hooks before other tasks get a turn
LONG_SLICE, BREATHER = 0.01, 0.002
SLOW_HOOK = 1


class Bell:
    """Wakes whoever waits now. A waiter checks its condition first, so a ring is never missed."""

    def __init__(self) -> None:
        self._waiters = trio.lowlevel.ParkingLot()

    def ring(self) -> None:
        self._waiters.unpark_all()

    async def until(self, holds: Callable[[], object]) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        while not holds():
            await self._waiters.park()


class Runtime:
    def __init__(self, core: Core, now: Callable[[], float], recorder: Recorder | None = None) -> None:
        self.core = core
        self.recorder = recorder
        self.now = now
        self.to_write, self.to_send, self.written = Bell(), Bell(), Bell()
        self._alarm = trio.CancelScope()
        self._alarm_for = math.inf
        self._behind = False

    def take(self, entry: Entry, states: Iterable[StrategyState] = ()) -> None:
        """All that comes from the market side comes through here, so that a recording misses nothing."""
        self._record(entry, now := self.now())
        take(self.core, entry, now, states)

    def pump(self) -> None:
        """Do the work that a fact has caused, unless older work already waits for the driver."""
        if not self._behind:
            self._work()
        if self.core.journal.pending.rows:
            self.to_write.ring()
        if self.core.desk.outgoing.due < math.inf:
            self.to_send.ring()

    def trouble(self, code: str, what: str, error: VenueError) -> None:
        """Venue trouble that its task will try again."""
        if isinstance(error, AccessDeniedError):
            self.core.desk.report([Denied(str(error))], self.now())
        self.core.counts[code] += 1
        self.core.journal.alert(Alert(code, f"{what} ({error}). Trying again.", self.now()))
        self.pump()

    async def drive(self) -> None:
        """Serve the core's timers, and whatever `pump` had no time for."""
        while True:
            with trio.CancelScope() as self._alarm:
                self._alarm_for, self._behind = math.inf, False
                self.pump()
                await trio.sleep_forever()

    async def stored(self) -> None:
        """Wait until all that has been decided so far is on disk."""
        self.pump()
        journal = self.core.journal
        commits = journal.commits_needed
        await self.written.until(lambda: journal.commits >= commits)

    async def next_batch(self) -> Batch:
        await self.to_write.until(lambda: self.core.journal.pending.rows)
        return self.core.journal.take(self.now())

    def batch_stored(self, batch: Batch) -> None:
        self.core.committed(batch, self.now())

    def _record(self, entry: Entry, now: float) -> None:
        if self.recorder:
            self.recorder.record(entry, now)

    def _work(self) -> None:
        core = self.core
        began = now = self.now()
        while core.step(now):
            before, now = now, self.now()
            if now - began > SLICE:
                self._note_if_slow(now - before)
                core.flush(now)
                self._behind = True
                # A request needs many turns of the loop, and must not pay for a long hook in each.
                self._alarm.deadline = trio.current_time() + (BREATHER if now - began > LONG_SLICE else 0)
                return
        self._wake_at(core.due, now)

    def _wake_at(self, due: float, now: float) -> None:
        if due < self._alarm_for:
            self._alarm_for = due
            self._alarm.deadline = trio.current_time() + max(due - now, 0)

    def _note_if_slow(self, seconds: float) -> None:
        if seconds >= SLOW_HOOK and (call := self.core.shard.driver.last_call):
            self.core.counts["slow_hooks"] += 1
            logger.warning("{}.{} took {:.1f} s, and all trading waited for it", call[0].name, call[1], seconds)
