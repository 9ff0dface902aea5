"""Split, merge and convert in protocol v2, through the Router.

The contracts compute token ids from their arguments and look nothing up, so a condition need not be listed.
"""

from pm_engine.adapters.sim.chain.contracts import POSITION_MANAGER, ROUTER
from pm_engine.adapters.sim.chain.evm import RevertError
from pm_engine.adapters.sim.chain.execution import Execution
from pm_engine.adapters.sim.chain.ids import condition_at, condition_count, module_of
from pm_engine.adapters.sim.chain.logs import NOBODY, batch_transfer, cash_transfer, event_log, share_transfer


def split(execution: Execution, condition: int, amount: int) -> None:
    wallet = execution.wallet
    module = module_of(condition)
    pair = {str(condition): amount, str(condition | 1): amount}
    execution.spend(ROUTER, amount)
    execution.mint(pair)
    in_module = "PositionsSplit(address,bytes31,address,address,uint256)"
    execution.logs += [
        cash_transfer(wallet, module, amount),
        *(share_transfer(POSITION_MANAGER, module, NOBODY, wallet, token, amount) for token in pair),
        cash_transfer(module, NOBODY, amount),
        event_log(module, in_module, (ROUTER, condition, wallet), wallet, amount),
        event_log(ROUTER, "RouterPositionSplit(address,bytes31,uint256)", (wallet, condition), amount),
    ]
    execution.record("split", condition, amount)


def merge(execution: Execution, condition: int, amount: int) -> None:
    wallet = execution.wallet
    module = module_of(condition)
    pair = {str(condition): amount, str(condition | 1): amount}
    execution.give_up(POSITION_MANAGER, ROUTER, pair)
    execution.receive(amount)
    execution.logs += [
        *(share_transfer(POSITION_MANAGER, ROUTER, wallet, module, token, amount) for token in pair),
        cash_transfer(NOBODY, wallet, amount),
        *(share_transfer(POSITION_MANAGER, module, module, NOBODY, token, amount) for token in pair),
        event_log(module, "PositionsMerged(address,bytes31,address,uint256)", (ROUTER, condition, wallet), amount),
        event_log(ROUTER, "RouterPositionsMerged(address,bytes31,uint256)", (wallet, condition), amount),
    ]
    execution.record("merge", condition, amount)


def convert(execution: Execution, event: int, index: int, amount: int) -> None:
    """One No becomes Yes in every other condition, the synthetic Other included. No cash moves."""
    wallet = execution.wallet
    module = module_of(event)
    received = _every_yes(event, amount)
    if received.pop(str(condition_at(event, index)), None) is None:
        raise RevertError("invalid condition index")
    no = str(condition_at(event, index) | 1)
    execution.give_up(POSITION_MANAGER, ROUTER, {no: amount})
    execution.mint(received)
    in_module = "PositionConverted(address,bytes29,address,uint256,uint256)"
    execution.logs += [
        share_transfer(POSITION_MANAGER, ROUTER, wallet, module, no, amount),
        *(share_transfer(POSITION_MANAGER, module, NOBODY, wallet, token, amount) for token in received),
        share_transfer(POSITION_MANAGER, module, module, NOBODY, no, amount),
        event_log(module, in_module, (ROUTER, event, wallet), index, amount),
        event_log(ROUTER, "RouterPositionConverted(address,bytes29,uint256,uint256)", (wallet, event), index, amount),
    ]
    execution.record("convert", event, amount)


def horizontal_split(execution: Execution, event: int, amount: int) -> None:
    wallet = execution.wallet
    module = module_of(event)
    shares = _every_yes(event, amount)
    execution.spend(ROUTER, amount)
    execution.mint(shares)
    execution.logs += [
        cash_transfer(wallet, module, amount),
        batch_transfer(POSITION_MANAGER, module, NOBODY, wallet, shares),
        cash_transfer(module, NOBODY, amount),
        event_log(module, "HorizontalSplit(address,bytes29,address,uint256)", (ROUTER, event, wallet), amount),
        event_log(ROUTER, "RouterHorizontalSplit(address,bytes29,uint256)", (wallet, event), amount),
    ]
    execution.record("horizontal_split", event, amount)


def horizontal_merge(execution: Execution, event: int, amount: int) -> None:
    wallet = execution.wallet
    module = module_of(event)
    shares = _every_yes(event, amount)
    execution.give_up(POSITION_MANAGER, ROUTER, shares)
    execution.receive(amount)
    execution.logs += [
        batch_transfer(POSITION_MANAGER, ROUTER, wallet, module, shares),
        cash_transfer(NOBODY, wallet, amount),
        batch_transfer(POSITION_MANAGER, module, module, NOBODY, shares),
        event_log(module, "HorizontalMerge(address,bytes29,address,uint256)", (ROUTER, event, wallet), amount),
        event_log(ROUTER, "RouterHorizontalMerge(address,bytes29,uint256)", (wallet, event), amount),
    ]
    execution.record("horizontal_merge", event, amount)


def _every_yes(event: int, amount: int) -> dict[str, int]:
    if not (count := condition_count(event)):
        raise RevertError("invalid event id")
    return {str(condition_at(event, index)): amount for index in range(count + 1)}
