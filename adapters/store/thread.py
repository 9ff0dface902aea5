"""The thread in which the store works, so that a slow disk holds up no book, cancel or heartbeat.

Hearing through the event loop that a thread has finished takes several turns of it, and both threads compete for the
interpreter meanwhile. So for work that an order waits for, the loop's thread simply blocks. It does that for
`LONGEST_BLOCK_SECONDS` at most, and only while the disk is quick enough for it to pay.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import trio

LONGEST_BLOCK_SECONDS = 0.002


class RunsStoreWork(Protocol):
    async def __call__(self, work: Callable[[], Any], meanwhile: Callable[[], None] | None = None) -> Any:
        """Returns the work's result, and cannot be cancelled once it has begun. With `meanwhile`, an order waits."""


class StoreThread:
    def __init__(self) -> None:
        self._disk_is_quick = True  # by the latest work that an order waited for
        self._woken: trio.Event | None = None  # set once the loop has turned after the latest work

    async def __call__(self, work: Callable[[], Any], meanwhile: Callable[[], None] | None = None) -> Any:
        if self._woken is not None and not self._woken.is_set():  # a chain of commits must let the loop turn
            await trio.lowlevel.checkpoint()
        await trio.lowlevel.checkpoint_if_cancelled()
        token, began = trio.lowlevel.current_trio_token(), time.monotonic()
        outcomes: list[Any] = []
        woken, working = trio.Event(), threading.Lock()
        self._woken = woken

        def deliver(outcome: Any) -> None:
            if meanwhile:
                self._disk_is_quick = time.monotonic() - began < LONGEST_BLOCK_SECONDS
            outcomes.append(outcome)
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(woken.set)
            working.release()

        working.acquire()
        trio.lowlevel.start_thread_soon(work, deliver, "store")
        try:
            if meanwhile:
                meanwhile()
                working.acquire(timeout=LONGEST_BLOCK_SECONDS if self._disk_is_quick else 0)
        finally:
            if not outcomes:
                with trio.CancelScope(shield=True):
                    await woken.wait()
        return outcomes[0].unwrap()
