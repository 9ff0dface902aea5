"""Holds the past values of inputs in sorted, compressed blocks, as a month of prices is millions."""

import heapq
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import attrs
import msgspec

from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.markets import Event, full_condition_id
from pm_engine.research.supplied_rows import EXAMPLE, Inputs, Source, Supplied, values_of

LINES_A_BLOCK = 5000

_decode_block = msgspec.json.Decoder(list[Supplied]).decode


@attrs.frozen
class _Block:
    first_at: float
    names: frozenset[str]
    packed: bytes

    def values(self) -> Iterator[Supplied]:
        """A marker with line 0 comes first, so that a merge unpacks the block only when its time has come."""
        yield self.first_at, 0, "", "", None
        yield from _decode_block(zlib.decompress(self.packed))


@attrs.frozen
class SuppliedFile:
    """A value's *subject* is the slug, id or token by which it names its event, in lower case."""

    source: Source
    first_lines: Mapping[str, int]  # of each input that it names
    with_events: frozenset[str]  # the inputs of which some line names an event
    unlisted: frozenset[str]  # the subjects that no tape of the history lists
    event_slugs: Sequence[str]  # those of the history, if some subject is unlisted
    parents: Mapping[str, str]  # the event of each subject that names only one of its several markets
    _blocks: Sequence[_Block]

    def values(self, names: Collection[str]) -> Iterator[Supplied]:
        """Those of these inputs, oldest first, and in the file's order where their times are equal."""
        blocks = (block.values() for block in self._blocks if not block.names.isdisjoint(names))
        merged = heapq.merge(*blocks, key=lambda value: value[:2])
        return (value for value in merged if value[1] and value[2] in names)


def read_supplied(inputs: Inputs, listed: Iterable[Event]) -> SuppliedFile:
    """`listed` are the history's events. They are read only until every subject has been found."""
    first_lines: dict[str, int] = {}
    with_events: set[str] = set()
    subjects: set[str] = set()
    blocks: list[_Block] = []
    source, values = values_of(inputs)
    while block := list(islice(values, LINES_A_BLOCK)):
        for _, line, name, slug, value in block:
            first_lines.setdefault(name, line)
            if slug:
                with_events.add(name)
            if slug or type(value) is dict:
                subjects.update(filter(None, (subject_of(slug), subject_of(slug, value))))
        block.sort(key=lambda value: value[:2])
        names = frozenset(value[2] for value in block)
        blocks.append(_Block(block[0][0], names, zlib.compress(msgspec.json.encode(block), 1)))
    if not blocks:
        raise RefusedError(f"{source.name} holds no values. Give each as {EXAMPLE}")
    return SuppliedFile(source, first_lines, frozenset(with_events), *_looked_up(subjects, listed), blocks)


def subject_of(slug: str, fields: Any = None) -> str:
    """`fields` is the value of a wallet's fill or a score, which may name the event itself."""
    named = isinstance(fields, dict) and (fields.get("token") or fields.get("market") or fields.get("event"))
    return full_condition_id(str(named or slug).strip().lower())


def subjects_in(event: Event) -> list[str]:
    """All that can name an event. The first two are its own, and the others its markets'."""
    of_markets = (name for each in event.markets for name in (each.slug, each.id, *each.token_ids))
    return [name.lower() for name in (event.slug, event.id, *of_markets)]


def _looked_up(subjects: set[str], listed: Iterable[Event]) -> tuple[frozenset[str], list[str], dict[str, str]]:
    slugs: list[str] = []
    parents: dict[str, str] = {}
    events = iter(listed)
    while subjects and (event := next(events, None)):
        names = subjects_in(event)
        if len(event.markets) > 1:
            parents |= dict.fromkeys(subjects.intersection(names).difference(names[:2]), event.slug or event.id)
        subjects.difference_update(names)
        slugs.append(event.slug or event.id)
    return frozenset(subjects), slugs if subjects else [], parents
