"""The logs of each way to redeem. They differ in who takes the shares, which token pays, and who sends it."""

from pm_engine.adapters.sim.chain.contracts import (
    ADAPTERS,
    AUTO_REDEEMER,
    CTF,
    MODULES,
    NEG_RISK_ADAPTER,
    POSITION_MANAGER,
    ROUTER,
    USDCE,
)
from pm_engine.adapters.sim.chain.logs import (
    NOBODY,
    Log,
    auto_redemption,
    batch_transfer,
    cash_transfer,
    event_log,
    share_transfer,
)
from pm_engine.adapters.sim.clob.listing import Listing

Shares = dict[str, int]  # by token id


def payout_of(market: Listing, shares: Shares) -> int:
    return sum(asset.payout_for(shares.get(asset.id, 0)) for asset in market.assets)


def through_contract(wallet: str, market: Listing, shares: Shares) -> list[Log]:
    """The wallet's own call to the Router or a collateral adapter, for which pUSD is minted."""
    payout = cash_transfer(NOBODY, wallet, payout_of(market, shares))
    if not market.is_v2:
        return [*_burn_in_ctf(ADAPTERS[market.neg_risk], wallet, market, shares), payout]
    event = "RouterPositionRedeemed(address,uint256,uint256)"
    records = [event_log(ROUTER, event, (wallet, int(token_id)), amount) for token_id, amount in shares.items()]
    return [*_burn_in_module(ROUTER, wallet, market, shares), payout, *records]


def through_operator(wallet: str, market: Listing, shares: Shares) -> list[Log]:
    """An automatic redemption. A v1 payout is minted for the wallet. A v2 payout is passed on by the operator."""
    if not market.is_v2:
        payout = payout_of(market, shares)
        event = f"{'NegRisk' if market.neg_risk else 'Binary'}Redemption(address,bytes32,uint256)"
        return [
            *_burn_in_ctf(AUTO_REDEEMER, wallet, market, shares),
            cash_transfer(_usdce_payer(market), AUTO_REDEEMER, payout, USDCE),
            cash_transfer(NOBODY, wallet, payout),
            auto_redemption(event, wallet, int(market.condition_id, 16), payout),
        ]
    logs = []
    for token_id, amount in shares.items():
        payout = payout_of(market, {token_id: amount})
        logs += [
            *_burn_in_module(AUTO_REDEEMER, wallet, market, {token_id: amount}),
            cash_transfer(NOBODY, AUTO_REDEEMER, payout),
            cash_transfer(AUTO_REDEEMER, wallet, payout),
            auto_redemption("Redemption(address,uint256,uint256)", wallet, int(token_id), payout),
        ]
    return logs


def in_usdce(wallet: str, market: Listing, shares: Shares) -> list[Log]:
    """A v1 redemption that passes the collateral adapters by, as older tools do. No pUSD moves."""
    logs = _burn_in_ctf(NEG_RISK_ADAPTER, wallet, market, shares) if market.neg_risk else _burn(CTF, wallet, shares)
    return [*logs, cash_transfer(_usdce_payer(market), wallet, payout_of(market, shares), USDCE)]


def _usdce_payer(market: Listing) -> str:
    return NEG_RISK_ADAPTER if market.neg_risk else CTF


def _burn_in_ctf(contract: str, wallet: str, market: Listing, shares: Shares) -> list[Log]:
    both_outcomes = {asset.id: shares.get(asset.id, 0) for asset in market.assets}
    return [batch_transfer(CTF, contract, wallet, contract, both_outcomes), *_burn(CTF, contract, shares)]


def _burn_in_module(operator: str, wallet: str, market: Listing, shares: Shares) -> list[Log]:
    module = MODULES[market.neg_risk]
    moves = [share_transfer(POSITION_MANAGER, operator, wallet, module, *each) for each in shares.items()]
    return moves + _burn(POSITION_MANAGER, module, shares)


def _burn(ledger: str, holder: str, shares: Shares) -> list[Log]:
    return [share_transfer(ledger, holder, holder, NOBODY, token_id, n) for token_id, n in shares.items() if n]
