"""The invariants of a portfolio strategy and its stream. They are told what it sees, and what is stored."""

import json
from collections import Counter

from pm_engine.adapters.sim.wire import CENT
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.orders import Order, is_operator_tag
from tests.simulation.portfolio_strategy import NAME

GRACE_TICKS = 15  # by which a slow disk and a lagging worker can keep the store and a shard apart
CLOCK_STEP_SECONDS = 1e-5  # `ctx.now` is rounded


class PortfolioChecks:
    def __init__(self, plan, disk, coverage, broken):
        self._plan = plan
        self._disk = disk
        self._coverage = coverage
        self._broken = broken
        self._heard = (-1, -1)  # the stream's run, and the value's number in it
        self._asked = 0  # as the store has it
        self._orders = set()
        self._legs = {}  # the reasons of all the legs of a `Together`, by each of them
        self._ticks_wrong = Counter()
        self._events = set()
        self._left = set()
        self._bought_by_operator = set()

    def heard(self, run, number):
        """Values are lost only with the process that held them, which starts the stream again, or with a worker."""
        last_run, last_number = self._heard
        skipped = run == last_run and number > last_number + 1 and self._plan.shards == 1
        if (run, number) <= self._heard or skipped:
            self._broken("a stream is heard in order", f"{run, number} came after {self._heard}")
        self._coverage.path("stream started again", 0 <= last_run < run)
        self._heard = run, number

    def woken(self, now, due):
        if now < due - CLOCK_STEP_SECONDS:
            self._broken("no timer is early", f"one fired {due - now:.3f} s too soon")

    def batched(self, reasons):
        self._legs |= dict.fromkeys(reasons, frozenset(reasons))

    def ticked(self, ctx):
        events = {event.id for event in ctx.events}
        self._coverage.path("event dropped and selected again", len((events - self._events) & self._left))
        self._left |= self._events - events
        self._events = events
        wrong = list(self._unguarded(ctx))
        self._ticks_wrong = Counter({what: self._ticks_wrong[what] + 1 for what in wrong})
        for what, ticks in self._ticks_wrong.items():
            if ticks > GRACE_TICKS:
                self._broken("every position is followed, with its stop", what)

    def stored(self, records):
        before = self._asked
        for (text,) in self._disk.execute("select json from strategy_states where strategy = ?", [NAME]):
            self._asked = json.loads(text).get("asked", 0)
        reasons = set()
        for record in records:
            if isinstance(record, Order) and record.strategy == NAME and record.id not in self._orders:
                self._orders.add(record.id)
                reasons.add(record.reason)
                if record.side == "BUY" and is_operator_tag(record.tag):
                    self._bought_by_operator.add(record.token_id)
            elif isinstance(record, Alert) and record.code == "strategy_failed":
                self._broken("the engine does not fail", record.text)
        for reason in sorted(reasons):
            intent, _, number = reason.partition(" #")
            waits = intent in ("Replace", "Quotes")  # for its turn, and so may be stored later
            if number and not waits and not before < int(number) <= self._asked:
                detail = f"{reason} was stored as its state went from {before} to {self._asked}"
                self._broken("a call's state and orders are stored together", detail)
            if missing := self._legs.get(reason, set()) - reasons:
                self._broken("all legs or none", f"{reason} was stored without {sorted(missing)}")

    def _unguarded(self, ctx):
        """A stop ends with its position and orders, so shares that come after that have none.

        Nor has the strategy set one for shares that the operator bought for it.
        """
        shares_come_late = "trade revived" in self._plan or "listings lag past the limit" in self._plan
        held = "select token_id from positions where strategy = ? and closed_at is null and shares >= ?"
        for (token_id,) in self._disk.execute(held, [NAME, CENT]).fetchall():
            outcome = ctx.outcome(token_id)
            excused = shares_come_late or token_id in self._bought_by_operator
            if not (outcome and outcome.held):
                yield f"the strategy does not see its shares of {token_id}"
            elif not (outcome.stop or outcome.leaving or outcome.market.closed or excused):
                yield f"its shares of {token_id} have no stop"
