"""For each strategy: its world, its settings, and how long it needs there."""

from collections.abc import Callable
from pathlib import Path

import attrs

from pm_engine import sim
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import SettingsFile, parse_settings
from tests.kit.live import LiveRig
from tests.kit.rig import wall

HERE = Path(__file__).parent


@attrs.frozen
class Setup:
    world: Callable[[int, float], sim.World]  # from a seed and the time
    strategy: dict
    universe: dict
    seconds: int

    async def open(self, folder, nursery, seed=1):
        rig = await LiveRig(folder, None).open_world(nursery, self.world(seed, wall()))
        rig.settings["universe"] = self.universe
        return rig

    def specs(self, folder):
        return load_strategies(SettingsFile(folder / "pm-engine.toml", parse_settings({"strategy": [self.strategy]})))


SETUPS = {
    "copier": Setup(
        lambda seed, now: sim.leaders_world(seed, now=now),
        {"use": "copier", "params": {"leaders": list(sim.LEADERS), "ratio": 0.25}},
        {"on_demand": 1},
        seconds=70,
    ),
    "updown": Setup(
        lambda seed, now: sim.updown_world(seed, now=now, coins=("btc", "eth"), window=60, ahead=600, quote_seconds=3),
        {"use": "updown", "params": {"coins": ["btc", "eth"], "window": "1m", "min_edge": 0.02, "last_seconds": 5}},
        {"series": ["btc-up-or-down-1m", "eth-up-or-down-1m"], "max_hours_to_end": 0.1, "refresh_seconds": 15},
        seconds=240,
    ),
    "maker": Setup(
        lambda seed, now: sim.rewards_world(seed, now=now, markets=15),
        {"use": "maker"},
        {"tags": ["rewards"]},
        seconds=90,
    ),
    "kickoff": Setup(
        lambda seed, now: sim.sports_world(seed, now=now, starts_in=30, lasts=90),
        {
            "use": str(HERE.parents[1] / "examples" / "kickoff.py"),
            "params": {"margin": 0.01, "before_seconds": 10, "after_score_seconds": 5},
        },
        {"tags": ["sports"]},
        seconds=180,
    ),
    "rotator": Setup(
        lambda seed, now: sim.generated(seed, events=3, now=now),
        {"use": str(HERE / "rotator.py")},
        {"refresh_seconds": 6},
        seconds=60,
    ),
}
