"""The job that takes each closed market to its payout. The `PayoutManager` holds the rules and the stored state.

One visit to a market goes as far as it can, and the next starts again from the first step:

1. Read the result from the chain. With none, the market waits.
2. If the winning shares have left the wallet, look for receipts, and book the payout that they prove.
3. If only some have left, book those that were sold or moved by hand.
4. Write off what is not worth a transaction.
5. Store the attempt, and then send the transaction. It books nothing: step 2 does, at a later visit.

So a crash at any point pays once, and a redemption by the venue or by hand is booked as our own is.
"""

from collections.abc import Mapping
from contextlib import suppress

from pm_engine.engine.account.cash import read_cash
from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.amounts import CENT
from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import VenueFailed
from pm_engine.engine.jobs import (
    AwaitCommit,
    GetChainBalances,
    GetLeftToVenue,
    GetPayouts,
    GetReceipts,
    GetRedemptionObstacle,
    GetSales,
    GetVenueBalance,
    SendRedemption,
    Within,
)
from pm_engine.engine.portfolio.holdings import others_sales_since
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.measures import Count
from pm_engine.engine.trading.listings import close_market
from pm_engine.engine.trading.requests import take_failure

TRANSACTION_DEADLINE_SECONDS = 240
INDEX_LAG_SECONDS = 60  # before the index is sure to list a sale by hand


def check_payouts(sync: AccountSync) -> Steps[None]:
    payouts = sync.state.payouts
    payouts.looking = True
    for market in payouts.due(sync.now):  # one at a time, as a wallet's transactions are
        try:
            yield from _visit(sync, market)
        except VenueError as error:
            failure = VenueFailed(AlertCode.SETTLEMENT_UNREAD, "Could not check on a closed market", error)
            take_failure(sync.state, failure, sync.now)
    payouts.looking = False


def _visit(sync: AccountSync, listed: Market) -> Steps[None]:
    payouts = sync.state.payouts
    result = yield from ask(GetPayouts(listed))
    if result is None:
        payouts.still_open(listed)
        return
    if (market := close_market(sync.state, listed.id, result, sync.now)) is None:
        return
    balances = yield from ask(GetChainBalances(market.token_ids))
    gone = payouts.shares_gone(market, balances)
    if gone and (yield from _book_receipts(sync, market)):
        return
    if short := payouts.short_positions(market, balances, sync.now):
        if payouts.missed_for(market, sync.now) < INDEX_LAG_SECONDS:
            return
        for position in short:
            yield from _book_missing(sync, position, balances[position.token_id])
    winners_left = payouts.close_worthless(market, sync.now)
    if winners_left and not gone:
        yield from _redeem(sync, market, balances)


def _book_receipts(sync: AccountSync, market: Market) -> Steps[bool]:
    """Returns whether the payout was booked."""
    payouts = sync.state.payouts
    record = payouts.redemptions.get(market.id)
    known = record.transactions if record else ()
    query = GetReceipts(market, known, payouts.receipts_needed(market), payouts.held_for(market, sync.now))
    receipts = yield from ask(query)
    if not payouts.book(market, receipts, sync.now):
        return False
    yield from read_cash(sync)  # the payout may be among the unexplained cash
    return True


def _book_missing(sync: AccountSync, position: Position, chain_balance: int) -> Steps[None]:
    """A sale accounts only for its own shares. With none left, the rest may have been redeemed, and is not booked."""
    venue_balance = yield from ask(GetVenueBalance(position.token_id))
    missing = position.sellable - max(chain_balance, venue_balance)
    sales = yield from ask(GetSales(position.market_id, position.token_id, others_sales_since(position)))
    if sales or chain_balance < CENT:
        missing = min(missing, sum(shares for _, shares in sales))
    current = sync.state.ledger.positions.get(position.token_id)
    if missing > 0 and current and (current.shares, current.sellable) == (position.shares, position.sellable):
        sync.state.order_manager.holdings.book_missing(current, missing, sales, sync.now)
        yield from read_cash(sync)


def _redeem(sync: AccountSync, market: Market, balances: Mapping[str, int]) -> Steps[None]:
    state = sync.state
    if HaltKind.LIFECYCLE in state.gate.halts:
        obstacle = "LifecycleHalt is set"
    else:
        obstacle = yield from ask(GetRedemptionObstacle(market))
    left_to_venue = yield from ask(GetLeftToVenue(market))
    outside = state.order_manager.holdings.outside.shares
    if shares := state.payouts.plan(market, balances, outside, obstacle, sync.now, left_to_venue=left_to_venue):
        yield AwaitCommit()
        yield from _send(sync, market, shares)


def _send(sync: AccountSync, market: Market, shares: Mapping[str, int]) -> Steps[None]:
    payouts, transaction, problem = sync.state.payouts, None, ""
    try:
        transaction = yield from ask(Within(TRANSACTION_DEADLINE_SECONDS, SendRedemption(market, shares)))
    except VenueError as error:
        problem = str(error)
    if problem:
        with suppress(VenueError):
            balances = yield from ask(GetChainBalances(market.token_ids))
            if payouts.shares_gone(market, balances):  # the venue's auto-redeem came first, or only the answer was lost
                problem = ""
    if problem:
        sync.state.counts[Count.REDEMPTION_FAILURES] += 1
    payouts.sent(market, transaction, problem, sync.now)
