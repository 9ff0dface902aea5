"""Decides which signals become orders.

Signals are taken one at a time: stops, then other exits, then entries, and within those by the strategies' priority.
Each admitted order reserves its cash or shares before the next is looked at, so two can never spend the same money.
The legs of a batch are admitted together or not at all. Of several signals for one slot, only the latest counts.

A quote or a replacement first waits for its turn (see `RequoteQueue`), and a signal that needs an order cancelled is
held (see `HeldSignals`). Then each must pass, in this order:

1. The gate: halts, pauses, shutdown and the venue's restrictions.
2. Its slot: no other strategy is in the outcome, and no open order has the slot.
3. The back-off after the venue's last rejection in that slot.
4. For a buy: warm-up, the health of the shards and the store, bans, approvals, holdings, the risk limits and the
   position cap. For a sell: only that the shares are settled, not on offer already, and in the wallet.
"""

from collections.abc import Callable, Sequence

import attrs

from pm_engine.engine.amounts import CENT, floor_to, plain, worth
from pm_engine.engine.execution.backoff import Backoff
from pm_engine.engine.execution.funnels import Funnels
from pm_engine.engine.execution.held_signals import HeldSignals
from pm_engine.engine.journal import Journal
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio.holdings import PositionReconciler
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import STOP, Lineage, Order, Side, Signal
from pm_engine.engine.records.quotes import NOT_WANTED
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.records.risk import Limits
from pm_engine.engine.records.stops import STOP_HOOK
from pm_engine.engine.records.terms import least_shares
from pm_engine.engine.risk.approvals import ShareApprovals
from pm_engine.engine.risk.entry_bans import EntryBans
from pm_engine.engine.risk.gate import OrderGate
from pm_engine.engine.risk.limits import check_limits
from pm_engine.engine.risk.pairing import only_pairs
from pm_engine.engine.risk.position_cap import PositionCap
from pm_engine.engine.risk.warmup import WarmUp
from pm_engine.engine.util.structs import replace
from pm_engine.engine.util.throttle import Throttle

RECORD_REFUSALS_EVERY_SECONDS = 60  # for each outcome and reason; the funnel counts them all
REPLACED = "it is being replaced"
SUPERSEDED = Refusal(Reason.SUPERSEDED, "a later intent took its place; give each its own tag to keep both")


@attrs.define(kw_only=True)
class Admission:
    journal: Journal
    ledger: Ledger
    universe: Universe
    gate: OrderGate
    warmup: WarmUp
    holdings: PositionReconciler
    approvals: ShareApprovals
    bans: EntryBans
    held: HeldSignals
    limits: Limits
    priorities: dict[str, int]  # of strategies; lower goes first
    place: Callable[[Sequence[Signal], float], Refusal | None]  # signs the legs, and puts them in the ledger
    cancel: Callable[[Order, str, float], None]
    cap: PositionCap | None = None
    blind: bool = False  # some positions have no prices, so a loss could pass `max_loss` unseen
    backoff: Backoff = attrs.Factory(Backoff)
    funnels: Funnels = attrs.Factory(Funnels)
    _recorded: Throttle = attrs.Factory(lambda: Throttle(RECORD_REFUSALS_EVERY_SECONDS))

    def decide(self, signals: Sequence[Signal], now: float) -> list[Signal]:
        """Place the signals that pass, hold those that must wait, and return the others with their refusals."""
        for signal in signals:
            self.funnels.counts[signal.strategy]["intents"] += 1
        # A new replacement or stop supersedes the signal that is held for its slot.
        wanted = {new.slot for new in signals if not new.refusal and (new.takes_turns or new.role.urgency == STOP)}
        candidates = [*self.held.release(wanted, now), *signals]
        if not candidates and not self.held.blocked:
            return []
        latest = {signal.slot: signal for signal in candidates if not signal.refusal}
        new_ids = {signal.signal_id for signal in signals}
        refused = []
        for legs in self._batches_in_order(candidates):
            legs = [leg if leg.refusal or leg is latest[leg.slot] else leg.refused(SUPERSEDED) for leg in legs]
            refused += self._decide(legs, now, is_new=legs[0].signal_id in new_ids)
        for signal in candidates:
            self.held.end_turn_unless_held(signal.slot)
        for signal in self.held.blocked:
            if signal.role.urgency == STOP:  # an order that came after it may be in its way too
                self._cancel_blockers(signal, now)
        return [self.note_refusal(signal, now) for signal in refused]

    def serve_requotes(self, now: float) -> list[Signal]:
        """Pull the dangerous orders, and decide on the signals whose turn has come. Returns those that are refused."""
        requotes = self.held.requotes
        for order in requotes.take_dangerous():
            self.cancel(order, REPLACED, now)
        refused = []
        for signal in requotes.take_turns(now):
            refused += self._decide([signal], now, is_new=True)
            self.held.end_turn_unless_held(signal.slot)
        return [self.note_refusal(signal, now) for signal in refused]

    def refuse_waiting(self, signal: Signal, refusal: Refusal, now: float) -> Signal:
        """Refuse a signal that is held or waits for its turn."""
        self.held.drop(signal.signal_id)
        self._pull_if_quote(signal, now)
        return self.note_refusal(signal.refused(refusal), now)

    def note_refusal(self, signal: Signal, now: float) -> Signal:
        """Count a refusal, and store it unless a like one was stored lately."""
        assert signal.refusal
        self.funnels.refused(signal.strategy, signal.refusal, signal.detail)
        if signal.overtaken:  # routine for a maker, so it is only counted
            return signal
        if self._recorded.allows((signal.strategy, signal.token_id, signal.side, signal.refusal), now):
            self.journal.publish(signal)
        return signal

    def _batches_in_order(self, signals: Sequence[Signal]) -> list[list[Signal]]:
        """The legs of each batch, most urgent batch first. A signal without a batch is a single leg."""
        if len(signals) == 1:
            return [[*signals]]
        batches: dict[str, list[Signal]] = {}
        for signal in signals:
            batches.setdefault(signal.batch or signal.signal_id, []).append(signal)
        return sorted(batches.values(), key=lambda legs: min(self._rank(leg) for leg in legs))

    def _rank(self, signal: Signal) -> tuple[int, int, str, str]:
        return signal.role.urgency, self.priorities[signal.strategy], signal.event_id, signal.token_id

    def _decide(self, legs: list[Signal], now: float, *, is_new: bool) -> list[Signal]:
        """Hold, place or refuse one batch. Returns the refused legs. `is_new` is False if it has been resized."""
        first = legs[0]
        if not first.refusal and not self.gate.check(first, now):  # no order is cancelled for a signal that cannot go
            if first.takes_turns and self.held.requotes.turn_at(first.slot) is None:
                earlier = self.held.requotes.join(first, now)
                return [earlier.refused(SUPERSEDED)] if earlier else []
            if self._cancel_blockers(first, now):
                self.held.hold(first)
                return []
            if is_new and (first.replaces or first.is_quote):  # what it replaces has ended, perhaps with a fill
                first = self.held.resized(first, now)
            if first.side is Side.SELL and not (first.batch or first.refusal):
                first = self._cut_to_fit(first)
            legs = [first, *legs[1:]]
        elif not first.refusal and first.takes_turns:
            self._pull_if_quote(first, now)
            if earlier := self.held.requotes.drop_earlier(first):
                return [earlier.refused(SUPERSEDED), *self._place_all_or_none(legs, now)]
        return self._place_all_or_none(legs, now)

    def _pull_if_quote(self, signal: Signal, now: float) -> None:
        """Cancel the order in a quote's slot. It is no longer wanted, though its replacement cannot go up."""
        if signal.is_quote:
            for order in self.ledger.orders_on(signal.token_id):
                if order.slot == signal.slot:
                    self.cancel(order, NOT_WANTED, now)

    def _place_all_or_none(self, legs: list[Signal], now: float) -> list[Signal]:
        """Check each leg beside those before it, and place them if all pass. Otherwise returns them all, refused."""
        for index, leg in enumerate(legs):
            if not leg.refusal and (refusal := self.check(leg, legs[:index], now)):
                legs[index] = leg.refused(refusal)
        if culprit := next((leg for leg in legs if leg.refusal), None):
            blame = Refusal(Reason.OTHER_LEG, f"{culprit.label} was refused: {culprit.refusal}")
            return [leg if leg.refusal else leg.refused(blame) for leg in legs]
        if refusal := self.place(legs, now):
            return [leg.refused(refusal) for leg in legs]
        self.funnels.counts[legs[0].strategy]["admitted"] += len(legs)
        return []

    def _cancel_blockers(self, signal: Signal, now: float) -> bool:
        """Cancel the orders that must end before the signal can be placed. Returns whether there are any."""
        blockers = self.held.blockers(signal)
        for order in blockers:
            if signal.replaces or signal.is_quote:
                reason = REPLACED
            elif order.token_id == signal.token_id:
                reason = "a stop needs its shares"
            else:
                reason = "a stop would meet it"
            self.cancel(order, reason, now)
        return bool(blockers)

    def _cut_to_fit(self, sell: Signal) -> Signal:
        """Shrink a sell to the shares that can be sold now, so that a few which cannot do not block the rest.

        If too few would be left for the venue to take, the sell is returned unchanged.
        """
        shares = min(sell.shares, self.backoff.share_cap(sell) or sell.shares)
        if sell.hook == STOP_HOOK:
            shares = min(shares, self.holdings.surely_ours(sell.token_id) - self.ledger.reserved_shares(sell.token_id))
        shares = floor_to(shares, CENT)
        market = self.held.universe.market(sell.event_id, sell.market_id)
        if shares == sell.shares or shares < least_shares(market, sell.order_type):
            return sell
        return replace(sell, shares=shares, cash=worth(shares, sell.price))

    def check(self, signal: Signal, alongside: Sequence[Signal], now: float) -> Refusal | None:
        check_side = self.check_entry if signal.side is Side.BUY else self._check_exit
        return (
            self.gate.check(signal, now)
            or self._check_slot(signal)
            or self.backoff.check(signal, now)
            or check_side(signal, alongside, now)
        )

    def check_owner(self, token_id: str, strategy: str) -> Refusal | None:
        """Allow one strategy to an outcome, or two could sell each other's shares."""
        for stake in self._stakes_in(token_id):
            if stake.strategy != strategy:
                return Refusal(Reason.OTHER_OWNER, f"{stake.strategy} is already in this outcome")
        return None

    def owner_of(self, token_id: str) -> str | None:
        return next((stake.strategy for stake in self._stakes_in(token_id)), None)

    def _stakes_in(self, token_id: str) -> list[Lineage]:
        position = self.ledger.positions.get(token_id)
        stakes: list[Lineage] = [position] if position and not position.dust else []
        stakes += self.ledger.orders_on(token_id)
        stakes += self.ledger.operations_on(token_id)
        stakes += (fill for fill in self.ledger.unconfirmed.values() if fill.token_id == token_id)
        return stakes

    def _check_slot(self, signal: Signal) -> Refusal | None:
        """Allow one strategy to an outcome, and one open order to a slot."""
        if refusal := self.check_owner(signal.token_id, signal.strategy):
            return refusal
        for order in self.ledger.orders_on(signal.token_id):
            if order.slot == signal.slot:
                return Refusal(Reason.DUPLICATE, f"{order.describe()} is still open in the same role")
            if order.state is State.AMBIGUOUS_SUBMIT and order.side is Side.BUY and signal.side is Side.BUY:
                return Refusal(Reason.DUPLICATE, f"{order.describe()} may have filled, and is being checked")
        return None

    def check_readiness(self, now: float) -> Refusal | None:
        """Whether the engine is in a state to take on risk."""
        if not self.warmup.ready:
            return Refusal(Reason.WARMING_UP, "waiting for listings and books")
        if self.blind:
            return Refusal(Reason.SHARD_DOWN, "a shard with money in its events is not running")
        if self.journal.backlogged(now):
            return Refusal(Reason.STORE_BACKLOG, "the disk is not keeping up")
        return None

    def check_entry(
        self, buy: Signal, alongside: Sequence[Signal], now: float, *, may_pair: bool = True
    ) -> Refusal | None:
        """With `may_pair`, a buy that only pairs shares which are held passes `max_market`."""
        if refusal := self.check_readiness(now):
            return refusal
        pairs = may_pair and only_pairs(buy, alongside, self.universe.market(buy.event_id, buy.market_id), self.ledger)
        return (
            self.bans.check(buy)
            or self.approvals.check(buy, now)
            or self.holdings.check(buy.token_id, Side.BUY, 0, now)
            or check_limits(self.limits, buy, alongside, self.ledger, pairs=pairs)
            or (self.cap.check(buy, alongside) if self.cap else None)
        )

    def _check_exit(self, sell: Signal, alongside: Sequence[Signal], now: float) -> Refusal | None:
        in_batch = sum(leg.shares for leg in alongside if leg.side is Side.SELL and leg.token_id == sell.token_id)
        return self.check_shares(sell.token_id, sell.shares, in_batch, now)

    def check_shares(self, token_id: str, shares: int, in_batch: int, now: float) -> Refusal | None:
        """Whether so many shares are settled, free and in the wallet, beside those that earlier legs will hold."""
        position = self.ledger.positions.get(token_id)
        sellable = position.sellable if position else 0
        offered = self.ledger.reserved_shares(token_id) + in_batch
        if shares > sellable - offered:
            holders = "open sells and operations" if self.ledger.in_operations(token_id) else "open sells"
            detail = f"{plain(sellable)} are settled, and {holders} hold {plain(offered)} of them"
            return Refusal(Reason.NOT_ENOUGH_SHARES, detail)
        return self.holdings.check(token_id, Side.SELL, shares + offered, now)
