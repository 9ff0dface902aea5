"""Slows a strategy that keeps sending what the venue keeps turning down."""

from engine.orders.order import ENTRY, Order, Slot, Ticket
from engine.orders.refusals import Reason, Refusal

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30
FORGET_AFTER = 120


class Backoff:
    def __init__(self) -> None:
        self._failures: dict[Slot, tuple[float, float, str]] = {}  # until, pause, the venue's words

    def turned_down(self, order: Order, now: float) -> None:
        """Only an entry's pause grows: an exit is tried again at the next tick."""
        pause = FIRST_PAUSE
        if order.role.urgency == ENTRY and order.slot in self._failures:
            pause = min(2 * self._failures[order.slot][1], LONGEST_PAUSE)
        self._failures[order.slot] = now + pause, pause, order.detail

    def went_through(self, order: Order) -> None:
        self._failures.pop(order.slot, None)

    def check(self, ticket: Ticket, now: float) -> Refusal | None:
        if (failure := self._failures.get(ticket.slot)) and now < failure[0]:
            return Refusal(Reason.BACKING_OFF, f"pausing {failure[1]:g} s after: {failure[2]}")
        return None

    def forget_old(self, now: float) -> None:
        self._failures = {slot: last for slot, last in self._failures.items() if now - last[0] < FORGET_AFTER}
