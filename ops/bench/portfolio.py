"""Shows that a portfolio strategy's cost follows what changed, and not how many events it has.

It times the core and its store in a plain loop, as a backtest does. The same hooks with event scope are beside it.
"""

import sqlite3
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random

from pm_engine import Buy, Context, Event, Intent, Market, Note, Strategy, feeds
from pm_engine.adapters.store.sqlite import SqliteStore
from pm_engine.app.assembly import build_core
from pm_engine.config.settings_file import parse_settings
from pm_engine.engine.core import CoreEvent
from pm_engine.engine.events import DiscoveryEnded, EventListed, PhaseEntered, PricesRead, SocketRead
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.engine.records.feeds import PricePoint
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.replay import SyncDriver
from pm_engine.engine.strategy import StrategySpec

NOW = 1_900_000_000.0
PRICE = feeds.price("btc/usd")


class Watch(Strategy):
    inputs = {"btc": PRICE}  # noqa: RUF012

    def select(self, events: Sequence[Event]) -> Sequence[Event]:
        return sorted(events, key=lambda event: event.volume_24h)

    def on_input(self, ctx: Context, name: str, value: float) -> Iterator[Intent]:
        yield Note(price=value)

    def on_tick(self, ctx: Context) -> None:
        ctx.state["equity"] = ctx.portfolio.equity

    def on_market(self, ctx: Context) -> Iterator[Intent]:
        for outcome in ctx.changed:
            if outcome.ask == 0.2 and not outcome.orders:
                yield Buy(outcome, price=0.1, cash=min(outcome.room, 1))


class WatchAll(Watch):
    scope = "portfolio"


class Run:
    def __init__(self, strategy: Strategy, count: int) -> None:
        self.random = Random(1)
        markets = (Market(id=str(n), question="?", token_ids=(f"yes{n}", f"no{n}")) for n in range(count))
        self.events = [Event(id=market.id, markets=(market,)) for market in markets]
        store = SqliteStore(sqlite3.connect(":memory:", isolation_level=None), Path(":memory:"), "paper")
        core = build_core(parse_settings({}), [StrategySpec.copying("watch", strategy)], store.recover(), NOW)
        self.loop = SyncDriver(core, store.commit)
        self.listing()
        self.submit(PhaseEntered(Phase.RUNNING))
        tokens = (token for event in self.events for token in event.markets[0].token_ids)
        self.submit(SocketRead(1, [BookSnapshot(token, {0.1: 9}, {0.9: 9}) for token in tokens]))

    def submit(self, event: CoreEvent, after: float = 0) -> None:
        self.loop.submit(event, self.loop.at + after)

    def frame(self, ask: float = 0.9, after: float = 0) -> None:
        token = self.random.choice(self.events).markets[0].token_ids[0]
        self.submit(SocketRead(1, [BookSnapshot(token, {0.1: self.random.random()}, {ask: 9})]), after)

    def order(self) -> None:
        self.frame(ask=0.2)

    def value(self) -> None:
        self.submit(PricesRead(PRICE.series, [PricePoint(self.loop.at + 1e-5, self.random.random())]), after=1e-5)

    def tick(self) -> None:
        self.loop.advance(self.loop.at + 1)

    def listing(self) -> None:
        for event in self.events:
            self.submit(EventListed(event))
        self.submit(DiscoveryEnded([event.id for event in self.events]))


def microseconds(work: Callable[[], None], runs: int) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e6


def main() -> None:
    Run(Watch(), 1)  # so that no import counts as memory
    print("scope      events  a frame, µs  a price, µs  a tick, µs  an order, µs  a listing, ms  MB")
    for strategy in (WatchAll(), Watch()):
        for count in (10, 1000, 10_000):
            tracemalloc.start()
            run = Run(strategy, count)
            megabytes = tracemalloc.get_traced_memory()[0] / 2**20
            tracemalloc.stop()
            frame, value, tick = microseconds(run.frame, 2001), microseconds(run.value, 21), microseconds(run.tick, 21)
            order, listing = microseconds(run.order, 7), microseconds(run.listing, 3) / 1000
            figures = f"{frame:13.1f}{value:13,.0f}{tick:12,.0f}{order:14,.0f}{listing:15.1f}{megabytes:4.0f}"
            print(f"{strategy.scope:9}{count:8,}{figures}", flush=True)


if __name__ == "__main__":
    main()
