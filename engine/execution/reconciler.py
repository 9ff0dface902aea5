"""Reconciles our orders with a whole reading of the venue: its open orders, and then its trades.

`take` books the trades that no report told, and notes which of our open orders the listing lacks. An order in neither
list may never have arrived, may have ended, or may only be slow to show. Time and silence alone decide nothing, so
`judge` closes it only when all of these hold:

- The reading began after the order was sent, and the order has been missing long enough for its trades to be listed.
- Unless the venue has said that it ended, the quiet period after its send is over. For an order that never rested,
  that period includes the market's delay.
- The trades that were found add up to what the venue has said is filled.
- The listing could have shown it: it was not placed under an earlier API key.
- The wallet's balance, if it could be read, has not moved in a way that this order could explain and no trade does.

An unknown submit is then taken never to have arrived, and any other order closes with the fills that it has. Where the
evidence conflicts or cannot be had, the order stays open with its reserve, and after some tries the operator is told.

The opposite can happen too: the venue lists an order that we took for ended. That one is cancelled.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from pm_engine.engine.amounts import plain
from pm_engine.engine.execution.order_queue import OrderQueue
from pm_engine.engine.execution.tracker import OrderTracker
from pm_engine.engine.journal import Journal
from pm_engine.engine.portfolio.backlog import Backlog, WorkBudget
from pm_engine.engine.portfolio.holdings import PositionReconciler
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import Order
from pm_engine.engine.records.reports import ListedOrder, OrderMoved, OrderSeen, OrderTraded
from pm_engine.engine.util.structs import replace

LOOKBACK_SECONDS = 600  # by which each reading of trades overlaps the last
QUIET_PERIOD_SECONDS = 30  # after a submit, on top of the market's delay, in which the order may show nowhere
TRADES_LAG_SECONDS = 10  # for which an order must be missing from the listing before its trades count as complete
LISTING_LAG_SECONDS = 10  # for which the listing may still show an order that has ended
OBJECTION_SECONDS = 300  # for which a moved balance can keep a missing order open
OLD_TRADES_PER_READING = 10
JUDGEMENTS_PER_READING = 200
ATTEMPTS_BEFORE_ALERT = 5
SLOW_TRADE_SECONDS = 120
CLOCK_JUMP_SECONDS = 2  # a smaller step is rounding, as the venue tells its time to the second


class _Doubt(NamedTuple):
    """The judgements of one order that were inconclusive."""

    attempts: int = 0
    cause: str = ""  # of the latest


@attrs.define(kw_only=True)
class OrderReconciler:
    journal: Journal
    ledger: Ledger
    tracker: OrderTracker
    holdings: PositionReconciler
    order_queue: OrderQueue
    sent_at: dict[str, float]  # by order; the `OrderManager` keeps it
    blind_before: float = -math.inf  # orders older than this may rest though no listing shows them
    _missing_since: dict[str, float] = attrs.Factory(dict)  # the open orders that the listing lacks
    _ended: set[str] = attrs.Factory(set)  # the open orders that had ended, as of the last reading
    _doubts: dict[str, _Doubt] = attrs.Factory(dict)  # by order
    work: WorkBudget
    _old_trades: Backlog = attrs.Factory(
        lambda self: self.work.backlog("old trades", OLD_TRADES_PER_READING), takes_self=True
    )
    _to_judge: Backlog = attrs.Factory(
        lambda self: self.work.backlog("missing orders", JUDGEMENTS_PER_READING), takes_self=True
    )

    @property
    def urgent(self) -> bool:
        """Whether an order is in a doubt that another reading could clear."""
        orders = self.ledger.open_orders.values()
        return bool(self._missing_since) or any(
            order.unknown or order.ending or not order.fills_known for order in orders
        )

    def needs_operator(self, order: Order) -> bool:
        """Whether so many readings have left this order undecided that more are unlikely to help."""
        return self._doubts.get(order.id, _Doubt()).attempts >= ATTEMPTS_BEFORE_ALERT

    def doubt_about(self, order: Order) -> str:
        """What kept the latest judgement of an order from deciding, or "" if it has had none."""
        return self._doubts.get(order.id, _Doubt()).cause

    def trades_wanted(self, venue_now: float, now: float) -> tuple[float, list[str]]:
        """The venue's time from which to read all trades, and some older ones that are still unconfirmed."""
        account = self.ledger.account
        long_ago = min(account.swept_at or now, now) - LOOKBACK_SECONDS / 2
        unconfirmed = self.ledger.unconfirmed.values()
        self._old_trades.keep_only({fill.trade_id: fill.at for fill in unconfirmed if fill.at < long_ago})
        since = min(account.trades_read_to or venue_now, venue_now) - LOOKBACK_SECONDS
        return since, self._old_trades.take()

    def take(
        self,
        listing: Sequence[ListedOrder],
        trades: Sequence[OrderTraded],
        began: float,
        venue_began: float,
        now: float,
    ) -> list[Order]:
        """Take in one reading, which `began` at these times. Returns the orders that `judge` should look at."""
        self._allow_for_clock_jump(began - venue_began, now)
        self._book_trades(trades, now)
        self._apply_listing(listing, began, now)
        outside_orders = [row for row in listing if not self.tracker.known(row.order_id)]
        outside_trades = [trade for trade in trades if not self.tracker.known(trade.order_id)]
        self.holdings.note_outside(outside_orders, outside_trades, now)
        self.ledger.set_account(replace(self.ledger.account, swept_at=began, trades_read_to=venue_began))
        self._note_slow_settlement(now)
        self._note_missing({row.order_id for row in listing}, began, now)
        return self._ready_to_judge(began)

    def needs_delay(self, order: Order) -> bool:
        """Whether the market's delay may still hide the order. One that has rested or ended is past it."""
        return not (order.ending or order.rested)

    def judge(self, missed: Order, delay: float | None, balance: int | None, began: float, now: float) -> None:
        """Decide on an order that was in neither reading. `delay` and `balance` are None if they could not be had."""
        order = self.ledger.open_orders.get(missed.id)
        if order is not missed:
            return  # a report has changed it since the reading
        # The balance also moves with trades by hand, which we may never hear of. So its objection does not last.
        objection_lasts = began - self._missing_since[order.id] < OBJECTION_SECONDS
        if not order.fills_known:
            cause = f"the venue counts {plain(order.claimed)} filled, but lists trades for {plain(order.filled)}"
            self.journal.alert(
                Alert(AlertCode.CANCEL_FILL_DIVERGENCE, f"{order.label}: {cause}.", now, subject=order.id)
            )
            self._inconclusive(order, cause, now)
        elif order.created_at < self.blind_before and not order.ending:
            self._inconclusive(order, "it was placed under an API key that has been replaced", now)
        elif self.needs_delay(order) and delay is None:
            self._inconclusive(order, "the market's delay could not be read", now)
        elif self.needs_delay(order) and began < self._quiet_until(order, delay or 0):
            return
        elif balance is not None and objection_lasts and self.holdings.objects_to_absence(order, balance):
            self._inconclusive(order, "the wallet's balance moved, but no trade says why", now)
        elif order.state is State.AMBIGUOUS_SUBMIT:
            self.tracker.apply(OrderMoved(order.id, "absent", "it never reached the venue"), now)
        else:
            closed = self.tracker.close(order, order.detail or "the venue no longer lists it", now)
            self.tracker.on_change(order, closed, None, now)

    def _book_trades(self, trades: Sequence[OrderTraded], now: float) -> None:
        fills_before = self.ledger.account.fills
        for trade in trades:
            if self.tracker.known(trade.order_id):
                self.tracker.apply(trade, now)
        booked = self.ledger.account.fills - fills_before
        self.work.unmetered("Booking the fills that a reconciliation found", booked, now)

    def _apply_listing(self, listing: Sequence[ListedOrder], began: float, now: float) -> None:
        for row in listing:
            if order := self.tracker.known(row.order_id):
                self.tracker.apply(OrderSeen(order.id, row.matched, resting=True), now)
                self._cancel_if_ended(order, began, now)

    def _note_missing(self, listed: set[str], began: float, now: float) -> None:
        """Record since when each open order has been missing, of those that this listing should have shown."""
        open_orders = self.ledger.open_orders
        self._doubts = {order_id: doubt for order_id, doubt in self._doubts.items() if order_id in open_orders}
        # An order can trade until it ends, so the wait for its last trades starts again then.
        ended = {order.id for order in open_orders.values() if order.ending}
        self._missing_since |= dict.fromkeys(sorted(ended - self._ended), now)
        self._ended = ended
        self._missing_since = {
            order.id: self._missing_since.get(order.id, began)
            for order in open_orders.values()
            if order.id not in listed and order.state is not State.NEW and self.sent_at.get(order.id, 0) <= began
        }

    def _ready_to_judge(self, began: float) -> list[Order]:
        """This reading's share of the orders that have been missing for long enough."""
        ready = {}
        for order_id, since in self._missing_since.items():
            order = self.ledger.open_orders[order_id]
            if began - since >= TRADES_LAG_SECONDS and (order.ending or began >= self._quiet_until(order, 0)):
                ready[order_id] = order.created_at
        self._to_judge.keep_only(ready)
        return [self.ledger.open_orders[order_id] for order_id in self._to_judge.take()]

    def _allow_for_clock_jump(self, ahead: float, now: float) -> None:
        """Restart the waits if our clock was set forward, as that time has not passed at the venue.

        `ahead` is how far our clock is ahead of the venue's now. A jump shows as a rise in it since the last reading.
        """
        account = self.ledger.account
        if account.swept_at is None or account.trades_read_to is None:
            return
        jump = ahead - (account.swept_at - account.trades_read_to)
        if jump > CLOCK_JUMP_SECONDS:
            self.sent_at |= {order_id: min(at + jump, now) for order_id, at in self.sent_at.items()}
            self._missing_since = dict.fromkeys(self._missing_since, now)
            self.holdings.wait_afresh(now)

    def _quiet_until(self, order: Order, delay: float) -> float:
        return self.sent_at.get(order.id, order.created_at) + delay + QUIET_PERIOD_SECONDS

    def _cancel_if_ended(self, order: Order, began: float, now: float) -> None:
        """Cancel a listed order that we took for ended. Its reserve may be gone, so it must not be left to fill."""
        if (order.ending or not order.open) and began - order.updated_at >= LISTING_LAG_SECONDS:
            self.order_queue.queue_cancel(order)
            text = (
                f"{order.describe()} {order.label} had ended, but the venue still lists it as open. "
                "The engine is cancelling it."
            )
            self.journal.alert(Alert(AlertCode.ORDER_CAME_BACK, text, now, subject=order.id))

    def _inconclusive(self, order: Order, cause: str, now: float) -> None:
        """Leave the order open, as unknown, and ask the operator once this has happened often enough."""
        self.tracker.apply(OrderMoved(order.id, "cancel_unclear", cause), now)
        self._doubts[order.id] = _Doubt(self._doubts.get(order.id, _Doubt()).attempts + 1, cause)
        if self.needs_operator(order):
            text = (
                f"{order.describe()} {order.label} needs a person: {cause}. Its money stays reserved. "
                "Look it up on the venue. If it filled, wait. "
                "If not, run this with `live` added if it is open there, or `gone` if it is not: "
                f"pm-engine resolve {order.id[:12]}"
            )
            self.journal.alert(Alert(AlertCode.ORDER_NEEDS_OPERATOR, text, now, subject=order.id))

    def _note_slow_settlement(self, now: float) -> None:
        for fill in self.ledger.unsettled:
            if now - fill.at >= SLOW_TRADE_SECONDS:
                text = f"A {fill.side} of {plain(fill.shares)} {fill.label} has not settled in {SLOW_TRADE_SECONDS} s."
                self.journal.alert(Alert(AlertCode.TRADE_UNSETTLED, text, now, subject=fill.trade_id))
