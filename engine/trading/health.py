"""Works out the figures that `status`, the dashboard and the metrics show."""

from collections import Counter

from pm_engine.engine.records.halts import Cause
from pm_engine.engine.records.health import HealthSnapshot
from pm_engine.engine.records.measures import Count, RunCounters
from pm_engine.engine.trading.state import TradingState


def run_counters(state: TradingState) -> RunCounters:
    shards, manager = state.shard.status(), state.order_manager
    counts = Counter(shards.counters.counts)
    counts.update(state.counts)
    counts.update(state.operations.counts)
    return RunCounters(
        books=shards.followed_books,
        trusted_books=shards.trusted_books,
        funnel={"evaluations": 0, **shards.counters.funnel, **state.wallet_fills.funnel, **manager.admission.funnel},
        counts={Count.FRAMES: 0, **counts},
        marks={position.id: position.mark for position in state.ledger.positions.values()},
        open_profit_for_limits=manager.losses.open_profit(),
        quotes=manager.quote_watch.counts if manager.quote_watch.counts.wanted else None,
    )


def health(state: TradingState, now: float) -> HealthSnapshot:
    manager, ledger, gate, counters = state.order_manager, state.ledger, state.gate, run_counters(state)
    losses = manager.losses.losses()
    return HealthSnapshot(
        at=now,
        started_at=state.started_at,
        phase=state.phase,
        warm=manager.warmup.ready,
        halts=list(gate.halts.values()),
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
        feeds_down=dict(state.feeds_down),
        funnel=counters.funnel,
        counts=counters.counts,
        commits=state.journal.commits,
        queues=state.queue_depths(),
        deepest_queues=dict(state.deepest_queues),
        timings=state.timings,
    )
