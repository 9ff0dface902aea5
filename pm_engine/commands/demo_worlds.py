"""For each built-in strategy, the simulated world in which `demo` shows it, and the settings that suit that world."""

import json
from collections.abc import Callable

import attrs

from pm_engine import sim


@attrs.frozen
class Demo:
    world: Callable[[int, float], sim.World]  # from a seed and the time
    params: str = "{}"  # this and `universe` are TOML
    universe: str = ""


def _weather(seed: int, now: float) -> sim.World:
    return sim.generated(seed, now=now, story=True)


DEMOS = {
    "basket": Demo(lambda seed, now: sim.mispriced_world(now=now)),
    "copier": Demo(
        lambda seed, now: sim.leaders_world(seed, now=now),
        params=f"{{ leaders = {json.dumps(sim.LEADERS)}, ratio = 0.25 }}",
        universe="on_demand = 1",
    ),
    "dip": Demo(_weather),
    # The windows are set so that it buys whatever the time of day.
    "harvester": Demo(_weather, params="{ opens_hours = 96, closes_hours = 0, max_per_event = 4 }"),
    "maker": Demo(lambda seed, now: sim.rewards_world(seed, now=now), universe='tags = ["rewards"]'),
    "patient": Demo(_weather),
    "quoter": Demo(_weather),
    # The venue's shortest window is five minutes. These last one, so that a result comes soon.
    "updown": Demo(
        lambda seed, now: sim.updown_world(seed, now=now, coins=("btc", "eth"), window=60, ahead=3600),
        params='{ coins = ["btc", "eth"], window = "1m", min_edge = 0.02, last_seconds = 5 }',
        universe='series = ["btc-up-or-down-1m", "eth-up-or-down-1m"]\nmax_hours_to_end = 0.25\nrefresh_seconds = 15',
    ),
}
