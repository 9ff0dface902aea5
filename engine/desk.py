"""The money side of the core: admission, the ledger and the queue to the venue. A wallet has one desk."""

from collections.abc import Iterable, Mapping, Sequence

import attrs

from engine.admission.admission import Admission
from engine.admission.gate import Gate
from engine.admission.limits import Limits
from engine.admission.warmup import WarmUp
from engine.journal import Journal
from engine.ledger.ledger import Ledger
from engine.markets.universe import Universe
from engine.orders.order import Order, Side, Signal, Ticket
from engine.orders.outgoing import Outgoing, Request, Submit
from engine.orders.reports import Report, Traded
from engine.orders.states import State
from engine.ports import Signer
from engine.records import Alert, HaltKind, Recovered

MAX_WAIT_TO_SEND = 5  # seconds; after that an order's price is no longer the strategy's opinion


class Desk:
    def __init__(
        self,
        journal: Journal,
        universe: Universe,
        recovered: Recovered,
        *,
        limits: Limits,
        opening_cash: int,
        strategies: Sequence[str],
        signer: Signer,
        now: float,
    ) -> None:
        self.ledger = Ledger(journal, recovered.account, recovered.orders, recovered.fills, recovered.positions)
        self.gate = Gate(journal, recovered.halts)
        self.warmup = WarmUp(now)
        self.outgoing = Outgoing()
        self.admission = Admission(
            journal=journal,
            ledger=self.ledger,
            gate=self.gate,
            warmup=self.warmup,
            limits=limits,
            opening_cash=opening_cash,
            priorities={name: rank for rank, name in enumerate(strategies)},
            place=self._place,
        )
        self._journal, self._universe, self._signer = journal, universe, signer
        for order in list(self.ledger.open_orders.values()):
            # A send is never replayed: whether a stored order left before the stop is for the venue to say.
            self.ledger.move(order, "no_reply", "the engine stopped before the venue answered", now)

    def report(self, reports: Iterable[Report], now: float) -> None:
        traded = False
        for report in reports:
            if (order := self.ledger.order(report.order_id)) is None:
                text = f"The venue reported on an order that the ledger does not hold: {report}"
                self._journal.alert(Alert("unknown_order", text, now, subject=report.order_id))
            elif isinstance(report, Traded):
                self.ledger.book(order, report, now)
                self.admission.backoff.went_through(order)
                traded = True
            elif (moved := self.ledger.move(order, report.move, report.detail, now)) is not order:
                if moved.state is State.PLACED and moved.order_type.rests:
                    self.admission.backoff.went_through(moved)
                elif not (moved.open or moved.filled or moved.cancel_reason or moved.state is State.EXPIRED):
                    self.admission.backoff.turned_down(moved, now)
        if traded:
            self._check_losses(now)

    def cancel(self, order: Order, reason: str, now: float) -> None:
        if self.outgoing.recall(order):
            self.ledger.move(order, "cancelled", reason, now)
        elif order.open and not order.cancel_reason:
            self.ledger.put(attrs.evolve(order, cancel_reason=reason, updated_at=now))

    def next_request(self, now: float) -> Request | None:
        """What to send next. A halt or a long wait since admission still stops an order here."""
        while isinstance(request := self.outgoing.pop(now), Submit):
            order = request.order
            if refusal := self.gate.check(order.side):
                self.ledger.move(order, "cancelled", f"not sent: {refusal.detail}", now)
            elif now - order.created_at > MAX_WAIT_TO_SEND:
                self.ledger.move(order, "cancelled", "not sent: it waited too long for its turn", now)
            else:
                break
        return request

    def halt(self, kind: HaltKind, cause: str, now: float) -> None:
        """A resting buy would go on filling, so every halt also cancels those."""
        if self.gate.set(kind, cause, now):
            for order in list(self.ledger.open_orders.values()):
                if order.side is Side.BUY:
                    self.cancel(order, f"{kind} was set", now)

    def lift(self, kind: HaltKind, cause: str, now: float) -> None:
        """Losses are measured afresh from here, or the same loss would set the halt again at once."""
        if not self.gate.lift(kind, cause, now):
            return
        account = self.ledger.account
        if kind is HaltKind.KILL_SWITCH:
            account = attrs.evolve(account, loss_baseline=account.realized + self.ledger.unrealized)
        if kind in (HaltKind.KILL_SWITCH, HaltKind.DRAIN):
            self.ledger.set_account(attrs.evolve(account, peak_realized=account.realized))
        if not self.gate.halts:
            self.warmup.arm(now)

    def stop(self, now: float) -> None:
        self.gate.stopping = True
        for order in list(self.ledger.open_orders.values()):
            self.cancel(order, "the engine is stopping", now)

    def tick(self, marks: Mapping[str, int], now: float) -> None:
        self.ledger.mark(marks)
        self._check_losses(now)
        for order in self.ledger.open_orders.values():
            self.outgoing.chase(order, now)
        self.ledger.forget_old(now)
        self.admission.backoff.forget_old(now)

    def _place(self, signal: Signal, now: float) -> None:
        event = self._universe.listings[signal.event_id].event
        market = next(market for market in event.markets if market.id == signal.market_id)
        if not self.ledger.market_exposure[market.id]:
            self._journal.save(event)  # so that a restart can manage the position with Gamma down
        order = Order(**signal.fields_of(Ticket), id=self._signer.sign(signal, market), updated_at=now)
        self.outgoing.expect(order)
        self.ledger.put(order)

    def _check_losses(self, now: float) -> None:
        if HaltKind.KILL_SWITCH not in self.gate.halts and (breach := self.admission.limits.breach(self.ledger)):
            self.halt(*breach, now)
