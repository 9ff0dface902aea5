"""Decides whether orders of a side may be placed at all. It is asked at admission, and again as an order leaves.

Halts are independent of each other, and outlive a restart. One halt can be in force for several causes at once, and it
is lifted when the last of them is.
"""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pm_engine.engine.journal import Journal
from pm_engine.engine.records.halts import Cause, Halt, HaltCause, HaltKind, Pauses
from pm_engine.engine.records.orders import OrderSpec, Side
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.records.reports import Restricted
from pm_engine.engine.risk.pauses import PausedStrategies

BLOCKS = {  # the sides that each halt bars
    HaltKind.LIFECYCLE: {Side.BUY, Side.SELL},
    HaltKind.KILL_SWITCH: {Side.BUY},
    HaltKind.DRAIN: {Side.BUY},
    HaltKind.EXCHANGE_ACCESS: {Side.BUY},
}


class OrderKind(NamedTuple):
    """All that the gate asks of an order."""

    side: Side
    post_only: bool
    strategy: str = ""


TAKING_SELL = OrderKind(Side.SELL, post_only=False)
ENTRY = OrderKind(Side.BUY, post_only=True)  # one that takes no liquidity, as a split does not


class OrderGate:
    def __init__(self, journal: Journal, halts: Iterable[Halt], causes: Iterable[HaltCause], pauses: Pauses) -> None:
        self.halts = {halt.kind: halt for halt in halts}
        self.pauses = PausedStrategies(journal, pauses)
        self.stopping = False
        self.account_known_until = math.inf  # live, each reconciliation extends this and a lost feed ends it
        self.history_unread = False  # a new store has yet to learn whether another has traded the wallet
        self.loss_pause: str | None = None  # the loss that has passed a limit, but not for long enough to set a halt
        self._journal = journal
        self._restriction: tuple[Restricted, float] | None = None  # with the time at which it ends
        self._causes: dict[HaltKind, dict[Cause, str]] = {kind: {} for kind in HaltKind}  # each with its text
        for each in causes:
            self._causes[each.kind][each.cause] = each.text

    def causes(self, kind: HaltKind) -> list[Cause]:
        """The causes for which this halt is in force, oldest first."""
        return list(self._causes[kind])

    def causes_to_lift(self, kind: HaltKind) -> list[Cause]:
        """The causes that the operator ends by lifting this halt.

        If the operator is one of them, only that one ends: a routine drain and resume must not forgive a limit.
        """
        causes = self.causes(kind)
        return [Cause.OPERATOR] if Cause.OPERATOR in causes else causes

    def set(self, kind: HaltKind, cause: Cause, text: str, now: float) -> bool:
        """Set a halt for a cause. Returns False if it was in force for that cause already."""
        if cause in self._causes[kind]:
            return False
        self._causes[kind][cause] = text
        self._journal.save(HaltCause(kind, cause, True, text, now))
        self._publish_in_force(kind, now)
        return True

    def lift(self, kind: HaltKind, causes: Collection[Cause], text: str, now: float) -> None:
        """End these causes, which must be in force. `text` says why."""
        for cause in causes:
            del self._causes[kind][cause]
            self._journal.save(HaltCause(kind, cause, False, text, now))
        if self._causes[kind]:
            self._publish_in_force(kind, now)
        elif self.halts.pop(kind, None):
            self._journal.publish(Halt(kind, False, text, now))

    def restrict(self, restriction: Restricted, now: float) -> None:
        self._restriction = restriction, now + restriction.seconds

    def latest_restriction(self, since: float) -> Restricted | None:
        """The venue's latest restriction, unless it had ended by that time."""
        return self._restriction[0] if self._restriction and self._restriction[1] > since else None

    def check_halts(self, side: Side) -> Refusal | None:
        """Whether a shutdown or a halt bars this side. It is all that a merge, convert or redemption must pass."""
        if self.stopping:
            return Refusal(Reason.STOPPING, "the engine is stopping")
        for kind, halt in self.halts.items():
            if side in BLOCKS[kind]:
                return Refusal(Reason.HALTED, f"{kind} is set ({halt.cause})")
        return None

    def check(self, order_spec: OrderSpec | OrderKind, now: float) -> Refusal | None:
        if refusal := self.check_halts(order_spec.side):
            return refusal
        if order_spec.strategy in self.pauses.by_name and order_spec.side is Side.BUY:
            return self.pauses.refusal(order_spec.strategy)
        if order_spec.side is Side.BUY and self.loss_pause:
            return Refusal(Reason.LOSS_PAUSE, f"at the quotes of the moment, {self.loss_pause}")
        if self._restriction:
            restriction, until = self._restriction
            if now < until and not (restriction.allows == "post_only" and order_spec.post_only):
                return Refusal(Reason.VENUE_RESTRICTED, restriction.detail)
        if order_spec.side is Side.BUY and now > self.account_known_until:
            return Refusal(Reason.ACCOUNT_UNKNOWN, "our orders and fills must first be read from the venue")
        if order_spec.side is Side.BUY and self.history_unread:
            return Refusal(Reason.ACCOUNT_UNKNOWN, "a new store must first read the wallet's earlier trades")
        return None

    def _publish_in_force(self, kind: HaltKind, now: float) -> None:
        self.halts[kind] = Halt(kind, True, "; and ".join(self._causes[kind].values()), now)
        self._journal.publish(self.halts[kind])
