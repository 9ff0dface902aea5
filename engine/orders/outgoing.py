"""The queue to the venue: cancels, then exits, then entries."""

import heapq
import itertools
from typing import TypeAlias

import attrs

from engine.orders.order import Order
from engine.orders.states import State

CANCEL_AGAIN_AFTER = 2


@attrs.frozen
class Submit:
    order: Order


@attrs.frozen
class Withdraw:
    order: Order


Request: TypeAlias = Submit | Withdraw


class Outgoing:
    def __init__(self) -> None:
        self._unsent: set[str] = set()
        self._submits: list[tuple[int, int, Order]] = []
        self._arrivals = itertools.count()
        self._cancels: dict[str, Order] = {}
        self._cancelled_at: dict[str, float] = {}

    def __bool__(self) -> bool:
        return bool(self._cancels or self._submits)

    def expect(self, order: Order) -> None:
        self._unsent.add(order.id)

    def recall(self, order: Order) -> bool:
        """Take back an order that has not left yet."""
        unsent = order.id in self._unsent
        self._unsent.discard(order.id)
        return unsent

    def stored(self, order: Order, now: float) -> None:
        """Queue whatever the order's stored state calls for."""
        if not order.open:
            self._cancels.pop(order.id, None)
            self._cancelled_at.pop(order.id, None)
        elif order.id in self._unsent:
            heapq.heappush(self._submits, (order.role.urgency, next(self._arrivals), order))
        else:
            self.chase(order, now)

    def chase(self, order: Order, now: float) -> None:
        """A cancel waits for the submit's outcome, then repeats until the order ends."""
        sent_at = self._cancelled_at.get(order.id)
        due = sent_at is None or now - sent_at >= CANCEL_AGAIN_AFTER
        if order.cancel_reason and order.state is not State.NEW and due:
            self._cancels[order.id] = order

    def pop(self, now: float) -> Request | None:
        if self._cancels:
            order = self._cancels.pop(next(iter(self._cancels)))
            self._cancelled_at[order.id] = now
            return Withdraw(order)
        while self._submits:
            *_, order = heapq.heappop(self._submits)
            if self.recall(order):
                return Submit(order)
        return None
