"""Encodes a split, merge, convert or redemption as a call of the contract that carries it out."""

from typing import NamedTuple, assert_never

from pm_engine.adapters.polymarket import contracts as at
from pm_engine.adapters.polymarket.abi import calldata
from pm_engine.engine.records.chain import ChainCall
from pm_engine.engine.records.markets import Event, Market

NO_PARENT_COLLECTION = bytes(32)
BOTH_OUTCOMES = (0b01, 0b10)  # as the token contract's index sets


class ContractCall(NamedTuple):
    to: str
    data: bytes


def encode(call: ChainCall) -> ContractCall:
    """Raises ValueError if the call makes no sense, or an id from the venue is not of the form that it needs."""
    if call.kind in ("convert", "merge_set") and (why_not := call.event.why_not_convertible()):
        raise ValueError(why_not)
    try:
        data = _v2_calldata(call) if is_v2(call) else _v1_calldata(call)
    except OverflowError:
        raise ValueError("an id is longer than 32 bytes") from None
    return ContractCall(target_of(call), data)


def no_op(wallet: str) -> ContractCall:
    """A call that changes nothing, to use up a nonce: the wallet allows itself to spend none of its own cash."""
    return ContractCall(at.PUSD, calldata("approve(address,uint256)", wallet, 0))


def is_v2(call: ChainCall) -> bool:
    return _a_market_of(call).version == "v2"


def target_of(call: ChainCall) -> str:
    """The contract to call. Sent to any other, a call may succeed and pay nothing, or make other tokens."""
    if is_v2(call):
        return at.ROUTER
    return at.NEG_RISK_COLLATERAL_ADAPTER if _a_market_of(call).neg_risk else at.COLLATERAL_ADAPTER


def asset_of(call: ChainCall) -> str:
    """The token contract from which the target takes, and in which it therefore needs an approval."""
    return at.PUSD if call.kind == "split" else at.token_contract_of(_a_market_of(call))


def v2_redemption(token_id: str, shares: int) -> bytes:
    """The call that redeems these shares. A v2 token's id is 31 bytes of condition id, and one of outcome."""
    position_id = int(token_id).to_bytes(32)
    return calldata("redeem(bytes31,uint256,uint256)", position_id[:31], position_id[31], shares)


def _v1_calldata(call: ChainCall) -> bytes:
    match call.kind:
        case "split":
            function = "splitPosition(address,bytes32,bytes32,uint256[],uint256)"
            return calldata(function, *_v1_condition(call), call.shares)
        case "merge":
            function = "mergePositions(address,bytes32,bytes32,uint256[],uint256)"
            return calldata(function, *_v1_condition(call), call.shares)
        case "redeem":
            return calldata("redeemPositions(address,bytes32,bytes32,uint256[])", *_v1_condition(call))
        case "convert":
            index_set = sum({1 << question_index(market) for market in call.markets})
            return calldata("convertPositions(bytes32,uint256,uint256)", _event_id(call.event), index_set, call.shares)
        case "merge_set":
            raise ValueError("only a protocol v2 event can merge a set of Yes")
        case _:
            assert_never(call.kind)


def _v2_calldata(call: ChainCall) -> bytes:
    match call.kind:
        case "split":
            return calldata("split(bytes31,uint256)", _v2_condition(call), call.shares)
        case "merge":
            return calldata("merge(bytes31,uint256)", _v2_condition(call), call.shares)
        case "redeem":
            if call.token_id not in _only_market(call).token_ids:
                raise ValueError("the token is not of that market")
            return v2_redemption(call.token_id, call.shares)
        case "convert":
            index = question_index(_only_market(call))
            return calldata("convert(bytes29,uint16,uint256)", _event_id(call.event), index, call.shares)
        case "merge_set":
            return calldata("horizontalMerge(bytes29,uint256)", _event_id(call.event), call.shares)
        case _:
            assert_never(call.kind)


def question_index(market: Market) -> int:
    if market.question_index is None:
        raise ValueError("a market has no index in its event")
    return market.question_index


def _v1_condition(call: ChainCall) -> tuple[object, ...]:
    return at.PUSD, NO_PARENT_COLLECTION, at.words(_only_market(call).id), BOTH_OUTCOMES


def _v2_condition(call: ChainCall) -> bytes:
    return int(_only_market(call).token_ids[0]).to_bytes(32)[:31]


def _event_id(event: Event) -> bytes:
    return bytes.fromhex(event.neg_risk_id.removeprefix("0x"))


def _only_market(call: ChainCall) -> Market:
    if len(call.markets) != 1:
        raise ValueError(f"it takes one market, not {len(call.markets)}")
    return call.markets[0]


def _a_market_of(call: ChainCall) -> Market:
    return (call.markets or call.event.markets)[0]
