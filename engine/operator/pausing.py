"""Pauses and resumes one strategy, and lets those that failed or were held back trade again."""

from pm_engine.engine.records.orders import Side
from pm_engine.engine.shard_messages import ForgiveFailures, HoldBack, ShowQuotesAgain
from pm_engine.engine.trading.state import TradingState


def pause(state: TradingState, strategy: str, who: str, now: float) -> tuple[bool, str]:
    if unknown := _why_unknown(state, strategy):
        return False, unknown
    orders = state.ledger.open_orders.values()
    buys = sum(order.strategy == strategy and order.side is Side.BUY for order in orders)
    if not state.order_manager.pause(strategy, f"{who} asked", now):
        return False, f"{strategy} was already paused."
    state.operations.tick(now)  # which withdraws its splits that are not yet signed
    cancels = f" Its open buys, which are being cancelled: {buys}." if buys and state.config.strategies else ""
    return True, f"{strategy} is paused: it buys nothing, and its sells and stops go on.{cancels}"


def resume(state: TradingState, strategy: str, now: float) -> tuple[bool, str]:
    """End its pause, its failures and any hold on it. Halts, and the other strategies, stay as they are."""
    told = []
    if state.gate.pauses.lift(strategy):
        state.shard.receive(ShowQuotesAgain(), now)
        told.append(f"{strategy} is no longer paused.")
    told += forgive(state, now, only=strategy)
    if not told:
        return False, _why_unknown(state, strategy) or f"{strategy} was not paused."
    if state.gate.halts:
        told.append(f"It buys nothing until these halts are lifted: {', '.join(state.gate.halts)}.")
    return True, " ".join(told)


def forgive(state: TradingState, now: float, only: str | None = None) -> list[str]:
    """Let failed strategies buy again and held ones run. Returns a sentence on each."""
    failed = sorted(state.shard.status().counters.failed.items())
    state.shard.receive(ForgiveFailures(only), now)
    held = sorted(name for name in state.holds.names if only in (None, name))
    state.holds.release(held)
    state.shard.receive(HoldBack(state.holds.names), now)
    told = [f"{name} is no longer held back." for name in held]
    for name, count in failed:
        if only in (None, name):
            events = "1 event" if count == 1 else f"{count} events"
            told.append(f"The failure of {name} in {events} is forgiven, so it may buy there again.")
    return told


def _why_unknown(state: TradingState, strategy: str) -> str:
    """A command that acts on a stopped engine's store runs no strategy, and has checked the name itself."""
    names = [spec.name for spec in state.config.strategies]
    if names and strategy not in names:
        return f"Nothing changed: no strategy is called {strategy}. There are {', '.join(names)}."
    return ""
