"""Says what a resume would do at this moment, so that the operator can be warned. `operator.acts` does it."""

from collections.abc import Iterator, Sequence

from pm_engine.engine.amounts import dollars
from pm_engine.engine.records.halts import Cause, HaltKind
from pm_engine.engine.records.risk import Limits
from pm_engine.engine.trading.state import TradingState

MOST_NAMED = 3


def resume_effects(state: TradingState) -> dict[HaltKind, list[str]]:
    """Sentences for each halt in force. `Drain` is always listed, since resuming it does more than lift it."""
    return {kind: list(_effects(state, kind)) for kind in dict.fromkeys([*state.gate.halts, HaltKind.DRAIN])}


def _effects(state: TradingState, kind: HaltKind) -> Iterator[str]:
    gate, manager = state.gate, state.order_manager
    if kind is HaltKind.DRAIN and kind not in gate.halts and manager.other_store.history_failed:
        yield (
            "Buying stops waiting for the wallet's earlier trades to be read, "
            "so trades made with another store may go unnoticed."
        )
        return
    lifted = gate.causes_to_lift(kind)
    if len(lifted) < len(gate.causes(kind)):
        yield f"Only your own {kind} is lifted. It stays set for another cause, until you resume again."
    elif others := [other for other in gate.halts if other is not kind]:
        yield f"Buying stays stopped by {' and '.join(others)}."
    elif lifted:
        yield "Strategies may buy again."
    yield from filter(None, (_of_ending(cause, manager.admission.limits) for cause in lifted))
    if kind is HaltKind.LIFECYCLE:
        yield from _of_selling_again(state)
    if kind is HaltKind.DRAIN:
        yield from _of_forgiving(state, allows_exited=Cause.OPERATOR not in lifted)


def _of_ending(cause: Cause, limits: Limits) -> str | None:
    match cause:
        case Cause.MAX_LOSS:
            return f"max_loss and max_drawdown are reset: {dollars(limits.max_loss)} more can be lost from now."
        case Cause.MAX_DRAWDOWN:
            return f"max_drawdown is reset: equity can fall by {dollars(limits.max_drawdown)} more from now."
        case Cause.MAX_DAILY_LOSS if limits.max_daily_loss:
            return f"max_daily_loss is reset: {dollars(limits.max_daily_loss)} more can be lost today."
        case Cause.POSITION_LIMIT:
            return "--position-limit ends: this run can open any number of positions."
        case Cause.RESTORED:
            return "The store came from a backup. Check first that its positions agree with the wallet."
        case Cause.OTHER_STORE:
            return "Another store has traded this wallet. Make sure that its engine has stopped."
        case Cause.LOW_DISK:
            return "The disk is still nearly full, so the next check sets Drain again."
        case Cause.REQUESTS_DENIED | Cause.ORDERS_DENIED | Cause.ACCOUNT_DENIED:
            return "The venue has not let the engine back in, so it may be turned away again."
    return None


def _of_selling_again(state: TradingState) -> Iterator[str]:
    positions = (state.ledger.positions.get(token_id) for token_id in sorted(state.operations.leaving))
    if waiting := [position.label for position in positions if position and not position.dust]:
        yield f"Exits that are waiting sell at once: {_some(waiting)}."
    yield "Sell orders are sent again, so stops guard their positions."


def _of_forgiving(state: TradingState, *, allows_exited: bool) -> Iterator[str]:
    if failed := sorted(state.shard.status().counters.failed):
        yield f"Strategies that failed are forgiven, and may buy again: {_some(failed)}."
    if held := sorted(state.holds.names):
        yield f"Strategies that are held back run again: {_some(held)}."
    if paused := list(state.gate.pauses.by_name):
        yield f"Strategies that you paused stay paused: {_some(paused)}."
    if exited := [ban.label for ban in state.order_manager.admission.bans.all]:
        fate = "may be bought again" if allows_exited else "is not bought until you resume again"
        yield f"What you exited {fate}: {_some(exited)}."


def _some(names: Sequence[str]) -> str:
    rest = len(names) - MOST_NAMED
    return "; ".join(names[:MOST_NAMED]) + (f"; and {rest:,} more" if rest > 0 else "")
