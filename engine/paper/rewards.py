"""Estimates the liquidity rewards that paper orders would have earned. The estimate is never cash or profit.

As at the venue, the orders are scored once a minute, and a UTC day that earns under $1 pays nothing. The venue picks
its moment at random. Here the second changes from each minute to the next by a fixed rule, so that a replay gives the
same figure and a strategy that acts on the minute gains nothing by it.
"""

import math

import attrs

from pm_engine.engine.amounts import MICRO, micros
from pm_engine.engine.journal import Journal
from pm_engine.engine.market_data.book import Book
from pm_engine.engine.market_data.rewards import MakerOrders, RewardBook
from pm_engine.engine.records.paper import RewardEstimate

MINUTE_SECONDS = 60
DAY_SECONDS = 86_400
STRIDE_SECONDS = 37  # it has no factor in common with 60, so each second has its turn in an hour
LEAST_DAILY_PAYMENT = MICRO


def next_sample_after(now: float) -> float:
    minute = int(now // MINUTE_SECONDS)
    moments = (each * MINUTE_SECONDS + each * STRIDE_SECONDS % MINUTE_SECONDS for each in (minute, minute + 1))
    return next(moment for moment in moments if moment > now)


def reward_for_a_minute(book: Book, orders: MakerOrders) -> int:
    """What these orders earn in a minute against the real book, which does not show them."""
    if not (book.trusted and book.market.rewards) or book.market.closed or book.coarse:
        return 0
    daily = RewardBook(book.market.rewards, book.bids, book.asks).daily_reward(orders)
    return micros(daily * MINUTE_SECONDS / DAY_SECONDS)


class RewardTally:
    """Sums the samples of all markets by day. They are integers, so the sum is the same with any shards."""

    def __init__(self, journal: Journal, estimate: RewardEstimate) -> None:
        self.estimate = estimate
        self._journal = journal

    def add(self, cash: int, now: float) -> None:
        self.watch_day(now)
        self._keep(attrs.evolve(self.estimate, day=int(now // DAY_SECONDS), today=self.estimate.today + cash))

    def watch_day(self, now: float) -> None:
        """Close a day that has ended."""
        estimate = self.estimate
        if estimate.today and now // DAY_SECONDS > estimate.day:
            paid = estimate.today if estimate.today >= LEAST_DAILY_PAYMENT else 0
            self._keep(RewardEstimate(earlier_days=estimate.earlier_days + paid))

    def day_due(self, ticked_at: float) -> float:
        return (self.estimate.day + 1) * DAY_SECONDS if self.estimate.today else math.inf

    def _keep(self, estimate: RewardEstimate) -> None:
        self.estimate = estimate
        self._journal.save(estimate)
