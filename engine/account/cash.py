"""The jobs that set the ledger's cash from the wallet's. Nothing else sets it.

The ledger books every fill and payout itself, so a difference from the wallet has another cause, which `income.py`
looks for. That holds only if no fill settles while the balance is being read, as the balance may or may not show it.
"""

from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.jobs import AwaitReconcile, GetVenueBalance
from pm_engine.engine.portfolio.cash_entries import CashReconciler
from pm_engine.engine.util.structs import replace

MOST_READINGS = 3  # while fills keep settling. After that, the next `check_cash` finds the difference


def read_cash(sync: AccountSync) -> Steps[None]:
    """For when the ledger is known to have every fill: after a reconciliation, or the booking of a payout or a sale."""
    for _ in range(MOST_READINGS):
        flow = sync.state.ledger.settled_flow
        balance = yield from ask(GetVenueBalance(None))
        if _set_unless_moved(sync, balance, flow):
            return


def check_cash(sync: AccountSync) -> Steps[bool]:
    """Returns whether the balance was taken in.

    A change may also be a fill that has not been heard of, so the orders are reconciled first.
    """
    ledger = sync.state.ledger
    flow = ledger.settled_flow
    expected = ledger.settled_cash
    balance = yield from ask(GetVenueBalance(None))
    if balance != expected:
        yield AwaitReconcile()
    return _set_unless_moved(sync, balance, flow)


def _set_unless_moved(sync: AccountSync, balance: int, flow_before: int) -> bool:
    state = sync.state
    ledger = state.ledger
    outside_shares = state.order_manager.holdings.outside.shares
    if ledger.settled_flow != flow_before:
        return False
    if state.cash:
        # A rise may be a sale that has settled unheard. Its cash is in the ledger, and must not be spent twice.
        proceeds = sum(max(fill.flow, 0) for fill in ledger.unsettled)
        balance -= min(max(balance - ledger.settled_cash, 0), proceeds)
        state.cash.take_balance(balance, outside_shares, at_rest=not (ledger.unsettled or state.transactions.in_flight))
    else:
        ledger.set_account(replace(ledger.account, opening_cash=balance - ledger.settled_flow))
        state.cash = CashReconciler.opened(state.journal, ledger, outside_shares)
    return True
