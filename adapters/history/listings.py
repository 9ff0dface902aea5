"""Finds which events a history lists, without reading its books or trades."""

import functools
from collections.abc import Iterable, Iterator

from pm_engine.adapters.history.tape import Tape
from pm_engine.engine.records.markets import Event


def listed_events(tapes: Iterable[Tape]) -> Iterator[Event]:
    """Each event once, or once for each set of names that it and its markets have had.

    An import is read only until all its markets have been listed.
    """
    seen = set()
    for tape in tapes:
        awaited = set(tape.label.market_ids)
        for event in tape.listings():
            names = event.id, event.slug, *((market.id, market.slug, market.token_ids) for market in event.markets)
            if names not in seen:
                seen.add(names)
                yield event
            awaited.difference_update(market.id for market in event.markets)
            if tape.label.market_ids and not awaited:
                break


@functools.lru_cache(4)
def open_markets(recording: Tape) -> frozenset[str]:
    """The markets that it lists as open. Unlike an import's label, a recording's does not name them."""
    return frozenset(market.id for event in recording.listings() for market in event.markets if not market.closed)
