"""Runs a strategy's own fetches and streams, in threads that can be given up on."""

import ctypes
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

import trio

T = TypeVar("T")

MOST_THREADS = 200  # of one input, hung ones included


class _Interrupted(BaseException):
    """Not an Exception, so that a loop that retries on any error does not swallow it."""


class InputThread(Generic[T]):
    """It takes none of Trio's pooled threads, which the store needs."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.result: T | None = None  # stays None if it is interrupted
        self.ended = trio.Event()
        self._work, self._token = work, trio.lowlevel.current_trio_token()
        self._working, self._lock = True, threading.Lock()
        self._thread = threading.Thread(target=self._run, name="input", daemon=True)
        self._thread.start()

    def interrupt(self) -> None:
        """Raises in the thread at its next line of Python. One that waits in a system call ends when that returns."""
        with self._lock:
            if self._working and self._thread.ident:
                self._working = False  # a second interruption would cut its `finally` short
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self._thread.ident), ctypes.py_object(_Interrupted)
                )

    def _run(self) -> None:
        try:
            try:
                self.result = self._work()
            finally:
                self._refuse_interruption()
        except _Interrupted:
            self._refuse_interruption()
        finally:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self.ended.set)

    def _refuse_interruption(self) -> None:
        with self._lock:
            self._working = False


class InputThreads:
    """The threads of one input. One that hangs counts until it ends, even if its input has been declared anew."""

    def __init__(self) -> None:
        self._ends: list[trio.Event] = []

    @property
    def running(self) -> int:
        self._ends = [ended for ended in self._ends if not ended.is_set()]
        return len(self._ends)

    def start(self, work: Callable[[], T], share: float = 1) -> InputThread[T] | None:
        """None if that share of MOST_THREADS is running already, or the system has no thread to give."""
        if self.running < MOST_THREADS * share:
            with suppress(RuntimeError):
                thread = InputThread(work)
                self._ends.append(thread.ended)
                return thread
        return None
