"""What only a running engine knows about itself, for the dashboard and the metrics."""

import bisect
from collections.abc import Mapping, Sequence
from enum import StrEnum

import attrs

from pm_engine.engine.records.cash import CashKind
from pm_engine.engine.records.feed import BestQuotes
from pm_engine.engine.records.halts import Halt, HaltKind
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.quotes import QuoteCounts
from pm_engine.engine.records.rates import RateTier
from pm_engine.engine.records.risk import Limits
from pm_engine.engine.records.strategy_status import StrategyStatus
from pm_engine.engine.records.troubles import Activity, InputStatus, Trouble

BOUNDS_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


@attrs.define
class Histogram:
    """Durations in seconds, counted in buckets."""

    counts: list[int] = attrs.Factory(lambda: [0] * (len(BOUNDS_SECONDS) + 1))  # up to each bound, and past the last
    total: float = 0
    worst: float = 0

    def add(self, seconds: float) -> None:
        self.counts[bisect.bisect_left(BOUNDS_SECONDS, seconds)] += 1
        self.total += seconds
        self.worst = max(self.worst, seconds)


@attrs.frozen
class Timings:
    commit: Histogram = attrs.Factory(Histogram)
    to_send: Histogram = attrs.Factory(Histogram)  # from the read that caused an order until it leaves, stored
    to_reply: Histogram = attrs.Factory(Histogram)  # from a request's leaving until the venue's answer
    tick_delay: Histogram = attrs.Factory(Histogram)


class Feed(StrEnum):
    MARKET = "market"
    USER = "user"
    RTDS = "rtds"
    PRICE = "price"
    WALLETS = "wallets"
    SCORES = "scores"


@attrs.frozen(kw_only=True)
class Outage:
    """A feed, or a part of one, that is down."""

    part: str = ""  # such as one price, or one source of wallets' fills
    seconds: float = 0  # for which it is known to have been down
    text: str = ""  # of its alert, with `{}` for its length. Empty if another alert has given the cause


def feed_of(outage_name: str) -> Feed:
    """The feed of a key of `feeds_down`."""
    return Feed(outage_name.partition(" ")[0])


@attrs.frozen(kw_only=True)
class HealthSnapshot:
    """Amounts are millionths of a dollar. Counts are of this run."""

    at: float
    started_at: float
    phase: Phase
    activity: Activity
    troubles: Sequence[Trouble]  # the most severe first
    inputs: Sequence[InputStatus]
    warm: bool
    halts: Sequence[Halt]
    resume_effects: Mapping[HaltKind, Sequence[str]]  # what lifting each would do now
    limits: Limits
    free_cash: int
    reserved: int
    exposure: int
    largest_market_exposure: int
    strategy_exposure: Mapping[str, int]
    realized: int
    unrealized: int
    fees: int
    income: Mapping[CashKind, int]
    deposits: int
    withdrawals: int
    outside_flow: int
    unexplained: int  # without rounding
    estimated_rewards: int | None  # on paper
    loss: int  # as `max_loss` counts it
    drawdown: int  # as `max_drawdown` counts it
    daily_loss: int
    loss_pause: str | None  # the loss for which buying is paused, short of a halt
    positions: int
    open_orders: int
    unknown_orders: int
    quotes: QuoteCounts
    rate_tier: RateTier
    open_operations: int
    unproved_seconds: float  # for which the oldest signed transaction has waited for its proof, or 0
    events: int
    books: int
    trusted_books: int
    account_known: bool  # whether the user feed is up and our orders were lately read; always so on paper
    feeds_down: Mapping[str, float]  # since when, by the feed, followed by the part of it if it has parts
    evidence_gaps: Mapping[Feed, int]  # the times that each may have missed something: books, our orders or trades
    listings_read_at: float  # when the last whole reading of them ended, or else the start
    delivery_failures: Mapping[str, int]  # by each destination of alerts that has been tried
    strategies: Sequence[StrategyStatus]
    funnel: Mapping[str, int]
    counts: Mapping[str, int]
    commits: int
    queues: Mapping[str, int]
    deepest_queues: Mapping[str, int]
    timings: Timings


@attrs.frozen
class Ladder:
    """An event as it trades now."""

    event: Event
    quotes: Mapping[str, BestQuotes]  # by token
