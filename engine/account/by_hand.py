"""Books the splits, merges and converts that the wallet's owner makes, also while the engine is down.

The venue's index names their transactions, and each receipt gives what really moved. The owner's own shares are taken
to have been used first. For the rest, the engine's positions get their part of the cash and of any shares that came,
just as if the engine had made the operation. What is left of the cash is the owner's, and so are a split's shares.

Each transaction is booked once, by its hash. One that touches the shares of an operation of ours that is not yet proved
may be that very operation, and so waits.
"""

from collections.abc import Collection
from typing import NamedTuple

from pm_engine.engine.account.cash import read_cash
from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.jobs import AwaitReconcile, GetActivity, GetChainBalances, GetMoves
from pm_engine.engine.portfolio.by_hand import HandOperation, engines_part, operations_in
from pm_engine.engine.portfolio.calls import Moves
from pm_engine.engine.portfolio.holdings import CHAIN_LAG_SECONDS
from pm_engine.engine.portfolio.movements import priced_outcomes
from pm_engine.engine.records.chain import WalletMoves
from pm_engine.engine.records.operations import BY_HAND, Operation, label_of, operation_id
from pm_engine.engine.trading.state import TradingState

OVERLAP_SECONDS = 1800  # by which each reading of the index goes back over the last, as rows may come late
CURSOR_STEP_SECONDS = 300  # the least by which the stored cursor moves


class Progress(NamedTuple):
    booked: bool  # some transaction has just been
    waiting: bool  # the index lists one that cannot be booked yet


def book_by_hand(sync: AccountSync) -> Steps[Progress]:
    """A reading that fails raises, and is made again next time."""
    state, transactions = sync.state, sync.state.transactions
    if transactions.by_hand_since is None:
        transactions.set_by_hand_since(state.started_at + state.clock_offset)
    since = transactions.by_hand_since or 0
    complete_to = sync.now + state.clock_offset - OVERLAP_SECONDS
    kinds: dict[str, set[str]] = {}
    times: dict[str, float] = {}
    for row in (yield from ask(GetActivity(since))):
        if (
            row.kind in ("split", "merge", "convert")
            and row.at >= since
            and not transactions.is_booked(row.transaction)
        ):
            kinds.setdefault(row.transaction, set()).add(row.kind)
            times[row.transaction] = row.at
    booked = False
    waiting = False
    for transaction in kinds:
        if (yield from _take(sync, transaction, kinds[transaction])):
            booked = True
        else:
            waiting = True
            complete_to = min(complete_to, times[transaction])
    if complete_to >= (transactions.by_hand_since or 0) + CURSOR_STEP_SECONDS:
        transactions.set_by_hand_since(complete_to)
    if booked:
        yield from read_cash(sync)
    return Progress(booked, waiting)


def _take(sync: AccountSync, transaction: str, kinds: Collection[str]) -> Steps[bool]:
    """False if it has to wait."""
    state, holdings = sync.state, sync.state.order_manager.holdings
    receipt = yield from ask(GetMoves(transaction))
    if receipt is None or _may_be_ours(state, receipt):
        return False
    yield AwaitReconcile()  # so that no fill of ours is missing from what the balances are compared with
    balances = yield from ask(GetChainBalances(sorted(receipt.shares)))
    if _may_be_ours(state, receipt):
        return False
    own = {token_id: holdings.own_part(token_id, -n, balances[token_id]) for token_id, n in receipt.shares.items()}
    is_recent = sync.now + state.clock_offset - receipt.at < CHAIN_LAG_SECONDS
    if is_recent and any(
        holdings.beyond_outside(token_id, -n) > own[token_id] for token_id, n in receipt.shares.items()
    ):
        return False  # the balances may not show it yet
    state.transactions.set_booked([transaction], receipt.at)
    owners_cash = receipt.cash
    owners_shares = {token_id: -n - own[token_id] for token_id, n in receipt.shares.items() if n < 0}
    for place, made in enumerate(operations_in(receipt, kinds, state.universe, state.ledger)):
        owners_cash -= _book(state, made, own, receipt, place, sync.now)
    holdings.moved_by_hand(balances)
    if state.cash:
        state.cash.enter_outside(owners_cash, receipt.at, receipt.transaction, owners_shares)
    return True


def _may_be_ours(state: TradingState, receipt: WalletMoves) -> bool:
    """Whether it is booked already, or moves shares that a signed operation of ours would."""
    on_its_tokens = (operation for token_id in receipt.shares for operation in state.ledger.operations_on(token_id))
    return any(each.may_have_run for each in on_its_tokens) or state.transactions.is_booked(receipt.transaction)


def _book(
    state: TradingState, made: HandOperation, own: dict[str, int], receipt: WalletMoves, place: int, now: float
) -> int:
    """Book the engine's part of one operation, and return its cash. What it takes comes off `own`."""
    event = state.universe.listings[made.event_id].event
    outcomes = priced_outcomes(event.markets, made.moves.shares, state.shard.quote)
    moves: Moves = engines_part(made.moves, own, {outcome.token_id: outcome.price for outcome in outcomes})
    taken = {token_id: -shares for token_id, shares in moves.shares.items() if shares < 0}
    if not taken:
        return 0
    own |= {token_id: own[token_id] - shares for token_id, shares in taken.items()}
    positions = [state.ledger.positions[token_id] for token_id in taken]
    first = positions[0]
    markets = [
        state.universe.market(event.id, market_id) for market_id in dict.fromkeys(p.market_id for p in positions)
    ]
    operation = Operation(
        signal_id=operation_id(f"{receipt.transaction} {place}"),
        strategy=first.strategy,
        event_id=event.id,
        revision=0,
        market_id=first.market_id,
        token_id=first.token_id,
        label=label_of(made.kind, markets),
        kind=made.kind,
        market_ids=tuple(market.id for market in markets),
        shares=max(taken.values()),
        outcomes=outcomes,
        reserved_shares={},
        hook=BY_HAND,
        reason="",
        transactions=(receipt.transaction,),
        created_at=receipt.at - state.clock_offset,
        updated_at=now,
    )
    operation = state.operations.book(operation, moves, receipt.transaction, now)
    state.ledger.put_operation(operation.after("ran"), now)
    return moves.cash
