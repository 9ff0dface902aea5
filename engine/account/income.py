"""The job that books income and transfers, and then finds the cause of any other difference in cash that has lasted.

The `CashReconciler` holds the rules. What the index does not list is entered as a transfer only if the index, the
trades and the chain have all just been read, so an outage of any of them leaves the difference unexplained.
"""

from pm_engine.engine.account.balances import read_balances
from pm_engine.engine.account.cash import check_cash
from pm_engine.engine.account.orders import look_up_orders
from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.amounts import CENT
from pm_engine.engine.jobs import GetActivity, GetIndexedTrades, GetTrades
from pm_engine.engine.portfolio.cash_entries import BALANCE_LAG_SECONDS
from pm_engine.engine.portfolio.holdings import CHAIN_LAG_SECONDS
from pm_engine.engine.portfolio.outside_cash import OutsideActivity
from pm_engine.engine.records.cash import CashCheck
from pm_engine.engine.records.reports import OrderTraded, Unread

SETTLING_SECONDS = 600  # by which a trade may have been matched before the index dates it


def explain_cash(sync: AccountSync) -> Steps[None]:
    cash = sync.state.cash
    if cash is None or not cash.income_due:
        return
    rows = yield from ask(GetActivity(cash.income.since))
    in_doubt = any(map(cash.income.may_be_in_opening_cash, cash.income.new_payments(rows)))
    if in_doubt and not (yield from check_cash(sync)):  # a later balance tells whether the opening cash holds it
        return
    sync.state.order_manager.losses.income_booked(cash.take_activity(rows))
    if difference := cash.lasting:
        outside = yield from _read_outside_activity(sync, cash.check)
        # Its cause may have been booked meanwhile, which only a new reading shows.
        if outside and (yield from check_cash(sync)) and cash.lasting is difference:
            cash.enter_lasting(outside)


def _read_outside_activity(sync: AccountSync, check: CashCheck) -> Steps[OutsideActivity | None]:
    """What the owner has done since the cash was last explained. None while that cannot be told.

    The index lists every trade of the wallet, but not its order. So ours are told by their transactions.
    """
    since = check.agreed_at - BALANCE_LAG_SECONDS
    indexed = yield from ask(GetIndexedTrades(since))
    reports = yield from ask(GetTrades(since - SETTLING_SECONDS))
    if any(isinstance(report, Unread) for report in reports):
        return None
    of_wallet = [report for report in reports if isinstance(report, OrderTraded) and report.wallet_token]
    _, unknown = yield from look_up_orders(sync, {trade.order_id for trade in of_wallet})
    ours = {(trade.transaction, trade.wallet_token) for trade in of_wallet if trade.order_id not in unknown}
    trades = [trade for trade in indexed if (trade.transaction, trade.token_id) not in ours]
    shares = yield from _read_outside_shares(sync, {*check.outside_shares, *(trade.token_id for trade in trades)})
    if shares is None:
        return None
    return OutsideActivity(trades=trades, shares_before=check.outside_shares, shares_after=shares)


def _read_outside_shares(sync: AccountSync, token_ids: set[str]) -> Steps[dict[str, int] | None]:
    """The outside shares, by the chain. None if some of the engine's are missing, as their cash is yet to be booked."""
    positions = sync.state.ledger.positions
    known = sync.state.order_manager.holdings.outside.shares
    balances, as_of = yield from read_balances(sync, sorted({*token_ids, *known, *positions}))
    outside = {}
    for token_id, balance in balances.items():
        position = positions.get(token_id)
        if position is None:
            shares = balance
        elif position.unsettled or position.selling or as_of - position.changed_at < CHAIN_LAG_SECONDS:
            shares = known.get(token_id, 0)  # the balance may not have caught up with our own trades
        else:
            shares = balance - position.shares
        if shares <= -CENT:
            return None
        if shares >= CENT:
            outside[token_id] = shares
    return outside
