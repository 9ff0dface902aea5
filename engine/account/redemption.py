"""The job that takes each closed market to its payout. The `PayoutManager` holds the rules and the stored state.

One visit to a market goes as far as it can, and the next starts again from the first step:

1. Read the result from the chain. With none, the market waits.
2. If the winning shares have left the wallet, look for receipts, and book the payout that they prove. Any merge or
   convert by hand is booked first, and its cash is no payout.
3. If only some have left, book those that were redeemed, or sold or moved by hand.
4. Write off what is not worth a transaction.
5. Queue a redemption, which `transactions.py` sends. That books nothing: step 2 does, at a later visit.

So a crash at any point pays once, and a redemption by the venue or by hand is booked as our own is.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from pm_engine.engine.account.balances import BLOCK_AGE_SECONDS, read_balances, read_node_time
from pm_engine.engine.account.by_hand import book_by_hand
from pm_engine.engine.account.cash import read_cash
from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.amounts import CENT
from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import VenueFailed
from pm_engine.engine.jobs import (
    GetChainBalances,
    GetLeftToVenue,
    GetMoves,
    GetObstacle,
    GetPayouts,
    GetReceipts,
    GetSales,
    GetVenueBalance,
)
from pm_engine.engine.market_data.unlisted import is_known_on_chain
from pm_engine.engine.portfolio.holdings import INDEX_LAG_SECONDS, others_sales_since
from pm_engine.engine.portfolio.movements import priced_outcomes
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.chain import WalletMoves
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.measures import Count
from pm_engine.engine.records.operations import Operation, operation_id
from pm_engine.engine.records.orders import Lineage
from pm_engine.engine.records.wallet import is_paid
from pm_engine.engine.trading.listings import close_market
from pm_engine.engine.trading.requests import take_failure
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.util.structs import replace


def check_payouts(sync: AccountSync) -> Steps[None]:
    payouts = sync.state.payouts
    payouts.looking = True
    for market in payouts.due(sync.now):
        try:
            yield from _visit(sync, market)
        except VenueError as error:
            failure = VenueFailed(AlertCode.SETTLEMENT_UNREAD, "Could not check on a closed market", error)
            take_failure(sync.state, failure, sync.now)
    payouts.looking = False


def _visit(sync: AccountSync, listed: Market) -> Steps[None]:
    payouts = sync.state.payouts
    if not is_known_on_chain(listed):  # it is due only once another market has won
        payouts.close_worthless(listed, sync.now)
        return
    result = yield from ask(GetPayouts(listed))
    if result is None:
        payouts.still_open(listed)
        return
    if (market := close_market(sync.state, listed.id, result, sync.now)) is None:
        return
    balances = yield from ask(GetChainBalances(market.token_ids))
    gone = payouts.shares_gone(market, balances)
    if not gone and (yield from _book_own_receipts(sync, market)):
        return
    record = payouts.redemptions.get(market.id)
    forestalled = gone and not (record and record.transactions)  # by another's transaction, which may be no redemption
    is_unexplained = forestalled or payouts.short_positions(market, balances, sync.now)
    if is_unexplained and (yield from _may_be_by_hand(sync, market)):
        return
    if gone and ((yield from _book_receipts(sync, market)) or (yield from _book_own_receipts(sync, market))):
        return
    if payouts.short_positions(market, balances, sync.now):
        if payouts.missed_for(market, sync.now) < INDEX_LAG_SECONDS:
            return
        balances, as_of = yield from read_balances(sync, market.token_ids)
        if sync.now - as_of > payouts.missed_for(market, sync.now):  # the node may lack the receipt that took them
            return
        for position in payouts.short_positions(market, balances, sync.now):
            yield from _book_missing(sync, market, position, balances[position.token_id])
    winners_left = payouts.close_worthless(market, sync.now)
    if winners_left and not gone and not payouts.is_redeeming(market):
        yield from _redeem(sync, market, balances)


def _may_be_by_hand(sync: AccountSync, market: Market) -> Steps[bool]:
    """Whether to look at missing shares again later: a merge or convert by hand was booked, or may yet be listed."""
    state = sync.state
    with suppress(VenueError):
        if (yield from book_by_hand(sync)).booked:
            state.payouts.look_now(market.id)
            return True
    if any(state.transactions.unbooked.may_explain(token_id, sync.now) for token_id in market.token_ids):
        return True
    holds_pairs = all(token_id in state.ledger.positions for token_id in market.token_ids)
    unannounced = market.id not in state.payouts.redemptions
    return holds_pairs and unannounced and state.payouts.missed_for(market, sync.now) < INDEX_LAG_SECONDS


def _book_receipts(sync: AccountSync, market: Market) -> Steps[bool]:
    """Returns whether the payout was booked."""
    payouts = sync.state.payouts
    receipts = yield from _read_receipts(sync, market)
    merges = yield from _possible_merges(sync, market, receipts)
    surplus = sum(receipts.values()) - payouts.receipts_needed(market)
    if not payouts.book(market, receipts, sync.now):
        return False
    if market.id not in payouts.redemptions:  # while the job is open, it counts its receipts itself
        _book_merges(sync.state, merges, surplus)
    yield from read_cash(sync)  # the payout may be among the unexplained cash
    return True


def _book_merges(state: TradingState, merges: Iterable[WalletMoves], surplus: int) -> None:
    """Book merges that were taken for a payout. What the receipts show beyond it, the `surplus`, is the owner's."""
    for merge in merges:
        if state.transactions.is_booked(merge.transaction):  # by another job, while its receipt was being read
            continue
        state.transactions.set_booked([merge.transaction], merge.at)
        owners = max(min(surplus, merge.cash), 0)
        surplus -= owners
        if state.cash:
            state.cash.enter_outside(owners, merge.at, merge.transaction, dict.fromkeys(merge.shares, owners))


def _possible_merges(sync: AccountSync, market: Market, receipts: Iterable[str]) -> Steps[list[WalletMoves]]:
    """Those that only turned pairs of this market into cash. The index may yet list one as a merge by hand."""
    record = sync.state.payouts.redemptions.get(market.id)
    merges = []
    for transaction in receipts:
        if record and transaction in record.transactions:
            continue
        moves = yield from ask(GetMoves(transaction))
        if moves and moves.shares == dict.fromkeys(market.token_ids, -moves.cash):
            merges.append(moves)
    return merges


def _book_own_receipts(sync: AccountSync, market: Market) -> Steps[bool]:
    """Book an attempt that has run, though winning shares are left: the owner or the position may have gained more."""
    payouts = sync.state.payouts
    record = payouts.redemptions.get(market.id)
    if not (record and record.attempts and record.transactions) or payouts.is_redeeming(market):
        return False
    found = yield from _read_receipts(sync, market)
    receipts = {each: cash for each, cash in found.items() if each in record.transactions}
    booked, latest = False, record.transactions[-1]
    if is_paid(sum(receipts.values()), payouts.receipts_needed(market)):
        booked = payouts.book(market, receipts, sync.now)
    elif receipts.get(latest) and (moves := (yield from ask(GetMoves(latest)))):
        booked = payouts.book_attempt(market, moves, receipts, sync.now)
    if booked:
        yield from read_cash(sync)
    return booked


def _read_receipts(sync: AccountSync, market: Market) -> Steps[dict[str, int]]:
    """The cash that each transaction paid for the market's shares, but for those that are booked as operations."""
    payouts = sync.state.payouts
    record = payouts.redemptions.get(market.id)
    known = record.transactions if record else ()
    query = GetReceipts(market, known, payouts.receipts_needed(market), payouts.held_for(market, sync.now))
    found = yield from ask(query)
    return {each: cash for each, cash in found.items() if not sync.state.transactions.is_booked(each)}


def _book_missing(sync: AccountSync, market: Market, position: Position, chain_balance: int) -> Steps[None]:
    """A sale accounts only for its own shares. With none left, the rest may have been redeemed, and is not booked."""
    venue_balance = yield from ask(GetVenueBalance(position.token_id))
    missing = position.sellable - max(chain_balance, venue_balance)
    sales = yield from ask(GetSales(position.market_id, position.token_id, others_sales_since(position)))
    if sales or chain_balance < CENT:
        missing = min(missing, sum(shares for _, shares in sales))
    receipts: dict[str, int] = {}
    if missing > 0 and not sales:  # they may have been redeemed before a split or a late trade brought the rest
        receipts = yield from _read_receipts(sync, market)
    current = sync.state.ledger.positions.get(position.token_id)
    if missing > 0 and current and (current.shares, current.sellable) == (position.shares, position.sellable):
        if not sync.state.payouts.book_part(market, current, missing, receipts, sync.now):
            sync.state.order_manager.holdings.book_missing(current, missing, sales, sync.now)
        yield from read_cash(sync)


def _redeem(sync: AccountSync, market: Market, balances: Mapping[str, int]) -> Steps[None]:
    state = sync.state
    holdings = state.order_manager.holdings
    ours = state.payouts.our_shares(market, balances, holdings.outside.shares)
    in_doubt = any(holdings.may_be_revived(token_id, balances[token_id] - held) for token_id, held in ours.items())
    if in_doubt and not state.payouts.is_asked_for(market):
        return  # or the attempt would count the surplus as the owner's
    record = state.payouts.redemptions.get(market.id)
    has_surplus = any(balances[token_id] > held for token_id, held in ours.items())
    if record and record.attempts and has_surplus and (yield from _node_is_behind(sync)):
        return  # after an attempt, a surplus counts as the owner's for good, and this one may have been sold
    shares = {token_id: min(held, balances[token_id]) for token_id, held in ours.items() if held and balances[token_id]}
    if not shares:
        return
    operation = _redemption(state, market, shares, sync.now)
    if HaltKind.LIFECYCLE in state.gate.halts:
        obstacle = "LifecycleHalt is set"
    else:
        obstacle = yield from ask(GetObstacle(state.operations.calls_left(operation)))
    left_to_venue = yield from ask(GetLeftToVenue(market))
    if state.payouts.plan(market, balances, ours, obstacle, sync.now, left_to_venue=left_to_venue):
        state.operations.queue(operation, sync.now)


def _node_is_behind(sync: AccountSync) -> Steps[bool]:
    as_of = yield from read_node_time(sync)
    return sync.now - as_of > BLOCK_AGE_SECONDS


def _redemption(state: TradingState, market: Market, shares: Mapping[str, int], now: float) -> Operation:
    position = state.ledger.positions[next(iter(shares))]
    return Operation(
        **replace(position, signal_id=operation_id(f"{market.id} {now}"), label=market.question).fields_of(Lineage),
        kind="redeem",
        market_ids=(market.id,),
        shares=max(shares.values()),
        outcomes=priced_outcomes([market], shares, state.shard.quote),
        reserved_shares=shares,
        hook="",
        reason="its market is resolved",
        created_at=now,
        updated_at=now,
    )


def redemption_failed(sync: AccountSync, operation: Operation, cause: str) -> Steps[None]:
    """It is no failure if the venue's auto-redeem came first."""
    state = sync.state
    market = state.universe.market_of_token(operation.event_id, operation.token_id)
    state.payouts.look_now(market.id)
    with suppress(VenueError):
        balances = yield from ask(GetChainBalances(market.token_ids))
        if market.payouts and state.payouts.shares_gone(market, balances):  # an unlisted one's are not stored
            return
    if market.id in state.payouts.redemptions:
        state.counts[Count.REDEMPTION_FAILURES] += 1
        state.payouts.failed(market.id, cause, sync.now)
