"""The markets of the past, each with its quotes and trades."""

from bisect import bisect_right
from functools import cached_property
from operator import attrgetter
from random import Random

import attrs

from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.market import FINE_TICK_MICROS, FINE_TICK_ZONE_MICROS
from pm_engine.adapters.sim.past.course import Course
from pm_engine.adapters.sim.traders import inside_prices
from pm_engine.adapters.sim.wire import CENT, ONE, SIDES, Side, digest

LEVELS = 3  # on each side of a book
LEAST_LEVEL_SHARES = 100


@attrs.frozen
class Quote:
    """The best prices of Yes from `at` on. A bid of 0 or an ask of 1 stands for none."""

    at: float
    bid: int
    ask: int

    @property
    def tick(self) -> int:
        return self.ask - self.bid

    def prices(self, side: Side) -> list[int]:
        """The levels of one side, best first."""
        best, step = (self.bid, -self.tick) if side == "BUY" else (self.ask, self.tick)
        return [price for price in range(best, best + LEVELS * step, step) if 0 < price < ONE]


@attrs.frozen
class PastTrade:
    """A taker's order that took part of a best level. `side` and `price` are in terms of Yes."""

    at: float
    side: Side
    price: int
    size: int
    outcome: int  # the index of the token that the taker traded
    transaction_hash: str


class PastMarket:
    def __init__(self, listing: Listing, course: Course, bucket: int, closes_at: float) -> None:
        self.listing = listing
        self.listed_at = listing.listed_at
        self.closes_at = closes_at  # when it also resolves
        self.payouts = (ONE, 0) if bucket == course.winner else (0, ONE)  # of Yes and No, even before that
        self._course = course
        self._bucket = bucket

    @cached_property
    def quotes(self) -> list[Quote]:
        """Each change of the best prices in its whole life, which may go on past the world's time."""
        quotes: list[Quote] = []
        for step in self._course.steps:
            chance = step.chance(self._bucket)
            tick = CENT if FINE_TICK_ZONE_MICROS <= chance * ONE < ONE - FINE_TICK_ZONE_MICROS else FINE_TICK_MICROS
            bid, ask = inside_prices(chance, tick)
            if not quotes or (bid, ask) != (quotes[-1].bid, quotes[-1].ask):
                quotes.append(Quote(step.at, bid, ask))
        return quotes

    @cached_property
    def trades(self) -> list[PastTrade]:
        """Takers know nothing that the quotes do not. They come most often while the chance is near a half."""
        rng = Random(self.listing.condition_id)
        trades = []
        for step in self._course.steps:
            quote = self.quote_at(step.at)
            side = rng.choice(SIDES)
            price = quote.ask if side == "BUY" else quote.bid
            if 0 < price < ONE and rng.random() < 0.03 + 2 * price * (ONE - price) / ONE**2:
                at = round(step.at + rng.uniform(2, 20), 3)
                size = rng.randrange(500, LEAST_LEVEL_SHARES * 100) * ONE // 100
                transaction_hash = "0x" + digest(self.listing.condition_id, at)
                trades.append(PastTrade(at, side, price, size, rng.randrange(2), transaction_hash))
        return trades

    def quote_at(self, at: float) -> Quote:
        return self.quotes[max(bisect_right(self.quotes, at, key=attrgetter("at")) - 1, 0)]

    def price_at(self, at: float) -> int:
        """The midpoint of Yes."""
        quote = self.quote_at(at)
        return (quote.bid + quote.ask) // 2

    def level_size(self, price: int) -> int:
        """The makers always quote the same size at one price of Yes."""
        return (LEAST_LEVEL_SHARES + (price // FINE_TICK_MICROS * 37 + self._bucket * 101) % 400) * ONE


class Past:
    def __init__(self) -> None:
        self.markets: list[PastMarket] = []
        self.missing_hours: set[int] = set()  # the starts of the hours that the archive lacks
        self.by_condition: dict[str, PastMarket] = {}
        self.by_token: dict[str, PastMarket] = {}

    def add(self, market: PastMarket) -> None:
        self.markets.append(market)
        self.by_condition[market.listing.condition_id] = market
        self.by_token[market.listing.yes] = market
        self.by_token[market.listing.no] = market
