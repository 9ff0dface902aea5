"""Works out the figures that `status`, the dashboard and the metrics show."""

from collections import Counter

from pm_engine.engine.records.feed import BookFault
from pm_engine.engine.records.halts import Cause
from pm_engine.engine.records.health import Feed, HealthSnapshot
from pm_engine.engine.records.measures import Count, RunCounters
from pm_engine.engine.trading.resume_effects import resume_effects
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.trading.strategy_status import funnels, strategy_statuses
from pm_engine.engine.trading.troubles.summary import activity, troubles


def run_counters(state: TradingState, now: float) -> RunCounters:
    shards, manager = state.shard.status(), state.order_manager
    counts = Counter(shards.counters.counts)
    counts.update(state.counts)
    counts.update(state.operations.counts)
    pooled = Counter(evaluations=0)
    for funnel in funnels(state, shards.counters.tallies).values():
        pooled.update(funnel)
    return RunCounters(
        books=shards.followed_books,
        trusted_books=shards.trusted_books,
        funnel=dict(pooled),
        counts={Count.FRAMES: 0, **counts},
        marks={position.id: position.mark for position in state.ledger.positions.values()},
        open_profit_for_limits=manager.losses.open_profit(),
        quotes=manager.quote_watch.counts if manager.quote_watch.counts.wanted else None,
        strategies=strategy_statuses(state, shards.counters, now),
    )


def health(state: TradingState, now: float) -> HealthSnapshot:
    manager, ledger, gate, counters = state.order_manager, state.ledger, state.gate, run_counters(state, now)
    losses, holding = manager.losses.losses(), troubles(state, now)
    return HealthSnapshot(
        at=now,
        started_at=state.started_at,
        phase=state.phase,
        activity=activity(state, holding),
        troubles=holding,
        inputs=list(state.input_health.statuses(now)),
        warm=manager.warmup.ready,
        halts=list(gate.halts.values()),
        resume_effects=resume_effects(state),
        limits=manager.admission.limits,
        free_cash=ledger.free_cash,
        reserved=ledger.reserved,
        exposure=ledger.exposure,
        largest_market_exposure=max(ledger.market_exposure.values(), default=0),
        strategy_exposure={spec.name: ledger.strategy_exposure[spec.name] for spec in state.config.strategies},
        realized=ledger.account.realized,
        unrealized=ledger.unrealized,
        fees=ledger.account.fees,
        income=ledger.account.income_by_kind,
        deposits=ledger.account.deposits,
        withdrawals=ledger.account.withdrawals,
        outside_flow=ledger.account.outside_flow,
        unexplained=ledger.account.awaiting_cause,
        estimated_rewards=None if state.config.live else state.rewards.estimate.total,
        loss=losses[Cause.MAX_LOSS],
        drawdown=losses[Cause.MAX_DRAWDOWN],
        daily_loss=losses[Cause.MAX_DAILY_LOSS],
        loss_pause=gate.loss_pause,
        positions=sum(not position.dust for position in ledger.positions.values()),
        open_orders=len(ledger.open_orders),
        unknown_orders=sum(order.unknown for order in ledger.open_orders.values()),
        quotes=manager.quote_watch.counts,
        rate_tier=manager.order_queue.tier,
        open_operations=len(ledger.operations),
        unproved_seconds=max((now - each.attempts[0].at for each in state.transactions.pending), default=0),
        events=len(state.following.followed),
        books=counters.books,
        trusted_books=counters.trusted_books,
        account_known=now <= gate.account_known_until,
        feeds_down=dict(state.outages.since),
        evidence_gaps=_evidence_gaps(state, counters),
        listings_read_at=state.listings_read_at,
        delivery_failures=dict(state.delivery_failures),
        strategies=counters.strategies,
        funnel=counters.funnel,
        counts=counters.counts,
        commits=state.journal.commits,
        queues=state.queue_depths(),
        deepest_queues=dict(state.deepest_queues),
        timings=state.timings,
    )


def _evidence_gaps(state: TradingState, counters: RunCounters) -> dict[Feed, int]:
    """The market feed has one for each socket that was lost, and for each book that needed a new snapshot."""
    names = [Count.MARKET_SOCKETS_LOST, *(f"resyncs_{fault.name.lower()}" for fault in BookFault)]
    market = sum(counters.counts.get(name, 0) for name in names)
    return {Feed.MARKET: market, Feed.USER: 0, Feed.RTDS: 0, **state.evidence_gaps}
