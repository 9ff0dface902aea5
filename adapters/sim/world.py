"""Everything the simulated venue knows. It does no I/O, and moves only when told the time."""

import heapq
import itertools
from collections.abc import Iterable
from typing import Protocol

from adapters.sim.gamma import Gamma, traded_tokens
from adapters.sim.wire import ONE, Frame, Json, encode, to_millionths, to_text

STREAM_ONLY_FIELDS = ("event_type", "epoch", "seq")


class Books(Protocol):
    def snapshot(self, token_id: str) -> Json | None:
        """The token's `book` message as of now, or None while it has no book."""


class Actor(Protocol):
    def act(self, now: float) -> tuple[list[Frame], float | None]:
        """Take a turn. Returns the frames it caused and the seconds until the next turn, if any."""


class World:
    def __init__(self, events: list[Json], now: float) -> None:
        self.now = now
        self.gamma = Gamma(events, self._with_current_prices)
        self._rows = {
            token: market for event in events for market in event["markets"] for token in traded_tokens(market)
        }
        self._books: dict[str, Books] = {}
        self._agenda: list[tuple[float, int, Actor]] = []
        self._tie_breaker = itertools.count()
        self._awaiting_audience: dict[Actor, frozenset[str]] = {}

    def add_books(self, token_ids: Iterable[str], books: Books) -> None:
        self._books.update(dict.fromkeys(token_ids, books))

    def start(self, actor: Actor, at: float) -> None:
        heapq.heappush(self._agenda, (at, next(self._tie_breaker), actor))

    def start_when_watched(self, actor: Actor, token_ids: Iterable[str]) -> None:
        self._awaiting_audience[actor] = frozenset(token_ids)

    def advance(self, now: float) -> list[Frame]:
        """Play every turn due by `now`. Each happens at its own time, so the size of the steps is moot."""
        frames: list[Frame] = []
        while self._agenda and self._agenda[0][0] <= now:
            due, _, actor = heapq.heappop(self._agenda)
            caused, pause = actor.act(due)
            frames += caused
            if pause is not None:
                self.start(actor, due + pause)
        self.now = max(self.now, now)
        return frames

    def watch(self, token_ids: list[str]) -> list[Json]:
        """Note that someone subscribed to these tokens, and return the books of those that have one."""
        for actor, awaited in list(self._awaiting_audience.items()):
            if not awaited.isdisjoint(token_ids):
                del self._awaiting_audience[actor]
                self.start(actor, self.now)
        return [book for token_id in token_ids if (book := self._snapshot(token_id))]

    def book(self, token_id: str) -> Json | None:
        """The reply to `GET /book`."""
        if not (snapshot := self._snapshot(token_id)):
            return None
        row = self._rows[token_id]
        from_listing = {
            "hash": "",
            "min_order_size": str(row.get("orderMinSize") or 5),
            "tick_size": str(row.get("orderPriceMinTickSize") or 0.01),
            "neg_risk": bool(row.get("negRisk")),
            "last_trade_price": "",
        }
        return from_listing | {key: value for key, value in snapshot.items() if key not in STREAM_ONLY_FIELDS}

    def _snapshot(self, token_id: str) -> Json | None:
        return self._books[token_id].snapshot(token_id) if token_id in self._books else None

    def _with_current_prices(self, market: Json) -> Json:
        tokens = traded_tokens(market)
        book = self.book(tokens[0]) if tokens and not market.get("closed") else None
        if not book:
            return market
        row = market | {"orderPriceMinTickSize": float(book["tick_size"])}
        if book["last_trade_price"]:
            row["lastTradePrice"] = float(book["last_trade_price"])
        if book["bids"] or book["asks"]:
            bid = to_millionths(book["bids"][-1]["price"]) if book["bids"] else 0
            ask = to_millionths(book["asks"][-1]["price"]) if book["asks"] else ONE
            middle = (bid + ask) // 2
            row["outcomePrices"] = encode([to_text(middle), to_text(ONE - middle)])
            row |= {"bestBid": bid / ONE, "bestAsk": ask / ONE, "spread": (ask - bid) / ONE}
            if not bid:
                del row["bestBid"]  # Gamma leaves out a missing bid, yet gives a missing ask as 1
        return row
