"""Seeded frames of the market channel. Each market keeps its book, so a benchmark knows what a strategy should see."""

import itertools
import json
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

Json = dict[str, Any]
Clock = Callable[[], int]  # in milliseconds
MARKETS_AN_EVENT = 10
END_DATE = (datetime.now(UTC) + timedelta(days=1)).strftime("%FT%TZ")
OTHER_SIDE = {"BUY": "SELL", "SELL": "BUY"}


class Mix(NamedTuple):
    """What traffic is made of. A frame that is neither a book nor a trade changes one level."""

    books: float  # the share of frames
    at_best: float  # the share of changes that fall on the level nearest to the middle
    trades: float = 0  # the share of frames
    removals: float = 0  # the share of changes that empty their level


MIXES = {"calm": Mix(0.003, 0.02), "busy": Mix(0.03, 0.12), "frantic": Mix(0.03, 0.6)}


def wall_clock() -> int:
    return int(time.time() * 1000)


def history_clock() -> Clock:
    """A clock that moves a millisecond with each frame."""
    return itertools.count(1_800_000_000_000).__next__


def price(side: str, away: int) -> str:
    """The price of a level, which is `away` cents from the nearest one to the middle."""
    return str((49 - away if side == "BUY" else 51 + away) / 100)


class Market:
    """It keeps the book of Yes, which is leg 0. That of No, leg 1, is its mirror."""

    def __init__(self, number: int, depth: int, rng: random.Random, clock: Clock = wall_clock) -> None:
        self.number = number
        self.id = f"0x{rng.getrandbits(256):064x}"
        self.tokens = [str(rng.getrandbits(255)), str(rng.getrandbits(255))]
        self._depth = depth
        self._rng = rng
        self._clock = clock
        self._seq = 1
        self._sizes = {side: {away: self.random_size() for away in range(depth)} for side in OTHER_SIDE}

    @property
    def ask(self) -> float:
        return float(self._best("SELL", leg=0))

    @property
    def ask_size(self) -> float:
        asks = self._sizes["SELL"]
        return float(asks[min(asks)])

    def random_size(self) -> str:
        return f"{self._rng.uniform(5, 9000):.2f}"

    def row(self) -> Json:
        """As Gamma lists it."""
        return {
            "id": str(self.number), "conditionId": self.id, "question": f"Market {self.number}?", "active": True,
            "acceptingOrders": True, "outcomes": '["Yes", "No"]', "clobTokenIds": json.dumps(self.tokens),
            "orderPriceMinTickSize": 0.01, "negRisk": True, "outcomePrices": '["0.5", "0.5"]', "endDate": END_DATE,
            "version": "v1", "closed": False,
        }  # fmt: skip

    def frame(self, kind: str, **fields: object) -> Json:
        return {"market": self.id, **fields, "timestamp": str(self._clock()), "event_type": kind}

    def book(self, leg: int) -> Json:
        bids, asks = (
            [{"price": price(side, away), "size": size} for away, size in sorted(self._side(side, leg).items())][::-1]
            for side in ("BUY", "SELL")
        )
        return self.frame("book", asset_id=self.tokens[leg], bids=bids, asks=asks, **self._sequence())

    def change(self, side: str, away: int, size: str) -> Json:
        """Set the size of one of Yes's levels. A size of "0" removes it."""
        self._sizes[side][away] = size
        if size == "0":
            del self._sizes[side][away]
        self._seq += 1
        changes = [
            {
                "asset_id": self.tokens[leg], "price": price(its_side, away), "size": size, "side": its_side,
                "best_bid": self._best("BUY", leg), "best_ask": self._best("SELL", leg), **self._sequence(),
            }
            for leg, its_side in enumerate((side, OTHER_SIDE[side]))
        ]  # fmt: skip
        return self.frame("price_change", price_changes=changes)

    def trade(self) -> Json:
        """Someone buys Yes at the ask."""
        return self.frame(
            "last_trade_price", asset_id=self.tokens[0], price=str(self.ask), size=self.random_size(), side="BUY",
            fee_rate_bps="0", transaction_hash=f"0x{self._rng.getrandbits(256):064x}",
        )  # fmt: skip

    def next(self, mix: Mix) -> Json:
        rng = self._rng
        kind = rng.random()
        if kind < mix.books:
            return self.book(rng.randrange(2))
        if kind < mix.books + mix.trades:
            return self.trade()
        side = rng.choice(("BUY", "SELL"))
        away = 0 if rng.random() < mix.at_best else rng.randrange(1, self._depth)
        removes = rng.random() < mix.removals and away in self._sizes[side] and len(self._sizes[side]) > 1
        return self.change(side, away, "0" if removes else self.random_size())

    def _side(self, side: str, leg: int) -> dict[int, str]:
        return self._sizes[OTHER_SIDE[side] if leg else side]

    def _best(self, side: str, leg: int) -> str:
        levels = self._side(side, leg)
        return price(side, 0 if 0 in levels else min(levels))

    def _sequence(self) -> Json:
        return {"hash": "", "epoch": "6f1d2c34-9a7b-4e58-8c01-2b3d4e5f6a70", "seq": self._seq}


def make_markets(count: int, depth: int, rng: random.Random, clock: Clock = wall_clock) -> list[Market]:
    return [Market(number, depth, rng, clock) for number in range(count)]


def event_rows(markets: Sequence[Market], padding: Json | None = None) -> Iterator[Json]:
    """Gamma's events of these markets. `padding` is added to each market's row."""
    for start in range(0, len(markets), MARKETS_AN_EVENT):
        rows = [market.row() | (padding or {}) for market in markets[start : start + MARKETS_AN_EVENT]]
        yield {"id": str(markets[start].number // MARKETS_AN_EVENT), "negRisk": True, "markets": rows}


def write_events(folder: Path, markets: Sequence[Market]) -> None:
    (folder / "events.json").write_bytes(msgspec.json.encode(list(event_rows(markets))))


def write_capture(folder: Path, markets: Sequence[Market], frames: Iterable[Json]) -> int:
    """Write events.json, and frames.jsonl with every book and then these frames. Returns the count of frames."""
    write_events(folder, markets)
    count = 0
    with (folder / "frames.jsonl").open("wb") as file:
        for frame in itertools.chain((market.book(leg) for market in markets for leg in (0, 1)), frames):
            file.write(msgspec.json.encode({"ts": int(frame["timestamp"]) / 1000, "data": frame}) + b"\n")
            count += 1
    return count
