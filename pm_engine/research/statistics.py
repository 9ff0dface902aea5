"""Tells luck from skill: the win rate, the return on capital, and an interval for the profit.

The unit is the whole event, since trades in one event win and lose together. The interval comes from a Bayesian
bootstrap: each resample gives every event a random weight, and sums their profits.

A bootstrap knows only what has happened. A strategy that buys at 98 cents wins 2 cents 49 times in 50 with no edge, so
its first fifty events often hold no loss, and every resample of them is a profit. Therefore one more event is resampled
with the rest. For the lower end it is the worst loss that any event risked, and for the upper end the best win. This is
Gaffke's bound. For equal bets it is the exact binomial interval of Clopper and Pearson, so the price paid decides how
long a run of wins must be to mean anything.
"""

from collections.abc import Iterator, Sequence
from math import log, sqrt
from operator import mul
from pathlib import Path
from random import Random
from statistics import fmean, pvariance
from typing import Any, Literal, TypeAlias

import attrs

from pm_engine.adapters.store.event_results import EventResult, EventResults, read_event_results
from pm_engine.adapters.store.folder import reading
from pm_engine.engine.amounts import dollars, plain
from pm_engine.formatting.display import counted

Finding: TypeAlias = Literal["too_few", "unclear", "edge", "losing"]

FEWEST_EVENTS = 10  # for an interval
CONFIDENCE = 0.95
RESAMPLES = 2000
RESAMPLES_IN_A_TAIL = 10  # at least, so that a high confidence takes more resamples
MOST_RESAMPLES = 100_000
MOST_WEIGHTED_SINGLY = (
    200  # the events farthest from the mean. The others' sum is close to normal, and is drawn at once
)


@attrs.frozen
class Interval:
    """The range of the profit that so many such events make on average, in millionths of a dollar."""

    low: int
    high: int
    confidence: float
    p_value: float  # at most how often luck alone does this well


@attrs.frozen
class Statistics(EventResults):
    """The results by event, and what they show."""

    interval: Interval | None = None  # None with too few events

    @property
    def finding(self) -> Finding:
        if not self.interval:
            return "too_few"
        if self.interval.low > 0:
            return "edge"
        return "losing" if self.interval.high < 0 else "unclear"

    @property
    def verdict(self) -> str:
        """The finding, as one sentence."""
        events = counted(len(self.events), "event")
        if not self.events:
            return "Nothing was traded, so nothing can be told."
        if not self.interval:
            return f"Luck cannot be told from skill with {events}: that takes at least {FEWEST_EVENTS}."
        result = f"a {'loss' if self.profit < 0 else 'profit'} of {dollars(abs(self.profit))} over {events}"
        if self.finding == "edge":
            return f"This looks like skill: luck alone would seldom give {result}."
        if self.finding == "losing":
            return f"This looks like a losing strategy: bad luck alone would seldom give {result}."
        return f"No edge is shown: luck alone could give {result}."

    def as_json(self) -> dict[str, Any]:
        """Amounts are decimal strings of dollars, as in `status --json`. What cannot be told is None."""
        return {
            "events": len(self.events),
            "open_events": self.open_events,
            "wins": self.wins,
            "win_rate": self.win_rate,
            "capital": plain(self.capital),
            "return_on_capital": self.return_on_capital,
            "profit_low": plain(self.interval.low) if self.interval else None,
            "profit_high": plain(self.interval.high) if self.interval else None,
            "p_value": self.interval.p_value if self.interval else None,
            "finding": self.finding,
            "verdict": self.verdict,
        }

    def describe(self) -> Iterator[str]:
        """Lines for a terminal."""
        if self.events:
            still_open = f", of which {self.open_events:,} still open" if self.open_events else ""
            yield f"Won {self.wins:,} of {counted(len(self.events), 'event')} ({self.win_rate:.1%}){still_open}"
        if self.return_on_capital is not None:
            yield f"Return {self.return_on_capital:+z,.1%} on {dollars(self.capital)} of capital used"
        if self.interval:
            low, high = dollars(self.interval.low), dollars(self.interval.high)
            yield f"{100 * self.interval.confidence:g}% interval for the profit: {low} to {high}"
        yield self.verdict


def read_statistics(store: Path) -> Statistics:
    with reading(store) as connection:
        return statistics_of(read_event_results(connection) if connection else EventResults())


def statistics_of(results: EventResults, confidence: float = CONFIDENCE) -> Statistics:
    return Statistics(results.events, results.capital, profit_interval(results.events, confidence))


def profit_interval(events: Sequence[EventResult], confidence: float = CONFIDENCE, seed: int = 0) -> Interval | None:
    """None with too few events. The same events and seed give the same interval, in whatever order they come."""
    if len(events) < FEWEST_EVENTS:
        return None
    worst = min(event.worst for event in events)
    best = max(event.best for event in events)
    tail_share = (1 - confidence) / 2
    resamples = min(max(round(RESAMPLES_IN_A_TAIL / tail_share), RESAMPLES), MOST_RESAMPLES)
    random = Random(seed)
    lows, highs = [], []
    for total, weight in _resamples([event.profit for event in events], resamples, random):
        extra = random.expovariate(1)  # the weight of the added event
        lows.append(len(events) * (total + extra * worst) / (weight + extra))
        highs.append(len(events) * (total + extra * best) / (weight + extra))
    tail = max(round(resamples * tail_share), 1)
    p_value = (1 + sum(low <= 0 for low in lows)) / (1 + resamples)
    return Interval(round(sorted(lows)[tail - 1]), round(sorted(highs)[-tail]), confidence, p_value)


def _resamples(profits: Sequence[int], resamples: int, random: Random) -> Iterator[tuple[float, float]]:
    """For each resample, the weighted sum of the profits and the sum of the weights, which are exponential."""
    mean = fmean(profits)
    ordered = sorted(profits, key=lambda profit: (-abs(profit - mean), profit))
    singles, others = ordered[:MOST_WEIGHTED_SINGLY], ordered[MOST_WEIGHTED_SINGLY:]
    others_mean = fmean(others) if others else 0
    others_spread = sqrt(pvariance(others) / (len(others) + 1)) if others else 0
    uniform = random.random
    for _ in range(resamples):
        weights = [-log(1 - uniform()) for _ in singles]  # `expovariate` takes three times as long
        others_weight = random.gammavariate(len(others), 1) if others else 0
        others_total = others_weight * random.gauss(others_mean, others_spread)
        yield sum(map(mul, weights, singles)) + others_total, sum(weights) + others_weight
