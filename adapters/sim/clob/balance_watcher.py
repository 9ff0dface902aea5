"""Cancels the resting orders that a wallet can no longer pay for. Orders lock nothing on the chain."""

from functools import partial

from pm_engine.adapters.sim.clob.exchange import Exchange
from pm_engine.adapters.sim.clob.funds import Funds
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.timeline import Timeline


class BalanceWatcher:
    def __init__(self, exchange: Exchange, funds: Funds, timeline: Timeline, faults: Faults) -> None:
        self._exchange = exchange
        self._funds = funds
        self._timeline = timeline
        self._faults = faults

    def balance_changed(self, wallet: str) -> None:
        """Until the check, an uncovered order can still match. Its trade then fails."""
        self._timeline.now_or_after(self._faults.balance_check_lag, partial(self._check, wallet))

    def _check(self, wallet: str) -> None:
        for order in self._funds.uncovered(wallet):
            self._exchange.cancel(order, "CANCELED_NOT_ENOUGH_BALANCE")
