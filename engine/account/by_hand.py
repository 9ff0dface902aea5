"""Books the splits, merges and converts that the wallet's owner makes, also while the engine is down.

The venue's index names their transactions, and each receipt gives what really moved. The owner's own shares are taken
to have been used first. For the rest, the engine's positions get their part of the cash and of any shares that came,
just as if the engine had made the operation. What is left of the cash is the owner's, and so are a split's shares.

Each transaction is booked once, by its hash, oldest first. One that touches the shares of an operation of ours that is
not yet proved may be that very operation, and so waits. One also waits, for a few minutes at most, while the balances
leave it in doubt whose shares it took.
"""

from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from pm_engine.engine.account.balances import read_balances
from pm_engine.engine.account.cash import read_cash
from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.jobs import AwaitReconcile, GetActivity, GetMoves, GetReceipts
from pm_engine.engine.portfolio.by_hand import HandOperation, engines_part, operations_in
from pm_engine.engine.portfolio.calls import Moves
from pm_engine.engine.portfolio.holdings import INDEX_LAG_SECONDS
from pm_engine.engine.portfolio.movements import priced_outcomes
from pm_engine.engine.portfolio.unbooked import PATIENCE_SECONDS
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
    receipts: dict[str, WalletMoves] = {}
    for transaction in times:
        if receipt := (yield from ask(GetMoves(transaction))):
            receipts[transaction] = receipt
    transactions.unbooked.listed((r for r in receipts.values() if not transactions.is_booked(r.transaction)), sync.now)
    held_up: set[str] = set()  # the tokens of those that wait, which later ones must not overtake
    undecided: set[str] = set()  # those of them that wait for an operation of ours to be proved, however long it takes
    for transaction in list(receipts):
        receipt = receipts.pop(transaction)
        may_go = held_up.isdisjoint(receipt.shares)
        if may_go and (yield from _take(sync, receipt, kinds[transaction], list(receipts.values()))):
            booked = True
        elif not transactions.is_booked(transaction):
            held_up.update(receipt.shares)
            if _may_be_ours(state, receipt) or not undecided.isdisjoint(receipt.shares):
                undecided.update(receipt.shares)
                transactions.unbooked.wait_afresh(receipt, sync.now)
    waiting = [at for transaction, at in times.items() if not transactions.is_booked(transaction)]
    complete_to = min([complete_to, *waiting])
    if complete_to >= (transactions.by_hand_since or 0) + CURSOR_STEP_SECONDS:
        transactions.set_by_hand_since(complete_to)
    if booked:
        yield from read_cash(sync)
    return Progress(booked, bool(waiting))


def _take(sync: AccountSync, receipt: WalletMoves, kinds: Collection[str], later: Sequence[WalletMoves]) -> Steps[bool]:
    """False if it has to wait. It is judged by the balances without the `later` transactions and any redemption."""
    state, holdings = sync.state, sync.state.order_manager.holdings
    if _may_be_ours(state, receipt):
        return False
    yield AwaitReconcile()  # so that no fill of ours is missing from what the balances are compared with
    redemptions = yield from _unbooked_redemptions(sync, receipt, later)
    balances, as_of = yield from read_balances(sync, sorted(receipt.shares))
    latest = max(reversed((receipt, *later, *redemptions)), key=attrgetter("at"))
    node_has_all = yield from ask(GetMoves(latest.transaction))
    if not node_has_all or _may_be_ours(state, receipt):
        return False
    for each in (*later, *redemptions):
        if not state.transactions.is_booked(each.transaction):
            balances = {token_id: balance - each.shares.get(token_id, 0) for token_id, balance in balances.items()}
    own = {token_id: holdings.own_part(token_id, -n, balances[token_id]) for token_id, n in receipt.shares.items()}
    room = {token_id: holdings.beyond_ours(token_id, balance) for token_id, balance in balances.items()}
    if _is_in_doubt(sync, receipt, own, room, later, as_of):
        return False
    state.transactions.set_booked([receipt.transaction], receipt.at)
    owners_cash = receipt.cash
    owners_shares = {token_id: -n - own[token_id] for token_id, n in receipt.shares.items() if n < 0}
    for place, made in enumerate(operations_in(receipt, kinds, state.universe, state.ledger)):
        owners_cash -= _book(state, made, own, room, receipt, place, sync.now)
    holdings.moved_by_hand(balances, sync.now)
    if state.cash:
        state.cash.enter_outside(owners_cash, receipt.at, receipt.transaction, owners_shares)
    return True


def _unbooked_redemptions(
    sync: AccountSync, receipt: WalletMoves, later: Sequence[WalletMoves]
) -> Steps[list[WalletMoves]]:
    """Those of the closed markets that `receipt` touched, and in which the engine still counts a position.

    The venue's auto-redeem empties the wallet, which would make the engine's shares look used by the owner.
    """
    state = sync.state
    positions = [state.ledger.positions[token_id] for token_id in receipt.shares if token_id in state.ledger.positions]
    markets = ((state.universe.market(each.event_id, each.market_id), each.shares) for each in positions)
    # All are made before the first is asked, since a position may end, and its event be dropped, during a wait.
    queries = [
        GetReceipts(market, (), shares, state.payouts.held_for(market, sync.now))
        for market, shares in markets
        if market.closed
    ]
    known = {each.transaction for each in (receipt, *later)}
    found = []
    for query in queries:
        paid = yield from ask(query)
        for transaction in sorted(paid.keys() - known):
            known.add(transaction)
            if moves := (yield from ask(GetMoves(transaction))):
                found.append(moves)
    return found


def _is_in_doubt(
    sync: AccountSync,
    receipt: WalletMoves,
    own: Mapping[str, int],
    room: Mapping[str, int],
    later: Sequence[WalletMoves],
    as_of: float,
) -> bool:
    """Whether a later reading may tell better whose shares it took, or how many it left the owner.

    By this reading, `own` is the engine's part, and `room` is what the wallet has beyond the engine's shares.
    """
    state, holdings = sync.state, sync.state.order_manager.holdings
    waited = state.transactions.unbooked.waited(receipt.transaction, sync.now)
    if waited < INDEX_LAG_SECONDS and any(room[token_id] < shares for token_id, shares in receipt.shares.items()):
        return True  # shares that it brought have left, perhaps in a transaction that the index does not list yet
    if all(shares > 0 for shares in receipt.shares.values()) or waited >= PATIENCE_SECONDS:
        return False
    unchanged = state.transactions.unbooked.unchanged_for(receipt.transaction, own, sync.now)
    for token_id, shares in receipt.shares.items():
        if not holdings.is_still(token_id, as_of):  # the balance may or may not show the engine's latest trade
            return True
        if unchanged >= INDEX_LAG_SECONDS:
            continue
        if own[token_id] != holdings.beyond_outside(token_id, -shares):
            return True  # it may not show this transaction yet, or may show one that the index does not
        if own[token_id] and any(each.shares.get(token_id, 0) > 0 for each in later):
            return True  # shares that came later may have left unlisted, and then the engine's only seem to be missing
    return False


def _may_be_ours(state: TradingState, receipt: WalletMoves) -> bool:
    """Whether it is booked already, or moves shares that a signed operation of ours would."""
    on_its_tokens = (operation for token_id in receipt.shares for operation in state.ledger.operations_on(token_id))
    return any(each.may_have_run for each in on_its_tokens) or state.transactions.is_booked(receipt.transaction)


def _book(
    state: TradingState,
    made: HandOperation,
    own: dict[str, int],
    room: Mapping[str, int],
    receipt: WalletMoves,
    place: int,
    now: float,
) -> int:
    """Book the engine's part of one operation, and return its cash. What it takes comes off `own`.

    It brings no more of a token than there is `room` for: the engine may have sold those shares already, in place of
    some that an earlier operation by hand had taken.
    """
    event = state.universe.listings[made.event_id].event
    outcomes = priced_outcomes(event.markets, made.moves.shares, state.shard.quote)
    moves: Moves = engines_part(made.moves, own, {outcome.token_id: outcome.price for outcome in outcomes})
    taken = {token_id: -shares for token_id, shares in moves.shares.items() if shares < 0}
    if not taken:
        return 0
    moves = Moves(
        moves.cash, {token_id: kept for token_id, n in moves.shares.items() if (kept := min(n, room[token_id]))}
    )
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
