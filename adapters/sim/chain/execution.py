"""The effects of one transaction on one wallet, kept apart until `commit`, so that all of them apply or none."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from pm_engine.adapters.sim.chain import payout_logs
from pm_engine.adapters.sim.chain.contracts import PUSD
from pm_engine.adapters.sim.chain.evm import MAX_UINT, RevertError
from pm_engine.adapters.sim.chain.ids import id_text
from pm_engine.adapters.sim.chain.logs import Log
from pm_engine.adapters.sim.chain.state import Act, ActKind, Chain, Redemption
from pm_engine.adapters.sim.clob.listing import Asset, Listing


class Execution:
    """A step that a contract would refuse raises `RevertError`. An owner who acts `by_hand` needs no approval."""

    def __init__(self, chain: Chain, wallet: str, *, by_hand: bool = False) -> None:
        self.logs: list[Log] = []
        self.chain = chain
        self.wallet = wallet
        self._by_hand = by_hand
        self._holdings = chain[wallet]
        self._allowances: dict[tuple[str, str], int] = {}
        self._cash = 0  # this and the next two are changes
        self._usdce = 0
        self._shares: Counter[str] = Counter()
        self._call_cash = 0  # these two are the part of those changes that the current call made
        self._call_shares: Counter[str] = Counter()
        self._acts: list[Callable[[float, str], Act]] = []  # each awaits the time and the transaction's hash
        self._redeemed: list[tuple[Listing, Counter[str], int]] = []

    @property
    def has_acts(self) -> bool:
        return bool(self._acts)

    def approve(self, token: str, spender: str, allowance: int) -> None:
        self._allowances[token, spender] = allowance

    def need_approval(self, ledger: str, operator: str) -> None:
        if not self._by_hand and not self._allowance(ledger, operator):
            raise RevertError("need operator approval for 3rd party transfers")

    def spend(self, spender: str | None, amount: int) -> None:
        """Take pUSD from the wallet, out of the spender's allowance if there is a spender."""
        if spender and not self._by_hand and (allowance := self._allowance(PUSD, spender)) != MAX_UINT:
            if amount > allowance:
                raise RevertError("insufficient allowance")
            self.approve(PUSD, spender, allowance - amount)
        if amount > self._holdings.cash + self._cash:
            raise RevertError("insufficient balance")
        self.receive(-amount)

    def receive(self, amount: int) -> None:
        self._cash += amount
        self._call_cash += amount

    def give_up(self, ledger: str, operator: str, shares: dict[str, int]) -> None:
        self.need_approval(ledger, operator)
        if any(amount > self._held(token_id) for token_id, amount in shares.items()):
            raise RevertError("insufficient balance")
        self.mint({token_id: -amount for token_id, amount in shares.items()})

    def mint(self, shares: dict[str, int]) -> None:
        self._shares.update(shares)
        self._call_shares.update(shares)

    def record(self, kind: ActKind, subject: int | None, amount: int) -> None:
        """End a call, and enter what it moved in the wallet's acts."""
        subject_id = "" if subject is None else id_text(subject)
        shares = dict(self._call_shares)
        self._acts.append(partial(Act, kind, subject_id, amount, self._call_cash, shares, self._by_hand))
        self._call_cash = 0
        self._call_shares = Counter()

    def redeem(self, asset: Asset, amount: int) -> None:
        if amount > self._held(asset.id):
            raise RevertError("insufficient balance")
        self._redeem(asset.listing, {asset.id: amount})

    def redeem_all(self, market: Listing) -> None:
        """Redeem both outcomes of a resolved market, with no need of an approval."""
        shares = self._holding_of(market.assets)
        if not market.is_v2:
            self._redeem(market, shares)
            return
        for token_id, amount in shares.items():
            self._redeem(market, {token_id: amount})

    def redeem_in_usdce(self, market: Listing) -> None:
        shares = self._holding_of(market.assets)
        self.logs += payout_logs.in_usdce(self.wallet, market, shares)
        self._usdce += self._burn(market, shares)

    def auto_redeem(self, market: Listing) -> int:
        """Returns the payout. The operator takes both outcomes of a v1 market, and of a v2 market those that pay."""
        shares = self._holding_of([asset for asset in market.assets if asset.payout or not market.is_v2])
        self.logs += payout_logs.through_operator(self.wallet, market, shares)
        payout = self._burn(market, shares)
        self._cash += payout
        return payout

    def commit(self, transaction_hash: str, now: float) -> None:
        holdings = self._holdings
        for approval, allowance in self._allowances.items():
            holdings.allowances[approval] = allowance
        holdings.cash += self._cash
        holdings.usdce += self._usdce
        holdings.shares.update(self._shares)
        holdings.acts += [act(now, transaction_hash) for act in self._acts]
        holdings.redemptions += [Redemption(*each, now, transaction_hash) for each in self._redeemed]
        for token_id in self._shares.keys() & self.chain.assets.keys():
            self.chain.assets[token_id].listing.used_by_wallet = True

    def _redeem(self, market: Listing, shares: dict[str, int]) -> None:
        self.logs += payout_logs.through_contract(self.wallet, market, shares)
        self._cash += self._burn(market, shares)

    def _burn(self, market: Listing, shares: dict[str, int]) -> int:
        """Note that these shares are gone, and return their payout."""
        payout = payout_logs.payout_of(market, shares)
        if burnt := +Counter(shares):
            self._shares.subtract(burnt)
            self._redeemed.append((market, burnt, payout))
        return payout

    def _holding_of(self, assets: list[Asset]) -> dict[str, int]:
        return {asset.id: self._held(asset.id) for asset in assets if self._held(asset.id)}

    def _held(self, token_id: str) -> int:
        return self._holdings.shares[token_id] + self._shares[token_id]

    def _allowance(self, token: str, spender: str) -> int:
        return self._allowances.get((token, spender), self._holdings.allowances[token, spender])
