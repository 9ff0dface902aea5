"""The venue's view of what a wallet can afford: its holdings on chain, less what is already promised."""

from collections import Counter, defaultdict

from pm_engine.adapters.sim.chain.contracts import PUSD
from pm_engine.adapters.sim.chain.evm import checksummed
from pm_engine.adapters.sim.chain.state import Chain
from pm_engine.adapters.sim.clob.records import OUTSIDER, Account, Order
from pm_engine.adapters.sim.rest import RefusalError


class Funds:
    def __init__(self, chain: Chain, accounts: defaultdict[str, Account]) -> None:
        self._chain = chain
        self._accounts = accounts

    def believed_shares(self, wallet: str, token_id: str) -> int:
        account = self._accounts[wallet]
        shares = self._chain[wallet].shares[token_id]
        return min(shares, account.cached_shares[token_id]) if account.stale_for else shares

    def refresh(self, wallet: str, token_id: str) -> None:
        """Count a refresh toward ending a stale cache, but only if the cache is wrong."""
        if self.believed_shares(wallet, token_id) != self._chain[wallet].shares[token_id]:
            self._accounts[wallet].stale_for -= 1

    def uncovered(self, wallet: str) -> list[Order]:
        """The unfinished orders that its holdings do not cover, once unsettled trades and older orders have theirs."""
        account = self._accounts[wallet]
        holdings = self._chain[wallet]
        free = Counter({**holdings.shares, PUSD: holdings.cash})
        for trade in account.unsettled.values():
            for fill in trade.fills_of(wallet):
                if fill.order.side == "BUY":
                    free[PUSD] += fill.cash_change
                else:
                    free[fill.order.token_id] -= fill.shares
        orders = []
        for order in account.unfinished.values():
            token = PUSD if order.side == "BUY" else order.token_id
            if order.reserve > free[token]:
                orders.append(order)
            else:
                free[token] -= order.reserve
        return orders

    def check(self, order: Order, fee: int) -> None:
        if order.wallet == OUTSIDER:
            return
        account = self._accounts[order.wallet]
        holdings = self._chain[order.wallet]

        def competes(other: Order) -> bool:
            return other is not order and other.side == order.side and (buying or other.asset == order.asset)

        buying = order.side == "BUY"
        active = sum(other.reserve for other in account.unfinished.values() if competes(other))
        unsettled = [fill for trade in account.unsettled.values() for fill in trade.fills_of(order.wallet)]
        promised = [fill for fill in unsettled if competes(fill.order)]
        if buying:
            token = PUSD
            balance = holdings.cash
            needed = order.reserve + fee
            matched = account.held_back - sum(fill.cash_change for fill in promised)
        else:
            token = order.asset.ledger
            balance = self.believed_shares(order.wallet, order.token_id)
            needed = order.reserve
            matched = sum(fill.shares for fill in promised)

        spender = min(order.asset.spenders, key=lambda each: holdings.allowances[token, each])
        allowance = holdings.allowances[token, spender]
        if active + matched + needed > balance:
            lack = f"the balance is not enough -> balance: {balance}, sum of active orders: {active}"
        elif active + matched + needed > allowance:
            lack = f"the allowance is not enough -> spender: {checksummed(spender)}, allowance: {allowance}"
        else:
            return
        raise RefusalError(
            f"not enough balance / allowance: {lack}, sum of matched orders: {matched}, "
            f"order amount (inc. fees): {needed}"
        )
