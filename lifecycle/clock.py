"""The time that the core is given."""

import math
import time
from collections.abc import Callable

import trio


class Clock:
    """Unix time that never runs backwards. It does follow the wall clock forwards, as after a suspend."""

    def __init__(self, wall: Callable[[], float] = time.time) -> None:
        self._wall = wall
        self._offset = -math.inf

    def __call__(self) -> float:
        steady = trio.current_time()
        if (offset := self._wall() - steady) > self._offset:
            self._offset = offset
        return steady + self._offset

    def keep_up_with(self, other: float) -> None:
        self._offset = max(self._offset, other - trio.current_time())
