"""The one way between tasks and the core. After each event it does the work that is due, so no task has to."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import trio

from pm_engine.engine.core import Core, CoreEvent
from pm_engine.engine.effects import Batch, SubmitRequest, VenueRequest
from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import AdoptShares, AlertCleared, AlertRaised, Committed, Counted, MarketEvent
from pm_engine.engine.jobs import Finished, Job, JobQuery
from pm_engine.engine.ports import Recorder
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.instructions import Act, Instruction
from pm_engine.engine.records.measures import Count
from pm_engine.engine.shard_messages import ShardRequest, WorkerDied, WorkerReplied
from pm_engine.lifecycle.scheduler import HookScheduler

T = TypeVar("T")


class Driver(HookScheduler[CoreEvent]):
    def __init__(self, core: Core, now: Callable[[], float], recorder: Recorder | None = None) -> None:
        super().__init__(core, now)
        self.snapshot, self.recorder = core.snapshot, recorder
        self._core = core
        self._heartbeats_in_flight = 0
        self._send: Callable[[VenueRequest], None] | None = None

    def alert(self, code: AlertCode, text: str, subject: str = "") -> None:
        self.submit(AlertRaised(code, text, subject))

    def clear(self, code: AlertCode) -> None:
        """What raises this alert has succeeded, so its trouble is over."""
        if self.snapshot.is_raised(code):
            self.submit(AlertCleared(code))

    def count(self, count: Count) -> None:
        self.submit(Counted(count))

    def perform(self, instruction: Instruction | AdoptShares, who: str) -> Act:
        with self._fault:
            act = self._core.perform(instruction, who, self.now())
        self._pump()
        return act

    async def run_job(self, job: Job[T], answer: Callable[[JobQuery[Any]], Awaitable[object]]) -> T:
        """Raises the `VenueError` that the job does not deal with."""
        run, reply = self._core.start(job), None
        while True:
            try:
                with self._fault:
                    step = run.advance(reply, self.now())
            finally:
                self._pump()
            if isinstance(step, Finished):
                return step.result
            try:
                reply = await answer(step)
            except VenueError as error:
                reply = error

    async def stored(self) -> None:
        """Wait until all that has been decided so far is on disk."""
        self._pump()
        commits = self.snapshot.commits_needed
        await self.until(lambda: self.snapshot.commits >= commits)

    async def next_commit(self) -> Batch:
        await self.until(lambda: self.snapshot.commit_waiting and not self._fault.error, after_reads=True)
        return self._core.next_commit(self.now())

    def committed(self, batch: Batch) -> None:
        self.submit(Committed(batch))

    async def send_requests_with(self, send: Callable[[VenueRequest], None]) -> None:
        """Until cancelled, have `send` called with each request as soon as it may leave."""
        self._send = send
        try:
            while True:
                self._pump()
                await self._until_request_before(self.snapshot.request_due)  # for those that wait for the rate limit
        finally:
            self._send = None

    def why_not_send(self, request: VenueRequest, since: float) -> str | None:
        """What bars a request that has waited for a connection since then. Nothing bars a cancel."""
        return self._core.why_not_send(request, since, self.now()) if isinstance(request, SubmitRequest) else None

    async def next_shard_request(self, number: int) -> ShardRequest:
        await self.until(lambda: self._core.has_shard_request(number))
        return self._core.next_shard_request(number, self.now())

    def next_announcements(self) -> list[str]:
        return self._core.next_announcements()

    @contextmanager
    def sending_heartbeat(self) -> Iterator[None]:
        """No slow hook starts meanwhile, if it can be helped."""
        self._heartbeats_in_flight += 1
        try:
            yield
        finally:
            self._heartbeats_in_flight -= 1

    async def _until_request_before(self, due: float) -> None:
        with trio.move_on_after(max(due - self.now(), 0)):
            await self.until(lambda: self.snapshot.request_due < due, after_reads=True)

    def _release(self, now: float) -> None:
        if self._send:
            self._core.admit_urgent(now)
            while self.snapshot.request_due <= now and (request := self._core.next_request(now)):
                self._send(request)

    def _hand_over(self, event: CoreEvent, now: float) -> None:
        if self.recorder:
            self._record(self.recorder, event, now)
        self._core.receive(event, now)

    def _record(self, recorder: Recorder, event: CoreEvent, now: float) -> None:
        if isinstance(event, MarketEvent):
            recorder.record(event, now)
        elif isinstance(event, WorkerReplied):
            for market_event in event.reply.market_events:
                recorder.record(market_event, now)
        elif isinstance(event, WorkerDied):
            recorder.record(self._core.books_lost_with(event.number), now)

    def _has_urgent_work(self) -> bool:
        return self._heartbeats_in_flight > 0 or super()._has_urgent_work()
