"""The job that reads the wallet's shares, for the `PositionReconciler` to compare with the ledger's."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from pm_engine.engine.account.balances import read_balances
from pm_engine.engine.account.by_hand import book_by_hand
from pm_engine.engine.account.cash import read_cash
from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.amounts import CENT
from pm_engine.engine.errors import VenueError
from pm_engine.engine.jobs import (
    GetIndexedHoldings,
    GetPayouts,
    GetQuestions,
    GetSales,
    GetVenueBalance,
    Within,
)
from pm_engine.engine.market_data.unlisted import is_known_on_chain
from pm_engine.engine.portfolio.holdings import INDEX_LAG_SECONDS, others_sales_since
from pm_engine.engine.records.ledger import IndexedHolding, Position
from pm_engine.engine.records.markets import Market
from pm_engine.engine.trading.listings import close_market

LABELS_DEADLINE_SECONDS = 2
INDEX_OUTAGE_SECONDS = 600  # for which missing shares wait for an index or a receipt that cannot be read


def check_holdings(sync: AccountSync, *, thorough: bool) -> Steps[None]:
    ledger, holdings = sync.state.ledger, sync.state.order_manager.holdings
    yield from compare_balances(sync, list(ledger.positions))  # first, as their sells may be waiting
    if not thorough:
        return
    with suppress(VenueError):  # a shortfall looks again before it is booked
        yield from book_by_hand(sync)
    indexed: Sequence[IndexedHolding] = ()
    with suppress(VenueError):  # the index only adds to what is shown
        indexed = yield from ask(GetIndexedHoldings())
        listed = {row.token_id for row in indexed}
        holdings.show_only(listed)
        yield from compare_balances(sync, sorted({*listed, *holdings.outside.shares} - ledger.positions.keys()))
    yield from label_outside(sync, indexed)


def compare_balances(sync: AccountSync, token_ids: Sequence[str]) -> Steps[dict[str, int]]:
    """Read these balances, and bring the ledger and the outside shares in line with them. Returns them."""
    ledger, read_at = sync.state.ledger, sync.now
    balances, as_of = yield from read_balances(sync, token_ids)
    for token_id, balance in balances.items():
        position = ledger.positions.get(token_id)
        if position and balance < position.sellable:  # one node may lag or lie, so the venue has to agree
            venue_balance = yield from ask(GetVenueBalance(token_id))
            balances[token_id] = max(balance, venue_balance)
    for position in sync.state.order_manager.holdings.compare(balances, as_of, read_at, sync.now):
        if position.token_id in ledger.positions:  # it may have been paid out while another was being read
            yield from _book_shortfall(sync, position, read_at)
    return balances


def label_outside(sync: AccountSync, indexed: Iterable[IndexedHolding]) -> Steps[None]:
    """Label the outside shares and orders, from the listings, the index, or else a look-up of their markets."""
    holdings = sync.state.order_manager.holdings
    labels = {row.token_id: row.label for row in indexed if row.label}
    for token_id in {*holdings.outside.shares, *(order.token_id for order in holdings.outside.orders)}:
        listing = sync.state.universe.listing_of(token_id)
        if listing and (market := listing.event.market_of(token_id)):
            labels[token_id] = market.label(token_id)
    holdings.name_outside(labels)
    unlabelled = [o for o in holdings.outside.orders if o.market_id and o.token_id not in holdings.outside.labels]
    with suppress(VenueError):
        look_up = GetQuestions(sorted({order.market_id for order in unlabelled}))
        questions = yield from ask(Within(LABELS_DEADLINE_SECONDS, look_up))
        holdings.name_outside(
            {o.token_id: f"{o.outcome} · {questions[o.market_id]}" for o in unlabelled if o.market_id in questions}
        )


def _book_shortfall(sync: AccountSync, position: Position, read_at: float) -> Steps[None]:
    """Shares that are missing from a resolved market may have been redeemed, which only a receipt can show."""
    state, holdings = sync.state, sync.state.order_manager.holdings
    market = state.universe.market(position.event_id, position.market_id)
    if is_known_on_chain(market) and (payouts := (yield from ask(GetPayouts(market)))):
        close_market(state, market.id, payouts, sync.now)
        holdings.leave_to_payouts(position.token_id)
        return
    sales: Sequence[tuple[int, int]] = ()
    with suppress(VenueError):
        sales = yield from ask(GetSales(position.market_id, position.token_id, others_sales_since(position)))
    patience = INDEX_OUTAGE_SECONDS
    with suppress(VenueError):
        if not (yield from book_by_hand(sync)).waiting:
            patience = INDEX_LAG_SECONDS
    if state.transactions.unbooked.may_explain(position.token_id, sync.now):
        return
    young = holdings.short_for(position.token_id, sync.now) < patience
    if young and (yield from _may_be_operation(sync, market, position.token_id, has_sales=bool(sales))):
        return
    holdings.write_down(position.token_id, sales, read_at, sync.now)
    yield from read_cash(sync)  # the proceeds may be among the unexplained cash


def _may_be_operation(sync: AccountSync, market: Market, token_id: str, *, has_sales: bool) -> Steps[bool]:
    """Whether missing shares may have gone in a merge or a convert that the index has yet to list.

    A merge needs both outcomes, and brings cash. A convert may take one No alone, and bring none. Sales in the index
    explain the cash, but rule out nothing else: after a jump of the clock, one of ours can pass for the owner's.
    """
    positions, outside = sync.state.ledger.positions, sync.state.order_manager.holdings.outside.shares
    if market.neg_risk and token_id == market.no_token:
        return True
    if all(each in positions or each in outside for each in market.token_ids):
        return True
    if has_sales:
        return False
    yield from read_cash(sync)
    return sync.state.ledger.account.awaiting_cause >= CENT
