"""The life of a worker process: its shard's sockets and hooks, and the pipe to the engine."""

from random import Random

import trio

from pm_engine.engine.events import Counted, MarketEvent
from pm_engine.engine.ports import MarketData, Pipe
from pm_engine.engine.shards import ShardWorker
from pm_engine.lifecycle.clock import Clock
from pm_engine.lifecycle.market_feed import follow_books
from pm_engine.lifecycle.reconnect import Reconnector
from pm_engine.lifecycle.scheduler import HookScheduler

STATUS_EVERY_SECONDS = 0.25


class WorkerDriver(HookScheduler[MarketEvent | Counted]):
    def __init__(self, worker: ShardWorker, clock: Clock) -> None:
        super().__init__(worker, clock)
        self.worker, self._clock = worker, clock
        self._every_read_makes_work = worker.recording  # as it is passed on to the engine

    async def run(self, pipe: Pipe, market_data: MarketData, random: Random, pool_size: int) -> None:
        """Returns when the engine has gone."""
        async with trio.open_nursery() as nursery:
            reconnector = Reconnector(self, random, shared_by=pool_size)
            nursery.start_soon(self.run_hooks_and_timers)
            nursery.start_soon(follow_books, self, self.worker.shard.feed, market_data, reconnector)
            nursery.start_soon(self._send_replies, pipe)
            nursery.start_soon(self._ask_for_status)
            async for request in pipe:
                self._clock.keep_up_with(request.now)
                self.worker.apply(request, self.now())
                self._pump()
            nursery.cancel_scope.cancel()

    def _hand_over(self, event: MarketEvent | Counted, now: float) -> None:
        self.worker.receive(event, now)

    async def _ask_for_status(self) -> None:
        while True:
            self.worker.status_due = True
            self.wake_waiters()
            await trio.sleep(STATUS_EVERY_SECONDS)

    async def _send_replies(self, pipe: Pipe) -> None:
        while True:
            await self.until(lambda: self.worker.reply_due, after_reads=True)
            if reply := self.worker.take_reply():
                await pipe.send(reply)
