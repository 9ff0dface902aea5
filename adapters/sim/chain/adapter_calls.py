"""Split, merge and convert in protocol v1, through the collateral adapters.

The logs hold every transfer of pUSD and of shares. The contracts' moves of USDC.e among themselves are left out.
"""

from pm_engine.adapters.sim.chain.contracts import (
    ADAPTERS,
    CTF,
    NEG_RISK_ADAPTER,
    PUSD,
    USDCE,
    WRAPPED_COLLATERAL,
)
from pm_engine.adapters.sim.chain.evm import RevertError, text_hash, to_hex
from pm_engine.adapters.sim.chain.execution import Execution
from pm_engine.adapters.sim.chain.logs import NOBODY, Log, batch_transfer, cash_transfer, event_log
from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.wire import digest

BIPS = 10_000
NO_TOKEN_SINK = to_hex(text_hash("NO_TOKEN_BURN_ADDRESS")[:20])  # where a conversion leaves its No shares
FEE_VAULT = "0x" + digest("fee vault")[:40]
CONVERTED = "PositionsConverted(address,bytes32,uint256,uint256"


def split(execution: Execution, adapter: str, condition: int, amount: int) -> None:
    wallet = execution.wallet
    pair = _pair(execution, adapter, condition, amount)
    execution.spend(adapter, amount)
    execution.mint(pair)
    execution.logs += [cash_transfer(wallet, PUSD, amount), cash_transfer(PUSD, NOBODY, amount)]
    if adapter == ADAPTERS[True]:
        execution.logs += [
            *_split_in_ctf(NEG_RISK_ADAPTER, condition, pair, amount),
            batch_transfer(CTF, NEG_RISK_ADAPTER, NEG_RISK_ADAPTER, adapter, pair),
            event_log(NEG_RISK_ADAPTER, "PositionSplit(address,bytes32,uint256)", (adapter, condition), amount),
        ]
    else:
        execution.logs += _split_in_ctf(adapter, condition, pair, amount)
    execution.logs.append(batch_transfer(CTF, adapter, adapter, wallet, pair))
    execution.record("split", condition, amount)


def merge(execution: Execution, adapter: str, condition: int, amount: int) -> None:
    wallet = execution.wallet
    pair = _pair(execution, adapter, condition, amount)
    execution.give_up(CTF, adapter, pair)
    execution.receive(amount)
    execution.logs.append(batch_transfer(CTF, adapter, wallet, adapter, pair))
    if adapter == ADAPTERS[True]:
        execution.logs += [
            batch_transfer(CTF, NEG_RISK_ADAPTER, adapter, NEG_RISK_ADAPTER, pair),
            *_merge_in_ctf(NEG_RISK_ADAPTER, condition, pair, amount),
            event_log(NEG_RISK_ADAPTER, "PositionsMerge(address,bytes32,uint256)", (adapter, condition), amount),
        ]
    else:
        execution.logs += _merge_in_ctf(adapter, condition, pair, amount)
    execution.logs.append(cash_transfer(NOBODY, wallet, amount))
    execution.record("merge", condition, amount)


def convert(execution: Execution, event_id: int, index_set: int, amount: int) -> None:
    """No in k questions becomes k - 1 dollars and Yes in each of the others. The fee comes off both."""
    wallet = execution.wallet
    adapter = ADAPTERS[True]
    event = execution.chain.v1_event(event_id)
    if not event:
        raise RevertError("market not prepared")
    if len(event.markets) < 2:
        raise RevertError("no convertible positions")
    questions = sorted(event.markets.items())
    given = {market.no: amount for index, market in questions if index_set >> index & 1}
    if not given or len(given) != index_set.bit_count():
        raise RevertError("invalid index set")
    others = [market for index, market in questions if not index_set >> index & 1]
    fee = amount * event.fee_bips // BIPS
    received = {market.yes: amount - fee for market in others}
    cash = (len(given) - 1) * (amount - fee)
    execution.give_up(CTF, adapter, given)
    execution.mint(received)
    execution.receive(cash)

    execution.logs.append(batch_transfer(CTF, adapter, wallet, adapter, given))
    if amount:
        execution.logs += _convert_in_old_adapter(given, others, amount, fee)
        execution.logs.append(event_log(NEG_RISK_ADAPTER, f"{CONVERTED})", (adapter, event_id, index_set), amount))
    execution.logs.append(batch_transfer(CTF, adapter, adapter, wallet, received))
    if cash:
        execution.logs.append(cash_transfer(NOBODY, wallet, cash))
    if execution.chain.faults.adapter_logs_conversions:
        indexed = (wallet, event_id, index_set)
        execution.logs.append(event_log(adapter, f"{CONVERTED},uint256)", indexed, amount, amount - fee))
    execution.record("convert", event_id, amount)


def _pair(execution: Execution, adapter: str, condition: int, amount: int) -> dict[str, int]:
    """Each adapter has its own collateral, so the wrong one deals in two tokens that no exchange lists."""
    if not (market := execution.chain.market(CTF, condition)):
        raise RevertError("condition not prepared yet")
    if adapter == ADAPTERS[market.neg_risk]:
        return {market.yes: amount, market.no: amount}
    return {str(int(digest(adapter, condition, outcome), 16)): amount for outcome in (0, 1)}


def _convert_in_old_adapter(given: dict[str, int], others: list[Listing], amount: int, fee: int) -> list[Log]:
    """It splits each other question with collateral that it mints, and discards every No."""

    def transfer(sender: str, recipient: str, shares: dict[str, int]) -> Log:
        return batch_transfer(CTF, NEG_RISK_ADAPTER, sender, recipient, shares)

    logs = []
    for market in others:
        pair = {market.yes: amount, market.no: amount}
        logs += _split_in_ctf(NEG_RISK_ADAPTER, int(market.condition_id, 16), pair, amount)
    logs.append(transfer(ADAPTERS[True], NO_TOKEN_SINK, given))
    logs.append(transfer(NEG_RISK_ADAPTER, NO_TOKEN_SINK, {market.no: amount for market in others}))
    if others and fee:
        logs.append(transfer(NEG_RISK_ADAPTER, FEE_VAULT, {market.yes: fee for market in others}))
    if others:
        logs.append(transfer(NEG_RISK_ADAPTER, ADAPTERS[True], {market.yes: amount - fee for market in others}))
    return logs


def _split_in_ctf(holder: str, condition: int, pair: dict[str, int], amount: int) -> list[Log]:
    return [batch_transfer(CTF, holder, NOBODY, holder, pair), _ctf_event("PositionSplit", holder, condition, amount)]


def _merge_in_ctf(holder: str, condition: int, pair: dict[str, int], amount: int) -> list[Log]:
    return [batch_transfer(CTF, holder, holder, NOBODY, pair), _ctf_event("PositionsMerge", holder, condition, amount)]


def _ctf_event(name: str, holder: str, condition: int, amount: int) -> Log:
    collateral = WRAPPED_COLLATERAL if holder == NEG_RISK_ADAPTER else USDCE
    partition = (2, 1, 2)  # its length, then both index sets
    event = f"{name}(address,address,bytes32,bytes32,uint256[],uint256)"
    return event_log(CTF, event, (holder, 0, condition), collateral, 96, amount, *partition)
