"""The allowances that trading, redeeming, splitting, merging and converting need, and no others."""

from collections.abc import Sequence
from functools import partial

import attrs

from pm_engine.adapters.polymarket import contracts as at
from pm_engine.adapters.polymarket.abi import calldata
from pm_engine.adapters.polymarket.chain import Chain
from pm_engine.adapters.polymarket.contract_calls import ContractCall
from pm_engine.engine.records.markets import Exchange

ENOUGH_ALLOWANCE_MICROS = 10**18


@attrs.frozen
class Approval:
    asset: str
    spender: str
    purpose: str

    @property
    def call(self) -> ContractCall:
        if self.asset == at.PUSD:
            return ContractCall(self.asset, calldata("approve(address,uint256)", self.spender, 2**256 - 1))
        return ContractCall(self.asset, calldata("setApprovalForAll(address,bool)", self.spender, True))


# Merging and converting need no more than redeeming does.
FOR_TRADING = (
    Approval(at.PUSD, at.EXCHANGE, "the exchange may spend pUSD"),
    Approval(at.PUSD, at.NEG_RISK_EXCHANGE, "the neg-risk exchange may spend pUSD"),
    Approval(at.PUSD, at.EXCHANGE_V3, "the v2 exchange may spend pUSD"),
    Approval(at.CTF, at.EXCHANGE, "the exchange may move v1 shares"),
    Approval(at.CTF, at.NEG_RISK_EXCHANGE, "the neg-risk exchange may move v1 shares"),
    Approval(at.POSITION_MANAGER, at.EXCHANGE_V3, "the v2 exchange may move v2 shares"),
    # It no longer redeems, and the SDK's set-up leaves it out, yet the CLOB refuses v1 neg-risk orders without it.
    Approval(at.PUSD, at.NEG_RISK_ADAPTER, "the neg-risk adapter may spend pUSD"),
    Approval(at.CTF, at.NEG_RISK_ADAPTER, "the neg-risk adapter may move v1 shares"),
    Approval(at.CTF, at.COLLATERAL_ADAPTER, "the collateral adapter may redeem and merge v1 shares"),
    Approval(
        at.CTF,
        at.NEG_RISK_COLLATERAL_ADAPTER,
        "the neg-risk collateral adapter may redeem, merge and convert v1 shares",
    ),
    Approval(at.POSITION_MANAGER, at.ROUTER, "the router may redeem, merge and convert v2 shares"),
)
FOR_SPLITTING = (
    Approval(at.PUSD, at.COLLATERAL_ADAPTER, "the collateral adapter may split pUSD into v1 shares"),
    Approval(at.PUSD, at.NEG_RISK_COLLATERAL_ADAPTER, "the neg-risk collateral adapter may split pUSD into v1 shares"),
    Approval(at.PUSD, at.ROUTER, "the router may split pUSD into v2 shares"),
)
NEEDED = FOR_TRADING + FOR_SPLITTING


async def missing_approvals(chain: Chain, wallet: str, among: Sequence[Approval] = NEEDED) -> list[Approval]:
    return [each for each in among if not await is_approved(chain, wallet, each.asset, each.spender)]


async def unapproved_exchanges(chain: Chain, wallet: str) -> set[Exchange]:
    """The exchanges on which the wallet cannot sell, for want of an approval of its shares."""
    approved = partial(is_approved, chain, wallet)
    unapproved: set[Exchange] = set()
    for exchange, (contract, _) in at.EXCHANGE_DOMAINS.items():
        if not await approved(at.POSITION_MANAGER if exchange == "v2" else at.CTF, contract):
            unapproved.add(exchange)
    # Sources differ on whether the old adapter is needed. If it is, a wallet that gave it no cash cannot buy either.
    if not await approved(at.CTF, at.NEG_RISK_ADAPTER) and await approved(at.PUSD, at.NEG_RISK_ADAPTER):
        unapproved.add("v1 neg-risk")
    return unapproved


async def is_approved(chain: Chain, wallet: str, asset: str, spender: str, cash: int = ENOUGH_ALLOWANCE_MICROS) -> bool:
    """Whether the spender may move so much of the wallet's pUSD, or its shares in that token contract."""
    if asset == at.PUSD:
        return await chain.read_number(asset, "allowance(address,address)", wallet, spender) >= cash
    return await chain.read_number(asset, "isApprovedForAll(address,address)", wallet, spender) != 0
