"""Finds the events that a backtest could trade, and when each has market data, in one pass over the history."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs

from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.engine.events import EventListed, SocketRead, TimedEvent
from pm_engine.engine.records.markets import Event, matches
from pm_engine.research.plan import Plan
from pm_engine.research.setup import Setup


@attrs.frozen
class Life:
    """An event, and the time from its first market data to its last."""

    event_id: str
    start: float
    end: float
    slug: str = ""
    token_ids: frozenset[str] = frozenset()


def period_of(lives: Sequence[Life]) -> tuple[float, float]:
    return min(life.start for life in lives), max(life.end for life in lives)


def lives_of(setup: Setup, *, unfiltered: bool = False) -> list[Life]:
    """The events that a strategy may follow, or all if `unfiltered`.

    One that is still open at the start of the plan begins then. One that has closed by then is left out.
    """
    plan = setup.plan
    first: dict[str | None, float] = {}  # by token
    last: dict[str | None, float] = {}
    slugs: dict[str, str] = {}  # by event
    tokens = defaultdict[str, set[str]](set)
    closed_before: set[str] = set()
    for at, entry in _entries(plan):
        if type(entry) is SocketRead:
            for fact in entry.facts:
                token_id = getattr(fact, "token_id", None)
                first.setdefault(token_id, at)
                last[token_id] = at
        elif type(entry) is EventListed and (unfiltered or _tradable(setup, entry.event)):
            event = entry.event
            slugs[event.id] = event.slug
            for market in event.markets:
                tokens[event.id].update(market.token_ids)
                if market.closed and at <= plan.start:
                    closed_before.update(market.token_ids)
    lives = []
    for event_id, own in tokens.items():
        if seen := [token_id for token_id in own - closed_before if token_id in first]:
            start = max(min(first[token_id] for token_id in seen), plan.start)
            end = max(*(last[token_id] for token_id in seen), start)
            lives.append(Life(event_id, start, end, slugs[event_id], frozenset(own)))
    return lives


def _entries(plan: Plan) -> Iterator[TimedEvent]:
    for stretch in plan.played:
        for timed in stretch.entries(read_frames, plan.start):
            if timed[0] >= plan.end:
                return
            yield timed


def _tradable(setup: Setup, event: Event) -> bool:
    """Whether a strategy may follow it. With markets on demand, a wallet's fill can lead to any event."""
    tables = (strategy.table for strategy in setup.strategies)
    wanted = setup.passes_universe(event) and any(matches(event, table.tags, table.slug_contains) for table in tables)
    return wanted or setup.settings.universe.on_demand > 0
