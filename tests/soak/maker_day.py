"""python -m tests.soak.maker_day: run `maker` for a day in its demo's world, and say how its capital turned over."""

import argparse
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

import attrs
import trio
import trio.testing
from loguru import logger

from pm_engine.commands.demo import demo_settings
from pm_engine.commands.demo_worlds import DEMOS
from pm_engine.config.secrets import RELAYER_KEY
from pm_engine.strategies.maker import Maker
from tests.kit.live import LiveRig
from tests.kit.rig import wall

SAMPLE_SECONDS = 60
SETTLING_SECONDS = 60


@attrs.frozen(kw_only=True)
class MakerDay:
    minutes: int = 24 * 60
    mode: str = "live"
    seed: int = 1

    def run(self, folder, report=lambda minute, totals: None):
        """What the engine did in all. Live, it fails unless the store agrees with the venue."""
        return trio.run(self._run, folder, report, clock=trio.testing.MockClock(autojump_threshold=0))

    async def _run(self, folder, report):
        demo = tomllib.loads(demo_settings("maker"))
        at_stake, resting = [], []
        async with trio.open_nursery() as simulator:
            rig = await LiveRig(folder, None).open_world(simulator, DEMOS["maker"].world(self.seed, wall()), "deposit")
            rig.environment[RELAYER_KEY] = "made-up"
            async with rig.engine(Maker(), mode=self.mode, risk=demo["risk"], universe=demo["universe"]):
                for minute in range(1, self.minutes + 1):
                    await trio.sleep(SAMPLE_SECONDS)
                    health = rig.core.snapshot.health(wall())
                    at_stake.append(health.exposure / 1e6)
                    resting.append(health.quotes.resting)
                    if minute % 60 == 0:
                        report(minute, _totals(rig, at_stake, resting))
                assert not health.halts
                rig.drain()
                await trio.sleep(SETTLING_SECONDS)
                assert await rig.stop()
            if self.mode == "live":
                rig.burn_losers()
                rig.assert_agrees()
            simulator.cancel_scope.cancel()
        return _totals(rig, at_stake, resting)


def _totals(rig, at_stake, resting):
    status = rig.status()
    totals = Counter(f"alerts of {code}" for code in rig.alerts())
    totals["orders"] = status["funnel"].get("admitted", 0)
    totals["fills"] = status["fills"]
    for side, cash in rig.query("select side, sum(cash) from fills group by side"):
        totals["bought" if side == "BUY" else "sold"] = cash / 1e6
    merges = "select count(*), total(body ->> 'shares') from operations where body ->> 'state' = 'DONE'"
    ((totals["merges"], shares),) = rig.query(merges)
    totals["merged"] = shares / 1e6
    totals["relayer submits"] = rig.world.relayer_submits
    totals["mean at stake"] = sum(at_stake) / len(at_stake)
    totals["most at stake"] = max(at_stake)
    totals["mean quotes resting"] = sum(resting) / len(resting)
    totals["trading profit"] = float(status["realized_pnl"]) + float(status["unrealized_pnl"])
    totals["income"] = float(status["income"])
    totals["estimated rewards"] = float(status.get("estimated_rewards") or 0)
    return totals


def spell(totals):
    return ", ".join(f"{name} {amount:,.0f}" for name, amount in totals.items())


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.maker_day", description=__doc__.partition(": ")[2])
    parser.add_argument("--hours", type=int, default=24)
    parser.add_argument("--mode", choices=("live", "paper"), default="live")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logger.remove()
    day = MakerDay(minutes=60 * options.hours, mode=options.mode, seed=options.seed)
    with tempfile.TemporaryDirectory(prefix="maker-day-") as folder:
        totals = day.run(Path(folder), lambda minute, so_far: print(f"hour {minute // 60}:", spell(so_far), flush=True))
    print(f"In all: {spell(totals)}. {time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
