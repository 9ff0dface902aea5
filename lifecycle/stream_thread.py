"""Runs a stream's generator in a thread, at a pace that leaves the interpreter to the event loop."""

import threading
import time
from collections.abc import Awaitable, Callable, Generator, Iterable
from typing import Any, TypeAlias

from pm_engine.lifecycle.input_context import failure_of
from pm_engine.lifecycle.input_threads import InputThreads

Source: TypeAlias = Callable[[], Iterable[Any]]
# Runs a source to its end, and gives each value to a function that any thread may call. It returns how the source
# failed, or "" if it only ended. A test on a mock clock supplies one that needs no thread.
SourceReader: TypeAlias = Callable[[Source, Callable[[Any], None], InputThreads], Awaitable[str]]

BURST_SECONDS = 0.0003  # of processor time, after which a source that has not waited for anything must rest
REST_SECONDS = 0.002

_resting = threading.Lock()  # busy sources rest in turn, so that many take no more of the interpreter than one


async def read_in_thread(source: Source, put: Callable[[Any], None], threads: InputThreads) -> str:
    """Cancelling it does not wait. The generator's `finally` runs as soon as the thread reaches a line of Python."""
    stopped = threading.Event()
    if not (thread := threads.start(lambda: _read(source, put, stopped))):
        return f"cannot start, as {threads.running} of its threads are still running"
    try:
        await thread.ended.wait()
    finally:
        thread.interrupt()
        stopped.set()  # for a generator that swallows the interruption
    return thread.result or ""


def _read(source: Source, put: Callable[[Any], None], stopped: threading.Event) -> str:
    values, pace = None, _Pace()
    try:
        try:
            for value in (values := source()):
                if stopped.is_set():
                    break
                put(value)
                pace.rest_if_busy()
        finally:
            if isinstance(values, Generator):
                values.close()
    except (Exception, SystemExit) as error:
        return failure_of(error)
    return ""


class _Pace:
    """After each system call, the loop waits 5 ms for a thread that never lets go of the GIL. An order makes dozens."""

    def __init__(self) -> None:
        self._restart()

    def rest_if_busy(self) -> None:
        if (busy := time.thread_time() - self._processor_time) < BURST_SECONDS:
            return
        if time.monotonic() - self._began - busy < REST_SECONDS:
            with _resting:
                time.sleep(REST_SECONDS)
        self._restart()

    def _restart(self) -> None:
        self._began, self._processor_time = time.monotonic(), time.thread_time()
