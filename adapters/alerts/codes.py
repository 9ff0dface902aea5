"""The severity of each alert, and how often it must repeat before it is sent."""

from typing import Literal

import attrs

from pm_engine.adapters.alerts.message import Severity
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.halts import HaltKind

HOUR_SECONDS = 3600
# A lasting fault is stored again every five minutes, or at its next retry if that is later. These allow for each.
REPEAT_GAP_SECONDS = 420
SLOW_REPEAT_GAP_SECONDS = 3900
REMIND_AFTER_SECONDS = {
    Severity.CRITICAL: HOUR_SECONDS,
    Severity.ERROR: 6 * HOUR_SECONDS,
    Severity.WARNING: 24 * HOUR_SECONDS,
}


@attrs.frozen
class AlertRule:
    """When alerts with one code are sent, and with what severity."""

    severity: Severity
    about: Literal["order", "trade", "token", "market"] | None = None  # what its subject is the id of
    times: int = 1  # repeats in a row before it is sent
    gap: float = REPEAT_GAP_SECONDS  # the most seconds between two repeats that count as in a row
    each: bool = False  # whether each different text is a new incident, rather than a repeat


RULES: dict[str, AlertRule] = {
    AlertCode.ORDER_NEEDS_OPERATOR: AlertRule(Severity.CRITICAL, "order"),
    AlertCode.EXIT_BLOCKED: AlertRule(Severity.CRITICAL, "token"),
    AlertCode.BLIND_EXIT: AlertRule(Severity.CRITICAL, "token"),
    AlertCode.OTHER_STORE: AlertRule(Severity.CRITICAL, each=True),
    AlertCode.DISK_LOW: AlertRule(Severity.CRITICAL),
    AlertCode.STRATEGY_HELD: AlertRule(Severity.CRITICAL, each=True),
    AlertCode.RUN_DIED: AlertRule(Severity.ERROR, each=True),
    AlertCode.HOLDINGS_MISMATCH: AlertRule(Severity.ERROR, "token", each=True),
    AlertCode.REDEMPTION_FAILED: AlertRule(Severity.ERROR, "market"),
    AlertCode.OPERATION_FAILED: AlertRule(Severity.ERROR),
    AlertCode.OPERATION_STUCK: AlertRule(Severity.ERROR),
    AlertCode.PAYOUT_MISSING: AlertRule(Severity.ERROR, "market"),
    AlertCode.CANNOT_REDEEM: AlertRule(Severity.ERROR),
    AlertCode.CANCEL_STUCK: AlertRule(Severity.ERROR),
    AlertCode.ORDERS_REFUSED: AlertRule(Severity.ERROR),
    AlertCode.APPROVAL_MISSING: AlertRule(Severity.ERROR),
    AlertCode.API_KEY_REPLACED: AlertRule(Severity.ERROR),
    AlertCode.HEARTBEAT_SHARED: AlertRule(Severity.ERROR),
    AlertCode.TRADE_UNREADABLE: AlertRule(Severity.ERROR),
    AlertCode.NO_FUNDS: AlertRule(Severity.ERROR),
    AlertCode.STRATEGY_FAILED: AlertRule(Severity.ERROR),
    AlertCode.INPUT_HUNG: AlertRule(Severity.ERROR),
    AlertCode.FEED_DOWN: AlertRule(Severity.ERROR),
    AlertCode.FEED_REFUSED: AlertRule(Severity.ERROR),
    AlertCode.SHARD_DIED: AlertRule(Severity.ERROR),
    AlertCode.ALERTS_UNDELIVERED: AlertRule(Severity.ERROR),
    AlertCode.RELOAD_FAILED: AlertRule(Severity.ERROR, each=True),
    AlertCode.DRAIN_DEADLINE: AlertRule(Severity.ERROR, each=True),
    AlertCode.RECONCILE_FAILED: AlertRule(Severity.ERROR, times=2),
    AlertCode.SWEEP_FAILED: AlertRule(Severity.ERROR, times=3),
    AlertCode.HEARTBEAT_FAILED: AlertRule(Severity.ERROR, times=3),
    AlertCode.HISTORY_UNREAD: AlertRule(Severity.ERROR, times=2),
    AlertCode.API_KEY_SHARED: AlertRule(Severity.WARNING),
    AlertCode.ANSWER_NOT_UNDERSTOOD: AlertRule(Severity.WARNING),
    AlertCode.MARKET_OVER_LIMIT: AlertRule(Severity.WARNING, "market"),
    AlertCode.INPUT_QUIET: AlertRule(Severity.WARNING),
    AlertCode.SLOW_HOOK: AlertRule(Severity.WARNING),
    AlertCode.HOOKS_BEHIND: AlertRule(Severity.WARNING),
    AlertCode.QUOTES_BEHIND: AlertRule(Severity.WARNING),
    AlertCode.TOO_SMALL_TO_SELL: AlertRule(Severity.WARNING, "token"),
    AlertCode.TRADE_FAILED: AlertRule(Severity.WARNING, "trade"),
    AlertCode.TRADE_UNSETTLED: AlertRule(Severity.WARNING, "trade"),
    AlertCode.ORDER_CAME_BACK: AlertRule(Severity.WARNING, "order"),
    AlertCode.DISPUTED: AlertRule(Severity.WARNING, "market"),
    AlertCode.HISTORY_GAP: AlertRule(Severity.WARNING),
    AlertCode.SEQUENCE_RULE: AlertRule(Severity.WARNING),
    AlertCode.CANCEL_FILL_DIVERGENCE: AlertRule(Severity.WARNING, "order", times=2),
    AlertCode.CLOCK_OFFSET: AlertRule(Severity.WARNING, times=3),
    AlertCode.CASH_UNREAD: AlertRule(Severity.WARNING, times=3),
    AlertCode.INCOME_UNREAD: AlertRule(Severity.WARNING, times=3),
    AlertCode.HOLDINGS_UNCHECKED: AlertRule(Severity.WARNING, times=3),
    AlertCode.SETTLEMENT_UNREAD: AlertRule(Severity.WARNING, times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.VERDICTS_UNREAD: AlertRule(Severity.WARNING, times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.DISCOVERY_FAILED: AlertRule(Severity.WARNING, times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.EMPTY_UNIVERSE: AlertRule(Severity.WARNING, times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.INPUT_FAILED: AlertRule(Severity.WARNING, times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.UNREADABLE_FRAME: AlertRule(Severity.WARNING, times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.UNREADABLE_LISTING: AlertRule(Severity.WARNING, times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.UNMETERED_WORK: AlertRule(Severity.WARNING, times=3, gap=SLOW_REPEAT_GAP_SECONDS),
}
DEFAULT_RULE = AlertRule(Severity.ERROR)

# Whoever is woken by a halt needs to know whether stops still sell, and what to type.
HALT_ADVICE = {
    HaltKind.KILL_SWITCH: "Buying has stopped, and exits go on. To risk max_loss again: pm-engine resume PnlKillSwitch",
    HaltKind.DRAIN: "Buying has stopped, and exits go on. To buy again: pm-engine resume",
    HaltKind.EXCHANGE_ACCESS: "Exits may fail too. It lifts itself once the cause is gone. Run: pm-engine doctor",
    HaltKind.LIFECYCLE: "No order leaves, not even a stop. To lift it: pm-engine resume LifecycleHalt",
}
