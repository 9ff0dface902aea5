"""What a maker's unfilled orders cost the store: bytes, the time of a commit, and whether pruning keeps up.

It drives the tests' rigs, so that the live path runs against the simulator with no waiting.
"""

import argparse
import itertools
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import attrs
import trio
import trio.testing
from loguru import logger

from pm_engine.adapters.store.folder import database_in
from pm_engine.adapters.store.sqlite import SqliteStore, open_store
from pm_engine.adapters.store.thread import StoreThread
from pm_engine.adapters.store.threaded import ThreadedStore
from pm_engine.engine.effects import Batch
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import Order
from pm_engine.engine.records.stored import Prune
from pm_engine.lifecycle.upkeep import keep_store_small
from pm_engine.lifecycle.wait_queue import WaitQueue
from tests.kit.maker import Requoter, open_rig, requotes
from tests.kit.store import commit_with_upkeep

MARKETS = {"one market": 1, "55 markets": 55}
RATES = 40, 600  # orders a second: the venue's standard tier, and its highest
KEPT_SECONDS = 5  # stands for `retention.days`
PRUNE_EVERY_SECONDS = 5  # as the engine asks


def bytes_by_table(folder: Path) -> dict[str, int]:
    """Each with its indexes. Pages that are free count too, since they are part of the file."""
    used = "select tbl_name, sum(pgsize) from dbstat join sqlite_master using (name) group by tbl_name"
    free = "select 'free', freelist_count * page_size from pragma_freelist_count, pragma_page_size"
    with closing(sqlite3.connect(database_in(folder))) as connection:
        return dict(connection.execute(f"{used} union all {free}"))


def spread(seconds: Sequence[float]) -> str:
    percentiles = statistics.quantiles(seconds, n=100)
    return f"median {percentiles[49] * 1e3:.2f} ms, 99th percentile {percentiles[98] * 1e3:.2f} ms"


async def requote(folder: Path, mode: str, markets: int, orders: int) -> str:
    """The whole engine. Its clock skips idle time but otherwise runs, so that times have all their digits."""
    commits, commit = [], SqliteStore.commit

    def timed(store: SqliteStore, batch: Batch) -> None:
        began = time.perf_counter()
        commit(store, batch)
        if any(isinstance(record, Order) and record.state is State.NEW for record in batch.published):
            commits.append(time.perf_counter() - began)

    async with trio.open_nursery() as nursery:
        rig = await open_rig(folder, nursery, markets)
        with patch.object(SqliteStore, "commit", timed):
            async with rig.engine(Requoter(every=markets / 30), name="maker", mode=mode):
                while (ended := rig.core.snapshot.counters().funnel.get("ended_unfilled", 0)) < orders:
                    await trio.sleep(1)
        nursery.cancel_scope.cancel()
    tables = sorted(bytes_by_table(rig.file.data_dir).items(), key=lambda item: -item[1])
    where = ", ".join(f"{name} {size // ended:,}" for name, size in tables if size >= 20 * ended)
    whole = database_in(rig.file.data_dir).stat().st_size // ended
    return f"{ended:,} orders, {whole:,} bytes each ({where}). An order's commit: {spread(commits)}"


async def keep_up(folder: Path, rate: int, seconds: int) -> str:
    """The store alone, on its thread and in real time. A wait runs from asking for a commit until it is on disk."""
    waits, sizes, written, pending = [], [], WaitQueue(), requotes(markets=55)
    with open_store(folder, "paper") as sqlite:
        store = ThreadedStore(sqlite, StoreThread())
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_store_small, store, written.until)
            began, made, prune_at = trio.current_time(), 0, 0
            while (now := trio.current_time() - began) < seconds:
                batch, due = Batch(at=now), int(now * rate) + 1 - made
                for each in itertools.islice(pending, due):
                    batch.rows += each.rows
                    batch.published += each.published
                if now >= prune_at:
                    batch.rows.append(Prune(now - KEPT_SECONDS))
                    sizes.append(sum(bytes_by_table(folder).values()) / 1e6)
                    prune_at += PRUNE_EVERY_SECONDS
                made, asked = made + due, time.perf_counter()
                await store.commit(batch)
                waits.append(time.perf_counter() - asked)
                written.wake_ready()
                await trio.sleep_until(began + made / rate)
            nursery.cancel_scope.cancel()
    return f"{rate} orders a second: waits {spread(waits)}. MB every 5 s: {' '.join(f'{size:.1f}' for size in sizes)}"


async def prune_backlog(folder: Path, orders: int) -> str:
    written = WaitQueue()
    with open_store(folder, "paper") as sqlite:
        for batch in itertools.islice(requotes(markets=55), orders):
            commit_with_upkeep(sqlite, attrs.evolve(batch, at=0))
        store = ThreadedStore(sqlite, StoreThread())
        await store.commit(Batch([Prune(float("inf"))]))
        async with trio.open_nursery() as nursery:
            began = time.perf_counter()
            nursery.start_soon(keep_store_small, store, written.until)
            while store.needs_upkeep:
                await trio.sleep(0.01)
            nursery.cancel_scope.cancel()
        return f"A backlog of {orders:,} is pruned at {orders / (time.perf_counter() - began):,.0f} orders a second"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=5000)
    parser.add_argument("--seconds", type=int, default=30, help="of steady requoting, with retention on")
    arguments = parser.parse_args()
    logger.remove()
    with tempfile.TemporaryDirectory() as name:
        folders = (Path(name, str(number)) for number in itertools.count())
        for mode, (what, markets) in itertools.product(("live", "paper"), MARKETS.items()):
            clock = trio.testing.MockClock(rate=1, autojump_threshold=0)
            print(f"{mode}, {what}:", trio.run(requote, next(folders), mode, markets, arguments.orders, clock=clock))
        for rate in RATES:
            print(trio.run(keep_up, next(folders), rate, arguments.seconds))
        print(trio.run(prune_backlog, next(folders), arguments.orders))


if __name__ == "__main__":
    main()
