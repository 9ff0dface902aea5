"""Keeps a `Stream`'s generator running, once or for each event, and hands its values to the core in order."""

import math
from collections.abc import Callable
from functools import partial

import attrs
import trio
from loguru import logger

from pm_engine.engine.events import Counted, InputRead
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.measures import Count
from pm_engine.engine.strategy import Stream
from pm_engine.engine.util.backoff import backoff_seconds
from pm_engine.lifecycle.input_context import POLL_SECONDS, InputContext
from pm_engine.lifecycle.stream_queue import StreamQueue, Taken
from pm_engine.lifecycle.stream_thread import SourceReader

MOST_EVENTS = 100  # for which one input runs at a time. The rest of its threads are for those that are slow to stop
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 60
HEALTHY_AFTER_SECONDS = 60
VALUES_A_TURN, BYTES_A_TURN = 50, 2**16  # handed over before other tasks get a turn
BACKLOG_REST = 3  # with values still waiting, the loop is left free for this many times as long as the last turn took


async def follow_stream(context: InputContext, declared: Stream, read_source: SourceReader) -> None:
    per_event, rests = declared.per_event, trio.StrictFIFOLock()
    runs: dict[str | None, _Run] = {}
    left_out: set[str | None] = set()
    async with trio.open_nursery() as nursery:
        while True:
            wanted = context.events(per_event=per_event)
            for key in [key for key in runs if key not in wanted]:
                runs.pop(key).scope.cancel()
            for key, event in wanted.items():
                if key in runs:
                    runs[key].event = event
                elif len(runs) < MOST_EVENTS:
                    runs[key] = _Run(context, declared, read_source, event, rests, runs.__len__)
                    nursery.start_soon(runs[key].run)
            for key in [key for key in wanted if key not in runs and key not in left_out]:
                problem = f"runs for only {MOST_EVENTS} of its {len(wanted)} events"
                context.report(AlertCode.INPUT_HUNG, key, f"{problem}. Follow fewer, or use one stream for them all")
            left_out = wanted.keys() - runs.keys()
            await trio.sleep(POLL_SECONDS if per_event else math.inf)


@attrs.define
class _Run:
    """The stream of one event, or the one that all events share."""

    _context: InputContext
    _declared: Stream
    _read_source: SourceReader
    event: Event | None  # as last listed
    _rests: trio.StrictFIFOLock  # taken in turn, so that many backlogs take no more of the loop than one
    _count_runs: Callable[[], int]
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)

    @property
    def _event_id(self) -> str | None:
        return self.event.id if self.event else None

    @property
    def _where(self) -> str:
        return f" for {self.event.slug or self.event.id}" if self.event else ""

    async def run(self) -> None:
        queue = StreamQueue(self._count_runs)
        with self.scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._keep_reading, queue)
                nursery.start_soon(self._keep_delivering, queue)

    async def _keep_reading(self, queue: StreamQueue) -> None:
        context, short_runs = self._context, 0
        while True:
            began = trio.current_time()
            source = partial(self._declared.source, self.event) if self.event else self._declared.source
            problem = await self._read_source(source, queue.put, context.threads)
            short_runs = 1 if trio.current_time() - began >= HEALTHY_AFTER_SECONDS else short_runs + 1
            pause = backoff_seconds(FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS, short_runs)
            if problem:
                context.report(AlertCode.INPUT_FAILED, self._event_id, f"{problem}, and will be started again")
            what = problem or "has ended"
            logger.warning("{}{} {}; starting it again in {:g} s", context.subject, self._where, what, pause)
            await trio.sleep(pause)

    async def _keep_delivering(self, queue: StreamQueue) -> None:
        while True:
            await self._wait_for(queue)
            began = trio.current_time()
            self._deliver(queue.take(VALUES_A_TURN, BYTES_A_TURN))
            if queue.waiting:
                spent = trio.current_time() - began
                async with self._rests:
                    await trio.sleep(BACKLOG_REST * spent)

    async def _wait_for(self, queue: StreamQueue) -> None:
        context, began = self._context, trio.current_time()
        with trio.move_on_after(self._declared.quiet_after):
            await trio.lowlevel.checkpoint()
            await queue.wait()
        if not queue.waiting:
            quiet = f"has yielded nothing{self._where} in {self._declared.quiet_after:g} s"
            context.report(AlertCode.INPUT_QUIET, self._event_id, f"{quiet}. Its last value stays")
            await queue.wait()
            logger.info("{}{} is back after {:.0f} s", context.subject, self._where, trio.current_time() - began)

    def _deliver(self, taken: Taken) -> None:
        context, event_id = self._context, self._event_id
        if taken.problem:
            context.report(AlertCode.INPUT_FAILED, event_id, f"{taken.problem}. That value was skipped")
        if taken.missed:
            context.driver.submit(Counted(Count.INPUTS_DROPPED, taken.missed))
        offset = context.driver.now() - trio.current_time()
        reads = [
            InputRead(context.strategy, context.name, event_id, text, at + offset, 0 if place else taken.missed)
            for place, (text, at) in enumerate(taken.values)
        ]
        context.driver.submit(*reads)
