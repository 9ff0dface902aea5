"""Times `compare` on a live run of `maker` against the simulator, and on one ten times as long."""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from commands import timed

LATENCY_SECONDS = 0.3
SETTINGS = """
strategy = [{ use = "maker" }]
risk = { max_order = 500, max_market = 1000, max_total = 5000, max_loss = 5000 }
"""


def record(folder: Path, seconds: float) -> int:
    """Returns how many orders it placed. Its imports are here, or each timed command would count their memory."""
    import trio
    import trio.testing
    from loguru import logger

    from pm_engine.config.loader import load_strategies
    from pm_engine.config.settings_file import read_settings
    from pm_engine.sim import rewards_world
    from tests.kit.live import LiveRig
    from tests.kit.rig import wall

    async def run_live() -> int:
        async with trio.open_nursery() as nursery:
            rig = await LiveRig(folder, None).open_world(nursery, rewards_world(1, now=wall()))
            for method in ("POST", "DELETE"):
                rig.faults.request(method, "/order*", rate=1).delay_request(LATENCY_SECONDS)
            specs = load_strategies(read_settings(config))
            async with rig.engine(specs=specs, universe={"tags": ["rewards"]}, history={"record": True}):
                await trio.sleep(seconds)
                await rig.stop()
            nursery.cancel_scope.cancel()
        return len(rig.query("select id from orders union all select id from packed_orders"))

    logger.remove()
    (config := folder / "pm-engine.toml").write_text(SETTINGS)
    return trio.run(run_live, clock=trio.testing.MockClock(autojump_threshold=0))


def cpu_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=6, help="of the shorter run")
    minutes = parser.parse_args().minutes
    for length in (minutes, 10 * minutes):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            with ProcessPoolExecutor(1) as pool:
                orders = pool.submit(record, folder, length * 60).result()
            print(f"{length:g} minutes, {orders:,} orders")
            for command in ("backtest", "compare --no-search", "compare"):
                before = cpu_of_children()
                print(f"  {command}: {timed(folder, command)}, {cpu_of_children() - before:.1f} s of CPU")


if __name__ == "__main__":
    main()
