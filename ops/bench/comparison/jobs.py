"""What is timed. A job runs one engine once, checks its result, and returns figures by the titles of their rows."""

import math
import random
import sqlite3
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import attrs
from kit.processes import BenchmarkError, usage
from kit.servers import send_at_once, wire
from kit.stand_in import StandIn
from kit.traffic import MIXES, Json, Market, Mix, history_clock, make_markets, write_capture

from comparison.contenders import Backtest, Contender, Ours, Terms
from comparison.cues import ORDER_CUE, RESTING_PRICE, TAKEN_SHARES, limit_for, shares_for
from comparison.session import CUE_GAP_SECONDS, Session, live_session

Figures = dict[str, float]
TRADES = 1 / 50  # the share of frames
REMOVALS = 0.1  # the share of changes
CHECKED_BOOKS = 10  # after a flood, and in a backtest that only looks
FLUSHES = 25
WINDOW_FRAMES = 11  # `import` gathers frames in windows of 10 ms
FILL_TOLERANCE = 0.02  # pm-engine's immediate buy spends a sum, so it gets other shares if the ask has moved meanwhile
LAST_FRAMES = 2000  # two seconds of history with no trade, in which the last orders arrive


class Shape(NamedTuple):
    markets: int
    depth: int  # levels a side
    activity: str  # one of MIXES

    def __str__(self) -> str:
        return f"{self.markets}x{self.depth}-{self.activity}"

    @property
    def mix(self) -> Mix:
        return MIXES[self.activity]._replace(trades=TRADES, removals=REMOVALS)


class Trial(NamedTuple):
    contender: Contender
    shape: Shape
    folder: Path
    seed: int
    frames: int  # of a flood or a history
    orders: int  # that are timed one by one


def latency(trial: Trial) -> Figures:
    """From just before a cue is written until the stand-in has read the whole signed order, or the cancel."""
    with _session(trial) as session:
        reactions = session.under_load(trial.orders)
    figures = {}
    for action in ("cancel", "order"):
        median, p95 = median_and_p95([reaction.milliseconds for reaction in reactions[action]])
        figures |= {f"Trigger to {action}, p50, ms": median, f"Trigger to {action}, p95, ms": p95}
    if isinstance(trial.contender, Ours):  # the peer stores nothing
        figures["One disk flush, ms"] = flush_milliseconds(trial.folder, min(FLUSHES, trial.orders))
    return figures


def flood(trial: Trial, title: str, *, one_core: bool = False, shards: int = 1) -> Figures:
    """From the first byte of a flood until the orders that the last frame of each socket asks for."""
    if isinstance(trial.contender, Ours):
        trial = trial._replace(contender=attrs.evolve(trial.contender, shards=shards))
    with _session(trial, one_core=one_core) as session:
        venue = session.venue
        queues = defaultdict(list)

        def add(market: Market, frame: Json) -> None:
            for connection in venue.sockets_of(market):
                queues[connection].append(wire(frame))

        for market in session.rng.choices(venue.markets, k=trial.frames):
            add(market, market.next(session.mix))
        last = [own[0] for own in venue.sockets.values() if own]
        for market in last:
            add(market, session.cue("order", market))
        floods = {connection: b"".join(frames) for connection, frames in queues.items()}
        cpu_before, _ = usage(session.pid)
        began = time.monotonic()
        send_at_once(floods)
        milliseconds = max(session.reaction("order", market, began).milliseconds for market in last)
        cpu, megabytes = usage(session.pid)
        others = [market for market in venue.markets if market not in last]
        session.play("order", session.rng.sample(others, min(CHECKED_BOOKS, len(others))), CUE_GAP_SECONDS)
    return {
        f"{title}, thousand frames a second": trial.frames / milliseconds,
        f"{title}, CPU a frame, µs": (cpu - cpu_before) / trial.frames * 1e6,
        f"{title}, peak MB": megabytes,
    }


def looking(trial: Trial) -> Figures:
    """A backtest that looks at every book, and places a few orders at the end. Its loading is timed too."""
    due = []

    def frames(markets: list[Market], rng: random.Random) -> Iterator[Json]:
        for _ in range(trial.frames):
            yield rng.choice(markets).next(trial.shape.mix)
        cued = rng.sample(markets, min(CHECKED_BOOKS, len(markets) // 2))
        for market in cued:
            due.append((market.tokens[0], RESTING_PRICE, shares_for(market.ask_size)))
            yield market.change("BUY", 0, str(ORDER_CUE))
        yield from _last_frames(trial, [market for market in markets if market not in cued], rng)

    count, result = _backtest(trial, "Cued", frames)
    check_backtest(result, due, filled=0)
    return {
        "Backtest that only looks, thousand frames a second": count / result.run_seconds / 1000,
        "Import, or the peer's loading, thousand frames a second": count / result.load_seconds / 1000,
    }


def trading(trial: Trial) -> Figures:
    """A backtest that buys after every public trade.

    pm-engine shows a trade at the end of its window. The asks hold still until then, so both engines see the same.
    """
    due = []

    def frames(markets: list[Market], rng: random.Random) -> Iterator[Json]:
        steady_until = dict.fromkeys(markets, 0)
        for number, market in enumerate(rng.choices(markets, k=trial.frames)):
            steady = number < steady_until[market]
            frame = market.change("BUY", 1, market.random_size()) if steady else market.next(trial.shape.mix)
            if frame["event_type"] == "last_trade_price":
                due.append((market.tokens[0], limit_for(market.ask), TAKEN_SHARES))
                steady_until[market] = number + WINDOW_FRAMES
            yield frame
        yield from _last_frames(trial, markets, rng)

    count, result = _backtest(trial, "Taker", frames)
    check_backtest(result, due, filled=len(due) * TAKEN_SHARES)
    return {"Backtest with a fill every 50 frames, thousand frames a second": count / result.run_seconds / 1000}


JOBS: dict[str, Callable[[Trial], Figures]] = {
    "latency": latency,
    "flood": partial(flood, title="Flood on one core", one_core=True),
    "flood-unpinned": partial(flood, title="Flood on any core"),
    "flood-sharded": partial(flood, title="The same with `shards = 2`", shards=2),
    "looking": looking,
    "trading": trading,
}


def check_backtest(result: Backtest, due: list[Terms], filled: float) -> None:
    if Counter(result.orders) != Counter(due):
        wrong = (Counter(result.orders) - Counter(due)).total()
        raise BenchmarkError(f"{len(due)} orders were due. {len(result.orders)} came, {wrong} from a wrong book.")
    if not math.isclose(result.filled, filled, rel_tol=FILL_TOLERANCE):
        raise BenchmarkError(f"{result.filled:g} shares were filled, not {filled:g}.")


def median_and_p95(values: list[float]) -> tuple[float, float]:
    return statistics.median(values), statistics.quantiles(values, n=20, method="inclusive")[-1]


def flush_milliseconds(folder: Path, count: int) -> float:
    """The median time of the smallest durable commit that SQLite can make there, at the pace of the orders."""
    times = []
    with closing(sqlite3.connect(folder / "flush.db", isolation_level=None)) as database:
        database.execute("pragma journal_mode = wal")
        database.execute("pragma synchronous = full")
        database.execute("create table flushes (number)")
        for number in range(count):
            time.sleep(CUE_GAP_SECONDS)
            began = time.perf_counter()
            database.execute("insert into flushes values (?)", [number])
            times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


@contextmanager
def _session(trial: Trial, *, one_core: bool = False) -> Iterator[Session]:
    rng = random.Random(trial.seed)
    shape = trial.shape
    with (
        StandIn(make_markets(shape.markets, shape.depth, rng)).serving() as venue,
        live_session(trial.contender, venue, venue.urls(), trial.folder, shape.mix, rng, one_core=one_core) as session,
    ):
        yield session


def _backtest(
    trial: Trial, strategy: str, frames: Callable[[list[Market], random.Random], Iterator[Json]]
) -> tuple[int, Backtest]:
    """Returns the count of frames too."""
    rng = random.Random(trial.seed)
    markets = make_markets(trial.shape.markets, trial.shape.depth, rng, history_clock())
    count = write_capture(trial.folder, markets, frames(markets, rng))
    return count, trial.contender.backtest(trial.folder, strategy)


def _last_frames(trial: Trial, markets: list[Market], rng: random.Random) -> Iterator[Json]:
    mix = trial.shape.mix._replace(trades=0)
    return (rng.choice(markets).next(mix) for _ in range(LAST_FRAMES))
