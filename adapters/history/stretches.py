"""Joins tapes into unbroken stretches of time. Between two stretches, nothing is known."""

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from operator import itemgetter

import attrs

from adapters.history.codec import ReadFrames
from adapters.history.tape import Tape
from engine.entries import Timed

SEAM = 60  # seconds that may lie between imports whose books carry over


@attrs.define
class Stretch:
    tapes: list[Tape]  # in order of their start
    end: float

    @property
    def start(self) -> float:
        return self.tapes[0].label.start

    @property
    def one_recording(self) -> bool:
        pairs = itertools.pairwise(self.tapes)
        return self.tapes[0].label.kind == "recorded" and all(b.label.continues == a.name for a, b in pairs)

    def entries(self, read_frames: ReadFrames, since: float = -math.inf) -> Iterator[Timed]:
        """They begin at or before `since`, early enough to rebuild the books as they stood then."""
        passed = {tape.label.continues for tape in self.tapes if tape.label.start <= since}
        lanes: list[list[Tape]] = []  # so that only tapes which overlap are open at once
        for tape in self.tapes:
            if tape.name not in passed:
                fitting = [lane for lane in lanes if lane[-1].name == tape.label.continues]
                fitting += [lane for lane in lanes if lane[-1].end < tape.label.start]
                fitting[0].append(tape) if fitting else lanes.append([tape])
        return heapq.merge(*(_play(lane, read_frames) for lane in lanes), key=itemgetter(0))


def stretches(tapes: Sequence[Tape]) -> list[Stretch]:
    found: list[Stretch] = []
    for tape in tapes:
        if found and _joins(found[-1], tape):
            found[-1].tapes.append(tape)
            found[-1].end = max(found[-1].end, tape.end)
        else:
            found.append(Stretch([tape], tape.end))
    return found


def _joins(stretch: Stretch, tape: Tape) -> bool:
    if tape.label.start < stretch.end or any(tape.label.continues == each.name for each in reversed(stretch.tapes)):
        return True
    return tape.label.kind == stretch.tapes[-1].label.kind == "imported" and tape.label.start - stretch.end < SEAM


def _play(lane: Sequence[Tape], read_frames: ReadFrames) -> Iterator[Timed]:
    for place, tape in enumerate(lane):
        continued = place and tape.label.continues == lane[place - 1].name
        yield from itertools.islice(tape.entries(read_frames), tape.label.keyframe if continued else 0, None)
