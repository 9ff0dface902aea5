"""The messages that wait for one destination, and the record of what it was lately sent. No clock, and no I/O."""

from collections.abc import Callable, Iterable, Sequence

import attrs

from pm_engine.adapters.alerts.codes import DEFAULT_RULE, REMIND_AFTER_SECONDS, RULES, severity_of
from pm_engine.adapters.alerts.message import AlertMessage, Severity
from pm_engine.engine.amounts import dollars, plain
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.halts import Halt, HaltKind
from pm_engine.engine.records.ledger import Disposal, Fill
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.reports import TradeStatus
from pm_engine.engine.records.trouble_kinds import HALT_CODES, LASTING

MOST_IN_A_FLOOD = 200
FLOOD_SECONDS = 600
MOST_WAITING = 5000
MOST_REMEMBERED = 2000
# An ExchangeAccess halt that is set again within the window is sent only once it has outlasted the delay.
FLAP_WINDOW_SECONDS = 1800
FLAP_DELAY_SECONDS = 60


@attrs.define
class Streak:
    """The repeats of one alert: how many came in a row, when the last came, and when one was last queued."""

    times: int = 0
    last_at: float = 0
    told_at: float | None = None


@attrs.define
class AlertQueue:
    read_to: tuple[int, int]  # the seq and micros of the last outbox row that was read
    summarised_at: float
    waiting: list[AlertMessage] = attrs.Factory(list)
    left_out: int = 0  # messages that were dropped, and not yet reported as such
    streaks: dict[str, Streak] = attrs.Factory(dict)  # the least recent first
    halted: dict[HaltKind, bool] = attrs.Factory(dict)  # as last queued
    denied_at: float = 0  # when ExchangeAccess was last set
    denial: AlertMessage | None = None  # a repeated ExchangeAccess, held back in case it lifts soon

    def add(self, notification: Alert | Halt | Fill | Disposal) -> None:
        """Queues a message for an outbox event, unless it is a repeat to suppress."""
        match notification:
            case Alert():
                self._add_alert(notification)
            case Halt():
                self._add_halt(notification)
            case Fill(settlement=TradeStatus.MATCHED) as fill:
                profit = f", profit {dollars(fill.realized)}" if fill.side is Side.SELL else ""
                text = f"{fill.strategy}: {fill.side} {plain(fill.shares)} @ {plain(fill.price)} {fill.label}{profit}"
                self.waiting.append(AlertMessage(Severity.INFO, "fill", text, fill.at, fill.market_id))
            case Disposal() as disposal:
                money = f"{dollars(disposal.cash)}, profit {dollars(disposal.realized)}"
                text = f"{disposal.strategy}: {plain(disposal.shares)} {disposal.label} ({disposal.cause}): {money}"
                self.waiting.append(AlertMessage(Severity.INFO, "settled", text, disposal.at, disposal.market_id))

    def sync_halts(self, halts: Iterable[Halt]) -> None:
        """Queues each halt whose state differs from that last queued, as for a new destination or a restored store."""
        for halt in halts:
            if halt.active != self.halted.get(halt.kind, False):
                self._add_halt(halt)

    def prioritize(self, now: float) -> None:
        """Puts the most severe messages first, and drops those that are over the limits."""
        if self.denial and now - self.denial.at >= FLAP_DELAY_SECONDS:
            self.waiting.append(self.denial)
            self.denial = None
        self._thin_flood()
        self._leave_out(self.waiting, len(self.waiting) - MOST_WAITING)
        self.waiting.sort(key=_urgency, reverse=True)
        if self.left_out and len(self.waiting) < MOST_IN_A_FLOOD:
            text = (
                f"Too many alerts came at once, so older or less severe ones were left out: {self.left_out:,}. "
                "The log has them all."
            )
            self.waiting.append(AlertMessage(Severity.WARNING, "left_out", text, now))
            self.left_out = 0

    def _thin_flood(self) -> None:
        """Limits the alerts that came at once, and the fills and summaries of any age.

        Alerts that piled up slowly, while the destination was down, are no flood. Critical ones and halts always stay.
        """
        since = max((message.at for message in self.waiting), default=0) - FLOOD_SECONDS
        flood = [message for message in self.waiting if message.at > since or _urgency(message) == Severity.INFO]
        lesser = [message for message in flood if _urgency(message) < Severity.CRITICAL]
        self._leave_out(lesser, len(flood) - MOST_IN_A_FLOOD)

    def _leave_out(self, candidates: Sequence[AlertMessage], count: int) -> None:
        """Drops up to `count` of the candidates: the least severe first, and among those the oldest."""
        if count > 0:
            chosen = {id(message) for message in sorted(candidates, key=_urgency)[:count]}
            self.waiting = [message for message in self.waiting if id(message) not in chosen]
            self.left_out += len(chosen)

    def _add_alert(self, alert: Alert) -> None:
        rule, severity = RULES.get(alert.code, DEFAULT_RULE), severity_of(alert.code)
        key = f"{alert.code} {alert.subject} {alert.text[:200] if rule.each else ''}"
        streak = self.streaks.pop(key, Streak())
        self.streaks[key] = streak  # now the most recent
        if len(self.streaks) > MOST_REMEMBERED:
            del self.streaks[next(iter(self.streaks))]
        streak.times = streak.times + 1 if alert.at - streak.last_at <= rule.gap else 1
        streak.last_at = alert.at
        told_lately = streak.told_at is not None and 0 <= alert.at - streak.told_at < REMIND_AFTER_SECONDS[severity]
        if streak.times >= rule.times and not told_lately:
            streak.told_at = alert.at
            self.waiting.append(AlertMessage(severity, alert.code, alert.text, alert.at, alert.subject))

    def _add_halt(self, halt: Halt) -> None:
        was_halted = self.halted.get(halt.kind)
        self.halted[halt.kind] = halt.active
        severity, change = (Severity.CRITICAL, "set") if halt.active else (Severity.INFO, "lifted")
        advice = f". {LASTING[HALT_CODES[halt.kind]].advice}" if halt.active else ""
        message = AlertMessage(severity, f"halt_{change}", f"{halt.kind} is {change}: {halt.cause}{advice}", halt.at)
        if halt.kind is HaltKind.EXCHANGE_ACCESS:  # it can lift itself within minutes, and so can flap
            if halt.active and was_halted:  # for one more cause
                self.denial = None
            elif halt.active:
                flaps = halt.at - self.denied_at < FLAP_WINDOW_SECONDS
                self.denied_at = halt.at
                if flaps:
                    self.denial = message
                    return
            elif self.denial:  # it lifted before it was sent, so send neither change
                self.denial = None
                return
        self.waiting.append(message)


def first_batch(
    messages: Sequence[AlertMessage], fits: Callable[[Sequence[AlertMessage]], bool]
) -> Sequence[AlertMessage]:
    """The most leading messages that fit in one request, and always at least one."""
    size = 1
    while size < len(messages) and fits(messages[: size + 1]):
        size += 1
    return messages[:size]


def _urgency(message: AlertMessage) -> int:
    """The sort key. All halt messages share the highest, so that a halt's setting and lifting keep their order."""
    return Severity.CRITICAL + 1 if message.code.startswith("halt_") else message.severity
