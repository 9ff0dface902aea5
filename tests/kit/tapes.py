"""Histories made by hand, and backtests of them."""

import math
import tempfile
from pathlib import Path
from random import Random

from pm_engine.adapters.history.codec import StoredChange, encode
from pm_engine.adapters.history.tape import Label, TapeWriter
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.engine.events import EventListed, SocketRead
from pm_engine.engine.records.feed import BookSnapshot, Print
from pm_engine.research.backtest import run_setup
from pm_engine.research.plan import plan_of
from pm_engine.research.setup import Setup
from pm_engine.testing import START, make_event

T0 = START.timestamp()


def write_tape(folder, entries, name="made", market_ids=("market-0",)):
    """`entries` are timed in seconds from T0."""
    (history := folder / "history").mkdir(exist_ok=True)
    with (history / f"{name}.tape").open("wb") as file:
        writer = TapeWriter(file, Label(kind="imported", start=T0 + entries[0][0], market_ids=market_ids))
        for start in range(0, len(entries), 100):
            block = entries[start : start + 100]
            frames = sum(entry.frames for _, entry in block if isinstance(entry, SocketRead))
            writer.append([encode(T0 + at, entry) for at, entry in block], T0 + block[-1][0], frames)
        writer.finish()
    return history / f"{name}.tape"


def listed(markets=1, **fields):
    return EventListed(make_event({f"{20 + n}°C": 0.5 for n in range(markets)}, no_price=None, **fields))


def books(bid, ask, market=0):
    mirrored = {round(1 - ask, 2): 100}, {round(1 - bid, 2): 100}
    return SocketRead(
        2, [BookSnapshot(f"yes-{market}", {bid: 100}, {ask: 100}), BookSnapshot(f"no-{market}", *mirrored)]
    )


def random_walk(seed, start, end, cents=(25, 45, 30)):
    rng, cents, entries = Random(seed), list(cents), []
    for tenth in range(start * 10, end * 10, 3):
        market = rng.randrange(len(cents))
        bid = cents[market] = min(max(cents[market] + rng.choice((-2, -1, 0, 1, 2)), 5), 90)
        read = books(bid / 100, (bid + 2) / 100, market)
        read.facts.append(Print(f"yes-{market}", rng.choice(("BUY", "SELL")), (bid + 1) / 100, rng.randint(5, 200)))
        read.facts.append(StoredChange(f"yes-{market}", 0.01, rng.randint(1, 99), "BUY"))
        entries.append((tenth / 10, read))
    return entries


def backtest(folder, *strategies, start=-math.inf, end=math.inf, save=None, **tables):
    settings = parse_settings(
        {"strategy": [{"use": use} if isinstance(use, str) else use for use in strategies]} | tables
    )
    file = SettingsFile(folder / "pm-engine.toml", settings, "universe" in tables)
    with tempfile.TemporaryDirectory() as scratch:
        return run_setup(Setup.of_file(file, plan_of(folder / "history", start, end)), save or Path(scratch))
