"""The values that a stream's thread has yielded, and that the event loop has yet to take."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import attrs
import trio

from pm_engine.lifecycle.input_context import json_or_problem

MOST_VALUES = 10_000
MOST_BYTES = 32 * 2**20  # in all the queues of one input
OVERHEAD_BYTES = 150  # what Python needs for a waiting value, beside its text


@attrs.frozen
class Taken:
    values: Sequence[tuple[str, float]]  # each as JSON, with the time on Trio's clock at which it was yielded
    missed: int  # dropped just before the first
    problem: str  # what was wrong with the latest value that was skipped, if one was


class StreamQueue:
    """When it is full, the oldest values are dropped and counted. The newest is always kept."""

    def __init__(self, queues: Callable[[], int]) -> None:
        """`queues` tells how many share MOST_BYTES."""
        self._queues = queues
        self._token, self._clock = trio.lowlevel.current_trio_token(), trio.lowlevel.current_clock()
        self._lock, self._ready = threading.Lock(), trio.Event()
        self._values: deque[tuple[str, float]] = deque()
        self._bytes = self._missed = 0
        self._problem = ""

    @property
    def waiting(self) -> bool:
        return bool(self._values or self._problem)

    def put(self, value: Any) -> None:
        """From any thread."""
        at = self._clock.current_time()
        text, problem = json_or_problem(value, "yielded")
        with self._lock:
            was_empty = not self.waiting
            if problem:
                self._problem = problem
            else:
                self._append(text, at)
        if was_empty:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._wake)

    async def wait(self) -> None:
        """Until there is something to take."""
        while not self.waiting:
            self._ready = trio.Event()
            await self._ready.wait()

    def take(self, most_values: int, most_bytes: int) -> Taken:
        """The oldest, until either limit is reached."""
        values: list[tuple[str, float]] = []
        with self._lock:
            enough = self._bytes - most_bytes
            while self._values and len(values) < most_values and self._bytes > enough:
                values.append(self._pop())
            taken = Taken(values, self._missed, self._problem)
            self._missed, self._problem = 0, ""
        return taken

    def _append(self, text: str, at: float) -> None:
        self._values.append((text, at))
        self._bytes += len(text) + OVERHEAD_BYTES
        while len(self._values) > MOST_VALUES or (len(self._values) > 1 and self._bytes * self._queues() > MOST_BYTES):
            self._pop()
            self._missed += 1

    def _pop(self) -> tuple[str, float]:
        text, at = self._values.popleft()
        self._bytes -= len(text) + OVERHEAD_BYTES
        return text, at

    def _wake(self) -> None:
        self._ready.set()
