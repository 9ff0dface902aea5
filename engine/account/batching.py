"""Chooses what the wallet's next transaction holds, and checks that it can run before anything is signed.

Queued operations go oldest first, as many as fit. Splits or merges of one market become one call, so an EOA, whose
transaction holds a single call, saves gas too. Three things keep operations apart:

- Redemptions travel only with each other, so that no other cash can pass for a payout.
- A transaction holds at most one convert, which gets whatever the receipt shows beyond the expected.
- One whose last transaction did not run goes alone, so that it cannot take others down with it twice.

If a nonce is stuck and nothing is queued, its own operations are signed anew: those that can still run, and then each
alone, in case one of them is what the relayer or the chain refuses. An EOA signs the same call again, for more gas.

If none of them can or may go, or a stop wants their shares, an empty transaction is signed. It uses up the nonce, which
is the only way to prove that the others will never run, and so to free what they reserve.
"""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from pm_engine.engine.account.redemption import redemption_failed
from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.amounts import CENT, plain
from pm_engine.engine.jobs import GetChainBalances, GetObstacle
from pm_engine.engine.portfolio.calls import combined
from pm_engine.engine.portfolio.holdings import CHAIN_LAG_SECONDS
from pm_engine.engine.records.chain import ChainCall
from pm_engine.engine.records.operations import Operation, OperationState
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.transactions import Attempt, PendingNonce
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.util.structs import replace

MOST_CALLS = 10  # in one transaction, which keeps its gas well inside a block's
MOST_OUTBIDS = 4  # of an EOA's one call
RECHECK_SECONDS = 5
STUCK_RECHECK_SECONDS = 30
UNSIGNABLE_SECONDS = 300  # after which an operation that could not be signed fails
OUT_OF_ALLOWANCE = "it waits for its turn under wallet.transactions_per_day"


class Part(NamedTuple):
    operation: Operation
    calls: Sequence[ChainCall]


@attrs.frozen
class Batch:
    """The operations of one transaction, each with those of its calls that the transaction holds."""

    parts: Sequence[Part]

    @classmethod
    def of(cls, state: TradingState, attempt: Attempt) -> "Batch":
        operations = [state.ledger.operations[operation_id] for operation_id in attempt.calls]
        return cls([Part(each, state.operations.calls_left(each)[: attempt.calls[each.id]]) for each in operations])

    @property
    def calls(self) -> list[ChainCall]:
        return combined(call for part in self.parts for call in part.calls)

    @property
    def is_redemption(self) -> bool:
        return any(operation.kind == "redeem" for operation, _ in self.parts)

    def still_stands(self, state: TradingState, now: float) -> bool:
        """Whether none of its operations has been withdrawn, changed or barred since it was chosen."""
        return all(_is_unchanged(state, each) and not state.operations.barred(each, now) for each, _ in self.parts)

    def hindered(self, sync: AccountSync, cause: str, *, lasting: bool) -> Steps[None]:
        """Have its queued operations wait, in case the node only lags, and fail once that has gone on too long."""
        state = sync.state
        state.transactions.sign_at = sync.now + RECHECK_SECONDS
        for operation, _ in self.parts:
            overdue = sync.now - operation.updated_at >= (CHAIN_LAG_SECONDS if lasting else UNSIGNABLE_SECONDS)
            if overdue and operation.state is OperationState.QUEUED and _is_unchanged(state, operation):
                state.operations.failed(operation, cause, sync.now)
                if operation.kind == "redeem":
                    yield from redemption_failed(sync, operation, cause)


def choose_batch(sync: AccountSync, stuck: PendingNonce | None, *, batches: bool) -> Steps[Batch | None]:
    """What to sign now, if anything: under the nonce that is `stuck`, or else under the next."""
    most_calls = MOST_CALLS if batches else 1
    waiting = _ready(sync.state, sync.now)
    while waiting:
        batch = _pack(sync.state, waiting, most_calls)
        tried = {operation.id for operation, _ in batch.parts}
        waiting = [operation for operation in waiting if operation.id not in tried]
        held = yield from _held_in_wallet(sync, batch)
        if held and (runnable := (yield from _runnable(sync, _pack(sync.state, held, most_calls)))):
            return runnable
    if stuck is None:
        return None
    batch_again = yield from _another_try(sync, stuck, batches=batches)
    if batch_again is None and (yield from _should_void(sync, stuck, batches=batches)):
        return Batch([])
    if batch_again is None:
        sync.state.transactions.sign_at = sync.now + STUCK_RECHECK_SECONDS
    return batch_again


def _ready(state: TradingState, now: float) -> list[Operation]:
    """The queued operations that may go. A convert that is half done comes first, and does not wait for its turn."""
    ready = []
    for operation in list(state.ledger.operations.values()):
        if operation.state is not OperationState.QUEUED or state.operations.barred(operation, now):
            continue
        if operation.calls_done or operation.kind == "redeem" or now >= state.transactions.allowed_at():
            ready.append(operation)
        elif operation.detail != OUT_OF_ALLOWANCE:
            state.ledger.put_operation(replace(operation, detail=OUT_OF_ALLOWANCE), now)
    return sorted(ready, key=lambda operation: not operation.calls_done)


def _pack(state: TradingState, operations: Sequence[Operation], most_calls: int) -> Batch:
    """The first operation, and those of the others that may travel with it."""
    first = operations[0]
    batch = Batch([Part(first, state.operations.calls_left(first)[:most_calls])])
    for operation in operations[1:]:
        second_convert = operation.kind == "convert" and any(each.kind == "convert" for each, _ in batch.parts)
        if (
            first.failures
            or operation.failures
            or second_convert
            or batch.is_redemption != (operation.kind == "redeem")
        ):
            continue
        larger = Batch([*batch.parts, Part(operation, state.operations.calls_left(operation))])
        if len(larger.calls) <= most_calls:
            batch = larger
    return batch


def _held_in_wallet(sync: AccountSync, batch: Batch) -> Steps[list[Operation]]:
    """Those of its operations whose shares are still the engine's, and are in the wallet.

    The chain can hold up to a hundredth of a share less than the fills say, and an operation is cut down by that much.
    """
    state, ledger = sync.state, sync.state.ledger
    token_ids = sorted({token_id for operation, _ in batch.parts for token_id in operation.reserved_shares})
    left = (yield from ask(GetChainBalances(token_ids))) if token_ids else {}
    held = []
    for operation, calls in batch.parts:
        if not _is_unchanged(state, operation):
            continue
        reserved = operation.reserved_shares
        lacking = max((shares - left[token_id] for token_id, shares in reserved.items()), default=0)
        if operation.kind == "redeem":
            if lacking > 0 and not operation.calls_done:
                state.operations.withdraw(operation.id, "its shares have left the wallet", sync.now)
                continue
        elif missing := max(lacking if lacking >= CENT else 0, _overdrawn(state, operation)):
            cause = f"{plain(missing)} of its shares are no longer in the wallet"
            yield from Batch([Part(operation, calls)]).hindered(sync, cause, lasting=True)
            continue
        elif lacking > 0 and not operation.calls_done:
            shares = operation.shares - lacking
            cut = replace(operation, shares=shares, reserved_shares=dict.fromkeys(reserved, shares))
            operation = ledger.put_operation(cut, sync.now)
        left |= {token_id: left[token_id] - shares for token_id, shares in operation.reserved_shares.items()}
        held.append(operation)
    return held


def _overdrawn(state: TradingState, operation: Operation) -> int:
    """By how much its positions have shrunk below what operations hold of them. It would take the owner's shares."""
    most = 0
    for token_id in operation.reserved_shares:
        position = state.ledger.positions.get(token_id)
        most = max(most, state.ledger.in_operations(token_id) - (position.sellable if position else 0))
    return most


def _runnable(sync: AccountSync, batch: Batch) -> Steps[Batch | None]:
    """The batch, less the operations that the wallet lacks something for, or that would be reverted."""
    if not (obstacle := (yield from ask(GetObstacle(batch.calls)))):
        return batch
    clear = []
    for part in batch.parts:
        own_obstacle = obstacle if len(batch.parts) == 1 else (yield from ask(GetObstacle(part.calls)))
        if own_obstacle:
            yield from Batch([part]).hindered(sync, own_obstacle, lasting=True)
        else:
            clear.append(part)
    if len(clear) == len(batch.parts):  # they stand in each other's way, as when an allowance covers only one
        clear = clear[:1]
    return Batch(clear) if clear else None


def _another_try(sync: AccountSync, stuck: PendingNonce, *, batches: bool) -> Steps[Batch | None]:
    state = sync.state
    if state.transactions.unused != stuck:
        return None
    tried = [set(attempt.calls) for attempt in stuck.attempts]
    attempts = [Batch.of(state, attempt) for attempt in stuck.attempts]
    alone = {part.operation.id: Batch([part]) for batch in attempts for part in batch.parts}
    candidates = [attempts[-1]] if not batches and tried.count(tried[-1]) < MOST_OUTBIDS else []
    if batches and len(attempts[-1].parts) > 1:
        candidates.append(attempts[-1])
    if batches:
        candidates += (batch for operation_id, batch in alone.items() if {operation_id} not in tried)
    for candidate in candidates:
        parts = [part for part in candidate.parts if _is_wanted(state, part.operation, sync.now)]
        runnable = (yield from _runnable(sync, Batch(parts))) if parts else None
        if runnable and not (batches and {operation.id for operation, _ in runnable.parts} in tried):
            return runnable
    return None


def _should_void(sync: AccountSync, stuck: PendingNonce, *, batches: bool) -> Steps[bool]:
    """Whether to sign an empty transaction: the latest attempt is no longer wanted, or would not be sent again."""
    state = sync.state
    if state.transactions.unused != stuck or state.gate.check_halts(Side.SELL):
        return False
    latest = Batch.of(state, stuck.attempts[-1])
    if not latest.parts:  # an EOA may need to offer more for gas
        return not batches and sum(not attempt.calls for attempt in stuck.attempts) < MOST_OUTBIDS
    is_wanted = all(_is_wanted(state, operation, sync.now) for operation, _ in latest.parts)
    if is_wanted and not (yield from ask(GetObstacle(latest.calls))):
        return False
    return not (yield from ask(GetObstacle([])))


def _is_wanted(state: TradingState, operation: Operation, now: float) -> bool:
    return not (state.operations.barred(operation, now) or state.operations.hinders_stop(operation))


def _is_unchanged(state: TradingState, operation: Operation) -> bool:
    return state.ledger.operations.get(operation.id) is operation
