"""Spans of time, in whole seconds. Each includes its start but not its end."""

from collections.abc import Iterable
from typing import TypeAlias

Span: TypeAlias = tuple[int, int]


def joined(spans: Iterable[Span]) -> list[Span]:
    """The same time in the fewest spans, in order."""
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found


def missing(wanted: Span, held: Iterable[Span]) -> list[Span]:
    """The parts of `wanted` that are not held, in order."""
    reached, last = wanted
    parts = []
    for start, end in joined(held):
        parts.append((reached, min(start, last)))
        reached = max(reached, end)
    return [(start, end) for start, end in (*parts, (reached, last)) if start < end]
