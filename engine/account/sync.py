"""What is known of the connection to the account, and so whether entries may pass.

Entries pass only while our orders are known: the user feed is up, and a whole reconciliation that began after it came
up has succeeded lately. Only this module sets that time on the gate.
"""

import math
from collections.abc import Generator, Sequence
from typing import Any, TypeAlias, TypeVar

from pm_engine.engine.jobs import JobQuery
from pm_engine.engine.records.health import Feed
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.reports import Report
from pm_engine.engine.trading.state import TradingState

T = TypeVar("T")
Steps: TypeAlias = Generator[JobQuery[Any], Any, T]  # a job, or a part of one

KNOWN_FOR_SECONDS = 45  # from the start of a reconciliation
FEED_PATIENCE_SECONDS = 5  # without the user feed, before heartbeats stop
FIRST_APPROVALS_SECONDS = 3  # for which buys wait to hear of the approvals


def ask(query: JobQuery[T]) -> Steps[T]:
    """`yield query`, with the type of the answer. It raises the `VenueError` that the reading met."""
    answer: T = yield query
    return answer


class AccountSync:
    def __init__(self, state: TradingState, now: float) -> None:
        self.state = state
        self.now = now  # for a job: the time at which its latest answer came
        self.feed_tried = False  # whether the first dial of the user feed has ended, either way
        self.reconcile_began_at = -math.inf
        self.inherited = set(state.ledger.open_orders)  # from earlier runs, and not yet seen live
        self.approvals_due = -math.inf
        self.rate_tier_due = -math.inf
        self._feed_up_since, self._feed_down_since = math.inf, now

    @property
    def hints_at_other_store(self) -> bool:
        """Whether the venue has told of an order under the engine's own key that is not in memory, or of its trade."""
        return self.state.order_manager.tracker.own_key_strayed and self.state.config.exclusive_key

    @property
    def reconcile_wanted(self) -> bool:
        """Whether entries wait for the next reconciliation, which should therefore begin at once."""
        return self.reconcile_began_at < self._feed_up_since < math.inf or self.hints_at_other_store

    def heartbeat_wanted(self, now: float) -> bool:
        """An engine that cannot hear or store its fills sends none, and the venue cancels its orders.

        Nor does one that is shutting down: the venue may then cancel more than the rate limit lets us.
        """
        state = self.state
        stuck = now - self._feed_down_since > FEED_PATIENCE_SECONDS or state.journal.backlogged(now)
        return state.config.heartbeat and not stuck and state.phase is not Phase.DRAINING

    def enter(self, phase: Phase, now: float) -> None:
        manager = self.state.order_manager
        if phase is Phase.STARTING:
            self._forget_orders()
            if self.state.ledger.account.swept_at is None:
                manager.other_store.expect_history()
        elif phase is Phase.BOOTSTRAPPING:
            manager.admission.approvals.awaited_until = now + FIRST_APPROVALS_SECONDS
        elif phase is Phase.RUNNING:
            manager.holdings.expect_check(now)

    def feed_changed(self, now: float, *, up: bool) -> None:
        self.feed_tried = True
        if up:
            self._feed_up_since, self._feed_down_since = now, math.inf
        else:
            self.state.evidence_gaps[Feed.USER] += self._feed_up_since < math.inf
            self._feed_up_since, self._feed_down_since = math.inf, min(self._feed_down_since, now)
            self._forget_orders()

    def take_reports(self, reports: Sequence[Report], now: float) -> None:
        self.state.order_manager.report(reports, now)
        if self.hints_at_other_store:
            self._forget_orders()

    def reconciled(self, began: float, *, whole: bool) -> None:
        """`whole` says that every trade could be read."""
        if whole and self._feed_up_since <= began and not self.hints_at_other_store:
            self.state.gate.account_known_until = began + KNOWN_FOR_SECONDS
        else:
            self._forget_orders()

    def _forget_orders(self) -> None:
        self.state.gate.account_known_until = -math.inf
