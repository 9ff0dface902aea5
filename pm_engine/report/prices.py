"""Reads from a history the best bids and asks that the pictures show."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TypeAlias

import attrs

from pm_engine.adapters.history.listings import listed_events
from pm_engine.adapters.history.queries.names import NamedOutcome
from pm_engine.adapters.history.queries.series import Series
from pm_engine.adapters.history.tape import Tape, tapes_in
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.engine.amounts import MICRO, micros
from pm_engine.engine.records.coarse import CoarseRules

Quote: TypeAlias = tuple[float, int | None, int | None]  # from this time on, the best bid and ask


@attrs.frozen
class Prices:
    name: str  # of the outcome
    quotes: list[Quote] = attrs.Factory(list)  # the first may be from before the range


def frames_between(history: Path, start: float, end: float) -> int:
    """About how many frames `read_prices` would have to search."""
    return sum(tape.frames for tape in _touching(tapes_in(history), start, end))


def read_prices(
    history: Path, rules: CoarseRules, token_ids: Collection[str], start: float, end: float
) -> dict[str, Prices]:
    """By token, in one pass. A token that the history does not list in that range is left out."""
    tapes = tapes_in(history)
    outcomes: dict[str, NamedOutcome] = {}
    prices = {}
    for event in listed_events(_touching(tapes, start, end)):
        for market in event.markets:
            for token_id, name in zip(market.token_ids, market.outcome_names, strict=True):
                if token_id in token_ids:
                    outcomes[token_id] = NamedOutcome(market, token_id)
                    prices[token_id] = Prices(name)
        if len(outcomes) == len(token_ids):
            break
    if not outcomes:
        return {}
    series = Series(tapes, read_frames, list(outcomes.values()), rules)
    for at, token_id, ((bid, ask, _, _), _, _) in series.tops(micros(start), micros(end) + 1):
        best = micros(bid) if bid else None, micros(ask) if ask else None
        quotes = prices[token_id].quotes
        if not quotes or quotes[-1][1:] != best:
            quotes.append((at / MICRO, *best))
    return prices


def _touching(tapes: Iterable[Tape], start: float, end: float) -> list[Tape]:
    return [tape for tape in tapes if tape.label.start <= end and tape.end >= start]
