"""Joins admission, the ledger, the tracker and the queue to the venue, and applies the halts to them.

A wallet has one `OrderManager`, however many shards there are, so one place sees all of its money.
"""

from collections.abc import Callable, Iterable, Sequence

from pm_engine.engine.amounts import MICRO, dollars
from pm_engine.engine.effects import VenueRequest
from pm_engine.engine.execution.admission import Admission
from pm_engine.engine.execution.held_signals import HeldSignals
from pm_engine.engine.execution.leftovers import LeftoverLog
from pm_engine.engine.execution.order_queue import OrderQueue
from pm_engine.engine.execution.quote_watch import QuoteWatch
from pm_engine.engine.execution.reconciler import OrderReconciler
from pm_engine.engine.execution.requote_queue import RequoteQueue
from pm_engine.engine.execution.tracker import OrderTracker
from pm_engine.engine.execution.unseen_fills import UnseenFills
from pm_engine.engine.journal import Journal
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio.backlog import WorkBudget
from pm_engine.engine.portfolio.holdings import PositionReconciler
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.ports import Signer
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.halts import Cause, HaltKind
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import OPERATOR, Order, OrderSpec, Side, Signal
from pm_engine.engine.records.rates import TIERS, RateTier
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.records.reports import (
    Denied,
    OrderMoved,
    OrderReport,
    OrderTraded,
    RateLeft,
    RateLimited,
    Redeemed,
    Rejection,
    Report,
    Restricted,
    TierNamed,
    VenueNotice,
)
from pm_engine.engine.records.risk import Limits
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.risk.access import Access
from pm_engine.engine.risk.approvals import ShareApprovals
from pm_engine.engine.risk.entry_bans import EntryBans
from pm_engine.engine.risk.gate import OrderGate
from pm_engine.engine.risk.losses import LossMonitor
from pm_engine.engine.risk.marks import BookSource, Marks
from pm_engine.engine.risk.other_store import OtherStoreWatch
from pm_engine.engine.risk.own_bids import WithoutOwnBids
from pm_engine.engine.risk.pairing import other_token, unpaired_buys, unpaired_exposure
from pm_engine.engine.risk.position_cap import PositionCap
from pm_engine.engine.risk.warmup import WarmUp
from pm_engine.engine.util.structs import replace
from pm_engine.engine.util.timed import TimedPart, TimedParts, after_changes, each_tick_while

MAX_WAIT_TO_SEND_SECONDS = 5  # after that, an order's price may no longer be what its strategy wants
REPEAT_WITHIN_SECONDS = 1  # an unknown sell is sent again only this soon after it became unknown
MAX_REPEAT_AGE_SECONDS = 20  # and only this soon after it was made
TRIES_BEFORE_ALERT = 5  # of an exit that the venue keeps turning down
STUCK_CANCEL_SECONDS = 60


class OrderManager:
    def __init__(
        self,
        journal: Journal,
        universe: Universe,
        recovered: Recovered,
        *,
        books: BookSource,
        live: bool,
        work: WorkBudget,
        limits: Limits,
        strategies: Sequence[str],
        signer: Signer,
        tier: RateTier,
        now: float,
    ) -> None:
        self._journal = journal
        self._universe = universe
        self._signer = signer
        self._live = live
        ledger = Ledger(journal, recovered, now)
        self.ledger = ledger
        self.gate = OrderGate(journal, recovered.halts, recovered.halt_causes, recovered.pauses)
        self.other_store = OtherStoreWatch(journal, self.gate, recovered.other_store, self.halt)
        if live:
            books = WithoutOwnBids(books, ledger, universe)
        marks = Marks(universe, books, recovered.sound_marks)
        self.losses = LossMonitor(journal, ledger, universe, marks, recovered.risk, now)
        self.warmup = WarmUp(journal, now)
        self.order_queue = OrderQueue(tier, now)
        self.requotes = RequoteQueue(journal, ledger, universe, self.order_queue)
        held = HeldSignals(ledger, universe, self.requotes, UnseenFills(ledger))
        self.quote_watch = QuoteWatch(journal, ledger, held, self.order_queue)
        self.refused: list[Signal] = []  # while they waited; their strategies have yet to be told
        self.holdings = PositionReconciler(journal, ledger, recovered.outside)
        self.tracker = OrderTracker(journal, ledger, universe, self._order_changed)
        self.admission = Admission(
            journal=journal,
            ledger=ledger,
            universe=universe,
            gate=self.gate,
            warmup=self.warmup,
            holdings=self.holdings,
            approvals=ShareApprovals(journal, universe),
            held=held,
            bans=EntryBans(journal, recovered.entry_bans),
            limits=limits,
            priorities={name: rank for rank, name in enumerate([*strategies, OPERATOR])},
            place=self._place,
            cancel=self.cancel,
        )
        # By order, when it last left. For one from before the start, the latest time at which it could have.
        self._sent_at = {
            order.id: min(order.created_at + MAX_WAIT_TO_SEND_SECONDS, now) for order in ledger.open_orders.values()
        }
        self.reconciler = OrderReconciler(
            journal=journal,
            ledger=ledger,
            tracker=self.tracker,
            holdings=self.holdings,
            order_queue=self.order_queue,
            sent_at=self._sent_at,
            work=work,
        )
        self.listing_in_doubt = False  # an order was turned down, so a market may have closed
        self._leftovers = LeftoverLog(journal, ledger)
        self.on_redeemed: Callable[[str, str, float], None] = lambda *_: None
        self._cancelling_since: dict[str, float] = {}
        self.access = Access(self.gate)
        self.timed = self._timed_parts()  # its part of each tick
        for order in list(ledger.open_orders.values()):
            # A send is never replayed: whether a stored order left in the last run is for the venue to say.
            ledger.move(order, "no_reply", "the engine stopped before the venue answered", now)

    def report(self, reports: Iterable[Report], now: float) -> None:
        """Take in what the venue says, and then check the limits that a fill may have reached."""
        traded = False
        realized_before = self.ledger.account.realized
        for report in reports:
            match report:
                case Restricted(allows, seconds):
                    self.gate.restrict(report, now)
                    if allows == "nothing":
                        self.order_queue.budgets["cancels"].hold(now + seconds)
                case RateLimited() | RateLeft():
                    self.order_queue.slow_down(report, now)
                case TierNamed(name):
                    if name != self.order_queue.tier.name and name in TIERS:
                        self.order_queue.set_tier(TIERS[name], now)
                case Denied():
                    self.access.denied(report, now)
                    self._cancel_halted_buys(now)
                case Redeemed(market_id, transaction):
                    self.on_redeemed(market_id, transaction, now)
                case VenueNotice(code, text):
                    self._journal.alert(Alert(code, text, now, subject=text[:40]))
                case _:
                    self.tracker.apply(report, now)
                    traded = traded or isinstance(report, OrderTraded)
        if traded:
            self._check_position_limit(now)
        if self.ledger.account.realized < realized_before:
            self.check_losses(now)

    def read_succeeded(self, began: float, now: float) -> None:
        """Lift `ExchangeAccess` if it is time to. Called after each whole, authenticated reading of our orders."""
        causes = [cause for cause in self.gate.causes(HaltKind.EXCHANGE_ACCESS) if cause is not Cause.OPERATOR]
        if causes and self.access.is_back(began):
            self._lift(HaltKind.EXCHANGE_ACCESS, causes, "the venue no longer seems to turn us away", now)

    def cancel(self, order: Order, reason: str, now: float) -> None:
        """Cancel an order: at once if it has not left, and otherwise at the venue.

        The cancel waits for no commit: it can only lower risk, and a restart finds out how it went.
        """
        for leg in self.order_queue.dequeue(order):
            self.ledger.move(replace(leg, cancel_reason=reason), "cancelled", reason, now)
        if (current := self.ledger.open_orders.get(order.id)) and not current.cancel_reason:
            self.order_queue.retry_cancel(self.ledger.put(replace(current, cancel_reason=reason), now), now)
        self.requotes.note_change(order.market_id)

    def cancel_signal(self, signal_id: str, reason: str, now: float) -> Signal | None:
        """Cancel what a signal became. If it is still waiting its turn, it comes back refused."""
        if order := self.ledger.order_of_signal(signal_id):
            self.cancel(order, reason, now)
        elif signal := self.admission.held.drop(signal_id):
            return self.admission.note_refusal(signal.refused(Refusal(Reason.WITHDRAWN, reason)), now)
        return None

    def cancel_where(self, applies: Callable[[OrderSpec], bool], reason: str, now: float) -> None:
        """Cancel the open orders to which this applies, and refuse the signals that wait."""
        for order in list(filter(applies, self.ledger.open_orders.values())):
            self.cancel(order, reason, now)
        for signal in filter(applies, self.admission.held.signals):
            self.refused.append(self.admission.refuse_waiting(signal, Refusal(Reason.WITHDRAWN, reason), now))

    def hurry_cancels_for(self, stop: Signal) -> None:
        """Give priority to the cancels of orders that hold the stop's shares, and of our bids that it would meet."""
        in_the_way = []
        for order in self.ledger.orders_on(stop.token_id):
            if order.side is Side.SELL or order.price >= stop.price:
                in_the_way.append(order)
        other = other_token(self._universe.market(stop.event_id, stop.market_id), stop.token_id)
        for order in self.ledger.orders_on(other):  # a sell of the other outcome is a bid for this one
            if order.side is Side.SELL and MICRO - order.price >= stop.price:
                in_the_way.append(order)
        self.order_queue.hurry(in_the_way)

    def limit_positions(self, limit: int) -> None:
        """Let this run open only so many positions, beyond those that are held now."""
        held = {position.id for position in self.ledger.positions.values() if not position.dust}
        self.admission.cap = PositionCap(limit, self.ledger, held)

    def next_request(self, now: float) -> VenueRequest | None:
        return self.order_queue.pop(now, self._may_leave)

    def why_not_send(self, orders: Iterable[Order], since: float, now: float) -> str | None:
        """The last check again, for orders that `next_request` gave out at `since` and that have yet to be written."""
        for order in orders:
            if refusal := self.gate.check(order, now):
                return refusal.detail
        return "it waited too long for a connection" if now - since > MAX_WAIT_TO_SEND_SECONDS else None

    def halt(self, kind: HaltKind, text: str, now: float, cause: Cause = Cause.OPERATOR) -> bool:
        """Set a halt, and cancel the open buys. Returns False if it was in force for that cause already."""
        changed = self.gate.set(kind, cause, text, now)
        self._cancel_halted_buys(now)
        return changed

    def pause(self, strategy: str, text: str, now: float) -> bool:
        """Pause a strategy, and cancel its open buys. Returns False if it was paused already."""
        changed = self.gate.pauses.add(strategy, text, now)
        self._cancel_halted_buys(now)
        return changed

    def lift(self, kind: HaltKind, text: str, now: float) -> bool:
        """Lift a halt at the operator's request. Returns False if it was not in force.

        If the operator is one of its causes, only that one ends: a routine drain and resume must not forgive a limit.
        """
        if not (causes := self.gate.causes(kind)):
            return False
        self._lift(kind, [Cause.OPERATOR] if Cause.OPERATOR in causes else causes, text, now)
        return True

    def lift_cause(self, kind: HaltKind, cause: Cause, text: str, now: float) -> None:
        """End one cause of a halt, if it is in force."""
        if cause in self.gate.causes(kind):
            self._lift(kind, [cause], text, now)

    def check_losses(self, now: float) -> None:
        """Mark the positions anew, and pause buying or set a halt if a loss limit is reached."""
        in_force = [*self.gate.causes(HaltKind.KILL_SWITCH), *self.gate.causes(HaltKind.DRAIN)]
        for cause, text in self.losses.check(self.admission.limits, in_force, now).items():
            self.gate.set(HaltKind.KILL_SWITCH if cause is Cause.MAX_LOSS else HaltKind.DRAIN, cause, text, now)
        self.gate.loss_pause = self.losses.pause
        self._cancel_halted_buys(now)

    def watch_day(self, now: float) -> None:
        """At midnight UTC, and at a start, the daily loss is counted afresh if the day has changed."""
        if self.losses.day_has_ended(now):
            self.lift_cause(HaltKind.DRAIN, Cause.MAX_DAILY_LOSS, "a new day has begun", now)
            self.losses.start_day(now)

    def begin_shutdown(self, now: float, *, keep_exits: bool) -> None:
        """Begin the shutdown: close the gate, and cancel all orders, but for plain sells if `keep_exits`."""
        self.gate.stopping = True
        self._refuse_unfit_requotes(now)
        for order in list(self.ledger.open_orders.values()):
            if order.side is Side.BUY or order.is_quote or not keep_exits:
                self.cancel(order, "the engine is stopping", now)

    def in_flight(self) -> list[Order]:
        """The orders that a shutdown waits for: all but those that rest and are meant to stay."""
        resting = (State.PLACED, State.PARTIAL)
        return [
            order
            for order in self.ledger.open_orders.values()
            if order.cancel_reason or order.ending or order.state not in resting or not order.order_type.rests
        ]

    def exit_turned_down(self, token_id: str) -> Order | None:
        """This token's latest sell, if the venue has turned it down often enough in a row for an alert."""
        return self.admission.backoff.refused_sell(token_id, TRIES_BEFORE_ALERT)

    def _timed_parts(self) -> TimedParts:
        held, backoff = self.admission.held, self.admission.backoff
        while_signals_wait = each_tick_while(lambda: self.requotes.waiting)
        return TimedParts(
            TimedPart(self.watch_day, self.losses.day_due),
            TimedPart(self.check_losses, self.losses.check_due, self.losses.skip_check),
            TimedPart(self._check_position_limit, after_changes),
            TimedPart(self._follow_up_requests, each_tick_while(lambda: self._cancelling_since)),
            TimedPart(self._refuse_unfit_requotes, while_signals_wait),
            TimedPart(held.tick, held.tick_due),
            TimedPart(self.quote_watch.tick, while_signals_wait),
            TimedPart(self.ledger.forget_old, self.ledger.forget_due),
            TimedPart(backoff.forget_old, backoff.forget_due),
        )

    def _follow_up_requests(self, now: float) -> None:
        """Repeat the cancels that have had no effect, and forget when the orders that have ended were sent."""
        for order in self.ledger.open_orders.values():
            self.order_queue.retry_cancel(order, now)
        for order_id in self._sent_at.keys() - self.ledger.open_orders.keys():
            del self._sent_at[order_id]
        self._watch_cancels(now)

    def _place(self, legs: Sequence[Signal], now: float) -> Refusal | None:
        """Sign the legs and put them in the ledger, which reserves for them. They are sent after their commit."""
        try:
            ids = [self._signer.sign(leg, self._universe.market(leg.event_id, leg.market_id)) for leg in legs]
        except (ValueError, OverflowError) as error:
            return Refusal(Reason.CANNOT_SIGN, str(error))
        orders = []
        for leg, order_id in zip(legs, ids, strict=True):
            if event := self._universe.take_unsaved(leg.event_id):
                self._journal.save(event)  # so that a restart can manage the position with Gamma down
            self._journal.publish(leg)
            orders.append(self.ledger.put(Order(**leg.fields_of(OrderSpec), id=order_id, updated_at=now), now))
        self.order_queue.expect(tuple(orders))
        return None

    def _may_leave(self, queued: tuple[Order, ...], now: float) -> bool:
        """The last check before a send: a halt, or a long wait since admission, still keeps the legs from leaving."""
        orders = []
        for leg in queued:
            order = self.ledger.open_orders.get(leg.id)
            if order is None or order.state is not leg.state:  # it has moved on since it was queued
                return False
            orders.append(order)
        first = orders[0]
        if first.cancel_reason:
            return False
        refusals = (self.gate.check(order, now) for order in orders)
        refusal = next((refusal for refusal in refusals if refusal), None)
        if first.state is State.AMBIGUOUS_SUBMIT:  # a repeat; if it stays behind, the order is still unknown
            if (
                refusal
                or now - first.updated_at > REPEAT_WITHIN_SECONDS
                or now - first.created_at > MAX_REPEAT_AGE_SECONDS
            ):
                return False
        elif refusal or now - first.created_at > MAX_WAIT_TO_SEND_SECONDS:
            cause = refusal.detail if refusal else "it waited too long for its turn"
            for order in orders:
                self.ledger.move(order, "cancelled", f"not sent: {cause}", now)
            return False
        self._sent_at |= {order.id: now for order in orders}
        return True

    def _order_changed(self, before: Order, order: Order, report: OrderReport | None, now: float) -> None:
        """React to a change that the tracker has made to an order."""
        if before.state is State.NEW and order.open:  # a cancel may have waited for the submit's outcome
            self.order_queue.retry_cancel(order, now)
        filled = order.filled - before.filled
        if filled > 0:
            if order.side is Side.BUY:
                price = (order.traded - before.traded) * MICRO // filled
                self.losses.marks.bought(order.token_id, price, now)
            else:
                self._check_pairs(order, now)
        if before.open and not order.open and not order.filled:
            self.admission.funnels.counts[order.strategy]["ended_unfilled"] += 1
        if order.filled or (order.state is State.PLACED and order.order_type.rests and not order.ending):
            self.admission.backoff.went_through(order)
            if order.side is Side.BUY and before.state is State.NEW:
                self.access.buy_accepted()
                if self._live:
                    self._journal.clear(AlertCode.NO_FUNDS, AlertCode.ORDERS_REFUSED, AlertCode.APPROVAL_MISSING)
        elif order.state is State.AMBIGUOUS_SUBMIT and before.state is State.NEW and order.side is Side.SELL:
            # An exit cannot wait to be reconciled, so it is sent again. The same signed bytes can be only one order.
            self.order_queue.submit(order)
        elif before.open and order.state in (State.REJECTED, State.CANCELLED) and not order.cancel_reason:
            self._turned_down(order, report, now)

    def _turned_down(self, order: Order, report: OrderReport | None, now: float) -> None:
        """React to an order that the venue rejected or cancelled unfilled, though we had not asked it to."""
        cause = Rejection.OTHER
        balance = None
        if isinstance(report, OrderMoved):
            cause = report.cause
            balance = report.balance
        if order.state is State.CANCELLED and not order.order_type.rests:  # it was taken in, and met nothing
            cause = Rejection.LOST_RACE
        tries = self.admission.backoff.turned_down(order, cause, balance, now)
        self.listing_in_doubt = True
        if cause is Rejection.TOO_SMALL:
            self._leftovers.refused_as_too_small(order, now)
        elif order.side is Side.SELL:
            if cause is Rejection.OTHER and order.state is State.REJECTED:
                self.admission.approvals.in_doubt = True
            if tries >= TRIES_BEFORE_ALERT:
                text = f"An exit from {order.label} keeps being refused by the venue: {order.detail}"
                self._journal.alert(Alert(AlertCode.EXIT_BLOCKED, text, now, subject=order.token_id))

    def _watch_cancels(self, now: float) -> None:
        """Raise an alert if an order has not ended long after its cancel was asked for.

        A FAK or FOK that is still on its way cannot be cancelled, and ends with its answer.
        """
        asked = (order for order in self.ledger.open_orders.values() if order.cancel_reason and not order.ending)
        unended = [order for order in asked if order.order_type.rests or order.state is not State.NEW]
        self._cancelling_since = {order.id: self._cancelling_since.get(order.id, now) for order in unended}
        stuck = [order for order in unended if now - self._cancelling_since[order.id] >= STUCK_CANCEL_SECONDS]
        if stuck:
            which = f"{stuck[0].describe()} {stuck[0].label}"
            if len(stuck) > 1:
                which += f" and {len(stuck) - 1} more"
            text = f"{which} could not be cancelled in {STUCK_CANCEL_SECONDS} s, and may still fill. Trying again."
            self._journal.alert(Alert(AlertCode.CANCEL_STUCK, text, now))

    def _lift(self, kind: HaltKind, causes: Sequence[Cause], text: str, now: float) -> None:
        if kind is HaltKind.EXCHANGE_ACCESS:
            self.access.lifting()
        self.losses.forgive(causes)
        self.gate.lift(kind, causes, text, now)
        if not self.gate.halts:
            self.warmup.arm(now)

    def _cancel_halted_buys(self, now: float) -> None:
        """Cancel the open buys that a halt, a loss pause or a pause bars, as a resting one would go on filling."""
        halts, paused = self.gate.halts, self.gate.pauses.by_name
        if not (halts or self.gate.loss_pause or paused):
            return
        for order in [order for order in self.ledger.open_orders.values() if order.side is Side.BUY]:
            if halts:
                self.cancel(order, f"{next(iter(halts))} is set", now)
            elif self.gate.loss_pause:
                self.cancel(order, "a loss limit is passed", now)
            elif order.strategy in paused:
                self.cancel(order, "its strategy is paused", now)
        self._refuse_unfit_requotes(now)

    def _refuse_unfit_requotes(self, now: float) -> None:
        """Refuse the signals that wait for a turn and may no longer go, so that lifting a halt places none."""
        for signal, _ in self.requotes.waiting:
            if refusal := self.gate.check(signal, now) or self._why_outdated(signal, now):
                self.refused.append(self.admission.refuse_waiting(signal, refusal, now))

    def _why_outdated(self, signal: Signal, now: float) -> Refusal | None:
        """A quote stands until its strategy says otherwise, and so may wait for any time. A `Replace` may not."""
        if self._universe.market(signal.event_id, signal.market_id).closed:
            return Refusal(Reason.MARKET_CLOSED, "the venue has closed this market")
        old = self.ledger.order_of_signal(signal.replaces)
        since = max(signal.created_at, old.updated_at) if old and not old.stays else signal.created_at
        if not signal.is_quote and now - since > MAX_WAIT_TO_SEND_SECONDS:
            return Refusal(Reason.WAITED_TOO_LONG, "its turn to leave did not come")
        return None

    def _check_position_limit(self, now: float) -> None:
        if (cap := self.admission.cap) and cap.reached():
            self.admission.cap = None  # Drain takes over, and lifting it ends the limit
            self.halt(HaltKind.DRAIN, f"--position-limit {cap.limit} was reached", now, Cause.POSITION_LIMIT)

    def _check_pairs(self, sell: Order, now: float) -> None:
        """After a sale, check what is left unpaired in its market against `max_market`.

        Pairs may cost more than that limit, and selling one side leaves the other at risk. A sale is never barred for
        that, so this cancels the buys that would add to the risk, and raises an alert.
        """
        market = self._universe.market(sell.event_id, sell.market_id)
        limit = self.admission.limits.max_market
        other = other_token(market, sell.token_id)
        at_risk = unpaired_exposure(market, self.ledger)
        buys = unpaired_buys(other, market, self.ledger)
        if at_risk + sum(order.reserved for order in buys) > limit:
            for order in buys:
                self.cancel(order, "the shares that it was to pair with are sold", now)
        if at_risk > limit and other in self.ledger.positions:
            text = (
                f"A sale of {sell.label} has left {dollars(at_risk)} unpaired in that market, "
                f"past the max_market of {dollars(limit)}. A buy there is now allowed only if it pairs Yes with No."
            )
            self._journal.alert(Alert(AlertCode.MARKET_OVER_LIMIT, text, now, subject=market.id))
