import tempfile
import time
from pathlib import Path

import trio

from adapters import sim
from pm_engine.commands.run import trade
from pm_engine.commands.sim import venue_table
from pm_engine.loader import load_strategies
from pm_engine.settings_file import read_settings

STRATEGIES = """
[[strategy]]
use = "dip"

[[strategy]]
use = "patient"
"""


def run_demo(seconds: float | None, seed: int, json_logs: bool) -> int:
    with tempfile.TemporaryDirectory(prefix="pm-engine-demo-") as folder:
        return trio.run(_demo, Path(folder) / "pm-engine.toml", seconds, seed, json_logs)


async def _demo(config: Path, seconds: float | None, seed: int, json_logs: bool) -> int:
    async with trio.open_nursery() as nursery:
        address = await nursery.start(sim.serve, sim.generated(seed, now=time.time()))
        await trio.Path(config).write_text(venue_table(address) + STRATEGIES)
        file = read_settings(config)
        code = await trade(file, load_strategies(file), seconds, json_logs)
        nursery.cancel_scope.cancel()
    return code
