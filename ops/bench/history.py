"""Shows that finished orders and idle time cost nothing, and what settling a position and a backtest's fill cost."""

import itertools
import random
import resource
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from pm_engine import Buy, Context, Event, Idle, Market, Sell, Stop, Strategy, Trade
from pm_engine.adapters.history.codec import encode
from pm_engine.adapters.history.tape import Label, TapeWriter
from pm_engine.adapters.store.folder import database_in
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.adapters.store.status import read_status
from pm_engine.app.assembly import build_core
from pm_engine.config.settings_file import parse_settings
from pm_engine.engine.events import EventListed, PhaseEntered, SocketRead, TimedEvent
from pm_engine.engine.records.feed import BookSnapshot, Print
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.replay import SyncDriver
from pm_engine.engine.strategy import StrategySpec
from pm_engine.research.backtest import run_setup
from pm_engine.research.setup import Setup

POSITIONS, NOW = 5000, 1_900_000_000.0
LIMITS = {"max_order": 25, "max_market": 50, "max_total": 10**6, "max_loss": 10**6}
SETTINGS = parse_settings({"risk": LIMITS, "paper": {"cash": 10**6}, "retention": {"days": 30}})


class Collector(Strategy):
    def on_market(self, ctx: Context) -> list[Buy]:
        wanted = (o for o in ctx.changed if o.name == "Yes" and o.ask and not o.held and not o.orders)
        return [Buy(outcome, price=0.4, shares=10) for outcome in wanted]


class Holder(Strategy):
    """Holds each Yes under a stop that is armed, with a sell resting."""

    def on_market(self, ctx: Context) -> Iterator[Buy | Stop]:
        for buy in Collector().on_market(ctx):
            yield buy
            yield Stop(buy.outcome, below=0.39)

    def on_position(self, ctx: Context) -> list[Sell]:
        return [Sell(outcome, price=0.9) for outcome in ctx.changed if outcome.sellable and not outcome.orders]


class TickingHolder(Holder):
    def on_tick(self, ctx: Context) -> Idle | None:
        return None


class IdleHolder(Holder):
    def on_tick(self, ctx: Context) -> Idle | None:
        return Idle()


class Taker(Strategy):
    def on_trade(self, ctx: Context, trade: Trade) -> Buy | Sell:
        if trade.outcome.sellable:
            return Sell(trade.outcome, price=0.3, order_type="FAK")
        return Buy(trade.outcome, price=0.5, shares=5, order_type="FAK")


def events(count: int, **fields: object) -> list[Event]:
    markets = [Market(id=str(n), question="?", token_ids=(f"yes{n}", f"no{n}"), **fields) for n in range(count)]
    return [Event(id=str(start), markets=tuple(markets[start : start + 10])) for start in range(0, count, 10)]


@contextmanager
def engine(folder: Path, now: float) -> Iterator[SyncDriver]:
    with open_store(folder, "paper") as store:
        loop = SyncDriver(
            build_core(SETTINGS, [StrategySpec("collector", Collector)], store.recover(), now), store.commit
        )
        loop.core.receive(PhaseEntered(Phase.RUNNING), now)
        loop.run_pending(now)
        yield loop


def buy(folder: Path, count: int) -> None:
    with engine(folder, NOW) as loop:
        for second, event in enumerate(events(count), 31):  # after warm-up, and inside the rate limit
            loop.advance(now := NOW + second)
            loop.core.receive(EventListed(event, True), now)
            loop.core.receive(
                SocketRead(1, [BookSnapshot(market.token_ids[0], {0.38: 99}, {0.4: 99}) for market in event.markets]),
                now,
            )
            loop.run_pending(now)
        loop.advance(now + 5)


def add_history(folder: Path, orders: int) -> None:
    """Copies of one filled order, each with its signal, fill, closed position and news."""
    changes = {"signal_id": "'s' || n", "id": "'o' || n", "order_id": "'o' || n", "position_id": "'o' || n"}
    changes |= {"closed_at": "1", "seq": "null"}
    numbers = f"with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < {orders})"
    with closing(sqlite3.connect(database_in(folder))) as connection, connection:
        for table, which in {"signals": 1, "orders": 1, "positions": 1, "fills": 1, "outbox": "kind = 'fill'"}.items():
            names = [row[1] for row in connection.execute(f"pragma table_info({table})")]
            values = ", ".join(changes.get(name, name) for name in names)
            model = f"(select * from {table} where {which} limit 1)"
            connection.execute(f"{numbers} insert into {table} select {values} from numbers, {model}")


def milliseconds(work: Callable[[], object], runs: int = 15) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e3


def with_history(folder: Path, orders: int) -> str:
    def restart() -> None:
        with engine(folder, NOW + 1000):
            pass

    buy(folder, 100)
    add_history(folder, orders)
    restarting, status = milliseconds(restart), milliseconds(lambda: read_status(folder, "paper", 0))
    with engine(folder, NOW + 1000) as loop:
        cycle = milliseconds(lambda: loop.advance(loop.core.due + 59), runs=30) / 60
    return f"{orders:9,} finished orders: restart {restarting:.1f} ms, cycle {cycle:.3f} ms, status {status:.1f} ms"


def settling(folder: Path) -> str:
    buy(folder, POSITIONS)
    with engine(folder, now := NOW + 1000) as loop:
        for event in events(POSITIONS, closed=True, payouts=(1, 0)):
            loop.core.receive(EventListed(event, False), now)
        loop.run_pending(now)
        cycles = []
        while loop.core.snapshot.health(loop.at).positions:
            cycles.append(milliseconds(lambda: loop.advance(loop.core.due), runs=1))
    each = sum(cycles) / POSITIONS * 1e3
    return (
        f"{POSITIONS:,} positions settled in {len(cycles)} cycles of at most {max(cycles):.0f} ms: {each:.0f} µs a row"
    )


def snapshot(number: int, shares: int = 99) -> SocketRead:
    return SocketRead(1, [BookSnapshot(f"yes{number}", {0.38: shares}, {0.4: shares})])


def quiet_history(seconds: float) -> Iterator[TimedEvent]:
    yield from ((NOW, EventListed(event)) for event in events(10))
    for at in (NOW, NOW + seconds):
        yield from ((at, snapshot(number)) for number in range(10))


def busy_history(trades: int) -> Iterator[TimedEvent]:
    """Ten trades a second in 100 markets, each with a new book."""
    rng = random.Random(1)
    yield from ((NOW, EventListed(event)) for event in events(100))
    for count in range(trades):
        number = rng.randrange(100)
        yield NOW + count / 10, snapshot(number, 10**6 + count)
        yield NOW + count / 10, SocketRead(1, [Print(f"yes{number}", "BUY", 0.4, 5)])


def write_history(folder: Path, entries: Iterable[TimedEvent]) -> Path:
    (history := folder / "history").mkdir()
    rest = iter(entries)
    with (history / "made.tape").open("wb") as file:
        writer = TapeWriter(file, Label(kind="imported", start=NOW, market_ids=tuple(map(str, range(100)))))
        while block := list(itertools.islice(rest, 1000)):
            writer.append([encode(*entry) for entry in block], block[-1][0], len(block))
        writer.finish()
    return history


def backtested(strategy: Strategy, entries: Iterable[TimedEvent], runs: int = 1) -> tuple[float, int]:
    """The least CPU seconds of a backtest, and its fills."""
    with tempfile.TemporaryDirectory() as name:
        setup = Setup.of(strategy, write_history(Path(name), entries), risk=LIMITS, paper={"cash": 10**6})
        seconds = []
        for run in range(runs):
            began = time.process_time()
            fills = run_setup(setup, Path(name) / str(run))["fills"]
            seconds.append(time.process_time() - began)
    return min(seconds), fills


def idling(strategy: Strategy, days: tuple[int, int], runs: int) -> str:
    spans = {"10 minutes": 600} | {f"{count} days": count * 86_400 for count in days}
    costs = (f"{span} {backtested(strategy, quiet_history(n), runs)[0] * 1e3:,.0f} ms" for span, n in spans.items())
    return f"{type(strategy).__name__}, with 10 armed stops and resting sells: {', '.join(costs)} of CPU"


def trading(trades: int) -> str:
    seconds, fills = backtested(Taker(), busy_history(trades))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{fills:9,} fills in a backtest: {seconds / fills * 1e6:,.0f} µs of CPU each, {megabytes:.0f} MB"


if __name__ == "__main__":
    print(idling(Holder(), (3, 30), runs=3), idling(IdleHolder(), (3, 30), runs=3), sep="\n", flush=True)
    print(idling(TickingHolder(), (1, 10), runs=1), flush=True)
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # so that each has its own peak of memory
        print(*pool.map(trading, (10_000, 100_000)), sep="\n", flush=True)
    for job in (lambda folder: with_history(folder, 1000), lambda folder: with_history(folder, 1_000_000), settling):
        with tempfile.TemporaryDirectory() as name:
            print(job(Path(name)), flush=True)
