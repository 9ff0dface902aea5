"""Divides a history's events into those that are fitted and the later ones that are held out.

An event is never cut in two. Events that trade at the same time often move together, so a held-out event begins only
after every fitted one has ended, and those that span the cut are left out. Where events overlap so much that this would
cost too many of them, they are divided by the order in which they end, and all are kept.
"""

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter

import attrs

from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.display import counted
from pm_engine.research.sweep.lives import Life

MOST_LEFT_OUT = 1 / 3  # of the events before a cut
MOST_SHIFT = 0.5  # how far a cut may move to keep together the events that begin at once, as a share of those after it


@attrs.frozen
class Fold:
    """The events of one search, and those that then test its winner."""

    fitted: Sequence[Life]
    held_out: Sequence[Life] = ()
    left_out: Sequence[Life] = ()  # they began before the held-out events, and had not ended by then

    @property
    def overlaps(self) -> bool:
        """Whether a held-out event traded before the last fitted one had ended."""
        last_end = max((life.end for life in self.fitted), default=0)
        return any(life.start < last_end for life in self.held_out)


def folds_of(lives: Sequence[Life], holdout: float, steps: int | None = None) -> list[Fold]:
    """Holds out the latest share of the events, in consecutive steps. Each step is fitted on all before it."""
    if steps and len(lives) <= steps:
        raise RefusedError(
            f"walking forward in {counted(steps, 'step')} takes at least {steps + 1:,} events, "
            f"and the history has {counted(len(lives), 'event')}."
        )
    if not holdout or len(lives) < 2:
        return [Fold(lives)]
    steps = steps or 1
    held = min(max(round(holdout * len(lives)), steps), len(lives) - 1)
    cuts = [len(lives) - held + held * step // steps for step in range(steps)]
    return _apart_in_time(lives, cuts) or _by_end(lives, cuts)


def _apart_in_time(lives: Sequence[Life], cuts: Sequence[int]) -> list[Fold] | None:
    ordered = sorted(lives, key=attrgetter("start", "end", "event_id"))
    places = [place for place in range(1, len(ordered)) if ordered[place - 1].start < ordered[place].start]
    moved = [min(places, key=lambda place: abs(place - cut), default=0) for cut in cuts]
    if len(set(moved)) < len(cuts) or abs(moved[0] - cuts[0]) > MOST_SHIFT * (len(ordered) - cuts[0]):
        return None
    folds = []
    for first, after in pairwise([*moved, len(ordered)]):
        fitted = [life for life in ordered[:first] if life.end <= ordered[first].start]
        left_out = [life for life in ordered[:first] if life.end > ordered[first].start]
        if not fitted or len(left_out) > MOST_LEFT_OUT * first:
            return None
        folds.append(Fold(fitted, ordered[first:after], left_out))
    return folds


def _by_end(lives: Sequence[Life], cuts: Sequence[int]) -> list[Fold]:
    ordered = sorted(lives, key=attrgetter("end", "start", "event_id"))
    return [Fold(ordered[:first], ordered[first:after]) for first, after in pairwise([*cuts, len(ordered)])]
