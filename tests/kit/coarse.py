"""Coarse histories made by hand, and scripted backtests of them. Times are in seconds from T0."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import attrs

from pm_engine import Strategy, Wake
from pm_engine.adapters.history.codec import encode
from pm_engine.adapters.history.stretches import stretches
from pm_engine.adapters.history.tape import CoarseMarket, Label, TapeWriter, tapes_in
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.engine.events import EventListed, SocketRead
from pm_engine.engine.records.coarse import Detail
from pm_engine.engine.records.feed import PriceSample, Print
from pm_engine.research.backtest import run_setup
from pm_engine.research.setup import Setup
from pm_engine.testing import make_event
from tests.kit.tapes import T0


def listing(market=0, **fields):
    """An event of its own for the market of this number."""
    fields |= {"id": f"market-{market}", "token_ids": (f"yes-{market}", f"no-{market}"), "no_price": None}
    return EventListed(attrs.evolve(make_event(**fields), id=f"event-{market}", slug=f"event-{market}"))


def payout(yes, market=0):
    return attrs.evolve(listing(market, closed=True, accepting_orders=False, payouts=(yes, 1 - yes)), enterable=False)


def read(*facts):
    return SocketRead(len(facts), list(facts))


def prices(by_time, token="yes-0"):
    return [(at, read(PriceSample(token, price))) for at, price in by_time.items()]


def trades(by_time, token="yes-0"):
    return [(at, read(Print(token, *trade))) for at, trade in by_time.items()]


def write(folder, detail, entries, market=0, kind="imported", **fields):
    """Adds a tape that lists the market, with these fields, and then has the entries."""
    entries = [(entries[0][0], listing(market, **fields)), *entries]
    label = Label(
        kind=kind,
        start=T0 + entries[0][0],
        market_ids=(f"market-{market}",) if kind == "imported" else (),
        coarse=(CoarseMarket(f"market-{market}", detail),) if detail < Detail.BOOKS else (),
    )
    with (folder / f"{len(list(folder.glob('*.tape')))}.tape").open("wb") as file:
        writer = TapeWriter(file, label)
        writer.append([encode(T0 + at, entry) for at, entry in entries], T0 + entries[-1][0], len(entries))
        writer.finish()


def played(folder, kind):
    """The facts of this class that a replay gives, each with its time."""
    entries = (timed for stretch in stretches(tapes_in(folder)) for timed in stretch.entries(read_frames))
    reads = ((at - T0, entry) for at, entry in entries if isinstance(entry, SocketRead))
    return [(at, fact) for at, entry in reads for fact in entry.facts if isinstance(fact, kind)]


def run(folder, steps=None, strategy=None, **tables):
    """Backtests a script: by time, a function from the first event's Yes to the intents to yield then."""
    quotes = []

    class Script(Strategy):
        def on_market(self, ctx):
            if ctx.event.id != "event-0":
                return
            yes, now = ctx.outcomes[0], ctx.now.timestamp() - T0
            if not quotes or quotes[-1][1:] != (yes.bid, yes.ask):
                quotes.append((now, yes.bid, yes.ask))
            if not ctx.state:
                ctx.state["begun"] = True
                yield from (Wake(after=max(at - now, 0.01), tag=str(at)) for at in steps or ())

        def on_timer(self, ctx, tag):
            intents = steps[int(tag)](ctx.outcomes[0])
            yield from intents if isinstance(intents, list) else [intents]

    with tempfile.TemporaryDirectory() as store:
        summary = run_setup(Setup.of(strategy or Script, folder, **tables), Path(store))
        with closing(sqlite3.connect(Path(store) / "pm-engine.db")) as db:
            rows = db.execute("select at, side, price, shares, maker from fills order by at").fetchall()
    assert not summary["failure"], summary["failure"]
    fills = [(int(at - T0), side, price / 1e6, shares / 1e6, bool(maker)) for at, side, price, shares, maker in rows]
    return SimpleNamespace(summary=summary, fills=fills, quotes=quotes)
