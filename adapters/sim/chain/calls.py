"""Reads a call's data and runs the function that it names. Also says what gas calls need."""

from pm_engine.adapters.sim.chain import adapter_calls, router_calls
from pm_engine.adapters.sim.chain.contracts import ADAPTERS, CTF, LEDGERS, POSITION_MANAGER, PUSD, ROUTER
from pm_engine.adapters.sim.chain.evm import MAX_UINT, RevertError, arguments_if
from pm_engine.adapters.sim.chain.execution import Execution
from pm_engine.adapters.sim.chain.ids import condition_count
from pm_engine.adapters.sim.chain.state import Call, Chain

REDEEM_POSITIONS = "redeemPositions(address,bytes32,bytes32,uint256[])"
SPLIT_POSITION = "splitPosition(address,bytes32,bytes32,uint256[],uint256)"
MERGE_POSITIONS = "mergePositions(address,bytes32,bytes32,uint256[],uint256)"
CONVERT_POSITIONS = "convertPositions(bytes32,uint256,uint256)"
CONVERT = "convert(bytes29,uint16,uint256)"
HORIZONTAL_SPLIT = "horizontalSplit(bytes29,uint256)"
HORIZONTAL_MERGE = "horizontalMerge(bytes29,uint256)"

APPROVAL_GAS = 55_000
POSITION_GAS = {ADAPTERS[False]: 550_000, ADAPTERS[True]: 900_000, ROUTER: 200_000}  # by the contract called
V1_QUESTION_GAS = 150_000  # more for each market, in a call on a whole event
V2_CONDITION_GAS = 30_000


def run(execution: Execution, call: Call) -> None:
    """Raises `RevertError` if the contract refuses the call."""
    if call.to == PUSD and (given := arguments_if(call.data, "approve(address,uint256)")):
        execution.approve(PUSD, given.address(0), given.number(1))
    elif call.to in LEDGERS and (given := arguments_if(call.data, "setApprovalForAll(address,bool)")):
        execution.approve(call.to, given.address(0), MAX_UINT if given.number(1) else 0)
    elif call.to == CTF and (given := arguments_if(call.data, REDEEM_POSITIONS)):
        execution.chain.resolved_market(CTF, given.number(2))  # no token is backed by pUSD itself, so none burns
    elif call.to in ADAPTERS:
        _run_in_adapter(execution, call.to, call.data)
    elif call.to == ROUTER:
        _run_in_router(execution, call.data)
    else:
        raise RevertError("no such function")


def gas_needed(chain: Chain, calls: list[Call]) -> int:
    return sum(POSITION_GAS.get(call.to, APPROVAL_GAS) + _event_gas(chain, call.data) for call in calls)


def _event_gas(chain: Chain, data: bytes) -> int:
    event_id = int.from_bytes(data[4:36])
    if arguments_if(data, CONVERT_POSITIONS) and (event := chain.v1_event(event_id)):
        return V1_QUESTION_GAS * len(event.markets)
    if any(arguments_if(data, function) for function in (CONVERT, HORIZONTAL_SPLIT, HORIZONTAL_MERGE)):
        return V2_CONDITION_GAS * condition_count(event_id)
    return 0


def _run_in_adapter(execution: Execution, adapter: str, data: bytes) -> None:
    """The adapters ignore the collateral, the parent collection and the partition that they are given."""
    if given := arguments_if(data, REDEEM_POSITIONS):
        execution.need_approval(CTF, adapter)
        market = execution.chain.resolved_market(CTF, given.number(2))
        if adapter == ADAPTERS[market.neg_risk]:  # the other adapter looks for tokens that nobody holds
            execution.redeem_all(market)
    elif given := arguments_if(data, SPLIT_POSITION):
        adapter_calls.split(execution, adapter, given.number(2), given.number(4))
    elif given := arguments_if(data, MERGE_POSITIONS):
        adapter_calls.merge(execution, adapter, given.number(2), given.number(4))
    elif adapter == ADAPTERS[True] and (given := arguments_if(data, CONVERT_POSITIONS)):
        adapter_calls.convert(execution, given.number(0), given.number(1), given.number(2))
    else:
        raise RevertError("no such function")


def _run_in_router(execution: Execution, data: bytes) -> None:
    if given := arguments_if(data, "redeem(bytes31,uint256,uint256)"):
        execution.need_approval(POSITION_MANAGER, ROUTER)
        execution.redeem(execution.chain.resolved_position(given.fixed_bytes(0, 31), given.number(1)), given.number(2))
    elif given := arguments_if(data, "split(bytes31,uint256)"):
        router_calls.split(execution, given.fixed_bytes(0, 31), given.number(1))
    elif given := arguments_if(data, "merge(bytes31,uint256)"):
        router_calls.merge(execution, given.fixed_bytes(0, 31), given.number(1))
    elif given := arguments_if(data, CONVERT):
        router_calls.convert(execution, given.fixed_bytes(0, 29), given.number(1), given.number(2))
    elif given := arguments_if(data, HORIZONTAL_SPLIT):
        router_calls.horizontal_split(execution, given.fixed_bytes(0, 29), given.number(1))
    elif given := arguments_if(data, HORIZONTAL_MERGE):
        router_calls.horizontal_merge(execution, given.fixed_bytes(0, 29), given.number(1))
    else:
        raise RevertError("no such function")
