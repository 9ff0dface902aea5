"""The lasting troubles that only their alerts tell of, and for each, how the engine knows that it still holds."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.orders import STOP
from pm_engine.engine.records.trouble_kinds import trouble
from pm_engine.engine.records.troubles import RaisedAlert, Trouble
from pm_engine.engine.trading.state import TradingState

Check: TypeAlias = Callable[[TradingState, Alert, float], bool]  # takes the latest alert and the time

EACH_TICK_SECONDS = 3  # a check that runs at each tick has found nothing once it has been silent this long
FEED_CHECK_SECONDS = 10  # within which a feed's task reports its outages
SETTLEMENT_RETRY_SECONDS = 70  # within which a reading that failed is made again, and fails again
VERDICTS_RETRY_SECONDS = 900  # after which no market needs them any more, as none was asked for
REFUSAL_SECONDS = 300  # after which the venue's last refusal says nothing of the next order


class Rule(NamedTuple):
    holds: Check
    times: int = 1  # that it must have been raised, so that one failed request shows nothing


def _until_cleared(state: TradingState, alert: Alert, now: float) -> bool:
    """The task that raised it clears it when it next succeeds."""
    return True


def _raised_within(seconds: float) -> Check:
    return lambda state, alert, now: now - alert.at <= seconds


def _stop_is_stuck(state: TradingState, alert: Alert, now: float) -> bool:
    """A fired stop raises its alert at each tick for as long as it is true."""
    return _is_held(state, alert.subject) and now - alert.at <= EACH_TICK_SECONDS


def _exit_is_blocked(state: TradingState, alert: Alert, now: float) -> bool:
    """Its stop is stuck, or the venue keeps turning its sells down. Those of an exit taken back do not count."""
    token_id = alert.subject
    sell = state.order_manager.exit_turned_down(token_id)
    wanted = sell is not None and (sell.role.urgency != STOP or token_id in state.operations.leaving)
    return (wanted and _is_held(state, token_id)) or _stop_is_stuck(state, alert, now)


def _is_held(state: TradingState, token_id: str) -> bool:
    position = state.ledger.positions.get(token_id)
    return position is not None and not position.dust


def _approval_is_missing(state: TradingState, alert: Alert, now: float) -> bool:
    """The chain shows it for an exchange, or else the venue has lately refused an order for it."""
    return alert.subject in state.order_manager.admission.approvals.missing or now - alert.at <= REFUSAL_SECONDS


def _feed_is_refused(state: TradingState, alert: Alert, now: float) -> bool:
    return alert.subject in state.outages.since or now - alert.at <= FEED_CHECK_SECONDS


def _settlement_waits(state: TradingState, alert: Alert, now: float) -> bool:
    return bool(state.payouts.backlog or state.ledger.operations) and now - alert.at <= SETTLEMENT_RETRY_SECONDS


def _redemption_is_failing(state: TradingState, alert: Alert, now: float) -> bool:
    """One that has since met an obstacle is shown with that."""
    record = state.payouts.redemptions.get(alert.subject)
    return record is not None and not record.obstacle


RULES: dict[AlertCode, Rule] = {
    AlertCode.RECONCILE_FAILED: Rule(_until_cleared),
    AlertCode.HEARTBEAT_FAILED: Rule(_until_cleared, times=2),
    AlertCode.SWEEP_FAILED: Rule(_until_cleared, times=2),
    AlertCode.CASH_UNREAD: Rule(_until_cleared, times=2),
    AlertCode.INCOME_UNREAD: Rule(_until_cleared, times=2),
    AlertCode.HOLDINGS_UNCHECKED: Rule(_until_cleared, times=2),
    AlertCode.DISCOVERY_FAILED: Rule(_until_cleared, times=2),
    AlertCode.VERDICTS_UNREAD: Rule(_raised_within(VERDICTS_RETRY_SECONDS), times=2),
    AlertCode.EMPTY_UNIVERSE: Rule(_until_cleared),
    AlertCode.UNREADABLE_LISTING: Rule(_until_cleared),
    AlertCode.CLOCK_OFFSET: Rule(_until_cleared),
    AlertCode.HEARTBEAT_SHARED: Rule(_until_cleared),
    AlertCode.ALERTS_UNDELIVERED: Rule(_until_cleared),
    AlertCode.EXIT_BLOCKED: Rule(_exit_is_blocked),
    AlertCode.BLIND_EXIT: Rule(_stop_is_stuck),
    AlertCode.CANCEL_STUCK: Rule(_raised_within(EACH_TICK_SECONDS)),
    AlertCode.QUOTES_BEHIND: Rule(_raised_within(EACH_TICK_SECONDS)),
    AlertCode.HOOKS_BEHIND: Rule(_raised_within(EACH_TICK_SECONDS)),
    # A buy that the venue accepts also clears these three.
    AlertCode.NO_FUNDS: Rule(_raised_within(REFUSAL_SECONDS)),
    AlertCode.ORDERS_REFUSED: Rule(_raised_within(REFUSAL_SECONDS)),
    AlertCode.APPROVAL_MISSING: Rule(_approval_is_missing),
    AlertCode.FEED_REFUSED: Rule(_feed_is_refused),
    AlertCode.SETTLEMENT_UNREAD: Rule(_settlement_waits, times=2),
    AlertCode.REDEMPTION_FAILED: Rule(_redemption_is_failing),
    AlertCode.HISTORY_UNREAD: Rule(lambda state, alert, now: state.gate.history_unread),
    AlertCode.TRADE_UNREADABLE: Rule(lambda state, alert, now: now > state.gate.account_known_until),
    AlertCode.PAYOUT_MISSING: Rule(lambda state, alert, now: state.payouts.misses_shares(alert.subject)),
    AlertCode.OPERATION_STUCK: Rule(lambda state, alert, now: alert.subject in state.ledger.operations),
}


def raised_troubles(state: TradingState, now: float) -> Iterator[Trouble]:
    for raised in state.journal.raised.values():
        alert = raised.latest
        if _holds(state, raised, now) and raised.times >= RULES[alert.code].times:
            yield trouble(alert.code, alert.text, raised.since, alert.subject)


def forget_ended(state: TradingState, now: float) -> None:
    """Forget the alerts and failures whose cause has gone, so that one which comes back is a new trouble."""
    journal = state.journal
    journal.raised = {key: raised for key, raised in journal.raised.items() if _holds(state, raised, now)}
    state.input_health.forget_ended()


def _holds(state: TradingState, raised: RaisedAlert, now: float) -> bool:
    rule = RULES.get(raised.latest.code)
    return rule is not None and rule.holds(state, raised.latest, now)
