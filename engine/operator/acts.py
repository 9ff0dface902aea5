"""Carries out the operator's instructions. Every act is recorded with who did it and what came of it."""

from typing import Literal

from pm_engine.engine.events import AdoptShares
from pm_engine.engine.operator import exits, orders
from pm_engine.engine.operator.adoption import adopt
from pm_engine.engine.operator.pausing import forgive, pause, resume
from pm_engine.engine.records.halts import Cause, EntryBan, HaltKind
from pm_engine.engine.records.instructions import (
    Act,
    CancelOrders,
    ExitPosition,
    Instruction,
    LiftHalt,
    PauseStrategy,
    PlaceOrder,
    Redeem,
    Resolve,
    ResumeStrategy,
    SetHalt,
    TakeBackExit,
)
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.operations import ID_PREFIX, Operation
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import Order, Signal
from pm_engine.engine.records.reports import OrderMoved
from pm_engine.engine.records.stops import StopRule
from pm_engine.engine.shard_messages import ShowQuotesAgain
from pm_engine.engine.trading.routing import take_shard_output
from pm_engine.engine.trading.state import TradingState


def perform(state: TradingState, instruction: Instruction | AdoptShares, who: str, now: float) -> Act:
    take_shard_output(state, now)  # so that it meets every order and stop that was asked for before it
    first = len(state.journal.pending.published)
    # An order that is being cancelled already does not change again.
    touched: list[object] = (
        [*orders.open_orders(state, instruction.order_id)] if type(instruction) is CancelOrders else []
    )
    what, done, result = _carry_out(state, instruction, who, now)
    touched += state.journal.pending.published[first:]
    subjects = tuple(dict.fromkeys(each for record in touched for each in _ids_of(state, record)))
    request_id = instruction.request_id if isinstance(instruction, PlaceOrder | ExitPosition) else ""
    state.journal.publish(act := Act(who, what, done, result, now, subjects, request_id))
    return act


def _ids_of(state: TradingState, record: object) -> list[str]:
    match record:
        case Order():
            return [record.id, record.signal_id]
        case Signal():
            return [record.signal_id]
        case Operation():
            return [record.id]
        case Position() | StopRule() | EntryBan():
            position = state.ledger.positions.get(record.token_id)
            return [position.id, record.token_id] if position else [record.token_id]
    return []


def _carry_out(
    state: TradingState, instruction: Instruction | AdoptShares, who: str, now: float
) -> tuple[str, bool, str]:
    """Returns what was asked, whether it was done, and the result in words."""
    manager = state.order_manager
    match instruction:
        case SetHalt(kind):
            done, what = manager.halt(kind, f"{who} asked", now), f"set {kind}"
            result = f"{kind} is set." if done else f"{kind} was already set."
        case LiftHalt(kind, only_own=True):
            what = f"lift an operator's {kind}"
            done, result = _lift_own(state, kind, who, now)
        case LiftHalt(HaltKind.DRAIN) if manager.other_store.history_failed and HaltKind.DRAIN not in state.gate.halts:
            manager.other_store.end_history()
            done, what = True, "skip the wallet's earlier trades"
            result = (
                "Buying no longer waits for the wallet's earlier trades to be read, "
                "so trades made with another store may go unnoticed."
            )
        case LiftHalt(kind):
            what = f"lift {kind}"
            done, result = _resume(state, kind, who, now)
        case PauseStrategy(strategy):
            what = f"pause {strategy}"
            done, result = pause(state, strategy, who, now)
        case ResumeStrategy(strategy):
            what = f"resume {strategy}"
            done, result = resume(state, strategy, now)
        case Redeem():
            what = _describe(instruction)
            done, result = _redeem(state, instruction)
        case ExitPosition():
            what = instruction.describe()
            done, result = exits.exit_position(state, instruction, who, now)
        case TakeBackExit(position):
            what = f"take back the exit of {position or 'all'}"
            done, result = exits.take_back(state, instruction, who, now)
        case PlaceOrder():
            what = instruction.describe()
            done, result = orders.place(state, instruction, who, now)
        case CancelOrders(start):
            what = f"cancel {start or 'all'}"
            done, result = orders.cancel(state, instruction, who, now)
        case AdoptShares(asked):
            what = f"adopt {asked.token_id or 'all'}"
            done, result = adopt(state, instruction, who, now)
        case Resolve(operation_id, outcome) if operation_id.startswith(ID_PREFIX):
            what = f"resolve {operation_id} as {outcome}"
            done, result = _give_up(state, operation_id, outcome, who, now)
        case Resolve(order_id, outcome):
            what = f"resolve {order_id} as {outcome}"
            matches = orders.open_orders(state, order_id)
            done = len(matches) == 1 and matches[0].unknown
            result = _resolve(state, matches[0], outcome, who, now) if done else _why_not(order_id, matches)
    return what, done, result


def _lift_own(state: TradingState, kind: HaltKind, who: str, now: float) -> tuple[bool, str]:
    done = Cause.OPERATOR in state.gate.causes(kind)
    state.order_manager.lift_cause(kind, Cause.OPERATOR, f"{who} asked", now)
    result = f"The operator's {kind} is lifted." if done else f"Nothing changed: no operator has set {kind}."
    return done, " ".join([result, *(f"{halt.kind} still holds: {halt.cause}." for halt in state.gate.halts.values())])


def _resume(state: TradingState, kind: HaltKind, who: str, now: float) -> tuple[bool, str]:
    """One that undoes the operator's own drain allows no exited outcome, as scripts drain and resume routinely."""
    manager, bans = state.order_manager, state.order_manager.admission.bans
    undoes_own_halt = Cause.OPERATOR in state.gate.causes(kind)
    done = manager.lift(kind, f"{who} asked", now)
    left = ", ".join(state.gate.halts) or "none"
    result = f"{kind} {'is lifted' if done else 'was not set'}. Halts in force: {left}."
    if halt := state.gate.halts.get(kind):
        result = f"Your {kind} is lifted, but it also holds as {halt.cause}. Resume again to lift that."
    if kind is not HaltKind.DRAIN:
        return done, result
    if forgiven := forgive(state, now):
        done, result = True, " ".join([result, *forgiven])
    if paused := state.gate.pauses.by_name:
        result += f" These stay paused until each is resumed by name: {', '.join(paused)}."
    if bans.count and undoes_own_halt:
        result += f" Outcomes that were exited and are not bought until you resume again: {bans.count}."
    elif bans.count:
        done, result = True, f"{result} Outcomes that were exited and may be bought again: {bans.count}."
        bans.lift_all(f"{who} asked", now)
        state.shard.receive(ShowQuotesAgain(), now)
    return done, result


def _describe(request: Redeem) -> str:
    what = "redeem with outside shares" if request.with_outside else "redeem"
    return f"{what} and write off missing payouts" if request.write_off else what


def _redeem(state: TradingState, request: Redeem) -> tuple[bool, str]:
    if count := state.payouts.request_redemption(request):
        return (
            True,
            f"Closed markets that the engine now tries to redeem: {count}. `pm-engine status` shows how it goes.",
        )
    return False, "No resolved position is left to redeem."


def _resolve(state: TradingState, order: Order, outcome: str, who: str, now: float) -> str:
    if outcome == "live":
        state.order_manager.report([OrderMoved(order.id, "accepted")], now)
        if order.state is State.AMBIGUOUS_CANCEL:
            state.order_manager.order_queue.queue_cancel(order)
        return f"{order.describe()} now counts as open at the venue, and its money stays reserved."
    move: Literal["absent", "cancelled"] = "absent" if order.state is State.AMBIGUOUS_SUBMIT else "cancelled"
    state.order_manager.report([OrderMoved(order.id, move, f"{who} found it gone")], now)
    return (
        f"{order.describe()} is closed, and its money is no longer reserved. A fill that still turns up will be booked."
    )


def _give_up(state: TradingState, operation_id: str, outcome: str, who: str, now: float) -> tuple[bool, str]:
    """Stop waiting for the proof of a stuck transaction, with all the operations that share its nonce."""
    pending = next((each for each in state.transactions.pending if operation_id in each.operation_ids), None)
    if pending is None:
        return False, f"Nothing changed: only a stuck operation can be given up, and {operation_id} is not one."
    if not state.transactions.is_stuck(pending, now):
        age = now - pending.attempts[-1].at
        return False, f"Nothing changed: its latest transaction is only {age:.0f} s old, and may still run."
    if outcome != "gone":
        return (
            False,
            "Nothing changed: an operation can only be resolved as `gone`. "
            "If it has run, the engine finds that on the chain by itself.",
        )
    state.transactions.remove(pending)
    for each in pending.operation_ids:
        state.operations.failed(state.ledger.operations[each], f"{who} gave it up", now)
    return True, (
        f"Operations given up, whose reserves are free: {len(pending.operation_ids)}. "
        "If one has run or still does, it is booked as if you had made it by hand."
    )


def _why_not(order_id: str, matches: list[Order]) -> str:
    if len(matches) > 1:
        return f"{len(matches)} orders start with {order_id}. Give more of the id."
    state = f"is {matches[0].state}" if matches else "is finished, or is not ours"
    return f"Nothing changed: only an unknown order can be resolved, and {order_id} {state}."
