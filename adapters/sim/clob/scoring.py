"""The venue's formula for liquidity rewards, applied to one book at one moment."""

from collections import defaultdict
from collections.abc import Iterable

import attrs

from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.matching import Order
from pm_engine.adapters.sim.wire import CENT, ONE, SIDES, Side, to_millionths

ONE_SIDED_DIVISOR = 3
ONE_SIDED_RANGE = (ONE // 10, ONE * 9 // 10)  # the midpoints at which a one-sided maker earns at all


@attrs.frozen
class Band:
    """Which orders of a book score now, in millionths."""

    midpoint: float
    max_spread: int
    min_size: int

    def score(self, order: Order) -> float:
        distance = abs(order.price - self.midpoint)
        if order.size < self.min_size or distance >= self.max_spread:
            return 0
        return order.size * (1 - distance / self.max_spread) ** 2

    def shares_of(self, orders: Iterable[tuple[str, Order]]) -> dict[str, float]:
        """Each maker's fraction of the book's score. A bid for No is in the book as an ask for Yes."""
        sides: defaultdict[str, dict[Side, float]] = defaultdict(lambda: dict.fromkeys(SIDES, 0.0))
        for maker, order in orders:
            sides[maker][order.side] += self.score(order)
        scores = {maker: self._combined(*each.values()) for maker, each in sides.items()}
        total = sum(scores.values())
        return {maker: score / total for maker, score in scores.items() if score}

    def _combined(self, bids: float, asks: float) -> float:
        if ONE_SIDED_RANGE[0] <= self.midpoint <= ONE_SIDED_RANGE[1]:
            return max(min(bids, asks), max(bids, asks) / ONE_SIDED_DIVISOR)
        return min(bids, asks)


def daily_pool(market: Listing) -> int:
    return sum(to_millionths(pool.get("rewardsDailyRate") or 0) for pool in market.row.get("clobRewards") or ())


def band_of(market: Listing) -> Band | None:
    """None if nothing can score. The midpoint leaves out the levels that are under the minimum size."""
    if not daily_pool(market):
        return None
    min_size = to_millionths(market.row.get("rewardsMinSize") or 0)
    best = [next((price for price, size in market.market.book.levels(side) if size >= min_size), 0) for side in SIDES]
    if not all(best):
        return None
    return Band(sum(best) / 2, round((market.row.get("rewardsMaxSpread") or 0) * CENT), min_size)
