"""The generated world: weather events whose prices follow a drifting forecast."""

import math
from datetime import UTC, datetime, timedelta
from functools import partial
from random import Random
from statistics import NormalDist

from adapters.sim.gamma import traded_tokens
from adapters.sim.market import EDGE, FINE_TICK, Market
from adapters.sim.traders import Crowd, Drift, inside_prices
from adapters.sim.weather_rows import BUCKETS, City, WeatherEvent
from adapters.sim.wire import CENT, ONE
from adapters.sim.world import World

# Units alternate and versions run in pairs, so that any four events in a row cover every combination.
CITIES = [
    City("London", "C", 0, 8, 24),
    City("New York City", "F", -5, 40, 85),
    City("Tokyo", "C", 9, 10, 30),
    City("Miami", "F", -5, 76, 91),
    City("Munich", "C", 1, 4, 25),
    City("Chicago", "F", -6, 32, 85),
    City("Buenos Aires", "C", -3, 30, 15),
    City("Dallas", "F", -6, 58, 96),
    City("Seoul", "C", 9, 2, 29),
    City("Seattle", "F", -8, 48, 77),
    City("Wellington", "C", 12, 20, 12),
    City("Atlanta", "F", -5, 54, 90),
]


class Forecast:
    """A bell curve over the day's high, measured in buckets. Its centre and its width both wander."""

    def __init__(self, rng: Random, now: float) -> None:
        self._centre = BUCKETS / 2 + rng.uniform(-1, 1)
        self._width = rng.uniform(0.9, 1.2)
        self._shift = Drift(rng, deviation=0.3, now=now)
        self._stretch = Drift(rng, deviation=0.1, now=now)

    def chance(self, bucket: int, now: float) -> float:
        high = NormalDist(self._centre + self._shift.at(now), self._width * math.exp(self._stretch.at(now)))
        below = high.cdf(bucket) if bucket > 0 else 0.0
        up_to = high.cdf(bucket + 1) if bucket < BUCKETS - 1 else 1.0
        return up_to - below


def generated(seed: int = 1, events: int = 4, *, now: float) -> World:
    """A world of `events` weather events. The same seed and the same `now` give the same frames."""
    if events < 0:
        raise ValueError(f"the number of events cannot be negative, but is {events}")
    rows = [weather_event(seed, index, now).row(now) for index in range(events)]
    world = World(rows, now)
    for event in rows:
        rng = Random(event["id"])
        forecast = Forecast(rng, now)
        for bucket, row in enumerate(event["markets"]):
            chance = forecast.chance(bucket, now)
            tick = CENT if EDGE < chance * ONE < ONE - EDGE else FINE_TICK
            market = Market(row["conditionId"], traded_tokens(row), tick, now)
            crowd = Crowd(market, partial(forecast.chance, bucket), rng)
            crowd.open(*inside_prices(chance, tick), now)
            world.add_market(market)
            world.start(crowd, now + rng.random())
    return world


def weather_event(seed: int, index: int, now: float) -> WeatherEvent:
    """Events run through the cities, day by day from tomorrow."""
    days_ahead, city_index = divmod(index, len(CITIES))
    city, day = CITIES[city_index], datetime.fromtimestamp(now, UTC).date() + timedelta(days=1 + days_ahead)
    summer = (1 - math.cos(2 * math.pi * (day.timetuple().tm_yday - 15) / 365)) / 2
    usual_high = city.january_high + summer * (city.july_high - city.january_high)
    middle = round(Random(f"{seed} {city.name} {day}").gauss(usual_high / city.bucket_width, 2))
    return WeatherEvent(seed, city, day, middle * city.bucket_width, "v2" if index % 4 in (1, 2) else "v1")
