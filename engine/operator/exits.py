"""The operator's exits. Each is a stop that has already fired, and sets the strategy's own stop aside."""

from collections.abc import Iterable

import attrs

from pm_engine.engine.amounts import CENT, MICRO, plain
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import ExitPosition, TakeBackExit
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.orders import STOP, Lineage, Side
from pm_engine.engine.records.stops import StopRule, default_exit_floor, exit_over
from pm_engine.engine.shard_messages import EndExit, TakeOverStop
from pm_engine.engine.trading.state import TradingState

HALF_A_PAIR = 0.5  # dollars, which stand in for what a share of a split will have cost


def exit_position(state: TradingState, asked: ExitPosition, who: str, now: float) -> tuple[bool, str]:
    held = _held(state, asked.position)
    if asked.position is None:
        return True, _exit_all(state, held, who, now)
    if not held:
        return False, "Nothing changed: no open position has that id."
    position = held[0]
    if not _can_be_sold(state, position):
        return False, "Nothing changed: its market is closed or unlisted, so it waits to be paid out."
    keep = position.shares - (asked.shares or position.shares)
    if keep < 0:
        return False, f"Nothing changed: the position has only {plain(position.shares)} shares."
    rule = attrs.evolve(
        _exit_of(state, position, who),
        keep=keep / MICRO if keep >= CENT else 0,
        min_price=asked.min_price and asked.min_price / MICRO,
    )
    own = exit_over(state.stops.get(rule.token_id), rule).set_aside
    if rule.keep and own and own.latched:
        return (
            False,
            "Nothing changed: its stop has fired, and sells every share. "
            "To take over from the stop, exit without giving a number of shares.",
        )
    state.order_manager.admission.bans.add(position, f"{who} asked to exit", now)
    _start(state, [rule], now)
    size = f"{plain(position.shares - keep)} of {plain(position.shares)} " if rule.keep else ""
    least = f", at {plain(asked.min_price)} or better" if asked.min_price else ""
    selling = f"Selling {size}{position.label}{least}"
    lines = [selling if selling.endswith("?") else f"{selling}."]
    if own and rule.keep:
        lines.append(f"If its stop at {own.below:g} fires meanwhile, that sells every share on its own terms.")
    elif own and rule.min_price:
        lines.append("Its stop is set aside while this waits, so nothing sells below that price.")
    return True, " ".join([*lines, *_delays(state), "No strategy buys it again until `pm-engine resume`."])


def take_back(state: TradingState, asked: TakeBackExit, who: str, now: float) -> tuple[bool, str]:
    """End the operator's exit of one position, or all of them, and let each strategy go on as before."""
    token_ids = {position.token_id for position in _held(state, asked.position)}
    rules = [rule for rule in state.stops.values() if asked.position is None or rule.token_id in token_ids]
    if not (exits := [rule for rule in rules if rule.operator]):
        fired = asked.position and any(rule.latched for rule in rules)
        cause = "it is its strategy's stop or exit that is selling it" if fired else "no exit of yours is waiting"
        return False, f"Nothing changed: {cause}."
    for rule in exits:
        _store(state, rule.set_aside or attrs.evolve(rule, active=False), f"{who} took the exit back", now)
        state.order_manager.admission.bans.lift(rule.token_id, f"{who} took the exit back", now)
        state.shard.receive(EndExit(rule), now)
    if asked.position is None:
        return True, f"Exits taken back: {len(exits):,}. Their stops are as before. An order on its way may still fill."
    lines = [f"The exit of {exits[0].label} is taken back."]
    if own := exits[0].set_aside:
        lines.append("Its stop had fired, and sells again." if own.latched else f"Its stop is at {own.below:g} again.")
    return True, " ".join([*lines, "An order on its way may still fill."])


def _exit_all(state: TradingState, held: list[Position], who: str, now: float) -> str:
    state.order_manager.halt(
        HaltKind.DRAIN, f"{who} asked to exit all", now
    )  # or the strategies would buy it all again
    traded = [position for position in held if _can_be_sold(state, position)]
    buys = [order for order in state.ledger.open_orders.values() if order.side is Side.BUY]
    # A buy may fill before its cancel arrives, so it gets a stop too.
    rules = {buy.token_id: _fired_stop(state, buy, buy.price / MICRO, who) for buy in buys}
    for split in state.ledger.operations.values():  # and so does a split, which cannot be called back once it is signed
        if split.kind == "split":
            rules |= {stake.token_id: _fired_stop(state, stake, HALF_A_PAIR, who) for stake in split.stakes()}
    rules |= {position.token_id: _exit_of(state, position, who) for position in traded}
    _start(state, rules.values(), now)
    lines = [f"Drain is set. Positions to sell: {len(traded)}."]
    mergeable = [(each.market_id, each.strategy) for each in traded if state.stops[each.token_id].may_merge]
    if len(set(mergeable)) < len(mergeable):
        lines.append("Pairs of Yes and No are merged for $1 each, and sold only if that fails.")
    if len(held) > len(traded):
        lines.append(f"Those in closed markets wait to be paid out: {len(held) - len(traded)}.")
    return " ".join([*lines, *_delays(state)])


def _held(state: TradingState, name: str | None) -> list[Position]:
    return [
        each for each in state.ledger.positions.values() if not each.dust and name in (None, each.id, each.token_id)
    ]


def _can_be_sold(state: TradingState, position: Position) -> bool:
    is_listed = state.universe.listing_of(position.token_id) is not None
    return is_listed and not state.universe.market(position.event_id, position.market_id).closed


def _delays(state: TradingState) -> list[str]:
    lines = []
    if state.shard.blind:
        lines.append("A shard is down, and sells in its events wait until it is back.")
    if HaltKind.LIFECYCLE in state.gate.halts:
        lines.append("No sell order is sent until LifecycleHalt is lifted.")
    return lines


def _start(state: TradingState, rules: Iterable[StopRule], now: float) -> None:
    by_event: dict[str, list[StopRule]] = {}
    for rule in rules:
        old = state.stops.get(rule.token_id)
        if (standing := exit_over(old, rule)) is not old:
            _store(state, standing, "the exit has new terms", now)
            by_event.setdefault(rule.event_id, []).append(standing)
    for started in by_event.values():
        state.shard.receive(TakeOverStop(tuple(started)), now)


def _store(state: TradingState, rule: StopRule, reason: str, now: float) -> None:
    """Store the rule, and cancel the orders of the fired stop before it. Both are in the act's commit."""
    if state.is_leaving(rule.token_id):
        state.order_manager.cancel_where(
            lambda order: order.token_id == rule.token_id and order.role.urgency == STOP, reason, now
        )
    state.note_stop(rule)
    state.journal.publish(rule)


def _exit_of(state: TradingState, position: Position, who: str) -> StopRule:
    return _fired_stop(state, position, position.cost / position.shares if position.shares else 0, who)


def _fired_stop(state: TradingState, stake: Lineage, cost: float, who: str) -> StopRule:
    """`cost` is that of one share, in dollars."""
    bid, ask, _, _ = state.shard.quote(stake.token_id)
    market = state.universe.market(stake.event_id, stake.market_id)
    return StopRule(
        token_id=stake.token_id,
        event_id=stake.event_id,
        strategy=stake.strategy,
        label=market.label(stake.token_id),
        floor=max(default_exit_floor(bid, ask, cost), market.tick),
        latched=f"{who} asked",
        operator=who,
    )
