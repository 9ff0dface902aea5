"""Applies the venue's reports to our orders. Any report may come late, twice or out of sequence.

Only trades are booked. The venue's running total for an order is kept apart, as its *claim*, and tells whether a trade
is still to come. So the report that an order has ended does not close it. It closes, and frees its reserve, when the
claim is final and the booked fills have reached it. If that never happens, `OrderReconciler` decides.
"""

from collections import deque
from collections.abc import Callable

import attrs

from pm_engine.engine.amounts import CENT, FINEST_TICK, MICRO, plain
from pm_engine.engine.journal import Journal
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.order_states import after
from pm_engine.engine.records.orders import Order
from pm_engine.engine.records.reports import OrderEnded, OrderMoved, OrderReport, OrderSeen, OrderTraded, TradeStatus
from pm_engine.engine.util.structs import replace

MOST_STRAYS = 10_000
EXPIRY_SLACK_SECONDS = 5  # an order that ends this shortly before its expiry counts as expired


@attrs.define
class OrderTracker:
    journal: Journal
    ledger: Ledger
    universe: Universe
    # Called with the order before and after, the report behind the change if any, and the time.
    on_change: Callable[[Order, Order, OrderReport | None, float], None]
    # Strays are reports of orders that are not in memory: old ones of ours, or other people's. Reconciling tells which.
    strays: deque[OrderTraded] = attrs.Factory(lambda: deque(maxlen=MOST_STRAYS))
    stray_orders: deque[OrderSeen] = attrs.Factory(lambda: deque(maxlen=MOST_STRAYS))  # only under our API key
    own_key_strayed: bool = False  # a stray of either kind is under our API key

    def take_strays(self) -> tuple[list[OrderSeen], list[OrderTraded]]:
        taken = list(self.stray_orders), list(self.strays)
        self.stray_orders.clear()
        self.strays.clear()
        self.own_key_strayed = False
        return taken

    def known(self, order_id: str) -> Order | None:
        """The order, if both it and its event are in memory."""
        order = self.ledger.order(order_id)
        return order if order and order.event_id in self.universe.listings else None

    def apply(self, report: OrderReport, now: float) -> None:
        before = self.known(report.order_id)
        if before is None:
            self._keep_stray(report)
            return
        match report:
            case OrderMoved(_, move, detail):
                order = self.ledger.move(before, move, detail, now)
            case OrderSeen(_, matched, resting):
                order = self._raise_claim(self._accept(before, resting, now), matched, now)
            case OrderEnded():
                order = self._end(before, report, now)
            case OrderTraded():
                order = self._book(before, report, now)
        if order.ending and order.claim_is_final and order.fills_known:
            order = self.close(order, order.detail, now)
        if order is not before:
            self.on_change(before, order, report, now)

    def close(self, order: Order, detail: str, now: float) -> Order:
        """Close an order that has ended, in the state that its fills and its expiry show.

        The venue's own word will not do: it calls an expiry a cancellation, and a cancelled part fill a match.
        """
        unfilled = order.cash - order.traded if order.sized_in_cash else order.remaining
        if order.filled and unfilled < CENT:
            return self.ledger.move(order, "filled", "", now)
        if order.expires_at and now >= order.expires_at - EXPIRY_SLACK_SECONDS and not order.cancel_reason:
            return self.ledger.move(order, "expired", "its time ran out", now)
        return self.ledger.move(order, "cancelled", order.cancel_reason or detail, now)

    def _keep_stray(self, report: OrderReport) -> None:
        if isinstance(report, OrderTraded):
            self.strays.append(report)
            self.own_key_strayed |= report.own_key
        elif isinstance(report, OrderSeen) and report.own_key:
            self.stray_orders.append(report)
            self.own_key_strayed = True

    def _accept(self, order: Order, resting: bool, now: float) -> Order:
        """Record that the venue has the order, and whether it has reached the book."""
        if resting and order.open and not order.rested:
            return self.ledger.put(replace(order, state=after(order.state, "accepted"), rested=True), now)
        return self.ledger.move(order, "accepted", "", now)

    def _end(self, order: Order, report: OrderEnded, now: float) -> Order:
        """Record that the order no longer rests. A later report counts only if it makes the claim final."""
        if not order.open:
            return order
        order = self.ledger.move(order, "accepted", "", now)  # it ended, so it had arrived
        order = self._raise_claim(order, report.matched or 0, now)
        # "Matched" for a resting order with shares left may not be its end. The listing decides.
        doubtful = report.ending == "filled" and order.order_type.rests and order.shares - (report.matched or 0) >= CENT
        final = report.matched is not None and self._plausible(order, report.matched) and not doubtful
        if order.ending and (order.claim_is_final or not final):
            return order
        ended = replace(order, ending=report.ending, claim_is_final=final, detail=report.detail or order.detail)
        return self.ledger.put(ended, now)

    def _raise_claim(self, order: Order, matched: int, now: float) -> Order:
        if order.open and matched > max(order.claimed, order.filled) and self._plausible(order, matched):
            return self.ledger.put(replace(order, claimed=matched), now)
        return order

    def _plausible(self, order: Order, matched: int) -> bool:
        """Whether the order's cash could trade so many shares. A total in other units would hold it open for ever."""
        return matched <= order.cash * MICRO // FINEST_TICK

    def _book(self, order: Order, trade: OrderTraded, now: float) -> Order:
        fees = self.universe.market(order.event_id, order.market_id).fees
        fill = self.ledger.book(order, trade, fees, now)
        if fill and fill.settlement is TradeStatus.FAILED:
            text = f"A {fill.side} of {plain(fill.shares)} {fill.label} failed to settle, and was reversed."
            self.journal.alert(Alert(AlertCode.TRADE_FAILED, text, now, subject=fill.trade_id))
        return self.ledger.order(order.id) or order
