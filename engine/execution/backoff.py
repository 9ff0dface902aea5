"""Pauses a slot after the venue turns its order down. The less that a retry could change, the longer the pause.

A *lost race* is an order that failed only because the book had moved by the time that it arrived. It is no refusal,
and an order at a new quote may follow it at once.
"""

import math

import attrs

from pm_engine.engine.amounts import CENT
from pm_engine.engine.records.orders import STOP, Order, OrderSpec, Side, Signal, Slot
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.records.reports import Rejection
from pm_engine.engine.util.backoff import backoff_seconds

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30
LONGEST_STOP_PAUSE_SECONDS = 4
TOO_SMALL_PAUSE_SECONDS = 3600
FORGET_AFTER_SECONDS = 120


@attrs.frozen
class _Streak:
    """The failures in a row of one slot, and the latest of them."""

    order: Order
    cause: Rejection
    refusals: int  # since the last lost race
    same_cause: int  # how many of the latest failures had this cause
    at: float
    pause: float  # seconds
    balance: int | None  # the shares that the venue said were free to sell
    balance_repeated: bool


class Backoff:
    def __init__(self) -> None:
        self._streaks: dict[Slot, _Streak] = {}
        self._sell_slots: dict[str, Slot] = {}  # by token, that of its last sell that was turned down

    def turned_down(self, order: Order, cause: Rejection, balance: int | None, now: float) -> int:
        """Start the slot's pause. Returns how many times in a row it has been refused."""
        last = self._streaks.get(order.slot)
        refusals = last.refusals + 1 if last else 1
        if cause is Rejection.LOST_RACE:
            refusals = 0
        same_cause = last.same_cause + 1 if last and last.cause is cause else 1
        pause = _pause(order, cause, same_cause)
        repeated = last is not None and last.balance == balance
        self._streaks[order.slot] = _Streak(order, cause, refusals, same_cause, now, pause, balance, repeated)
        if order.side is Side.SELL:
            self._sell_slots[order.token_id] = order.slot
        return refusals

    def went_through(self, order: Order) -> None:
        self._streaks.pop(order.slot, None)

    def check(self, signal: Signal, now: float) -> Refusal | None:
        streak = self._streaks.get(signal.slot)
        if streak is None:
            return None
        pause = _pause_for(signal, streak)
        if now - streak.at >= pause:
            return None
        return Refusal(Reason.BACKING_OFF, f"pausing {pause:g} s after: {streak.order.detail}")

    def share_cap(self, sell: OrderSpec) -> int | None:
        """The most that the slot's next sell may offer: the balance that the venue gave in refusing the last one.

        That figure may be stale. A resting order would stay too small, so it is capped only if the figure came twice.
        """
        streak = self._streaks.get(sell.slot)
        if streak is None or (sell.order_type.rests and not streak.balance_repeated):
            return None
        return streak.balance if streak.balance and streak.balance >= CENT else None

    def refused_stops(self) -> dict[str, Rejection]:
        """By token, why the venue turned down the latest stop order, unless that only lost a race."""
        return {
            streak.order.token_id: streak.cause
            for streak in self._streaks.values()
            if streak.order.role.urgency == STOP and streak.refusals
        }

    def refused_sell(self, token_id: str, times: int) -> Order | None:
        """The token's last sell that was turned down, if its slot has been refused at least so many times in a row."""
        slot = self._sell_slots.get(token_id)
        streak = self._streaks.get(slot) if slot else None
        return streak.order if streak and streak.refusals >= times else None

    def forget_old(self, now: float) -> None:
        streaks = self._streaks.items()
        self._streaks = {
            slot: streak for slot, streak in streaks if now - streak.at < streak.pause + FORGET_AFTER_SECONDS
        }
        if self._sell_slots:
            self._sell_slots = {token_id: slot for token_id, slot in self._sell_slots.items() if slot in self._streaks}

    def forget_due(self, ticked_at: float) -> float:
        ends = (streak.at + (streak.pause + FORGET_AFTER_SECONDS) for streak in self._streaks.values())
        return min(ends, default=math.inf)


def _pause(order: Order, cause: Rejection, same_cause: int) -> float:
    """The seconds to wait before an order that has no better chance than this one."""
    if cause is Rejection.TOO_SMALL:
        return TOO_SMALL_PAUSE_SECONDS
    stop = order.role.urgency == STOP
    if cause is Rejection.UNAVAILABLE or (stop and cause is Rejection.LOST_RACE):
        return FIRST_PAUSE_SECONDS
    longest = LONGEST_STOP_PAUSE_SECONDS if stop else LONGEST_PAUSE_SECONDS
    return backoff_seconds(FIRST_PAUSE_SECONDS, longest, same_cause)


def _pause_for(signal: Signal, streak: _Streak) -> float:
    """The seconds that this signal must wait: none, if it differs from the last order in what made that fail."""
    last = streak.order
    if streak.cause is Rejection.LOST_RACE and _suits_its_quote(signal):
        same_try = (signal.price, signal.revision) == (last.price, last.revision)  # each new quote is a revision
        return FIRST_PAUSE_SECONDS if same_try else 0
    if streak.cause is Rejection.TOO_SMALL:
        may_pass = signal.shares > last.shares or (last.order_type.rests and not signal.order_type.rests)
        return 0 if may_pass else streak.pause
    return streak.pause


def _suits_its_quote(signal: Signal) -> bool:
    """Whether the signal would go through at the quote that its strategy saw. If not, it would fail without a race."""
    if signal.side is Side.BUY:
        crosses = signal.seen_ask is not None and signal.price >= signal.seen_ask
    else:
        crosses = signal.seen_bid is not None and signal.price <= signal.seen_bid
    if signal.post_only:
        return not crosses
    return crosses or signal.order_type.rests
