"""Everything the simulated venue knows. It does no I/O, and moves only when told the time."""

from collections.abc import Iterable
from typing import Protocol

from adapters.sim.actors import Trader, Wallet
from adapters.sim.backend import Backend
from adapters.sim.clob.listing import Listing
from adapters.sim.clob.records import OUTSIDER
from adapters.sim.gamma import Gamma, traded_tokens
from adapters.sim.market import Market
from adapters.sim.timeline import Actor, Timeline
from adapters.sim.wire import ONE, Frame, Json, encode, to_millionths, to_text

STREAM_ONLY_FIELDS = ("event_type", "epoch", "seq")


class Books(Protocol):
    def snapshot(self, token_id: str) -> Json | None:
        """The token's `book` message as of now, or None while it has no book."""


class World:
    def __init__(self, events: list[Json], now: float) -> None:
        self._timeline = Timeline(now)
        self._rows = {
            token: (event, row) for event in events for row in event["markets"] for token in traded_tokens(row)
        }
        self._books: dict[str, Books] = {}
        self._awaiting_audience: dict[Actor, frozenset[str]] = {}
        self.gamma = Gamma(events, self._with_current_prices)
        self.backend = Backend(self.gamma, self.book, self._timeline)
        self.faults = self.backend.faults
        self.outsider = Trader(self.backend, OUTSIDER)
        self.markets: list[Listing] = []  # those that take orders

    @property
    def now(self) -> float:
        return self._timeline.driver.now() if self._timeline.driver else self._timeline.now

    def wallet(self, address: str) -> Wallet:
        return Wallet(self.backend, address)

    def cancel_order(self, order_id: str, status: str = "INVALID") -> bool:
        """Remove an order as the venue does of its own accord. False if it was not resting."""
        self._timeline.catch_up()
        return self.backend.exchange.cancel(self.backend.exchange.orders[order_id], status)

    def confirm_trade(self, trade_id: str) -> None:
        """Settle a matched or failed trade now, or announce a confirmed one again with another hash."""
        self._timeline.catch_up()
        self.backend.settlement.confirm(self.backend.settlement.trades[trade_id])

    def fail_trade(self, trade_id: str) -> None:
        self._timeline.catch_up()
        self.backend.settlement.fail(self.backend.settlement.trades[trade_id])

    def add_books(self, token_ids: Iterable[str], books: Books) -> None:
        self._books.update(dict.fromkeys(token_ids, books))

    def add_market(self, market: Market) -> None:
        """Add books that also take orders."""
        listing = Listing(*self._rows[market.tokens[0].id], market)
        self.add_books([listing.yes, listing.no], market)
        self.backend.exchange.open(listing)
        self.markets.append(listing)

    def start(self, actor: Actor, at: float) -> None:
        self._timeline.start(actor, at)

    def start_when_watched(self, actor: Actor, token_ids: Iterable[str]) -> None:
        self._awaiting_audience[actor] = frozenset(token_ids)

    def advance(self, now: float) -> list[Frame]:
        """Do all that is due by `now`. Returns the market channel's frames since the last call."""
        return self._timeline.advance(now)

    def watch(self, token_ids: list[str]) -> list[Json]:
        """Note that someone subscribed to these tokens, and return the books of those that have one."""
        for actor, awaited in list(self._awaiting_audience.items()):
            if not awaited.isdisjoint(token_ids):
                del self._awaiting_audience[actor]
                self.start(actor, self._timeline.now)
        return [book for token_id in token_ids if (book := self._snapshot(token_id))]

    def book(self, token_id: str) -> Json | None:
        """The reply to `GET /book`."""
        if not (snapshot := self._snapshot(token_id)):
            return None
        _, row = self._rows[token_id]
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
