"""Alerts: what a person is told."""

from enum import StrEnum

import attrs


class AlertCode(StrEnum):
    """The values are stored, and are public: the runbook explains each."""

    ALERTS_UNDELIVERED = "alerts_undelivered"
    ANSWER_NOT_UNDERSTOOD = "answer_not_understood"
    API_KEY_REPLACED = "api_key_replaced"
    API_KEY_SHARED = "api_key_shared"
    APPROVAL_MISSING = "approval_missing"
    BLIND_EXIT = "blind_exit"
    CANCEL_FILL_DIVERGENCE = "cancel_fill_divergence"
    CANCEL_STUCK = "cancel_stuck"
    CANNOT_REDEEM = "cannot_redeem"
    CASH_UNREAD = "cash_unread"
    CLOCK_OFFSET = "clock_offset"
    DISCOVERY_FAILED = "discovery_failed"
    DISK_LOW = "disk_low"
    DISPUTED = "disputed"
    DRAIN_DEADLINE = "drain_deadline"
    EMPTY_UNIVERSE = "empty_universe"
    EXIT_BLOCKED = "exit_blocked"
    FEED_DOWN = "feed_down"
    FEED_REFUSED = "feed_refused"
    HEARTBEAT_FAILED = "heartbeat_failed"
    HEARTBEAT_SHARED = "heartbeat_shared"
    HISTORY_GAP = "history_gap"
    HISTORY_UNREAD = "history_unread"
    HOLDINGS_MISMATCH = "holdings_mismatch"
    HOLDINGS_UNCHECKED = "holdings_unchecked"
    HOOKS_BEHIND = "hooks_behind"
    INCOME_UNREAD = "income_unread"
    INPUT_FAILED = "input_failed"
    INPUT_HUNG = "input_hung"
    INPUT_QUIET = "input_quiet"
    MARKET_OVER_LIMIT = "market_over_limit"
    NO_FUNDS = "no_funds"
    OPERATION_FAILED = "operation_failed"
    OPERATION_STUCK = "operation_stuck"
    ORDER_CAME_BACK = "order_came_back"
    ORDER_NEEDS_OPERATOR = "order_needs_operator"
    ORDERS_REFUSED = "orders_refused"
    OTHER_STORE = "other_store"
    PAYOUT_MISSING = "payout_missing"
    QUOTES_BEHIND = "quotes_behind"
    RECONCILE_FAILED = "reconcile_failed"
    REDEMPTION_FAILED = "redemption_failed"
    RELOAD_FAILED = "reload_failed"
    RUN_DIED = "run_died"
    SEQUENCE_RULE = "sequence_rule"
    SETTLEMENT_UNREAD = "settlement_unread"
    SHARD_DIED = "shard_died"
    SLOW_HOOK = "slow_hook"
    STRATEGY_FAILED = "strategy_failed"
    STRATEGY_HELD = "strategy_held"
    SWEEP_FAILED = "sweep_failed"
    TOO_SMALL_TO_SELL = "too_small_to_sell"
    TRADE_FAILED = "trade_failed"
    TRADE_UNREADABLE = "trade_unreadable"
    TRADE_UNSETTLED = "trade_unsettled"
    UNMETERED_WORK = "unmetered_work"
    UNREADABLE_FRAME = "unreadable_frame"
    UNREADABLE_LISTING = "unreadable_listing"
    VERDICTS_UNREAD = "verdicts_unread"


@attrs.frozen
class Alert:
    """Something that a person should look at."""

    code: AlertCode
    text: str
    at: float
    subject: str = ""  # alerts with the same code and subject are repeats
