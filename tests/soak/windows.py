"""python -m tests.soak.windows: trade a day of up/down windows live, and fail if the engine keeps growing."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import attrs
import trio
import trio.testing
from loguru import logger

from pm_engine.config.secrets import RELAYER_KEY
from pm_engine.engine.strategy.readings import HISTORY_SECONDS, TRIM_SECONDS
from pm_engine.sim import updown_world
from pm_engine.strategies.updown import UpDown
from tests.kills.judge import assert_all_is_accounted_for
from tests.kit.live import LiveRig
from tests.kit.rig import wall
from tests.kit.subscriptions import most_subscribed
from tests.soak.census import growing, take_census
from tests.soak.printing import print_end, print_period

COINS = ("btc", "eth", "sol", "xrp")
MOST_WINDOWS_A_COIN = 4  # the running one, the next, and those that have ended and hold shares
PAYOUT_SECONDS = 900  # after the last entry, for its window to end, resolve and be redeemed
WARM_UP_HOURS = 3  # in which what the engine remembers for a while fills up
FEWEST_HOURS = WARM_UP_HOURS + 9


@attrs.frozen(kw_only=True)
class Windows:
    periods: int = 24  # each ends with a census
    period_seconds: int = 3600
    coins: tuple[str, ...] = COINS
    ahead: float = 86_400
    quote_seconds: float = 10
    shards: int = 1
    record: bool = True

    def run(self, folder, report=lambda period, census, totals: None):
        """Returns each census, and what the engine did in all. It fails unless the store agrees with the venue."""
        return trio.run(self._run, folder, report, clock=trio.testing.MockClock(autojump_threshold=0))

    async def _run(self, folder, report):
        censuses = []
        world = updown_world(
            now=wall(), coins=self.coins, ahead=self.ahead, quote_seconds=self.quote_seconds, keep=3600
        )
        universe = {"series": [f"{coin}-up-or-down-5m" for coin in self.coins], "max_hours_to_end": 0.25}
        settings = {"shards": self.shards, "universe": universe, "history": {"record": self.record}}
        async with trio.open_nursery() as simulator:
            rig = await LiveRig(folder, None).open_world(simulator, world, "deposit")
            rig.environment[RELAYER_KEY] = "made-up"
            opening_cash = rig.wallet.cash
            with most_subscribed(world) as subscribed:
                async with rig.engine(UpDown(coins=self.coins), **settings):
                    engine = [each for each in trio.lowlevel.current_task().child_nurseries if each is not simulator]
                    await trio.sleep(0.37)  # off the engine's round times, so that no census finds a request under way
                    for period in range(1, self.periods + 1):
                        await trio.sleep(self.period_seconds)
                        censuses.append(take_census(engine))
                        report(period, censuses[-1], _totals(rig, subscribed))
                    rig.drain()
                    await trio.sleep(PAYOUT_SECONDS)
                    assert await rig.stop()
            assert rig.status()["positions"] == []
            rig.burn_losers()
            assert_all_is_accounted_for(rig.file.data_dir, rig.wallet, opening_cash)
            assert subscribed.most <= MOST_WINDOWS_A_COIN * len(self.coins)
            simulator.cancel_scope.cancel()
        return censuses, _totals(rig, subscribed)


def _totals(rig, subscribed):
    totals = Counter(dict(rig.query("select cause, count(*) from disposals group by cause")))
    totals.update(f"alerts of {code}" for code in rig.alerts())
    totals["orders"] = len(rig.wallet.arrivals)
    totals["windows traded"] = rig.query("select count(distinct market_id) from positions")[0]
    totals["most windows subscribed"] = subscribed.most
    totals["notes"] = rig.query("select count(*) from notes")[0]
    totals["frames"] = rig.core.snapshot.counters().counts["frames"]
    totals["bytes of store"] = rig.query("select page_count * page_size from pragma_page_count, pragma_page_size")[0]
    totals["bytes of history"] = sum(path.stat().st_size for path in rig.folder.glob("history/*"))
    return totals


def leaks(censuses):
    """What keeps growing, but for prices within their bound: trimmed a minute at a time, they can seem to rise."""
    most_points = censuses[-1]["instances of PriceHistory"] * (HISTORY_SECONDS + TRIM_SECONDS + 1)
    return {
        name: sizes
        for name, sizes in growing(censuses).items()
        if not (name.startswith("PriceHistory.points") and max(sizes) <= most_points)
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.windows", description=__doc__.partition(": ")[2])
    parser.add_argument("--hours", type=int, default=24, help=f"at least {FEWEST_HOURS} (default 24)")
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--quote-seconds", type=float, default=10, help="between the makers' turns (default 10)")
    options = parser.parse_args()
    if options.hours < FEWEST_HOURS:
        parser.error(f"growth cannot be measured from fewer than {FEWEST_HOURS} hours")
    logger.remove()
    windows = Windows(periods=options.hours, shards=options.shards, quote_seconds=options.quote_seconds)
    with tempfile.TemporaryDirectory(prefix="windows-") as folder:
        censuses, totals = windows.run(Path(folder), report_hour)
    print_end(censuses[-1], totals, grown := leaks(censuses[WARM_UP_HOURS:]))
    return bool(grown)


def report_hour(hour, census, totals):
    print_period(f"hour {hour:2}", census, totals)


if __name__ == "__main__":
    sys.exit(main())
