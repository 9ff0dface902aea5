"""Tells the shards of each change in the account, for `ctx.cash`, `ctx.portfolio` and `outcome.room`."""

from collections.abc import Sequence

from pm_engine.engine.records.risk import AccountTotals
from pm_engine.engine.shard_messages import ShowAccount
from pm_engine.engine.trading.state import TradingState


def show_account(state: TradingState, now: float, admitted: Sequence[str] = (), *, stored: bool = False) -> None:
    """A reserve shows at once, and money that has come free only when that is `stored`."""
    ledger = state.ledger
    manager = state.order_manager
    shown = state.account_shown
    profit = manager.losses.checked_profit
    totals = AccountTotals(
        limits=manager.admission.limits,
        free_cash=ledger.free_cash if stored else min(shown.free_cash, ledger.free_cash),
        exposure=ledger.exposure,
        strategy_exposure=dict(ledger.strategy_exposure) if ledger.changed_markets else shown.strategy_exposure,
        equity=ledger.account.capital + profit,
        profit_today=profit - manager.losses.state.day_start.level,
    )
    if totals == shown and not (admitted or ledger.changed_markets or ledger.changed_positions):
        return
    exposure = {market_id: ledger.market_exposure[market_id] for market_id in ledger.changed_markets}
    positions = {token_id: ledger.positions.get(token_id) for token_id in ledger.changed_positions}
    ledger.changed_markets.clear()
    ledger.changed_positions.clear()
    state.account_shown = totals
    state.shard.receive(ShowAccount(totals, exposure, positions, admitted), now)
