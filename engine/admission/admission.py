"""Checks signals one at a time, in a total order, and reserves for each before looking at the next."""

from collections import Counter
from collections.abc import Callable, Iterable

import attrs

from engine.admission.backoff import Backoff
from engine.admission.gate import Gate
from engine.admission.limits import Limits
from engine.admission.warmup import WarmUp
from engine.amounts import plain
from engine.journal import Journal
from engine.ledger.holdings import Holdings
from engine.ledger.ledger import Ledger
from engine.orders.order import Side, Signal, Slot
from engine.orders.refusals import Reason, Refusal
from engine.throttle import Throttle

RECORD_REFUSALS_EVERY = 60  # seconds, for each outcome and reason; the funnel counts them all


@attrs.define(kw_only=True)
class Admission:
    journal: Journal
    ledger: Ledger
    gate: Gate
    warmup: WarmUp
    holdings: Holdings
    limits: Limits
    priorities: dict[str, int]  # of strategies; lower goes first
    place: Callable[[Signal, float], Refusal | None]
    backoff: Backoff = attrs.Factory(Backoff)
    funnel: Counter[str] = attrs.Factory(Counter)
    _recorded: Throttle = attrs.Factory(lambda: Throttle(RECORD_REFUSALS_EVERY))

    def decide(self, signals: Iterable[Signal], now: float) -> list[Signal]:
        """Place the signals that pass, and return the others, each with its refusal."""
        waiting = sorted(signals, key=lambda s: (s.role.urgency, self.priorities[s.strategy], s.event_id, s.token_id))
        freshest = {signal.slot: signal for signal in waiting if not signal.refusal}
        refused = []
        for signal in waiting:
            if not signal.refusal and (refusal := self._check(signal, freshest, now) or self.place(signal, now)):
                signal = attrs.evolve(signal, refusal=refusal.reason, detail=refusal.detail)
            self.funnel["intents"] += 1
            self.funnel[signal.refusal or "admitted"] += 1
            if not signal.refusal:
                continue
            refused.append(signal)
            if self._recorded.allows((signal.strategy, signal.token_id, signal.side, signal.refusal), now):
                self.journal.publish(signal)
        return refused

    def _check(self, signal: Signal, freshest: dict[Slot, Signal], now: float) -> Refusal | None:
        if signal is not freshest[signal.slot]:
            return Refusal(Reason.SUPERSEDED, "a later intent took its place; give each its own tag to keep both")
        for order in self.ledger.orders_on(signal.token_id):
            if order.slot == signal.slot:
                return Refusal(Reason.DUPLICATE, f"{order.describe()} is still open in the same role")
        return (
            self.gate.check(signal, now)
            or self._check_owner(signal)
            or self.backoff.check(signal, now)
            or (self._check_entry(signal, now) if signal.side is Side.BUY else self._check_exit(signal, now))
        )

    def _check_owner(self, signal: Signal) -> Refusal | None:
        """Shares belong to the wallet, so two strategies in one outcome could sell each other's."""
        held = self.ledger.positions.get(signal.token_id)
        for stake in (held if held and not held.dust else None, *self.ledger.orders_on(signal.token_id)):
            if stake and stake.strategy != signal.strategy:
                return Refusal(Reason.OTHER_OWNER, f"{stake.strategy} is already in this outcome")
        return None

    def _check_entry(self, buy: Signal, now: float) -> Refusal | None:
        if not self.warmup.ready:
            return Refusal(Reason.WARMING_UP, "waiting for listings and books")
        if self.journal.backlogged(now):
            return Refusal(Reason.STORE_BACKLOG, "the disk is not keeping up")
        return self.holdings.check(buy, 0, now) or self.limits.check(buy, self.ledger)

    def _check_exit(self, sell: Signal, now: float) -> Refusal | None:
        position = self.ledger.positions.get(sell.token_id)
        sellable = position.sellable if position else 0
        offered = sum(o.remaining for o in self.ledger.orders_on(sell.token_id) if o.side is Side.SELL)
        if sell.shares > sellable - offered:
            detail = f"{plain(sellable)} are settled, and open sells hold {plain(offered)} of them"
            return Refusal(Reason.NOT_ENOUGH_SHARES, detail)
        return self.holdings.check(sell, offered, now)
