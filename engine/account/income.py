"""The job that books income, and then finds the cause of any other difference in cash that has lasted.

The `CashReconciler` holds the rules. Nothing is entered as a deposit or a withdrawal unless the index, the trades and
the chain have all just been read, so an outage of any of them leaves the difference unexplained.
"""

from collections.abc import Sequence

from pm_engine.engine.account.cash import check_cash
from pm_engine.engine.account.orders import look_up_orders
from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.amounts import CENT
from pm_engine.engine.jobs import GetActivity, GetChainBalances, GetTrades
from pm_engine.engine.portfolio.cash_entries import BALANCE_LAG_SECONDS
from pm_engine.engine.portfolio.holdings import CHAIN_LAG_SECONDS
from pm_engine.engine.portfolio.outside_cash import OutsideActivity
from pm_engine.engine.records.cash import CashCheck
from pm_engine.engine.records.chain import Activity
from pm_engine.engine.records.reports import OrderTraded, TradeStatus, Unread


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
        outside = yield from _read_outside_activity(sync, cash.check, rows)
        # Its cause may have been booked meanwhile, which only a new reading shows.
        if outside and (yield from check_cash(sync)) and cash.lasting is difference:
            cash.enter_lasting(outside)


def _read_outside_activity(
    sync: AccountSync, check: CashCheck, rows: Sequence[Activity]
) -> Steps[OutsideActivity | None]:
    """What the owner has done since the cash was last explained. None while any of it is unsettled or unbooked."""
    since = check.agreed_at - BALANCE_LAG_SECONDS
    reports = yield from ask(GetTrades(since))
    of_wallet = [report for report in reports if isinstance(report, OrderTraded) and report.wallet_token]
    _, unknown = yield from look_up_orders(sync, {trade.order_id for trade in of_wallet})
    trades = [trade for trade in of_wallet if trade.order_id in unknown and trade.settlement is not TradeStatus.FAILED]
    if any(isinstance(report, Unread) for report in reports):
        return None
    if any(trade.settlement is TradeStatus.MATCHED for trade in trades):
        return None
    traded = {str(trade.wallet_token) for trade in trades}
    shares = yield from _read_outside_shares(sync, {*check.outside_shares, *traded})
    if shares is None:
        return None
    split_cash = sum(row.cash for row in rows if row.kind == "split" and row.at >= since)
    return OutsideActivity(
        trades=trades, shares_before=check.outside_shares, shares_after=shares, split_cash=split_cash
    )


def _read_outside_shares(sync: AccountSync, token_ids: set[str]) -> Steps[dict[str, int] | None]:
    """The outside shares, by the chain. None if some of the engine's are missing, as their cash is yet to be booked."""
    positions = sync.state.ledger.positions
    known = sync.state.order_manager.holdings.outside.shares
    read_at = sync.now
    balances = yield from ask(GetChainBalances(sorted({*token_ids, *known, *positions})))
    outside = {}
    for token_id, balance in balances.items():
        position = positions.get(token_id)
        if position is None:
            shares = balance
        elif position.unsettled or position.selling or read_at - position.changed_at < CHAIN_LAG_SECONDS:
            shares = known.get(token_id, 0)  # the balance may not have caught up with our own trades
        else:
            shares = balance - position.shares
        if shares <= -CENT:
            return None
        if shares >= CENT:
            outside[token_id] = shares
    return outside
