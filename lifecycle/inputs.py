"""Fetches what strategies have declared, in threads, so that no hook ever waits for the outside."""

import json
import math
from collections import Counter
from contextlib import suppress
from functools import partial

import trio

from pm_engine.engine.events import InputRead
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.measures import Count
from pm_engine.engine.strategy import Input, place_of, storable
from pm_engine.engine.util.backoff import backoff_seconds
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.fetch_thread import FetchThread

AT_ONCE = 4  # fetches of one input
SLOW_SECONDS = 5  # a fetch that takes longer no longer counts towards that, so that it holds up no other event
MOST_THREADS = 200  # of one input, hung ones included. Events whose last fetch hung may use half
RETRY_SECONDS, MOST_GROWTH = 15, 64
POLL_SECONDS = 0.5
MOST_CHARACTERS = 5_000_000  # of JSON


async def fetch_inputs(driver: Driver) -> None:
    async with trio.open_nursery() as nursery:
        for spec in driver.snapshot.strategies:
            for name, declared in spec.inputs.items():
                if isinstance(declared, Input):
                    nursery.start_soon(_Fetcher(driver, spec.name, name, declared).run)


class _Fetcher:
    def __init__(self, driver: Driver, strategy: str, name: str, declared: Input) -> None:
        self._driver, self._strategy, self._name, self._declared = driver, strategy, name, declared
        self._subject = f"Input {name} of {strategy}"
        self._turns = trio.Semaphore(AT_ONCE)
        self._threads = 0
        self._hangs: Counter[str | None] = Counter()  # in a row, by event
        self._next_at: dict[str | None, float] = {}  # infinite while a fetch is under way

    async def run(self) -> None:
        per_event = self._declared.per_event
        async with trio.open_nursery() as nursery:
            while True:
                wanted: dict[str | None, Event | None] = {None: None}
                if per_event:
                    wanted = {event.id: event for event in self._driver.snapshot.events_of(self._strategy)}
                if self._strategy in self._driver.snapshot.held_back_strategies:
                    wanted = {}
                self._next_at = {key: at for key, at in self._next_at.items() if key in wanted or at == math.inf}
                self._hangs = Counter({key: count for key, count in self._hangs.items() if key in wanted})
                for key, event in wanted.items():
                    if self._next_at.get(key, -math.inf) <= trio.current_time():
                        self._next_at[key] = math.inf
                        nursery.start_soon(self._fetch, key, event)
                await trio.sleep(POLL_SECONDS)

    async def _fetch(self, key: str | None, event: Event | None) -> None:
        """A failure leaves the last value in place, where its age tells the strategy what it is worth."""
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
        if thread.result:
            self._finish(key, *thread.result)
        else:
            thread.interrupt()
            self._hangs[key] += 1
            self._try_again(key, self._hangs[key] - 1)
            late = f"has not returned in {self._declared.timeout:g} s, and will be tried again"
            self._hung(f"{late}. Give its request a timeout")
            await thread.ended.wait()
        self._threads -= 1

    def _start(self, key: str | None, event: Event | None) -> FetchThread[tuple[str, str]] | None:
        if self._threads < (MOST_THREADS // 2 if self._hangs[key] else MOST_THREADS):
            with suppress(RuntimeError):  # the system has no thread to give
                thread = FetchThread(partial(self._call, event))
                self._threads += 1
                return thread
        self._hung(f"gets no more threads, as {self._threads} fetches hang. Give its request a timeout, and restart")
        return None

    def _finish(self, key: str | None, text: str, problem: str) -> None:
        del self._hangs[key]
        if problem:
            self._driver.count(Count.INPUT_FAILURES)
            self._driver.alert(AlertCode.INPUT_FAILED, storable(f"{self._subject} {problem}."), self._subject)
            self._try_again(key)
        else:
            self._driver.submit(InputRead(self._strategy, self._name, key, text, self._driver.now()))
            self._next_at[key] = trio.current_time() + self._declared.every

    def _try_again(self, key: str | None, earlier_hangs: int = 0) -> None:
        """The pause doubles with each hang in a row, since each may keep a thread for good."""
        first = min(self._declared.every, RETRY_SECONDS)
        pause = backoff_seconds(first, first * MOST_GROWTH, earlier_hangs + 1)
        self._next_at[key] = trio.current_time() + pause

    def _call(self, event: Event | None) -> tuple[str, str]:
        """The value as JSON, or what went wrong. An error's own text is left out: a URL in it may hold a key."""
        try:
            value = self._declared.fetch(event) if event else self._declared.fetch()
        except (Exception, SystemExit) as error:
            return "", f"failed with {type(error).__name__}{place_of(error)}"
        try:
            text = json.dumps(value)
        except (TypeError, ValueError, RecursionError) as error:
            return "", f"returned what JSON cannot hold: {error}"
        return (
            (text, "")
            if len(text) <= MOST_CHARACTERS
            else ("", f"returned more than {MOST_CHARACTERS:,} characters of JSON")
        )

    def _hung(self, what: str) -> None:
        self._driver.count(Count.INPUT_FAILURES)
        self._driver.alert(AlertCode.INPUT_HUNG, storable(f"{self._subject} {what}."), self._subject)
