"""Measures a run's delays, each as the setting of `[paper]` that stands for it would have it.

A backtest's books are those of the moment at which they were received. So an order's latency there is its way out plus
the feed's way back, and the time until the venue's answer is the nearest thing that a run can measure.
"""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import attrs

from pm_engine.adapters.store.run_log import OrderLife
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.order_states import State

NORMAL_95 = 1.96
LEAST_FOR_INTERVAL = 6  # with fewer, not even the whole range holds the median 19 times in 20


@attrs.frozen
class Delays:
    """In seconds."""

    count: int
    median: float
    p90: float
    median_interval: tuple[float, float] | None  # at 95%

    @classmethod
    def of(cls, seconds: Iterable[float]) -> Self | None:
        if not (ordered := sorted(seconds)):
            return None
        count = len(ordered)
        outside = max(math.floor((count - NORMAL_95 * math.sqrt(count)) / 2) - 1, 0)  # values at each end
        interval = (ordered[outside], ordered[-1 - outside]) if count >= LEAST_FOR_INTERVAL else None
        return cls(count, statistics.median(ordered), ordered[math.ceil(0.9 * count) - 1], interval)


def order_delays(orders: Iterable[OrderLife], markets: Mapping[str, Market]) -> Delays | None:
    """From a decision to the venue's answer, less any time for which the market itself holds a taker."""
    return Delays.of(_latency(life, markets[life.order.market_id]) for life in orders if life.answered_at < math.inf)


def cancel_delays(orders: Iterable[OrderLife]) -> Delays | None:
    cancelled = (life for life in orders if life.order.state is State.CANCELLED)
    return Delays.of(
        life.ended_at - life.cancel_asked_at
        for life in cancelled
        if life.answered_at <= life.cancel_asked_at <= life.ended_at < math.inf
    )


def delays_within(steps: Iterable[tuple[float, float]], spans: Sequence[tuple[float, float]]) -> Delays | None:
    """Of those that began and ended in one of the spans, so that no downtime is counted."""
    return Delays.of(done - began for began, done in steps if any(a <= began and done <= b for a, b in spans))


def _latency(life: OrderLife, market: Market) -> float:
    seconds = life.answered_at - life.order.created_at
    took = not life.order.order_type.rests or any(not fill.maker for fill in life.fills)
    # The venue answers at once where it holds a taker for whole seconds, and otherwise only after the hold.
    return max(seconds - market.delay, 0) if took and round(seconds, 3) >= market.delay else seconds
