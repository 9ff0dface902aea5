"""Adds up the counters of a backtest's stretches, each of which is a run of its own."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import attrs

from pm_engine.engine.records.measures import RunCounters
from pm_engine.engine.records.strategy_status import StrategyStatus


def total_counters(stretches: Sequence[RunCounters]) -> RunCounters:
    by_strategy: dict[str, list[StrategyStatus]] = {}
    for stretch in stretches:
        for status in stretch.strategies:
            by_strategy.setdefault(status.name, []).append(status)
    return RunCounters(
        books=0,
        trusted_books=0,
        funnel=_sum(each.funnel for each in stretches),
        counts=_sum(each.counts for each in stretches),
        marks={},
        open_profit_for_limits=stretches[-1].open_profit_for_limits if stretches else None,
        strategies=tuple(map(_total_status, by_strategy.values())),
    )


def _total_status(statuses: Sequence[StrategyStatus]) -> StrategyStatus:
    """Its diagnosis is that of the latest stretch in which it got furthest."""

    def progress(status: StrategyStatus) -> list[bool]:
        return [bool(status.funnel.get(stage)) for stage in ("admitted", "intents", "evaluations")]

    return attrs.evolve(
        statuses[-1],
        diagnosis=max(reversed(statuses), key=progress).diagnosis,
        funnel=_sum(each.funnel for each in statuses),
        errors=sum(each.errors for each in statuses),
        last_error=next((each.last_error for each in reversed(statuses) if each.errors), ""),
    )


def _sum(parts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for part in parts:
        total.update(part)
    return dict(total)
