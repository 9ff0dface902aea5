"""Finds the outcome that a user means, reading as little of the history as will do."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

import attrs

from pm_engine.adapters.history.listings import listed_events
from pm_engine.adapters.history.queries.paging import BadQueryError
from pm_engine.adapters.history.queries.rows import OutcomeName
from pm_engine.adapters.history.tape import Tape
from pm_engine.engine.records.markets import Event, Market, full_condition_id

NAMES_SHOWN = 12
LONGEST_NAME_CHARS = 300
SHORT_ID_CHARS = 12  # the shortest prefix of an id that can name a market


@attrs.frozen(eq=False)
class NamedOutcome:
    market: Market
    token_id: str


def find_outcomes(
    names: Sequence[str] | None, side: str | None, tapes: Sequence[Tape]
) -> dict[NamedOutcome, OutcomeName]:
    """The outcomes that these names mean, each once. An event stands for its markets, and None for every market."""
    events = list(listed_events(tapes))
    homes = {market.id: (event, market) for event in events for market in event.markets}  # by the latest listing
    known = defaultdict[str, dict[str, None]](dict)  # the ids of the markets that each name means
    for event in events:
        for market in event.markets:
            for key in (event.slug, market.slug, market.id, *market.token_ids):
                known[key.lower()][market.id] = None
    meant = [("", market_id) for market_id in homes] if names is None else []
    for name in map(_checked, names or ()):
        if not (market_ids := known.get(full_condition_id(name.lower()))):  # a short id, or else a mistake
            search = _Search(name)
            search.read(events)
            market_ids = {search.market().id: None}
        meant += [(name, market_id) for market_id in market_ids]
    found = {}
    for name, market_id in meant:
        event, market = homes[market_id]
        outcome = _choose(market, name, side)
        called = market.outcome_names[market.token_ids.index(outcome.token_id)]
        label = OutcomeName(event.slug or event.id, market.slug or market.id, called, outcome.token_id)
        found[outcome.token_id] = outcome, label
    return dict(found.values())


def find_outcome(
    name: str, side: str | None, likely: Sequence[Tape], others: Sequence[Tape], sure: bool
) -> NamedOutcome:
    """The outcome that `name` and `side` mean. The `likely` tapes are searched before the `others`.

    `sure` says that an earlier page found this name, so it need not be checked for ambiguity again.
    """
    search = _Search(name := _checked(name))
    for tape in likely:
        search.read(tape.listings(opening_only=True))
        if search.by_id or (sure and search.found):
            break
    for tape in (*likely, *others):
        if search.found:
            break
        search.read(tape.listings())
    return _choose(search.market(), name, side)


def _checked(name: str) -> str:
    if not 0 < len(name := name.strip()) <= LONGEST_NAME_CHARS:
        raise BadQueryError("Name a token id, or a market's slug or id. `pm-engine history markets` lists them.")
    return name


@attrs.define
class _Search:
    name: str
    found: dict[str, Market] = attrs.Factory(dict)
    by_id: bool = False
    _seen: set[str] = attrs.Factory(set)  # what each market can be called

    def read(self, events: Iterable[Event]) -> None:
        for event in events:
            self._look_in(event)
            if self.by_id:
                return

    def market(self) -> Market:
        if len(self.found) == 1:
            return next(iter(self.found.values()))
        if self.found:
            slugs = [market.slug for market in self.found.values()]
            names = slugs if all(slugs) and len(set(slugs)) == len(slugs) else list(self.found)
            raise BadQueryError(f"{self.name!r} could mean {len(names)} markets. Name one of {_some(names)}.")
        if not self._seen:
            raise BadQueryError("The history holds no market yet. `pm-engine record` or `import` adds some.")
        nearest = heapq.nlargest(NAMES_SHOWN, sorted(self._seen), key=self._likeness)
        raise BadQueryError(
            f"The history has no market or token {self.name!r}. It has {_some(nearest, len(self._seen))}. "
            "`pm-engine history markets` lists them all."
        )

    def _look_in(self, event: Event) -> None:
        name = self.name.lower()
        market_id = full_condition_id(name)
        short = name.removeprefix("market ")
        for market in event.markets:
            self._seen.add(market.slug or market.id)
            if market_id == market.id.lower() or self.name in market.token_ids:
                self.found = {market.id: market}
                self.by_id = True
                return
            if name == market.slug.lower() or (len(short) >= SHORT_ID_CHARS and market.id.lower().startswith(short)):
                self.found[market.id] = market
        if name == event.slug.lower() and all(name != market.slug.lower() for market in event.markets):
            self.found |= {market.id: market for market in event.markets}

    def _likeness(self, other: str) -> tuple[bool, float]:
        return self.name.lower() in other.lower(), SequenceMatcher(None, self.name, other).quick_ratio()


def _choose(market: Market, name: str, side: str | None) -> NamedOutcome:
    tokens = {called.lower(): token for called, token in zip(market.outcome_names, market.token_ids, strict=True)}
    named = name if name in market.token_ids else None
    if side is None:
        return NamedOutcome(market, named or market.token_ids[0])
    if (token_id := tokens.get(side.lower())) is None:
        raise BadQueryError(
            f"The market {market.slug or market.id!r} has no outcome {side!r}. It has {_some(market.outcome_names)}."
        )
    if named not in (None, token_id):
        raise BadQueryError(f"That token is not the outcome {side!r}. A token id needs no outcome, so leave it out.")
    return NamedOutcome(market, token_id)


def _some(names: Sequence[str], total: int = 0) -> str:
    more = max(total, len(names)) - NAMES_SHOWN
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + (f" and {more:,} more" if more > 0 else "")
