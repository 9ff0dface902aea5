"""The job that takes every split, merge, convert and redemption through the chain, so that each runs at most once.

Operations (`records/operations.py`) travel in transactions. The wallet has one unused nonce at a time, and of all that
are signed under it only one can run. Each round of the job does the first of these that applies to a nonce:

    The nonce                      Then
    one of its attempts ran        book that receipt. The operations of its other attempts go back to the queue
    none ran, and none can         its operations go back to the queue, to be tried alone, or fail at their second try
    is used, and not told by what  its operations keep their reserve, and later ones go on under the next nonce
    is unused, and stuck           sign anew under it: what is queued, or else a part of what it holds, or nothing
    is unused                      send its latest attempt, and again after ever longer pauses, as the same bytes
    there is none that is unused   sign what is queued under the next, and store it

`batching.py` chooses what is signed. What must hold:

- Nothing is sent before the commit that holds its signed bytes and its operations' state.
- An operation is in the attempts of one nonce only, and leaves them only by proof or by the operator's word.
- A receipt is booked in the same commit that forgets its nonce.
- The answer to a send decides nothing.
"""

from collections.abc import Sequence
from contextlib import suppress

from pm_engine.engine.account.batching import Batch, choose_batch
from pm_engine.engine.account.cash import read_cash
from pm_engine.engine.account.redemption import redemption_failed
from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.amounts import plain
from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import VenueFailed
from pm_engine.engine.jobs import AwaitCommit, GetFate, GetObstacle, GetVenueBalance, SendTransaction, SignCalls, Within
from pm_engine.engine.portfolio.calls import Moves, expected_moves, share_out
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.chain import CannotRun, MayStillRun, Ran, WalletMoves
from pm_engine.engine.records.measures import Count
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.refusals import Reason
from pm_engine.engine.records.transactions import Attempt, PendingNonce
from pm_engine.engine.trading.requests import take_failure
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.util.structs import replace

REQUEST_DEADLINE_SECONDS = 60
PAUSE_AFTER_ERROR_SECONDS = 5
ALERT_AFTER_SECONDS = 180


def advance_transactions(sync: AccountSync, *, batches: bool) -> Steps[None]:
    transactions = sync.state.transactions
    for pending in transactions.pending:
        if sync.now >= transactions.delivery(pending).look_at:
            yield from _look(sync, pending)
    if sync.state.phase is Phase.RUNNING and sync.now >= transactions.sign_at:
        try:
            yield from _sign(sync, batches=batches)
        except VenueError as error:
            transactions.sign_at = sync.now + max(error.retry_after, PAUSE_AFTER_ERROR_SECONDS)
            _report(sync, "Could not prepare a transaction", error)
    if (unused := transactions.unused) and sync.now >= transactions.delivery(unused).send_at:
        yield from _send(sync, unused)


def _look(sync: AccountSync, asked: PendingNonce) -> Steps[None]:
    transactions = sync.state.transactions
    transactions.looking(asked, sync.now)
    query = GetFate([attempt.signed for attempt in asked.attempts], asked.references)
    try:
        fate = yield from ask(Within(REQUEST_DEADLINE_SECONDS, query))
    except VenueError as error:
        transactions.delivery(asked).look_at = sync.now + max(error.retry_after, PAUSE_AFTER_ERROR_SECONDS)
        _report(sync, "Could not check on a transaction", error)
        fate = MayStillRun(nonce_used=asked.used)
    if (pending := transactions.under(asked.nonce)) is None:  # the operator has given it up meanwhile
        return
    match fate:
        case Ran(signed_id, moves):
            attempt = next(each for each in pending.attempts if each.signed.id == signed_id)
            yield from _settle(sync, pending, attempt, moves, "another of the engine's transactions took its nonce")
        case CannotRun(cause):
            yield from _settle(sync, pending, None, None, cause)
        case MayStillRun(nonce_used):
            transactions.set_used(pending, used=nonce_used)
            _alert_if_overdue(sync.state, pending, sync.now)


def _settle(
    sync: AccountSync, pending: PendingNonce, ran: Attempt | None, moves: WalletMoves | None, cause: str
) -> Steps[None]:
    """End a nonce whose fate is proved. `cause` is why those of its operations that did not run did not."""
    state = sync.state
    operations = [state.ledger.operations[operation_id] for operation_id in pending.operation_ids]
    state.transactions.remove(pending)
    if ran and ran.calls and moves:
        _book(state, ran, moves, sync.now)
    lost_redemptions = []
    for operation in operations:
        if ran and operation.id in ran.calls:
            continue
        if not operation.failures and (operation.kind != "redeem" or len(operations) > 1):
            state.ledger.put_operation(replace(operation.after("requeued", cause), failures=1), sync.now)
        else:
            state.operations.failed(operation, cause, sync.now)
            if operation.kind == "redeem":
                lost_redemptions.append(operation)
    for operation in lost_redemptions:
        yield from redemption_failed(sync, operation, cause)
    if moves and ran and any(each.kind != "redeem" for each in operations if each.id in ran.calls):
        yield from _refresh_balances(sync, moves)


def _book(state: TradingState, attempt: Attempt, receipt: WalletMoves, now: float) -> None:
    batch = Batch.of(state, attempt)
    if batch.is_redemption:  # its cash is booked as any redemption's is, whoever sent it
        for operation, calls in batch.parts:
            state.operations.advance(operation, len(calls), receipt.transaction, now)
            state.payouts.ran(operation.market_id, receipt.transaction, now)
        return
    state.transactions.set_booked([receipt.transaction], receipt.at)
    kinds = [operation.kind for operation, _ in batch.parts]
    expected = [expected_moves(calls) for _, calls in batch.parts]
    # Only a convert can bring what the listing does not foretell. Without one, other tokens are none of ours.
    known = {token_id for each in expected for token_id in each.shares}
    shares = {token_id: n for token_id, n in receipt.shares.items() if token_id in known or "convert" in kinds}
    if expected_moves(batch.calls).shares and not known.intersection(shares):  # a split and a merge may cancel out
        for operation, _ in batch.parts:
            state.operations.failed(operation, f"{receipt.transaction} was mined, and moved none of its shares", now)
        return
    parts = share_out(Moves(receipt.cash, shares), expected, kinds.index("convert") if "convert" in kinds else 0)
    for (operation, calls), moves in zip(batch.parts, parts, strict=True):
        state.operations.ran(operation, calls, moves, receipt.transaction, now)


def _refresh_balances(sync: AccountSync, moves: WalletMoves) -> Steps[None]:
    """The venue checks orders against its own copy of each balance, which it renews when that is read."""
    with suppress(VenueError):
        yield from read_cash(sync)
        for token_id, shares in moves.shares.items():
            if shares > 0 and any(sync.state.shard.quote(token_id)):
                yield from ask(GetVenueBalance(token_id))


def _sign(sync: AccountSync, *, batches: bool) -> Steps[None]:
    state, transactions = sync.state, sync.state.transactions
    stuck = transactions.unused
    if stuck and not transactions.is_stuck(stuck, sync.now):
        return
    if (batch := (yield from choose_batch(sync, stuck, batches=batches))) is None:
        return
    earlier = [attempt.signed for attempt in stuck.attempts] if stuck else []
    try:
        signed = yield from ask(Within(REQUEST_DEADLINE_SECONDS, SignCalls(batch.calls, earlier)))
    except VenueError as error:
        yield from batch.hindered(sync, f"it could not be signed ({error})", lasting=False)
        raise
    # A signature that is dropped here has never left the process.
    if transactions.unused != stuck or not batch.still_stands(state, sync.now):
        return
    if not stuck and transactions.under(signed.nonce):
        raise VenueError("the node gave a nonce that is used")
    for operation, _ in batch.parts:
        state.ledger.put_operation(operation.after("signed"), sync.now)
    attempt = Attempt(signed, {operation.id: len(calls) for operation, calls in batch.parts}, sync.now)
    transactions.add(attempt, sync.now, is_redemption=batch.is_redemption)


def _send(sync: AccountSync, asked: PendingNonce) -> Steps[None]:
    """A halt holds back a transaction as it does an order. A shutdown does not, as it waits for the receipt."""
    state, transactions = sync.state, sync.state.transactions
    yield AwaitCommit()
    if transactions.unused != asked:
        return
    attempt = asked.attempts[-1]
    batch = Batch.of(state, attempt)
    if _is_held_back(sync, asked):
        return
    reference, problem, retry_after = "", "", 0.0
    try:
        if transactions.delivery(asked).sends:  # one that would only be reverted again is not worth the quota
            problem = yield from ask(GetObstacle(batch.calls))
            if transactions.unused != asked or _is_held_back(sync, asked):  # either may have changed meanwhile
                return
        if not problem:
            state.counts[Count.TRANSACTIONS] += 1
            reference = yield from ask(Within(REQUEST_DEADLINE_SECONDS, SendTransaction(attempt.signed)))
    except VenueError as error:
        problem, retry_after = str(error), error.retry_after
    if pending := transactions.under(asked.nonce):
        transactions.sent(pending, reference, problem, retry_after, sync.now)


def _is_held_back(sync: AccountSync, pending: PendingNonce) -> bool:
    """Whether one of the operations of its latest attempt is barred. If so, that is noted as its problem."""
    state = sync.state
    for operation_id in pending.attempts[-1].calls:
        refusal = state.operations.barred(state.ledger.operations[operation_id], sync.now)
        if refusal and (refusal.reason is not Reason.STOPPING or state.gate.halts):
            state.transactions.delivery(pending).problem = f"it is not sent, as {refusal.detail}"
            return True
    return False


def _alert_if_overdue(state: TradingState, pending: PendingNonce, now: float) -> None:
    if now - pending.attempts[0].at < ALERT_AFTER_SECONDS:
        return
    operations: Sequence[Operation] = [state.ledger.operations[each] for each in pending.operation_ids]
    first = operations[0]
    more = f" and {len(operations) - 1} more" if len(operations) > 1 else ""
    cause = state.transactions.delivery(pending).problem or "its transaction has not been mined"
    if pending.used:
        cause = "its nonce is used, but no receipt shows by what"
    text = (
        f"The {first.kind} of {plain(first.shares)} {first.label}{more} is not confirmed on the chain: {cause}. "
        "Its cash or shares stay reserved, and other operations go on. "
        f"If it can never be confirmed, give it up with: pm-engine resolve {first.id} gone"
    )
    state.journal.alert(Alert(AlertCode.OPERATION_STUCK, text, now, subject=first.id))


def _report(sync: AccountSync, what: str, error: VenueError) -> None:
    take_failure(sync.state, VenueFailed(AlertCode.SETTLEMENT_UNREAD, what, error), sync.now)
