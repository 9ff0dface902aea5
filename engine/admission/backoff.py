"""Slows a strategy that keeps sending what the venue keeps turning down."""

import attrs

from engine.orders.order import STOP, Order, Slot, Ticket
from engine.orders.refusals import Reason, Refusal

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30
FORGET_AFTER = 120


@attrs.frozen
class _Streak:
    failures: int
    pause: float
    until: float
    detail: str


class Backoff:
    def __init__(self) -> None:
        self._streaks: dict[Slot, _Streak] = {}

    def turned_down(self, order: Order, now: float) -> int:
        """Returns how many times in a row. A stop's pause never grows: it is tried again at each tick."""
        last = self._streaks.get(order.slot)
        pause = min(2 * last.pause, LONGEST_PAUSE) if last and order.role.urgency != STOP else FIRST_PAUSE
        streak = self._streaks[order.slot] = _Streak(last.failures + 1 if last else 1, pause, now + pause, order.detail)
        return streak.failures

    def went_through(self, order: Order) -> None:
        self._streaks.pop(order.slot, None)

    def check(self, ticket: Ticket, now: float) -> Refusal | None:
        if (streak := self._streaks.get(ticket.slot)) and now < streak.until:
            return Refusal(Reason.BACKING_OFF, f"pausing {streak.pause:g} s after: {streak.detail}")
        return None

    def forget_old(self, now: float) -> None:
        self._streaks = {slot: streak for slot, streak in self._streaks.items() if now - streak.until < FORGET_AFTER}
