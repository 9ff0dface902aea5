"""The driver of a paper run that is recorded. It runs a backtest's own loop, so the recording replays exactly."""

from collections.abc import Callable

from pm_engine.engine.core import Core, CoreEvent
from pm_engine.engine.effects import Batch
from pm_engine.engine.events import MarketEvent, Stalled
from pm_engine.engine.ports import Recorder
from pm_engine.engine.replay import SyncDriver
from pm_engine.lifecycle.driver import Driver

LATE_SECONDS = 1  # behind, after which ticks are skipped as they are live


class RecordedPaperDriver(Driver):
    """Nothing leaves the process, so the core need not wait for the disk. A kill loses only the latest commits."""

    _every_read_makes_work = True  # its loop serves the timers as it takes a read

    def __init__(self, core: Core, now: Callable[[], float], recorder: Recorder) -> None:
        super().__init__(core, now, recorder)
        self._recorder = recorder
        self._loop = SyncDriver(core, self._queue)
        self._unwritten = Batch()
        self._queued = self._taken = self._stored = 0  # counts of the loop's commits

    async def stored(self) -> None:
        self._pump()
        queued = self._queued
        await self.until(lambda: self._stored >= queued)

    async def next_commit(self) -> Batch:
        await self.until(lambda: self._unwritten.rows and not self._fault.error, after_reads=True)
        batch, self._unwritten, self._taken = self._unwritten, Batch(), self._queued
        return batch

    def committed(self, batch: Batch) -> None:
        self._stored = self._taken
        self._pump()

    def _hand_over(self, event: CoreEvent, now: float) -> None:
        if isinstance(event, MarketEvent):
            self._play(event, self._catch_up())
        else:
            self._core.receive(event, now)

    def _work(self) -> None:
        self._catch_up()
        self._wake_at(self._loop.due, self.now())

    def _catch_up(self) -> float:
        loop, now = self._loop, self.now()
        if self.snapshot.commit_waiting:  # an alert, or an operator's act
            loop.run_pending(loop.at)
        if now - loop.due > LATE_SECONDS:
            self._play(Stalled(loop.at), now)
        loop.advance(now)
        return now

    def _play(self, event: MarketEvent, now: float) -> None:
        self._recorder.record(event, now)
        self._loop.submit(event, now)

    def _queue(self, batch: Batch) -> None:
        self._unwritten.rows += batch.rows
        self._unwritten.published += batch.published
        self._unwritten.at = batch.at
        self._queued += 1
