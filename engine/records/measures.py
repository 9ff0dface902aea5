"""Measurements that are stored for `status` and the report."""

from enum import StrEnum

import attrs

from pm_engine.engine.records.quotes import QuoteCounts
from pm_engine.engine.records.strategy_status import StrategyStatus
from pm_engine.engine.util.structs import Struct


@attrs.frozen
class Sample:
    """How things stood from this time until the next sample."""

    at: float
    realized: int
    unrealized: int
    books: int
    broken_books: int  # those that wait for a snapshot


class Markout(Struct, frozen=True):
    """The midpoint of a fill's outcome, some seconds after it."""

    order_id: str
    trade_id: str
    seconds: int
    midpoint: int


@attrs.frozen
class RunCounters:
    """This run's counters, and the figures that only a running engine can work out."""

    books: int
    trusted_books: int
    funnel: dict[str, int]
    counts: dict[str, int]
    marks: dict[str, int]  # by position
    open_profit_for_limits: int | None = None  # by the book's depth and by sure payouts, where `marks` are best bids
    quotes: QuoteCounts | None = None
    strategies: tuple[StrategyStatus, ...] = ()


MARKOUT_SECONDS = (10, 60, 300)  # the seconds after a fill at which a `Markout` is taken


class Count(StrEnum):
    """What a run counts. The values are stored, and `status` shows them."""

    ADOPTIONS = "adoptions"
    ALERTS_UNDELIVERED = "alerts_undelivered"
    BOOK_CHECK_FAILURES = "book_check_failures"
    BOOKS_MENDED = "books_mended"
    CASH_UNREAD = "cash_unread"
    CONVERTS = "converts"
    DISCOVERY_FAILED = "discovery_failed"
    DISCOVERY_PASSES = "discovery_passes"
    FEED_VALUES_DROPPED = "feed_values_dropped"
    FRAMES = "frames"
    HEARTBEAT_FAILED = "heartbeat_failed"
    HISTORY_UNREAD = "history_unread"
    INCOME_UNREAD = "income_unread"
    INPUT_FAILURES = "input_failures"
    INPUTS_DROPPED = "inputs_dropped"
    LATE_TRADES = "late_trades"
    LISTING_LOOKUPS_FAILED = "listing_lookups_failed"
    LISTINGS_LEFT_TO_A_PASS = "listings_left_to_a_pass"
    MARKET_SOCKETS_LOST = "market_sockets_lost"
    MERGES = "merges"
    OPERATION_FAILURES = "operation_failures"
    RECONCILE_FAILED = "reconcile_failed"
    RECONNECTS = "reconnects"
    REDEMPTION_FAILURES = "redemption_failures"
    REJECTED_ORDERS = "rejected_orders"
    SETTLEMENT_UNREAD = "settlement_unread"
    SHARD_RESTARTS = "shard_restarts"
    SLOW_HOOKS = "slow_hooks"
    SLOW_TICK_ROUNDS = "slow_tick_rounds"
    SPLITS = "splits"
    SWEEP_FAILED = "sweep_failed"
    TICKS_SKIPPED = "ticks_skipped"
    TRADES_DROPPED = "trades_dropped"
    TRANSACTIONS = "transactions"
    UNREADABLE_FRAMES = "unreadable_frames"
    UNREADABLE_LISTINGS = "unreadable_listings"
    VERDICTS_UNREAD = "verdicts_unread"
