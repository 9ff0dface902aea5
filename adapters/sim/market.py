"""One binary market: a single pool of liquidity, shown on the wire as two mirrored books."""

from array import array
from collections.abc import Callable

import attrs

from pm_engine.adapters.sim.matching import Fill, LevelChange, MatchingBook, Order
from pm_engine.adapters.sim.wire import (
    CENT,
    ONE,
    Frame,
    Json,
    Side,
    digest,
    made_up_uuid,
    opposite,
    padded,
    timestamp,
    to_text,
)

OBSERVED_AT_SECOND = 7  # of each minute, at which the price history takes the midpoint
FINE_TICK_MICROS = CENT // 10
FINE_TICK_ZONE_MICROS = 4 * CENT  # this close to 0 or 1, a tick of a cent becomes a tenth of a cent for good


@attrs.frozen
class Token:
    """An outcome's view of the pool, which is kept in YES terms: to buy NO at p is to sell YES at 1 - p.

    Each translation is its own inverse, so it serves in both directions.
    """

    id: str
    mirrored: bool
    epoch: str

    def price(self, price: int) -> int:
        return ONE - price if self.mirrored else price

    def side(self, side: Side) -> Side:
        return opposite(side) if self.mirrored else side

    def top(self, bid: int, ask: int) -> tuple[int, int]:
        return (ONE - ask, ONE - bid) if self.mirrored else (bid, ask)


class Market:
    """Takes orders and cancels, and returns the frames that the venue would publish for them."""

    def __init__(self, condition_id: str, token_ids: list[str], tick: int, now: float) -> None:
        self.condition_id = padded(condition_id)
        self.tokens = [
            Token(token_id, mirrored=index == 1, epoch=made_up_uuid(token_id, now))
            for index, token_id in enumerate(token_ids)
        ]
        self.tick = tick
        self.book = MatchingBook()
        self.closed = False
        self.last_trade_hash = ""
        self.on_trade: Callable[[Token, Order, list[Fill]], list[Frame]] | None = None  # may cause more frames
        self._seq = 0  # every change touches both tokens, so their counters move together
        self._trade_count = 0
        self._changed_at = now
        self._last_price: int | None = None
        self._announced_top = (0, ONE)
        # The midpoint of Yes, and since when it has stood. Of the changes between two observations, the last is kept.
        self.midpoints, self.midpoint_times = array("I"), array("d")

    def place(self, token: Token, order: Order, now: float, *, rest: bool) -> list[Frame]:
        """Match an order that came in on `token`, given in YES terms. With `rest`, queue what is left."""
        fills, changes = self.book.match(order)
        if rest and order.size:
            changes.append(self.book.rest(order))
        frames: list[Frame] = [self._price_change(change, now) for change in changes]
        if fills:
            frames += [self._book(each) for each in self.tokens]
            size = sum(fill.size for fill in fills)
            frames.append(
                self.print_trade(token, token.side(order.side), token.price(fills[-1].maker.price), size, now)
            )
        frames = self._best_prices(now) + frames + self._refine_tick(now)
        return frames + self.on_trade(token, order, fills) if fills and self.on_trade else frames

    def print_trade(self, token: Token, side: Side, price: int, size: int, now: float) -> Json:
        """Note a trade, given in the terms of the taker's token, and return its print."""
        self._trade_count += 1
        self._last_price = token.price(price)
        self.last_trade_hash = "0x" + digest(token.epoch, self._trade_count)
        return self._message(
            "last_trade_price",
            now,
            asset_id=token.id,
            price=to_text(price),
            size=to_text(size),
            side=side,
            fee_rate_bps="0",
            transaction_hash=self.last_trade_hash,
        )

    def cancel(self, order: Order, now: float) -> list[Frame]:
        change = self.book.cancel(order)
        return [*self._best_prices(now), self._price_change(change, now)]

    def clear(self, now: float) -> list[Frame]:
        return [frame for order in self.book.orders() for frame in self.cancel(order, now)]

    def snapshot(self, token_id: str) -> Json | None:
        """The book that a new subscriber gets, which says more than the one after a trade."""
        if self.closed:
            return None
        token = next(token for token in self.tokens if token.id == token_id)
        last_price = "" if self._last_price is None else to_text(token.price(self._last_price))
        return self._book(token) | {"tick_size": to_text(self.tick), "last_trade_price": last_price}

    def _message(self, event_type: str, now: float, **fields: object) -> Json:
        return {"market": self.condition_id, **fields, "timestamp": timestamp(now), "event_type": event_type}

    def _book(self, token: Token) -> Json:
        def best_last(side: Side) -> list[Json]:
            levels = reversed(self.book.levels(token.side(side)))
            return [{"price": to_text(token.price(price)), "size": to_text(size)} for price, size in levels]

        return self._message(
            "book",
            self._changed_at,
            asset_id=token.id,
            hash="",
            bids=best_last("BUY"),
            asks=best_last("SELL"),
            epoch=token.epoch,
            seq=self._seq,
        )

    def _price_change(self, change: LevelChange, now: float) -> Json:
        self._seq += 1
        self._changed_at = now

        def seen_from(token: Token) -> Json:
            bid, ask = token.top(change.best_bid, change.best_ask)
            return {
                "asset_id": token.id,
                "price": to_text(token.price(change.price)),
                "size": to_text(change.size),
                "side": token.side(change.side),
                "hash": "",
                "best_bid": to_text(bid),
                "best_ask": to_text(ask),
                "epoch": token.epoch,
                "seq": self._seq,
            }

        return self._message("price_change", now, price_changes=[seen_from(token) for token in self.tokens])

    def _best_prices(self, now: float) -> list[Frame]:
        """Announce new best prices. The venue sends this ahead of the changes that bring them about."""
        top = (self.book.best("BUY"), self.book.best("SELL"))
        if top == self._announced_top:
            return []
        self._announced_top = top
        self._note_midpoint(sum(top) // 2, now)

        def seen_from(token: Token) -> Json:
            bid, ask = token.top(*top)
            prices = {"best_bid": to_text(bid), "best_ask": to_text(ask), "spread": to_text(ask - bid)}
            return self._message("best_bid_ask", now, asset_id=token.id, **prices)

        return [seen_from(token) for token in self.tokens]

    def _note_midpoint(self, midpoint: int, now: float) -> None:
        times = self.midpoint_times
        if times and (times[-1] - OBSERVED_AT_SECOND) // 60 == (now - OBSERVED_AT_SECOND) // 60:
            self.midpoints[-1] = midpoint
        else:
            self.midpoints.append(midpoint)
            times.append(now)

    def _refine_tick(self, now: float) -> list[Frame]:
        near_an_edge = (
            self.book.best("SELL") < FINE_TICK_ZONE_MICROS or self.book.best("BUY") > ONE - FINE_TICK_ZONE_MICROS
        )
        if self.tick != CENT or not near_an_edge:
            return []
        self.tick = FINE_TICK_MICROS
        ticks = {"old_tick_size": to_text(CENT), "new_tick_size": to_text(FINE_TICK_MICROS)}
        return [self._message("tick_size_change", now, asset_id=token.id, **ticks) for token in self.tokens]
