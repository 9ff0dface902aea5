"""Gathers each strategy's figures from the shards, admission and the ledger."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from pm_engine.engine.records.orders import OPERATOR, Side
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.shard_output import ShardCounters
from pm_engine.engine.records.strategy_status import (
    SKIPPED,
    Diagnosis,
    Standing,
    StrategyStatus,
    StrategyTally,
    total_tallies,
)
from pm_engine.engine.strategy.intents import storable
from pm_engine.engine.trading.diagnosis import Facts, diagnose
from pm_engine.engine.trading.state import TradingState

MAY_BE_SILENT = ("wallets", "scores")  # kinds of input that have no value until something happens
BY_HAND = Diagnosis(Standing.BY_HAND, "Your own orders", "These are the orders that you have placed by hand.")
REMOVED = Diagnosis(Standing.REMOVED, "Not in the settings", "It has traded with this store, but no longer runs.")


def funnels(state: TradingState, tallies: Mapping[str, StrategyTally]) -> dict[str, Counter[str]]:
    """Each strategy's funnel in this run, as new objects."""
    own: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for strategy, tally in tallies.items():
        own[strategy]["evaluations"] = tally.evaluations
        for reason, count in tally.skips.items():
            own[strategy][SKIPPED + storable(reason)] += count
    for part in (state.wallet_fills.funnels, state.order_manager.admission.funnels.counts):
        for strategy, counts in part.items():
            own[strategy].update(counts)
    return dict(own)


def strategy_statuses(state: TradingState, shards: ShardCounters, now: float) -> tuple[StrategyStatus, ...]:
    """Those of the settings in their order, and then any other owner of money or of a pause."""
    if not state.config.strategies:  # a command such as `redeem` runs the engine without them
        return ()
    ledger, following = state.ledger, state.following
    selecting = {name: selector.tally for name, selector in following.selectors.items()}
    tallies = total_tallies([shards.tallies, selecting])
    all_funnels = funnels(state, tallies)
    events = Counter(name for followed in following.followed.values() for name in followed.strategies)
    buys_in = Counter(name for followed in following.followed.values() for name in followed.buyers)
    orders = Counter((order.strategy, order.side) for order in ledger.open_orders.values())
    unknown = Counter(order.strategy for order in ledger.open_orders.values() if order.unknown)
    unrealized = ledger.unrealized_by_strategy()
    inputs = state.input_health.statuses(now)
    missing = [each for each in inputs if each.value_at is None and each.kind not in MAY_BE_SILENT]
    ended = state.replaying or state.phase in (Phase.DRAINING, Phase.STOPPED)
    specs = {spec.name: spec for spec in state.config.strategies}
    paused = state.gate.pauses.by_name
    others = {*ledger.account.realized_by, *+ledger.strategy_exposure, *unrealized, *paused} - specs.keys()

    def status(name: str) -> StrategyStatus:
        tally, funnel = tallies.get(name, StrategyTally()), all_funnels.get(name, Counter())
        last_minute = Counter[str]() if ended else state.funnel_window.added(name, funnel)
        if spec := specs.get(name):
            facts = Facts(
                spec=spec,
                ended=ended,
                funnel=funnel,
                judged=funnel if ended else last_minute,
                buys_in=buys_in[name],
                failed_in=shards.failed.get(name, 0),
                open_orders=orders[name, Side.BUY] + orders[name, Side.SELL],
                open_buys=orders[name, Side.BUY],
                unknown_orders=unknown[name],
                last_error=tally.last_error[1],
                missing_inputs=[each.name for each in missing if each.strategy == name],
            )
            diagnosis = diagnose(state, facts, now)
        else:
            diagnosis = BY_HAND if name == OPERATOR else REMOVED
        return StrategyStatus(
            name=name,
            diagnosis=diagnosis,
            paused=name in paused,
            events=events[name],
            exposure=ledger.strategy_exposure[name],
            budget=state.order_manager.admission.limits.budgets.get(name),
            realized=ledger.account.realized_by.get(name, 0),
            unrealized=unrealized[name],
            funnel=dict(funnel),
            last_minute=dict(last_minute),
            errors=tally.errors,
            last_error=tally.last_error[1],
            hooks=tuple(tally.hooks.values()),
        )

    return tuple(map(status, [*specs, *sorted(others)]))
