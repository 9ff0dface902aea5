"""Limits how often the same thing is logged, stored or raised."""

import math
from collections import OrderedDict
from collections.abc import Hashable


class Throttle:
    """Lets each key through once a period, and forgets keys as they age."""

    def __init__(self, period_seconds: float) -> None:
        self._period_seconds = period_seconds
        self._passed: OrderedDict[Hashable, float] = OrderedDict()

    def next_lapse(self, now: float) -> float:
        """When a key that is held back now may next pass."""
        lapses = (at + self._period_seconds for at in self._passed.values())
        return next((lapse for lapse in lapses if lapse > now), math.inf)

    def allows(self, key: Hashable, now: float) -> bool:
        while self._passed and now - next(iter(self._passed.values())) >= self._period_seconds:
            self._passed.popitem(last=False)
        if key in self._passed:
            return False
        self._passed[key] = now
        return True
