"""The beginning and end of a run, and its changes of phase and of settings."""

import math

import attrs

from pm_engine.engine.events import PhaseEntered, SettingsReloaded
from pm_engine.engine.paper.downtime import after_downtime
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.phases import Phase, PhaseChange
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.records.strategies import ALL_EVENTS
from pm_engine.engine.shard_messages import (
    ForgetPast,
    HoldBack,
    OpenPortfolios,
    RestoreStops,
    SetParams,
    ShowQuotesAgain,
)
from pm_engine.engine.trading.account import show_account
from pm_engine.engine.trading.listings import restore_orders
from pm_engine.engine.trading.routing import restore_inputs, show_stored, take_shard_output
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.trading.ticker import shown_marks


def recover(state: TradingState, recovered: Recovered, now: float) -> None:
    """Bring the shards to where the last run stood. A stop whose strategy has nothing left in its outcome ends."""
    state.holds.start(recovered.last_run, state.config.strategies, now)
    state.shard.receive(HoldBack(state.holds.names), now)
    for spec in state.config.strategies:
        restore_inputs(state, spec.name, now)
    states = {each.strategy: each.json for each in recovered.states if each.event_id == ALL_EVENTS}
    state.shard.receive(OpenPortfolios(states), now)
    restore_orders(state, recovered, now)
    for position in recovered.positions:
        state.universe.market_of_token(position.event_id, position.token_id)  # which brings back the unlisted markets
    state.order_manager.watch_day(now)
    show_stored(state, [*recovered.positions, *state.ledger.open_orders.values(), *recovered.operations], now)
    stakes = (stake for stake in state.ledger.stakes() if not (isinstance(stake, Position) and stake.dust))
    staked = {(stake.token_id, stake.strategy) for stake in stakes}
    stops = [rule for rule in recovered.stops if (rule.token_id, rule.strategy) in staked]
    for rule in stops:
        state.note_stop(rule)
    state.shard.receive(RestoreStops(stops, recovered.position_fills), now)
    for rule in recovered.stops:
        if (rule.token_id, rule.strategy) not in staked:
            state.journal.publish(attrs.evolve(rule, active=False))


def enter_phase(state: TradingState, entered: PhaseEntered, now: float) -> None:
    phase, config, manager = entered.phase, state.config, state.order_manager
    state.phase = phase
    state.journal.publish(PhaseChange(phase, now))
    state.shard.receive(entered, now)
    state.pnl_sampler.trading = phase is Phase.RUNNING
    if phase is Phase.RUNNING and config.position_limit is not None:
        manager.limit_positions(config.position_limit)
    elif phase is Phase.DRAINING:
        take_shard_output(state, now)
        manager.begin_shutdown(
            now, keep_exits=config.live and not config.heartbeat
        )  # with it, the venue would cancel them
        state.operations.tick(now)
    elif phase is Phase.STOPPED:
        state.pnl_sampler.sample(now)
        manager.losses.save_marks(now)


def reload_settings(state: TradingState, reloaded: SettingsReloaded, now: float) -> None:
    state.order_manager.admission.limits = reloaded.limits
    state.order_manager.admission.funnels.details.clear()
    show_account(state, now)
    state.shard.receive(SetParams(reloaded.params), now)
    for spec in state.config.strategies:
        if spec.name not in reloaded.params:
            continue
        if spec.name in reloaded.inputs:
            state.inputs.declare(spec.name, reloaded.inputs[spec.name])
            restore_inputs(state, spec.name, now)
        if selector := state.following.selectors.get(spec.name):
            selector.remake(spec.with_params(reloaded.params[spec.name]))
            state.following.select_due = True
    state.shard.receive(ShowQuotesAgain(), now)


def begin_replay(state: TradingState, now: float, *, warm: bool) -> None:
    state.replaying = True
    state.pnl_sampler.by_strategy = False
    state.relisting = warm
    state.shard.receive(ForgetPast(), now)
    state.inputs.repeat_supplied(now)
    state.wallet_fills.forget_unfinished()
    state.order_manager.report(after_downtime(state.ledger), now)
    if warm:
        state.order_manager.warmup.ready = True


def end_replay(state: TradingState, now: float) -> None:
    backlog = state.payouts.backlog
    for _ in range(math.ceil(len(backlog) / backlog.budget)):
        state.payouts.pay_out_on_paper(now)
    state.ledger.mark(shown_marks(state))
