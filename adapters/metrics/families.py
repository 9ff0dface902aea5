"""A `HealthSnapshot` as Prometheus metrics. Every label's values come from a fixed list or from the settings."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from pm_engine.adapters.metrics.strategies import strategy_families
from pm_engine.engine.amounts import MICRO
from pm_engine.engine.records.feed import BookFault
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.health import BOUNDS_SECONDS, Feed, HealthSnapshot, Histogram, feed_of
from pm_engine.engine.records.measures import Count
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.refusals import Reason
from pm_engine.engine.records.strategy_status import SKIPPED
from pm_engine.engine.records.trouble_kinds import LASTING

NAMESPACE = "pm_engine"
QUEUES = ("rows", "requests", "hooks")
LIMITS = ("max_order", "max_market", "max_total", "max_loss", "max_drawdown", "max_daily_loss")
COUNTS = {
    Count.FEED_VALUES_DROPPED: "Prices, fills and scores that were garbage, or from another source than was asked for",
    Count.FRAMES: "Frames read from the market feed",
    Count.RECONNECTS: "Times that a socket was connected again",
    Count.MARKET_SOCKETS_LOST: "Market sockets that were connected, and then dropped or fell silent",
    Count.BOOKS_MENDED: "Times that stale levels were dropped from a book",
    Count.DISCOVERY_PASSES: "Full listings of the universe",
    Count.LISTINGS_LEFT_TO_A_PASS: "New markets that had to wait for a full listing",
    Count.REJECTED_ORDERS: "Orders that the venue turned down, or that could not reach it",
    Count.ADOPTIONS: "Orders of an earlier run that were found live and taken over",
    Count.SPLITS: "Splits that the engine has made",
    Count.MERGES: "Merges that the engine has made",
    Count.CONVERTS: "Converts that the engine has made",
    Count.OPERATION_FAILURES: "Splits, merges and converts that failed",
    Count.TRANSACTIONS: "Sends of the wallet's transactions, repeats included",
    Count.REDEMPTION_FAILURES: "Attempts to redeem that failed",
    Count.SHARD_RESTARTS: "Worker processes that ended and were started again",
    Count.SLOW_HOOKS: "Hooks that took a second or more",
    Count.SLOW_TICK_ROUNDS: "Rounds of on_tick that had not ended when the next was due",
    Count.LATE_TRADES: "Trades that came too late to count for a stop",
    Count.TICKS_SKIPPED: "Ticks that were missed",
    Count.INPUTS_DROPPED: "Values of inputs that came faster than a strategy heard them",
    Count.TRADES_DROPPED: "Trades that a strategy was too slow to be told of",
}
FAILURES = {  # the task, and its count
    "reconcile": Count.RECONCILE_FAILED,
    "sweep": Count.SWEEP_FAILED,
    "history": Count.HISTORY_UNREAD,
    "heartbeat": Count.HEARTBEAT_FAILED,
    "cash": Count.CASH_UNREAD,
    "income": Count.INCOME_UNREAD,
    "settlement": Count.SETTLEMENT_UNREAD,
    "discovery": Count.DISCOVERY_FAILED,
    "verdicts": Count.VERDICTS_UNREAD,
    "listing_lookup": Count.LISTING_LOOKUPS_FAILED,
    "listing": Count.UNREADABLE_LISTINGS,
    "frame": Count.UNREADABLE_FRAMES,
    "book_check": Count.BOOK_CHECK_FAILURES,
    "input": Count.INPUT_FAILURES,
    "alerts": Count.ALERTS_UNDELIVERED,
}


def families(health: HealthSnapshot, mode: str) -> Iterator[Metric]:
    yield _gauges("info", "Whether it trades on paper or live", "mode", {mode: 1})
    for part in (_state, _troubles, _inputs, _money, _funnel, _counts, _timings):
        yield from part(health)
    yield from strategy_families(NAMESPACE, health.strategies)


def _state(health: HealthSnapshot) -> Iterator[Metric]:
    halts = {halt.kind for halt in health.halts}
    down: dict[str, float] = dict.fromkeys(Feed, 0)
    for name, since in health.feeds_down.items():
        down[feed_of(name)] = max(down[feed_of(name)], health.at - since)
    yield _gauge("start_time_seconds", "When this run began", health.started_at)
    yield _gauges("phase", "1 for the current phase", "phase", {phase: phase is health.phase for phase in Phase})
    yield _gauges("halt", "1 for each halt in force", "kind", {kind: kind in halts for kind in HaltKind})
    yield _gauge("warm", "1 once enough books are trusted for buying to begin", health.warm)
    yield _gauge("account_known", "1 while the user feed is up and our orders were lately read", health.account_known)
    yield _gauges("feed_down_seconds", "How long a feed or any part of it has been down, or 0", "feed", down)
    yield _gauge("positions", "Open positions", health.positions)
    yield _gauge("open_orders", "Open orders", health.open_orders)
    yield _gauge("unknown_orders", "Orders whose fate is being checked with the venue", health.unknown_orders)
    yield _gauge("quotes_wanted", "Post-only orders that strategies want on the book", health.quotes.wanted)
    yield _gauge("quotes_resting", "Wanted quotes that rest, if only at an earlier price", health.quotes.resting)
    yield _gauge("quotes_waiting", "Wanted quotes that wait to be placed or moved", health.quotes.waiting)
    yield _gauge("quote_wait_seconds", "The longest that a quote has waited for its turn", health.quotes.oldest_wait)
    yield _gauge("order_rate_limit", "The orders a second that the wallet's tier allows", health.rate_tier.order_rate)
    yield _gauge("open_operations", "Unfinished splits, merges, converts and redemptions", health.open_operations)
    yield _gauge("unproved_seconds", "How long a signed transaction has awaited proof, or 0", health.unproved_seconds)
    yield _gauge("events", "Events followed", health.events)
    yield _gauge("books", "Books followed", health.books)
    yield _gauge("trusted_books", "Books that can be traded on", health.trusted_books)


def _troubles(health: HealthSnapshot) -> Iterator[Metric]:
    holding = Counter[str](dict.fromkeys(LASTING, 0))
    for trouble in health.troubles:
        holding[trouble.code] += 1 + trouble.more
    gaps = {str(feed): count for feed, count in health.evidence_gaps.items()}
    yield _gauges("troubles", "The troubles that hold now", "code", holding)
    yield _counters("evidence_gaps", "Times that books, our orders or trades may have been missed", "feed", gaps)
    yield _gauge("discovery_age_seconds", "The time since the last full listing", health.at - health.listings_read_at)
    yield _counters("alert_delivery_failures", "Sends of alerts that failed", "destination", health.delivery_failures)


def _inputs(health: HealthSnapshot) -> Iterator[Metric]:
    labels = ["strategy", "input"]
    ages = GaugeMetricFamily(f"{NAMESPACE}_input_age_seconds", "The age of its newest value", labels=labels)
    down = GaugeMetricFamily(f"{NAMESPACE}_input_down", "1 while the input fails or is silent", labels=labels)
    for each in health.inputs:
        down.add_metric([each.strategy, each.name], each.down_since is not None)
        if each.value_at is not None:
            ages.add_metric([each.strategy, each.name], health.at - each.value_at)
    yield from (ages, down)


def _money(health: HealthSnapshot) -> Iterator[Metric]:
    for name, meaning, amount in (
        ("free_cash", "Cash that no order or split reserves", health.free_cash),
        ("reserved", "Cash that open and unknown buys and splits reserve", health.reserved),
        ("exposure", "At stake in all, as max_total counts it", health.exposure),
        ("largest_market_exposure", "The most at stake in one market", health.largest_market_exposure),
        ("realized_profit", "Profit realized since the store was made, after fees", health.realized),
        ("unrealized_profit", "The profit of open positions, at their bids", health.unrealized),
        ("fees", "Fees paid since the store was made", health.fees),
        ("deposits", "Cash deposited since the store was made", health.deposits),
        ("withdrawals", "Cash withdrawn since the store was made", health.withdrawals),
        ("outside_flow", "The net cash of trading outside the engine", health.outside_flow),
        ("unexplained", "A change in the wallet's cash whose cause is not known yet", health.unexplained),
        ("loss", "The loss, as max_loss counts it", health.loss),
        ("drawdown", "The fall of equity from its peak, as max_drawdown counts it", health.drawdown),
        ("daily_loss", "The loss since midnight UTC, as max_daily_loss counts it", health.daily_loss),
    ):
        yield _gauge(f"{name}_dollars", meaning, amount / MICRO)
    if (estimate := health.estimated_rewards) is not None:
        yield _gauge("estimated_rewards_dollars", "Rewards that paper orders might have earned", estimate / MICRO)
    income = {str(kind): cash for kind, cash in health.income.items()}
    limits = {key: limit for key in LIMITS if (limit := getattr(health.limits, key))}
    for name, meaning, label, amounts in (
        ("income", "Paid by the venue since the store was made, apart from profit", "kind", income),
        ("limit", "The risk limits", "limit", limits),
        ("strategy_exposure", "At stake by each strategy", "strategy", health.strategy_exposure),
        ("strategy_budget", "The budget of each strategy that has one", "strategy", health.limits.budgets),
    ):
        yield _gauges(f"{name}_dollars", meaning, label, {key: amount / MICRO for key, amount in amounts.items()})


def _funnel(health: HealthSnapshot) -> Iterator[Metric]:
    """The counts from evaluation to order. Skips are only summed, since strategies word their own reasons."""
    funnel = health.funnel
    skips = sum(count for name, count in funnel.items() if name.startswith(SKIPPED))
    yield _counter("evaluations", "Calls of on_market, each for one or more frames", funnel.get("evaluations", 0))
    yield _counter("skips", "Outcomes that a strategy passed over", skips)
    yield _counter("intents", "Orders and operations that strategies and stops asked for", funnel.get("intents", 0))
    yield _counters("refusals", "Intents refused", "reason", {reason: funnel.get(reason, 0) for reason in Reason})
    yield _counter("orders", "Intents that were admitted", funnel.get("admitted", 0))
    yield _counter("unfilled_orders", "Orders that ended with no fill", funnel.get("ended_unfilled", 0))


def _counts(health: HealthSnapshot) -> Iterator[Metric]:
    counts = health.counts
    for count, meaning in COUNTS.items():
        yield _counter(count, meaning, counts.get(count, 0))
    failures = {task: counts.get(name, 0) for task, name in FAILURES.items()}
    causes = (fault.name.lower() for fault in BookFault if fault is not BookFault.NO_PRICE_YET)  # only a replay has it
    resyncs = {cause: counts.get(f"resyncs_{cause}", 0) for cause in causes}
    yield _counters("failures", "Reads and calls that failed", "task", failures)
    yield _counters("book_resyncs", "Times that a book needed a new snapshot", "cause", resyncs)
    yield _counter("commits", "Writes to the store", health.commits)
    for name, meaning, depths in (
        ("queue_depth", "The items that wait in each queue", health.queues),
        ("queue_peak_depth", "The most items that have waited in each queue in this run", health.deepest_queues),
    ):
        yield _gauges(name, meaning, "queue", {queue: depths.get(queue, 0) for queue in QUEUES})


def _timings(health: HealthSnapshot) -> Iterator[Metric]:
    timings = health.timings
    yield _histogram("commit", "The time that a write to the store takes", timings.commit)
    yield _histogram("send_delay", "From the read that caused an order until it leaves", timings.to_send)
    yield _histogram("venue_reply", "From a request's leaving until the venue's answer", timings.to_reply)
    yield _histogram("tick_delay", "How late the engine's tick ran", timings.tick_delay)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"{NAMESPACE}_{name}", meaning, value)


def _counter(name: str, meaning: str, value: int) -> Metric:
    return CounterMetricFamily(f"{NAMESPACE}_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    return _filled(GaugeMetricFamily(f"{NAMESPACE}_{name}", meaning, labels=[label]), values)


def _counters(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    return _filled(CounterMetricFamily(f"{NAMESPACE}_{name}", meaning, labels=[label]), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, float]) -> Metric:
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _histogram(name: str, meaning: str, histogram: Histogram) -> Metric:
    buckets = list(
        zip([*(str(float(bound)) for bound in BOUNDS_SECONDS), "+Inf"], accumulate(histogram.counts), strict=True)
    )
    return HistogramMetricFamily(f"{NAMESPACE}_{name}_seconds", meaning, buckets, histogram.total)
