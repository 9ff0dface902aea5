"""Admits splits, merges and converts, withdraws those that may no longer go, and books how they end.

An operation that is admitted reserves its cash or shares at once, as an order does. It must pass, in this order:

1. The gate. A split is an entry, and so is barred by all that bars a buy. The others lower risk, and are barred only by
   `LifecycleHalt` and a shutdown.
2. No other strategy is in an outcome that it takes or brings.
3. The back-off after the last like operation failed.
4. For a split, all that a buy must pass, with its whole cash as one order. For the others, that the shares are the
   strategy's own, settled, free and in the wallet.

Live, `account/transactions.py` takes it from there. On paper it is booked as expected, after a fixed time.
"""

import math
from collections import Counter
from collections.abc import Sequence

import attrs

from pm_engine.engine.amounts import plain
from pm_engine.engine.execution.admission import RECORD_REFUSALS_EVERY_SECONDS
from pm_engine.engine.execution.order_manager import OrderManager
from pm_engine.engine.journal import Journal
from pm_engine.engine.market_data.seen_markets import seen_market
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio.calls import Moves, calls_of, expected_moves
from pm_engine.engine.portfolio.movements import book_moves
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.chain import ChainCall
from pm_engine.engine.records.measures import Count
from pm_engine.engine.records.operations import Operation, OperationState
from pm_engine.engine.records.orders import Side, Signal, signal_without_order
from pm_engine.engine.records.refusals import LEAVING, Reason, Refusal
from pm_engine.engine.records.stops import STOP_HOOK, StopRule
from pm_engine.engine.risk.gate import ENTRY
from pm_engine.engine.util.backoff import backoff_seconds
from pm_engine.engine.util.structs import replace
from pm_engine.engine.util.throttle import Throttle
from pm_engine.engine.util.timed import NEVER, NEXT_TICK

FIRST_BACKOFF_SECONDS = 60
LONGEST_BACKOFF_SECONDS = 3600
DONE_COUNTS = {"split": Count.SPLITS, "merge": Count.MERGES, "convert": Count.CONVERTS}
EXIT_CHANGED = Refusal(Reason.LEAVING, "the exit has ended, or has new terms")
# Under other bars, it waits.
WITHDRAWN_FOR = (Reason.STOPPING, Reason.HALTED, Reason.PAUSED, Reason.LOSS_PAUSE, Reason.OPERATOR_EXIT, Reason.LEAVING)


@attrs.frozen
class _Backoff:
    failures: int
    until: float
    cause: str


class OperationManager:
    def __init__(self, journal: Journal, universe: Universe, orders: OrderManager, paper_seconds: float | None) -> None:
        """`paper_seconds` is how long an operation takes on paper, and None in live trading."""
        self.counts: Counter[str] = Counter()
        self._journal = journal
        self._universe = universe
        self._orders = orders
        self._admission = orders.admission
        self._ledger = orders.ledger
        self._paper_seconds = paper_seconds
        self._backoffs: dict[tuple[str, str], _Backoff] = {}  # by kind and market
        self.leaving: dict[str, StopRule] = {}  # the stops that have fired, by token
        self._recorded = Throttle(RECORD_REFUSALS_EVERY_SECONDS)
        self.due = self._next_paper_time()  # when `run_on_paper` next has one to book

    def decide(self, operations: Sequence[Operation], now: float) -> list[Operation]:
        """Admit those that pass, and return the others with their refusals."""
        funnels, priorities = self._admission.funnels, self._admission.priorities
        refused = []
        for operation in sorted(operations, key=lambda each: (priorities[each.strategy], each.event_id)):
            funnels.counts[operation.strategy]["intents"] += 1
            if operation.open and (refusal := self._check(operation, now)):
                operation = operation.refused(refusal)
            if operation.open:
                funnels.counts[operation.strategy]["admitted"] += 1
                self.queue(operation, now)
                continue
            assert operation.refusal
            funnels.refused(operation.strategy, operation.refusal, operation.detail)
            refused.append(operation)
            if self._recorded.allows((operation.strategy, operation.market_id, operation.kind, operation.refusal), now):
                self._journal.publish(operation)
        return refused

    def queue(self, operation: Operation, now: float) -> None:
        if event := self._universe.take_unsaved(operation.event_id):
            self._journal.save(event)  # so that a restart can finish it with Gamma down
        operation = operation.after("admitted")
        if self._paper_seconds is not None:
            operation = operation.after("signed")
            self.due = min(self.due, now + self._paper_seconds)
        self._ledger.put_operation(operation, now)

    def withdraw(self, operation_id: str, reason: str, now: float) -> None:
        """Cancel an operation, unless it is signed."""
        operation = self._ledger.operations.get(operation_id)
        if operation and operation.state is OperationState.QUEUED:
            self._ledger.put_operation(operation.after("withdrawn", reason), now)

    def barred(self, operation: Operation, now: float) -> Refusal | None:
        """Why it may not be signed or sent now, if it may not."""
        gate = self._orders.gate
        if operation.state is OperationState.QUEUED and self.hinders_stop(operation):
            return EXIT_CHANGED if operation.hook == STOP_HOOK else LEAVING
        if operation.kind != "split":
            return gate.check_halts(Side.SELL)
        bans = (self._admission.bans.check(stake) for stake in operation.stakes())
        entry = ENTRY._replace(strategy=operation.strategy)
        return gate.check(entry, now) or next(filter(None, bans), None) or self._admission.check_readiness(now)

    def note_stop(self, rule: StopRule) -> None:
        if rule.active and rule.latched:
            self.leaving[rule.token_id] = rule
        else:
            self.leaving.pop(rule.token_id, None)

    def hinders_stop(self, operation: Operation) -> bool:
        """Whether it takes shares that a fired stop is to sell, or is the merge of an exit that no longer wants it.

        A convert that is half done has to go on. The shard withdraws what hinders a stop too, but not before one that
        has gone back to the queue is signed again.
        """
        if operation.kind == "redeem" or operation.calls_done:
            return False
        fired = [self.leaving[token_id] for token_id in operation.reserved_shares if token_id in self.leaving]
        is_exit = operation.kind == "merge" and sum(rule.may_merge for rule in fired) == len(operation.reserved_shares)
        return (bool(fired) or operation.hook == STOP_HOOK) and not is_exit

    def tick(self, now: float) -> None:
        """Withdraw what a halt, pause or ban now bars, as with buys. A redemption or a half-done convert waits."""
        for operation in list(self._ledger.operations.values()):
            if operation.kind == "redeem" or operation.calls_done:
                continue
            if (refusal := self.barred(operation, now)) and refusal.reason in WITHDRAWN_FOR:
                self.withdraw(operation.id, refusal.detail, now)
            elif operation.strategy not in self._admission.priorities:
                self.withdraw(operation.id, "its strategy is not running", now)
        forgotten = now - LONGEST_BACKOFF_SECONDS
        self._backoffs = {key: backoff for key, backoff in self._backoffs.items() if backoff.until > forgotten}

    def tick_due(self, ticked_at: float) -> float:
        return NEXT_TICK if self._ledger.operations or self._backoffs else NEVER

    def calls_left(self, operation: Operation) -> list[ChainCall]:
        event = self._universe.listings[operation.event_id].event
        if operation.kind == "redeem":  # its market may be one that the listing lacks
            event = attrs.evolve(event, markets=(self._universe.market_of_token(event.id, operation.token_id),))
        return calls_of(operation, event)[operation.calls_done :]

    def run_on_paper(self, now: float) -> None:
        for operation in list(self._ledger.operations.values()):
            if operation.updated_at + (self._paper_seconds or 0) <= now:
                calls = self.calls_left(operation)
                self.ran(operation, calls, expected_moves(calls), "", now)
        self.due = self._next_paper_time()

    def ran(self, operation: Operation, calls: Sequence[ChainCall], moves: Moves, transaction: str, now: float) -> None:
        """Book what these of its calls moved. If more are left, the shares that they brought are reserved for those."""
        fee = 0
        if calls[0].kind == "convert" and len(calls[0].markets) > 1:
            fee = max((len(calls[0].markets) - 1) * operation.shares - moves.cash, 0)
        operation = self.book(operation, moves, transaction, now, fee=fee)
        reserved = {token_id: operation.reserved_shares.get(token_id, 0) + n for token_id, n in moves.shares.items()}
        reserved = {token_id: n for token_id, n in {**operation.reserved_shares, **reserved}.items() if n > 0}
        self.advance(replace(operation, reserved_shares=reserved), len(calls), transaction, now)
        self._backoffs.pop((operation.kind, operation.market_id), None)
        if operation.id not in self._ledger.operations:
            self.counts[DONE_COUNTS[operation.kind]] += 1

    def advance(self, operation: Operation, calls: int, transaction: str, now: float) -> None:
        """Record that so many more of its calls have run."""
        finished = calls == len(self.calls_left(operation))
        transactions = (*operation.transactions, transaction) if transaction else ()
        operation = replace(operation, calls_done=operation.calls_done + calls, failures=0, transactions=transactions)
        self._ledger.put_operation(operation.after("ran" if finished else "requeued"), now)

    def book(self, operation: Operation, moves: Moves, transaction: str, now: float, *, fee: int = 0) -> Operation:
        """Change the positions and the cash, whoever made the operation. Returns it with its totals."""
        operation = book_moves(self._ledger, self._universe, operation, moves, transaction, now, fee=fee)
        self._orders.holdings.operated(moves.shares, now)
        for market in self._universe.unlisted(operation.event_id):
            self._journal.save(seen_market(operation.event_id, market, "", now))
        if operation.kind == "convert" and (cap := self._admission.cap):  # it lowers risk, however many it opens
            for token_id in moves.shares.keys() & self._ledger.positions.keys():
                cap.exempt(self._ledger.positions[token_id].id)
        return operation

    def failed(self, operation: Operation, cause: str, now: float) -> None:
        """End an operation that has not run and cannot, and hold back the next like it."""
        self._ledger.put_operation(operation.after("failed", cause), now)
        if operation.kind == "redeem":  # the `PayoutManager` has its own pauses and alerts
            return
        self.counts[Count.OPERATION_FAILURES] += 1
        key = operation.kind, operation.market_id
        failures = self._backoffs[key].failures + 1 if key in self._backoffs else 1
        pause = backoff_seconds(FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS, failures)
        self._backoffs[key] = _Backoff(failures, now + pause, cause)
        text = f"The {operation.kind} of {plain(operation.shares)} {operation.label} failed: {cause}."
        self._journal.alert(Alert(AlertCode.OPERATION_FAILED, text, now, subject=cause))

    def _next_paper_time(self) -> float:
        if self._paper_seconds is None:
            return math.inf
        return (
            min((each.updated_at for each in self._ledger.operations.values()), default=math.inf) + self._paper_seconds
        )

    def _check(self, operation: Operation, now: float) -> Refusal | None:
        if refusal := self.barred(operation, now):
            return refusal
        for token_id in operation.token_ids:
            if refusal := self._admission.check_owner(token_id, operation.strategy):
                return refusal
        backoff = self._backoffs.get((operation.kind, operation.market_id))
        if backoff and now < backoff.until:
            return Refusal(Reason.BACKING_OFF, f"the last {operation.kind} failed: {backoff.cause}")
        if operation.kind == "split":
            first, second = self._as_buys(operation)
            check = self._admission.check_entry
            return check(first, (), now, may_pair=False) or check(second, (first,), now, may_pair=False)
        for token_id, shares in operation.reserved_shares.items():
            if refusal := self._admission.check_shares(token_id, shares, 0, now):
                return refusal
        return None

    def _as_buys(self, split: Operation) -> tuple[Signal, Signal]:
        """A buy of each outcome, of which the first has all the cash."""
        first, second = split.stakes()
        return (
            signal_without_order(first, split.shares, split.shares, split.hook, split.reason, split.created_at),
            signal_without_order(second, split.shares, 0, split.hook, split.reason, split.created_at),
        )
