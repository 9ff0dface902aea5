"""Frames and Gamma rows to import, and a way to run the command and read its tape."""

import json
import shlex

from click.testing import CliRunner

from pm_engine.adapters.history.tape import tapes_in
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.cli import app
from pm_engine.engine.events import EventListed, SocketRead
from pm_engine.engine.records.feed import Bulletin
from tests.kit.tapes import backtest

T = 1_780_000_000  # 2026-05-28T20:26:40Z
NEVER_CROSSED = """
from pm_engine.strategies.dip import BuyTheDip

class Wary(BuyTheDip):
    depth = True

    def on_market(self, ctx):
        for outcome in ctx.changed:
            if (book := outcome.book) and book.bids and book.asks:
                assert book.bids[0].price < book.asks[0].price
        return super().on_market(ctx)
"""


def frame(kind, at, m, **fields):
    return {"event_type": kind, "market": f"0x{m}", "timestamp": str(round((T + at) * 1000)), **fields}


def book(at, m=1, leg=1, bid="0.4", ask="0.45", **more):
    sides = {"bids": [{"price": bid, "size": "10"}], "asks": [{"price": ask, "size": "20"}]}
    return frame("book", at, m, asset_id=f"{m}{leg}", **sides, **more)


def change(at, m=1, price=0.3, size=5, **more):
    legs = [(1, price, "BUY"), (2, round(1 - price, 4), "SELL")]
    changes = [{"asset_id": f"{m}{leg}", "price": str(p), "size": str(size), "side": s, **more} for leg, p, s in legs]
    return frame("price_change", at, m, price_changes=changes)


def trade(at, m=1):
    return frame("last_trade_price", at, m, asset_id=f"{m}1", price="0.45", size="3", side="BUY")


def received(at, data):
    return {"local_timestamp": T + at, "data": data}


def market_row(m=1, **more):
    return {
        "id": str(m), "conditionId": f"0x{m}", "question": f"Will {m}?", "outcomes": '["Yes", "No"]',
        "clobTokenIds": json.dumps([f"{m}1", f"{m}2"]), "outcomePrices": '["0.4", "0.6"]', "active": True,
        "acceptingOrders": True, "orderPriceMinTickSize": 0.01, "feesEnabled": True, "feeSchedule": {"rate": 0.05},
        **more,
    }  # fmt: skip


def resolved_row(m=1, **more):
    over = {"closed": True, "acceptingOrders": False, "umaResolutionStatus": "resolved", "outcomePrices": '["1", "0"]'}
    return market_row(m, **over, **more)


def event_row(*markets):
    return {"id": "7", "slug": "seven", "title": "Seven", "negRisk": True, "markets": list(markets)}


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


class Importer:
    def __init__(self, folder):
        self.folder, self.history, self.files = folder, folder / "history", 0

    def file(self, content, name=None):
        self.files += 1
        content = lines(content) if isinstance(content, list) else content
        path = self.folder / (name or f"file{self.files}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def __call__(self, *contents, markets=(), options="", exit_code=0):
        def name(content):
            return str(content if hasattr(content, "exists") else self.file(content))

        listed = [word for each in markets for word in ("--markets", name(each))]
        arguments = ["import", *map(name, contents), *listed, *shlex.split(options), "--history", str(self.history)]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    def another(self):
        """One with an empty history."""
        self.files += 1
        return Importer(self.folder / f"other{self.files}")

    @property
    def tape(self):
        (tape,) = tapes_in(self.history)
        return tape

    def entries(self, kind=object):
        entries = list(self.tape.entries(read_frames))
        times = [at for at, _ in entries]
        assert times == sorted(times)
        assert (times[0], times[-1]) == (self.tape.label.start, self.tape.end)
        return [(round(at - T, 3), entry) for at, entry in entries if isinstance(entry, kind)]

    def backtest(self):
        (self.folder / "wary.py").write_text(NEVER_CROSSED)
        return backtest(self.folder, "wary.py")

    def facts(self, kind=object):
        return [(at, fact) for at, read in self.entries(SocketRead) for fact in read.facts if isinstance(fact, kind)]

    def sizes(self, token_id="11"):
        return [f.size for _, f in self.facts() if not isinstance(f, Bulletin) and f.token_id == token_id]

    def markets(self):
        return [market for _, listed in self.entries(EventListed) for market in listed.event.markets]
