"""A market maker who keeps a few levels on each side of a price, and a taker who now and then hits the best one."""

import math
from random import Random

from pm_engine.adapters.sim.market import Market
from pm_engine.adapters.sim.matching import Order
from pm_engine.adapters.sim.wire import CENT, ONE, SIDES, Frame, Side, opposite


class Quoter:
    """Quotes whole cents, at least `half_spread` from the chance. `shares` is the least and the most at a level."""

    def __init__(
        self,
        market: Market,
        rng: Random,
        half_spread: float = 0.005,
        levels: int = 3,
        shares: tuple[int, int] = (40, 200),
    ) -> None:
        self._market = market
        self._rng = rng
        self._half_spread = half_spread
        self._levels = levels
        self._shares = shares
        self._quotes: dict[tuple[Side, int], Order] = {}

    @property
    def is_alone(self) -> bool:
        """Whether the book holds no order but its own."""
        return all(self._quotes.get((order.side, order.price)) is order for order in self._market.book.orders())

    def quote(self, chance: float, now: float) -> list[Frame]:
        """Change only the levels that differ. A new quote takes any order that it crosses."""
        bid = min(math.floor((chance - self._half_spread) * 100), 99) * CENT
        ask = max(math.ceil((chance + self._half_spread) * 100), 1) * CENT
        wanted: list[tuple[Side, int]] = []
        for distance in range(0, self._levels * CENT, CENT):
            wanted += [("BUY", bid - distance), ("SELL", ask + distance)]
        frames: list[Frame] = []
        for level, order in list(self._quotes.items()):
            if not order.size or level not in wanted:
                del self._quotes[level]
                if order.size:
                    frames += self._market.cancel(order, now)
        for side, price in wanted:
            if 0 < price < ONE and (side, price) not in self._quotes:
                order = self._quotes[side, price] = Order(side, price, self._rng.randint(*self._shares) * ONE)
                frames += self._market.place(self._market.tokens[0], order, now, rest=True)
        return frames

    def take(self, now: float, most_shares: int) -> list[Frame]:
        """Hit the best bid or lift the best ask, whoever placed it."""
        side = self._rng.choice(SIDES)
        order = Order(opposite(side), self._market.book.best(side), self._rng.randint(5, most_shares) * ONE)
        return self._market.place(self._rng.choice(self._market.tokens), order, now, rest=False)
