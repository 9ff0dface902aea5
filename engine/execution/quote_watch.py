"""Counts the quotes that are wanted and those that rest, and alerts when the rate limit keeps them apart for long."""

import attrs

from pm_engine.engine.execution.held_signals import HeldSignals
from pm_engine.engine.execution.order_queue import OrderQueue
from pm_engine.engine.journal import Journal
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.quotes import QuoteCounts

BEHIND_SECONDS = 3  # a quote that waits this long is behind
ALERT_AFTER_SECONDS = 30  # of being behind, so that a start or one jump of all markets raises none


@attrs.define
class QuoteWatch:
    journal: Journal
    ledger: Ledger
    held: HeldSignals
    order_queue: OrderQueue
    counts: QuoteCounts = attrs.Factory(QuoteCounts)  # as of the last tick
    _behind_since: float | None = None

    def tick(self, now: float) -> None:
        self.counts = counts = self._count(now)
        if counts.oldest_wait < BEHIND_SECONDS:
            self._behind_since = None
        elif self._behind_since is None:
            self._behind_since = now
        elif now - self._behind_since >= ALERT_AFTER_SECONDS:
            tier = self.order_queue.tier
            text = (
                f"Quotes are falling behind: {counts.resting:,} of {counts.wanted:,} rest, and {counts.waiting:,} wait "
                f"to be placed or moved, the oldest for {counts.oldest_wait:.0f} s. "
                f"The {tier.name} tier allows {tier.order_rate:g} orders a second."
            )
            self.journal.alert(Alert(AlertCode.QUOTES_BEHIND, text, now))

    def _count(self, now: float) -> QuoteCounts:
        waiting = {signal.slot for signal in self.held.signals if signal.post_only}
        orders = [order for order in self.ledger.open_orders.values() if order.post_only and order.stays]
        since = min((each.since for each in self.held.requotes.waiting), default=now)
        return QuoteCounts(
            wanted=len(waiting.union(order.slot for order in orders)),
            resting=sum(order.state in (State.PLACED, State.PARTIAL) for order in orders),
            waiting=len(waiting),
            oldest_wait=round(now - since, 1),
        )
