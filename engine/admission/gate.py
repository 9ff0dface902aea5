"""The halts. Each is set and lifted by itself, and each outlives a restart."""

from collections.abc import Iterable

from engine.journal import Journal
from engine.orders.order import Side
from engine.orders.refusals import Reason, Refusal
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
        self._journal = journal

    def set(self, kind: HaltKind, cause: str, now: float) -> bool:
        if kind in self.halts:
            return False
        self.halts[kind] = Halt(kind, True, cause, now)
        self._journal.publish(self.halts[kind])
        return True

    def lift(self, kind: HaltKind, cause: str, now: float) -> bool:
        if not self.halts.pop(kind, None):
            return False
        self._journal.publish(Halt(kind, False, cause, now))
        return True

    def check(self, side: Side) -> Refusal | None:
        if self.stopping:
            return Refusal(Reason.STOPPING, "the engine is stopping")
        for kind, halt in self.halts.items():
            if side in BLOCKS[kind]:
                return Refusal(Reason.HALTED, f"{kind} is set ({halt.cause})")
        return None
