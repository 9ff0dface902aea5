"""Which city and day each weather event is about."""

import math
from datetime import UTC, date, datetime, timedelta
from random import Random

from pm_engine.adapters.sim.rows import Version
from pm_engine.adapters.sim.weather_rows import City, WeatherEvent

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


def weather_event(seed: int, index: int, now: float) -> WeatherEvent:
    """Events run through the cities, day by day from tomorrow."""
    days_ahead, city_index = divmod(index, len(CITIES))
    day = datetime.fromtimestamp(now, UTC).date() + timedelta(days=1 + days_ahead)
    return event_on(seed, CITIES[city_index], day, "v2" if index % 4 in (1, 2) else "v1")


def event_on(seed: int, city: City, day: date, version: Version) -> WeatherEvent:
    """An event whose buckets lie around the usual high of that city and season."""
    summer = (1 - math.cos(2 * math.pi * (day.timetuple().tm_yday - 15) / 365)) / 2
    usual_high = city.january_high + summer * (city.july_high - city.january_high)
    middle = round(Random(f"{seed} {city.name} {day}").gauss(usual_high / city.bucket_width, 2))
    return WeatherEvent(seed, city, day, middle * city.bucket_width, version)
