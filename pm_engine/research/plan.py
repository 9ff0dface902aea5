"""What a backtest plays: which tapes, over which time, for which events, and with which past inputs."""

import math
import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TypeAlias

import attrs

from pm_engine.adapters.history.listings import listed_events
from pm_engine.adapters.history.stretches import TapeGroup, stretches
from pm_engine.adapters.history.tape import tapes_in
from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.times import seconds_of, text_of
from pm_engine.research.supplied_file import SuppliedFile, read_supplied
from pm_engine.research.supplied_rows import Inputs

Time: TypeAlias = date | str | None


@attrs.frozen
class Plan:
    """A history as it stood at one moment, and the half-open range of it to play."""

    stretches: Sequence[TapeGroup]
    start: float = -math.inf
    end: float = math.inf
    supplied: SuppliedFile | None = None
    events: frozenset[str] | None = None  # the ids of the only events to list, or None for all

    @property
    def spans(self) -> list[tuple[float, float]]:
        return [(max(stretch.start, self.start), min(stretch.end, self.end)) for stretch in self.played]

    @property
    def played(self) -> list[TapeGroup]:
        return [stretch for stretch in self.stretches if stretch.start < self.end and stretch.end >= self.start]

    def share_before(self, at: float) -> float:
        spans = self.spans
        return sum(max(min(end, at) - start, 0) for start, end in spans) / (sum(b - a for a, b in spans) or 1)


def plan_for(
    history: str | os.PathLike[str], start: Time, end: Time, inputs: Inputs | None, *, dashes: str = ""
) -> Plan:
    """The plan for what a user gave. On the command line, `dashes` stands before each argument's name in an error."""
    if not isinstance(history, str | os.PathLike):
        raise RefusedError(f"the history must be a folder's path, not a {type(history).__name__}.")
    first, last = range_of(start, end, dashes)
    plan = plan_of(Path(history), first, last, dashes)
    if inputs is None:
        return plan
    played = {tape: None for stretch in plan.played for tape in stretch.tapes if tape.end >= first}
    tapes = played | {tape: None for stretch in plan.stretches for tape in stretch.tapes}  # the likeliest first
    return attrs.evolve(plan, supplied=read_supplied(inputs, listed_events(tapes)))


def range_of(start: Time, end: Time, dashes: str = "") -> tuple[float, float]:
    first = -math.inf if start is None else seconds_of(start, f"{dashes}start")
    return first, math.inf if end is None else seconds_of(end, f"{dashes}end")


def plan_of(history: Path, start: float = -math.inf, end: float = math.inf, dashes: str = "--") -> Plan:
    if not (found := stretches(tapes_in(history.absolute()))):
        raise RefusedError(f"{history} holds no history. Make one with `pm-engine download`, `record` or `import`.")
    if start >= end:
        raise RefusedError(f"{dashes}start must be before {dashes}end.")
    if not (plan := Plan(found, start, end)).played:
        covered = f"{text_of(found[0].start)} to {text_of(found[-1].end)}"
        raise RefusedError(f"{history} has nothing from {dashes}start to {dashes}end. It covers {covered}.")
    return plan
