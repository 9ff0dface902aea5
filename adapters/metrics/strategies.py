"""Each strategy's hook times, errors and standing as Prometheus metrics."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily

from pm_engine.engine.records.strategy_status import StrategyStatus


def strategy_families(namespace: str, statuses: Sequence[StrategyStatus]) -> Iterator[Metric]:
    by_hook, by_strategy = ["strategy", "hook"], ["strategy"]
    times = SummaryMetricFamily(f"{namespace}_hook_seconds", "Calls of a hook, and their time", labels=by_hook)
    worst = GaugeMetricFamily(f"{namespace}_hook_worst_seconds", "The longest call of a hook", labels=by_hook)
    errors = CounterMetricFamily(f"{namespace}_strategy_errors", "Errors that a strategy raised", labels=by_strategy)
    paused = GaugeMetricFamily(f"{namespace}_strategy_paused", "1 while a strategy is paused", labels=by_strategy)
    blocked = GaugeMetricFamily(f"{namespace}_strategy_blocked", "1 while a strategy cannot trade", labels=by_strategy)
    for status in statuses:
        errors.add_metric([status.name], status.errors)
        paused.add_metric([status.name], status.paused)
        blocked.add_metric([status.name], status.diagnosis.blocked)
        for time in status.hooks:
            times.add_metric([status.name, time.hook], time.calls, time.seconds)
            worst.add_metric([status.name, time.hook], time.worst_seconds)
    yield from (times, worst, errors, paused, blocked)
