"""What a history covers, told from the labels of its tapes alone."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from operator import attrgetter

import attrs

from pm_engine.adapters.history.queries.rows import Gap, time_of
from pm_engine.adapters.history.stretches import TapeGroup, stretches
from pm_engine.adapters.history.tape import Source, Tape


@attrs.frozen
class Span:
    """A period that the history covers without a gap."""

    start: datetime  # when it begins
    end: datetime  # when it ends
    kinds: tuple[str, ...]  # how its tapes were made: recorded, imported or both
    tapes: int  # the number of its files
    frames: int  # the number of market frames in them
    size: int  # bytes on disk
    unfinished: bool  # whether one of its tapes is being recorded, or was cut off


@attrs.frozen
class Coverage:
    """What a history covers."""

    spans: list[Span]  # the periods with data, in order
    gaps: list[Gap]  # the periods between the spans
    frames: int  # the number of market frames in all
    size: int  # bytes on disk
    sources: tuple[Source, ...]  # the files that were imported
    assumed: tuple[str, ...]  # what the imports had to assume, in words
    coarse: dict[str, int]  # how many markets have coarse data on some tape, by its kind


def coverage(tapes: Sequence[Tape]) -> Coverage:
    found = stretches(tapes)
    spans = [_span(stretch) for stretch in found]
    coarse = {each for tape in tapes for each in tape.label.coarse}
    return Coverage(
        spans,
        gaps_between(found),
        sum(span.frames for span in spans),
        sum(span.size for span in spans),
        tuple(dict.fromkeys(source for tape in tapes for source in tape.label.sources)),
        tuple(dict.fromkeys(assumption for tape in tapes for assumption in tape.label.assumed)),
        dict(Counter(each.detail.name.lower() for each in sorted(coarse, key=attrgetter("detail")))),
    )


def gaps_between(found: Iterable[TapeGroup]) -> list[Gap]:
    return [
        Gap(time_of(before.end), time_of(after.start), None, _cause(before.tapes[-1], after.tapes[0]))
        for before, after in itertools.pairwise(found)
    ]


def _cause(before: Tape, after: Tape) -> str:
    if after.label.after_gap:
        return after.label.after_gap
    if after.label.continues:
        return f"the tape {after.label.continues} is missing"
    return "nothing was recorded or imported" if before.finished else "the recording was cut off"


def _span(stretch: TapeGroup) -> Span:
    tapes = stretch.tapes
    return Span(
        time_of(stretch.start),
        time_of(stretch.end),
        tuple(dict.fromkeys(tape.label.kind for tape in tapes)),
        len(tapes),
        sum(tape.frames for tape in tapes),
        sum(tape.size for tape in tapes),
        not all(tape.finished for tape in tapes),
    )
