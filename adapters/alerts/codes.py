"""How often each alert must repeat before it is sent, and how soon it is sent again."""

from typing import Literal

import attrs

from pm_engine.adapters.alerts.message import Severity
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.trouble_kinds import KINDS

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
    """When alerts with one code are sent."""

    about: Literal["order", "trade", "token", "market"] | None = None  # what its subject is the id of
    times: int = 1  # repeats in a row before it is sent
    gap: float = REPEAT_GAP_SECONDS  # the most seconds between two repeats that count as in a row
    each: bool = False  # whether each different text is a new incident, rather than a repeat


DEFAULT_RULE = AlertRule()
RULES: dict[str, AlertRule] = {
    AlertCode.ORDER_NEEDS_OPERATOR: AlertRule("order"),
    AlertCode.EXIT_BLOCKED: AlertRule("token"),
    AlertCode.BLIND_EXIT: AlertRule("token"),
    AlertCode.OTHER_STORE: AlertRule(each=True),
    AlertCode.STRATEGY_HELD: AlertRule(each=True),
    AlertCode.RUN_DIED: AlertRule(each=True),
    AlertCode.HOLDINGS_MISMATCH: AlertRule("token", each=True),
    AlertCode.REDEMPTION_FAILED: AlertRule("market"),
    AlertCode.PAYOUT_MISSING: AlertRule("market"),
    AlertCode.RELOAD_FAILED: AlertRule(each=True),
    AlertCode.DRAIN_DEADLINE: AlertRule(each=True),
    AlertCode.RECONCILE_FAILED: AlertRule(times=2),
    AlertCode.SWEEP_FAILED: AlertRule(times=3),
    AlertCode.HEARTBEAT_FAILED: AlertRule(times=3),
    AlertCode.HISTORY_UNREAD: AlertRule(times=2),
    AlertCode.MARKET_OVER_LIMIT: AlertRule("market"),
    AlertCode.TOO_SMALL_TO_SELL: AlertRule("token"),
    AlertCode.TRADE_FAILED: AlertRule("trade"),
    AlertCode.TRADE_UNSETTLED: AlertRule("trade"),
    AlertCode.ORDER_CAME_BACK: AlertRule("order"),
    AlertCode.DISPUTED: AlertRule("market"),
    AlertCode.CANCEL_FILL_DIVERGENCE: AlertRule("order", times=2),
    AlertCode.CLOCK_OFFSET: AlertRule(times=3),
    AlertCode.CASH_UNREAD: AlertRule(times=3),
    AlertCode.INCOME_UNREAD: AlertRule(times=3),
    AlertCode.HOLDINGS_UNCHECKED: AlertRule(times=3),
    AlertCode.SETTLEMENT_UNREAD: AlertRule(times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.VERDICTS_UNREAD: AlertRule(times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.DISCOVERY_FAILED: AlertRule(times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.EMPTY_UNIVERSE: AlertRule(times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.INPUT_FAILED: AlertRule(times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.UNREADABLE_FRAME: AlertRule(times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.UNREADABLE_LISTING: AlertRule(times=3, gap=SLOW_REPEAT_GAP_SECONDS),
    AlertCode.UNMETERED_WORK: AlertRule(times=3, gap=SLOW_REPEAT_GAP_SECONDS),
}


def severity_of(code: str) -> Severity:
    """A code that another version stored counts as an error."""
    return Severity[KINDS[code].severity.upper()] if code in KINDS else Severity.ERROR
