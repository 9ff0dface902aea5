"""The contract calls that change something: approvals and redemptions."""

from collections import Counter

from adapters.sim.chain.contracts import ADAPTERS, CTF, LEDGERS, MODULES, POSITION_MANAGER, PUSD, ROUTER
from adapters.sim.chain.evm import MAX_UINT, RevertError, arguments_if
from adapters.sim.chain.logs import NOBODY, Log, batch_transfer, cash_transfer, share_transfer
from adapters.sim.chain.state import Call, Chain, Redemption
from adapters.sim.clob.listing import Asset, Listing

REDEEM_POSITIONS = "redeemPositions(address,bytes32,bytes32,uint256[])"


class Execution:
    """The effects of one wallet's calls, kept apart until `commit`. A call that is refused raises `RevertError`."""

    def __init__(self, chain: Chain, wallet: str) -> None:
        self.logs: list[Log] = []
        self._chain = chain
        self._wallet = wallet
        self._holdings = chain[wallet]
        self._allowances: dict[tuple[str, str], int] = {}
        self._burnt: Counter[str] = Counter()
        self._redeemed: list[tuple[Listing, Counter[str], int]] = []

    def run(self, call: Call) -> None:
        if call.to == PUSD and (given := arguments_if(call.data, "approve(address,uint256)")):
            self._allowances[PUSD, given.address(0)] = given.number(1)
        elif call.to in LEDGERS and (given := arguments_if(call.data, "setApprovalForAll(address,bool)")):
            self._allowances[call.to, given.address(0)] = MAX_UINT if given.number(1) else 0
        elif call.to in ADAPTERS and (given := arguments_if(call.data, REDEEM_POSITIONS)):
            self._need_approval(CTF, call.to)
            market = self._chain.resolved_market(CTF, given.number(2))
            if call.to == ADAPTERS[market.neg_risk]:  # the other adapter looks for tokens that nobody holds
                self._redeem_through_adapter(market)
        elif call.to == CTF and (given := arguments_if(call.data, REDEEM_POSITIONS)):
            self._chain.resolved_market(CTF, given.number(2))  # no token is backed by pUSD itself, so none burns
        elif call.to == ROUTER and (given := arguments_if(call.data, "redeem(bytes31,uint256,uint256)")):
            self._need_approval(POSITION_MANAGER, ROUTER)
            self._redeem_through_router(
                self._chain.resolved_position(given.number(0), given.number(1)), given.number(2)
            )
        else:
            raise RevertError("no such function")

    def redeem_all(self, market: Listing) -> None:
        """Redeem both outcomes of a resolved market, with no need of an approval."""
        if market.assets[0].ledger == CTF:
            self._redeem_through_adapter(market)
            return
        for asset in filter(self._held, market.assets):
            self._redeem_through_router(asset, self._held(asset))

    def commit(self, transaction_hash: str, now: float) -> None:
        for approval, allowance in self._allowances.items():
            self._holdings.allowances[approval] = allowance
        for market, shares, cash in self._redeemed:
            self._holdings.shares.subtract(shares)
            self._holdings.cash += cash
            self._holdings.redemptions.append(Redemption(market, shares, cash, now, transaction_hash))

    def _redeem_through_adapter(self, market: Listing) -> None:
        adapter, amounts = ADAPTERS[market.neg_risk], {asset.id: self._held(asset) for asset in market.assets}
        self.logs.append(batch_transfer(CTF, adapter, self._wallet, adapter, amounts))
        self._burn(market, +Counter(amounts), adapter)

    def _redeem_through_router(self, asset: Asset, amount: int) -> None:
        if amount > self._held(asset):
            raise RevertError("insufficient balance")
        module = MODULES[asset.listing.neg_risk]
        self.logs.append(share_transfer(POSITION_MANAGER, ROUTER, self._wallet, module, asset.id, amount))
        self._burn(asset.listing, +Counter({asset.id: amount}), module)

    def _burn(self, market: Listing, shares: Counter[str], contract: str) -> None:
        """The contract that was handed the shares burns them, and has their payout minted for the wallet."""
        ledger, cash = market.assets[0].ledger, sum(asset.payout_for(shares[asset.id]) for asset in market.assets)
        self.logs += [share_transfer(ledger, contract, contract, NOBODY, *burnt) for burnt in shares.items()]
        self.logs.append(cash_transfer(NOBODY, self._wallet, cash))
        if shares:
            self._burnt.update(shares)
            self._redeemed.append((market, shares, cash))

    def _held(self, asset: Asset) -> int:
        return self._holdings.shares[asset.id] - self._burnt[asset.id]

    def _need_approval(self, ledger: str, operator: str) -> None:
        if not self._allowances.get((ledger, operator), self._holdings.allowances[ledger, operator]):
            raise RevertError("need operator approval for 3rd party transfers")
