"""Lets the event streams send a last pulse as the engine stops, so that a page can tell a clean stop from a crash."""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

LAST_PULSE_SECONDS = 0.5  # the most that a client which does not read can delay the end of the process


class OpenStreams:
    def __init__(self) -> None:
        self.ending = trio.Event()
        self._ended: set[trio.Event] = set()  # one for each stream that is open

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._ended.add(ended := trio.Event())
        try:
            yield
        finally:
            self._ended.remove(ended)
            ended.set()

    async def end(self) -> None:
        """Waits until each stream has sent its last pulse. It is called while the server is being cancelled."""
        self.ending.set()
        with trio.move_on_after(LAST_PULSE_SECONDS, shield=True):
            for ended in list(self._ended):
                await ended.wait()
