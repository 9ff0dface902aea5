"""How the forecast of one past event moved, from its listing until the day's high was known."""

import math
from functools import cached_property
from random import Random

import attrs

from pm_engine.adapters.sim.forecast import bell_curve
from pm_engine.adapters.sim.weather_rows import BUCKETS

FIRST_WIDTH = 1.6  # the standard deviation of the first forecast, in buckets
LEAST_STEP_SECONDS = 30
MEAN_STEP_SECONDS = 600


@attrs.frozen
class Step:
    """The forecast from `at` on: a bell curve over the day's high, measured in buckets."""

    at: float
    centre: float
    width: float

    def chance(self, bucket: int) -> float:
        return bell_curve(self.centre, self.width, bucket) if self.width else float(bucket == bucket_of(self.centre))


def bucket_of(high: float) -> int:
    return min(max(math.floor(high), 0), BUCKETS - 1)


class Course:
    """A Brownian motion that ends at the day's high, and so is an unbiased forecast of it at every step.

    The high is drawn first, so that the result costs nothing, and the steps are then filled in as a Brownian bridge.
    """

    def __init__(self, seed: str, listed_at: float, known_at: float) -> None:
        self._rng = Random(seed)
        self._first = Step(listed_at, BUCKETS / 2 + self._rng.uniform(-1, 1), FIRST_WIDTH)
        self._last = Step(known_at, self._rng.gauss(self._first.centre, FIRST_WIDTH), 0)
        self.winner = bucket_of(self._last.centre)

    @cached_property
    def steps(self) -> list[Step]:
        last = self._last
        steps = [self._first]
        while True:
            step = steps[-1]
            at = round(step.at + LEAST_STEP_SECONDS + self._rng.expovariate(1 / MEAN_STEP_SECONDS), 3)
            if at > last.at - LEAST_STEP_SECONDS:
                return [*steps, last]
            share = (at - step.at) / (last.at - step.at)  # of the time, and so of the variance, that was left
            expected = step.centre + share * (last.centre - step.centre)
            centre = self._rng.gauss(expected, step.width * math.sqrt(share * (1 - share)))
            steps.append(Step(at, centre, step.width * math.sqrt(1 - share)))
