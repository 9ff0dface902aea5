"""The venue's formula for liquidity rewards.

A market is one book: a bid for No at 0.40 is an ask for Yes at 0.60. Each outcome's book already shows both.

1. The midpoint lies between the best bid and ask that have at least the reward's minimum size.
2. An order of at least that size, `s` from the midpoint, scores its shares times ((v - s) / v)², where `v` is the
   maximum spread.
3. A maker's bids and asks are summed apart. Their score is the smaller sum, or a third of the larger if that is more.
   With the midpoint under 0.10 or over 0.90, it is only the smaller sum, so one side alone earns nothing.
4. Each minute's part of the pool is shared among the makers by score.

The venue does not publish how it adjusts the midpoint, so step 1 is our reading. Its multiplier for games in play is
left out, as it applies to every maker alike. Prices are dollars a share.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pm_engine.engine.amounts import MICRO, ceil_to, floor_to, micros
from pm_engine.engine.records.markets import Rewards

ONE_SIDED_DIVISOR = 3
ONE_SIDED_MIDPOINTS = (0.10, 0.90)  # between which one side alone still scores

PricedShares: TypeAlias = tuple[float, float]


class MakerOrders(NamedTuple):
    """One maker's resting orders in a market, each a price and its shares, in terms of one outcome."""

    bids: Sequence[PricedShares] = ()
    asks: Sequence[PricedShares] = ()


def complement_price(price: float) -> float:
    return round(1 - price, 6)


class RewardBook(NamedTuple):
    """A market's levels, in terms of one outcome, and its reward terms."""

    terms: Rewards
    bids: Mapping[float, float]
    asks: Mapping[float, float]

    def plus(self, orders: MakerOrders) -> "RewardBook":
        return RewardBook(self.terms, _changed(self.bids, orders.bids, 1), _changed(self.asks, orders.asks, 1))

    def less(self, orders: MakerOrders) -> "RewardBook":
        return RewardBook(self.terms, _changed(self.bids, orders.bids, -1), _changed(self.asks, orders.asks, -1))

    @property
    def midpoint(self) -> float | None:
        """The midpoint that orders are scored from, or None if a side has no level of the minimum size."""
        least = self.terms.min_size
        bid = max((price for price, shares in self.bids.items() if shares >= least), default=None)
        ask = min((price for price, shares in self.asks.items() if shares >= least), default=None)
        return None if bid is None or ask is None else round((bid + ask) / 2, 7)

    def band(self, tick: float) -> tuple[float, float] | None:
        """The lowest and the highest price on the tick that scores. An order at the maximum spread scores nothing."""
        if (midpoint := self.midpoint) is None:
            return None
        step = micros(tick)
        lowest = max(floor_to(micros(midpoint - self.terms.max_spread), step) + step, step)
        highest = min(ceil_to(micros(midpoint + self.terms.max_spread), step) - step, MICRO - step)
        return (lowest / MICRO, highest / MICRO) if lowest <= highest else None

    def order_score(self, price: float, shares: float, midpoint: float) -> float:
        room = round(self.terms.max_spread - abs(price - midpoint), 7)
        if room <= 0 or shares < self.terms.min_size:
            return 0.0
        return shares * (room / self.terms.max_spread) ** 2

    def maker_score(self, orders: MakerOrders, midpoint: float) -> float:
        smaller, larger = self._side_scores(orders.bids, orders.asks, midpoint)
        return max(smaller, larger / ONE_SIDED_DIVISOR) if _one_side_scores(midpoint) else smaller

    def daily_reward(self, orders: MakerOrders) -> float:
        """The dollars a day that these orders would earn if they joined this book, and it stayed as it is."""
        midpoint = self.plus(orders).midpoint
        if midpoint is None or not (score := self.maker_score(orders, midpoint)):
            return 0.0
        return self.terms.daily_rate * score / (score + self._highest_total_score(midpoint))

    def _highest_total_score(self, midpoint: float) -> float:
        """The most that the makers of this book can score together.

        A book does not show whose orders are whose. They score most if each bid is paired with an ask of the same
        maker, and what is left over belongs to makers who quote one side.
        """
        smaller, larger = self._side_scores(self.bids.items(), self.asks.items(), midpoint)
        return smaller + (larger - smaller) / ONE_SIDED_DIVISOR if _one_side_scores(midpoint) else smaller

    def _side_scores(self, bids: Iterable[PricedShares], asks: Iterable[PricedShares], midpoint: float) -> list[float]:
        """The two sides' scores, the smaller first. Orders are sorted, so that a sum never depends on their order."""
        return sorted(sum(self.order_score(*order, midpoint) for order in sorted(side)) for side in (bids, asks))


def _one_side_scores(midpoint: float) -> bool:
    lowest, highest = ONE_SIDED_MIDPOINTS
    return lowest <= midpoint <= highest


def _changed(levels: Mapping[float, float], orders: Sequence[PricedShares], sign: int) -> Mapping[float, float]:
    """The levels with these orders added, or taken away. A level that the book does not show yet stays absent."""
    if not orders:
        return levels
    changed = dict(levels)
    for price, shares in orders:
        left = round(changed.pop(price, 0) + sign * shares, 6)
        if left > 0:
            changed[price] = left
    return changed
