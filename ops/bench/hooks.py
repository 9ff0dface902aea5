"""Shows what it costs to time hooks, and to work out how each strategy stands.

A frame moves a best price, and so calls an `on_market` that does nothing. Each figure is the least of many rounds.
"""

import itertools
import sqlite3
import time
import timeit
from collections.abc import Callable
from pathlib import Path

from pm_engine import Context, Event, Market, Strategy
from pm_engine.adapters.store.sqlite import SqliteStore
from pm_engine.app.assembly import build_core, paper_rules
from pm_engine.config.settings_file import parse_settings
from pm_engine.engine.events import DiscoveryEnded, EventListed, PhaseEntered, SocketRead
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.replay import SyncDriver
from pm_engine.engine.shards import Shard
from pm_engine.engine.strategy import StrategySpec

NOW = 1_900_000_000.0
ROUNDS = 200


class Watch(Strategy):
    def on_market(self, ctx: Context) -> None:
        pass


def start(strategies: int, events: int, stopwatch: Callable[[], float] | None) -> SyncDriver:
    settings = parse_settings({})
    specs = [StrategySpec.copying(f"watch{n}", Watch()) for n in range(strategies)]
    store = SqliteStore(sqlite3.connect(":memory:", isolation_level=None), Path(":memory:"), "paper")
    shard = Shard(specs, paper_rules(settings), 1, NOW, stopwatch=stopwatch)
    loop = SyncDriver(build_core(settings, specs, store.recover(), NOW, shard=shard), store.commit)
    ids = [str(n) for n in range(events)]
    for n in ids:
        loop.submit(
            EventListed(Event(id=n, markets=(Market(id=n, question="?", token_ids=(f"yes{n}", f"no{n}")),))), NOW
        )
    loop.submit(DiscoveryEnded(ids), NOW)
    loop.submit(PhaseEntered(Phase.RUNNING), NOW)
    loop.submit(SocketRead(1, [BookSnapshot(side + n, {0.1: 9}, {0.9: 9}) for n in ids for side in ("yes", "no")]), NOW)
    return loop


def frames_of(loop: SyncDriver) -> Callable[[], None]:
    bids = itertools.cycle((0.2, 0.3))
    return lambda: loop.submit(SocketRead(1, [BookSnapshot("yes0", {next(bids): 9}, {0.9: 9})]), NOW)


def main() -> None:
    works = {
        "untimed, as in a backtest": frames_of(start(1, 10, None)),
        "timed": frames_of(start(1, 10, time.perf_counter)),
    }
    rounds = [[timeit.timeit(work, number=500) / 500 for work in works.values()] for _ in range(ROUNDS)]
    for name, seconds in zip(works, zip(*rounds, strict=True), strict=True):
        print(f"A frame and its hook, {name}: {min(seconds) * 1e6:.2f} µs")
    counters = start(7, 1000, time.perf_counter).core.snapshot.counters
    least = min(timeit.repeat(counters, number=1, repeat=ROUNDS))
    print(f"The standings of 7 strategies in 1,000 events: {least * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
