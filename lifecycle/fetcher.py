"""Calls an `Input`'s fetch at its times, in threads, so that no hook ever waits for the outside."""

import math
from collections import Counter
from functools import partial

import trio

from pm_engine.engine.events import InputRead
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.markets import Event
from pm_engine.engine.strategy import Input
from pm_engine.engine.util.backoff import backoff_seconds
from pm_engine.lifecycle.input_context import POLL_SECONDS, InputContext, failure_of, json_or_problem
from pm_engine.lifecycle.input_threads import InputThread

AT_ONCE = 4  # fetches of one input
SLOW_SECONDS = 5  # a fetch that takes longer no longer counts towards that, so that it holds up no other event
HUNG_SHARE = 0.5  # of the input's threads, for the events whose last fetch hung
RETRY_SECONDS, MOST_GROWTH = 15, 64


class Fetcher:
    def __init__(self, context: InputContext, declared: Input) -> None:
        self._context, self._declared = context, declared
        self._turns = trio.Semaphore(AT_ONCE)
        self._hangs: Counter[str | None] = Counter()  # in a row, by event
        self._next_at: dict[str | None, float] = {}  # infinite while a fetch is under way

    async def run(self) -> None:
        per_event = self._declared.per_event
        async with trio.open_nursery() as nursery:
            while True:
                wanted = self._context.events(per_event=per_event)
                self._next_at = {key: at for key, at in self._next_at.items() if key in wanted or at == math.inf}
                self._hangs = Counter({key: count for key, count in self._hangs.items() if key in wanted})
                for key, event in wanted.items():
                    if self._next_at.get(key, -math.inf) <= trio.current_time():
                        self._next_at[key] = math.inf
                        nursery.start_soon(self._fetch, key, event)
                await trio.sleep(POLL_SECONDS)

    async def _fetch(self, key: str | None, event: Event | None) -> None:
        """A failure leaves the last value in place, where its age tells the strategy what it is worth."""
        thread = None
        try:
            async with self._turns:
                if (thread := self._start(key, event)) is None:
                    self._try_again(key)
                    return
                deadline = trio.current_time() + self._declared.timeout
                with trio.move_on_at(min(trio.current_time() + SLOW_SECONDS, deadline)):
                    await thread.ended.wait()
            if not thread.ended.is_set():
                with trio.move_on_at(deadline):
                    await thread.ended.wait()
        finally:
            if thread:
                thread.interrupt()
        if thread.result:
            self._finish(key, *thread.result)
        else:
            self._hangs[key] += 1
            self._try_again(key, self._hangs[key] - 1)
            late = f"has not returned in {self._declared.timeout:g} s, and will be tried again"
            self._context.report(AlertCode.INPUT_HUNG, key, f"{late}. Give its request a timeout")

    def _start(self, key: str | None, event: Event | None) -> InputThread[tuple[str, str]] | None:
        threads = self._context.threads
        if not (thread := threads.start(partial(self._call, event), HUNG_SHARE if self._hangs[key] else 1)):
            problem = f"cannot fetch again, as {threads.running} fetches hang"
            self._context.report(AlertCode.INPUT_HUNG, key, f"{problem}. Give its request a timeout, and restart")
        return thread

    def _finish(self, key: str | None, text: str, problem: str) -> None:
        context = self._context
        del self._hangs[key]
        if problem:
            context.report(AlertCode.INPUT_FAILED, key, problem)
            self._try_again(key)
        else:
            context.driver.submit(InputRead(context.strategy, context.name, key, text, context.driver.now()))
            self._next_at[key] = trio.current_time() + self._declared.every

    def _try_again(self, key: str | None, earlier_hangs: int = 0) -> None:
        """The pause doubles with each hang in a row, since each may keep a thread for good."""
        first = min(self._declared.every, RETRY_SECONDS)
        pause = backoff_seconds(first, first * MOST_GROWTH, earlier_hangs + 1)
        self._next_at[key] = trio.current_time() + pause

    def _call(self, event: Event | None) -> tuple[str, str]:
        """The value as JSON, or what went wrong."""
        try:
            value = self._declared.fetch(event) if event else self._declared.fetch()
        except (Exception, SystemExit) as error:
            return "", failure_of(error)
        return json_or_problem(value, "returned")
