"""Keeps a history in memory between backtests, decoded and without the market data of events that are not played."""

import math
import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import attrs

from pm_engine.adapters.history.codec import ReadFrames
from pm_engine.adapters.history.stretches import TapeGroup
from pm_engine.engine.events import SocketRead, TimedEvent
from pm_engine.engine.records.coarse import DEFAULT_RULES, CoarseRules
from pm_engine.engine.records.feed import BookSnapshot, CoarseSnapshot, DeepChanges, Fact
from pm_engine.research.plan import Plan

MOST_BYTES = 2**30  # in each process
MEMORY_SHARE = 0.25  # of the machine's, over one process for each core
# What a decoded object takes, roughly.
ENTRY_BYTES = 300
FACT_BYTES = 400
LEVEL_BYTES = 100
LISTING_BYTES = 4000  # of one market
SNAPSHOTS = frozenset({BookSnapshot, CoarseSnapshot})


@attrs.define
class _Room:
    """The memory that is given to the stretches of one history, in the process that plays them."""

    used: int = 0

    def keep(self, entries: Iterable[TimedEvent]) -> list[TimedEvent] | None:
        """The entries as a list, if they fit."""
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        most = min(MOST_BYTES, MEMORY_SHARE * machine / (os.cpu_count() or 1))
        kept, used = [], self.used
        for timed in entries:
            kept.append(timed)
            if (used := used + _size(timed)) > most:
                return None
        self.used = used
        return kept


@attrs.define(kw_only=True)
class _DecodedGroup(TapeGroup):
    """Decodes its tapes once if they fit in memory, and otherwise each time."""

    token_ids: frozenset[str]  # those of the events that are played
    until: float
    room: _Room
    _kept: dict[CoarseRules, list[TimedEvent] | None] = attrs.Factory(dict)  # None if they did not fit

    def entries(
        self, read_frames: ReadFrames, since: float = -math.inf, rules: CoarseRules = DEFAULT_RULES
    ) -> Iterator[TimedEvent]:
        decode = partial(super().entries, read_frames, since, rules)
        if rules not in self._kept:
            self._kept[rules] = self.room.keep(self._played(decode()))
        kept = self._kept[rules]
        return self._played(decode()) if kept is None else map(_with_own_levels, kept)

    def _played(self, entries: Iterable[TimedEvent]) -> Iterator[TimedEvent]:
        """The last read stays even if nothing is left of it, so that the backtest lasts as long."""
        emptied: TimedEvent | None = None
        for at, entry in entries:
            if type(entry) is SocketRead:
                facts = [fact for fact in map(self._own, entry.facts) if fact is not None]
                entry = SocketRead(entry.frames, facts)
                if not facts and at < self.until:
                    emptied = at, entry
                    continue
            emptied = None
            yield at, entry
            if at >= self.until:
                return
        if emptied:
            yield emptied

    def _own(self, fact: Fact) -> Fact | None:
        if type(fact) is DeepChanges:
            rows = [row for row in fact.rows if row[0] in self.token_ids]
            return DeepChanges(rows) if rows else None
        token_id = getattr(fact, "token_id", None)
        return fact if token_id is None or token_id in self.token_ids else None


def kept_in_memory(plan: Plan, token_ids: frozenset[str]) -> Plan:
    """A plan that gives the same backtests sooner from the second on, provided that they trade only these tokens."""
    own: dict[str, Any] = {"token_ids": token_ids, "until": plan.end, "room": _Room()}
    groups = [_DecodedGroup(**attrs.asdict(stretch, recurse=False), **own) for stretch in plan.stretches]
    return attrs.evolve(plan, stretches=groups)


def _with_own_levels(timed: TimedEvent) -> TimedEvent:
    at, entry = timed
    if type(entry) is not SocketRead or SNAPSHOTS.isdisjoint(map(type, entry.facts)):
        return timed
    facts = [fact.copy() if isinstance(fact, BookSnapshot) else fact for fact in entry.facts]
    return at, SocketRead(entry.frames, facts)


def _size(timed: TimedEvent) -> int:
    entry = timed[1]
    if type(entry) is not SocketRead:
        return ENTRY_BYTES + LISTING_BYTES * len(getattr(getattr(entry, "event", None), "markets", ()))
    size = ENTRY_BYTES
    for fact in entry.facts:
        size += FACT_BYTES * (len(fact.rows) if type(fact) is DeepChanges else 1)
        if isinstance(fact, BookSnapshot):
            size += LEVEL_BYTES * (len(fact.bids) + len(fact.asks))
    return size
