"""Whether an order may leave at all. Halts are set and lifted one by one, and outlive a restart."""

import math
from collections.abc import Iterable

from engine.journal import Journal
from engine.orders.order import Side, Ticket
from engine.orders.refusals import Reason, Refusal
from engine.orders.reports import Restricted
from engine.records import Halt, HaltKind

BLOCKS = {
    HaltKind.LIFECYCLE: {Side.BUY, Side.SELL},
    HaltKind.KILL_SWITCH: {Side.BUY},
    HaltKind.DRAIN: {Side.BUY},
    HaltKind.EXCHANGE_ACCESS: {Side.BUY},
}


class Gate:
    def __init__(self, journal: Journal, halts: Iterable[Halt]) -> None:
        self.halts = {halt.kind: halt for halt in halts}
        self.stopping = False
        self.account_known_until = math.inf  # in live trading, each sweep extends this and a lost feed ends it
        self._journal = journal
        self._restriction: tuple[Restricted, float] | None = None

    def set(self, kind: HaltKind, cause: str, now: float) -> None:
        if kind not in self.halts:
            self.halts[kind] = Halt(kind, True, cause, now)
            self._journal.publish(self.halts[kind])

    def lift(self, kind: HaltKind, cause: str, now: float) -> bool:
        if not self.halts.pop(kind, None):
            return False
        self._journal.publish(Halt(kind, False, cause, now))
        return True

    def restrict(self, restriction: Restricted, now: float) -> None:
        self._restriction = restriction, now + restriction.seconds

    def check(self, ticket: Ticket, now: float) -> Refusal | None:
        if self.stopping:
            return Refusal(Reason.STOPPING, "the engine is stopping")
        for kind, halt in self.halts.items():
            if ticket.side in BLOCKS[kind]:
                return Refusal(Reason.HALTED, f"{kind} is set ({halt.cause})")
        if self._restriction:
            restriction, until = self._restriction
            if now < until and not (restriction.allows == "post_only" and ticket.post_only):
                return Refusal(Reason.VENUE_RESTRICTED, restriction.detail)
        if ticket.side is Side.BUY and now > self.account_known_until:
            return Refusal(Reason.ACCOUNT_UNKNOWN, "our orders and fills must first be read from the venue")
        return None
