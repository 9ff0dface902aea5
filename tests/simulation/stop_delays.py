"""Checks how soon a fired stop's sale leaves the machine, and that an alert says why if the stop does not sell."""

import math

import trio

from pm_engine.adapters.sim.wire import ONE
from pm_engine.engine.journal import REPEAT_ALERTS_SECONDS
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.operations import Movement
from pm_engine.engine.records.phases import PhaseChange
from pm_engine.engine.records.stops import StopRule

PROMPT_SECONDS = 1  # for a cancel and a sale, with their commits, on top of one slow hook
ALERT_SECONDS = 75  # the alert is due after a minute
WIDE_SLIPPAGE_DOLLARS = 0.1  # wider than the spread. With less, a stop may first wait for a better bid
EXPLAINING_ALERTS = ("exit_blocked", "too_small_to_sell")


class StopDelays:
    def __init__(self, plan, assets, disk, coverage, broken, operations):
        self._plan = plan
        self._assets = assets
        self._disk = disk
        self._coverage = coverage
        self._broken = broken
        self._operations = operations
        self._fired = set()
        self._unsent = {}  # when each token's stop fired, until its sale leaves
        self._unalerted = {}  # the same, until it ends or an alert explains it
        self._alerted_at = {}  # by token

    def stored(self, records, halts):
        now = trio.current_time()
        for record in records:
            if isinstance(record, StopRule):
                self._stop_stored(record, now)
            elif isinstance(record, Alert) and record.code in EXPLAINING_ALERTS:
                self._unalerted.pop(record.subject, None)
                self._alerted_at[record.subject] = now
            elif isinstance(record, Movement) and record.shares > 0 and record.token_id in self._unalerted:
                self._unalerted[record.token_id] = now  # it may have had nothing to sell until this split or convert
            elif isinstance(record, PhaseChange):
                self._unsent.clear()
                self._unalerted.clear()
        if HaltKind.LIFECYCLE in halts:
            self._unsent.clear()
        self._check(now)

    def sold(self, token_id):
        self._check(trio.current_time())
        if self._unsent.pop(token_id, None):
            cancels = self._disk.execute("select count(*) from orders where open and cancel_reason != ''").fetchone()[0]
            self._coverage.path("stop timed")
            self._coverage.path("stop timed among 100 cancels", cancels >= 100)

    def _stop_stored(self, rule, now):
        token_id = rule.token_id
        if not rule.active:
            self._fired.discard(token_id)
            self._unsent.pop(token_id, None)
            self._unalerted.pop(token_id, None)
        elif rule.latched and token_id not in self._fired:
            self._fired.add(token_id)
            just_told = now - self._alerted_at.get(token_id, -math.inf) < REPEAT_ALERTS_SECONDS
            # A worker that dies has an alert of its own, and the next one counts afresh.
            if self._plan.shards == 1 and not just_told:
                self._unalerted[token_id] = now
            if self._plan.venue_is_sound and self._can_sell_at_once(rule):
                self._unsent[token_id] = now

    def _check(self, now):
        for waiting, longest, what in (
            (self._unsent, PROMPT_SECONDS + self._plan.slow_hook_seconds, "no sale has left"),
            (self._unalerted, ALERT_SECONDS, "no alert says why it has not sold"),
        ):
            for token_id in [token_id for token_id, since in waiting.items() if now - since > longest]:
                seconds = now - waiting.pop(token_id)
                if self._has_settled_shares(token_id):
                    detail = f"the stop of {token_id} fired {seconds:.1f} s ago, and {what}"
                    self._broken("a fired stop leaves or is told of", detail)

    def _can_sell_at_once(self, rule):
        """In a market with a delay, the venue cancels no order that is waiting to match."""
        delayed = self._assets[rule.token_id].listing.seconds_delay
        return rule.slippage >= WIDE_SLIPPAGE_DOLLARS and not delayed and self._has_settled_shares(rule.token_id)

    def _has_settled_shares(self, token_id):
        """Those of the stop's own strategy. A convert by hand can bring in the same outcome for another."""
        settled = """select 1 from positions join stops using (token_id, strategy)
            where token_id = ? and closed_at is null and shares - unsettled >= ?"""
        least = ONE + self._operations.signed_shares(token_id)
        closed = self._assets[token_id].listing.closed
        return not closed and bool(self._disk.execute(settled, [token_id, least]).fetchone())
