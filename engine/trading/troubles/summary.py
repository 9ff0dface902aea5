"""Puts the troubles in order, and says what they leave the engine doing."""

from collections.abc import Sequence
from itertools import groupby

import attrs

from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.trouble_kinds import LASTING
from pm_engine.engine.records.troubles import Activity, Trouble
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.trading.troubles.raised import raised_troubles
from pm_engine.engine.trading.troubles.read import READERS

MOST_OF_A_CODE = 20  # a thousand blocked exits must not make a snapshot large
PHASES = {
    Phase.STARTING: "Starting",
    Phase.BOOTSTRAPPING: "Catching up",
    Phase.DRAINING: "Shutting down",
    Phase.STOPPED: "Stopped",
}
_RANKS = {code: rank for rank, code in enumerate(LASTING)}


def troubles(state: TradingState, now: float) -> list[Trouble]:
    """The most severe first. Where an alert and the state tell of the same trouble, the alert has the fuller cause."""
    read = [each for reader in READERS for each in reader(state, now)]
    unique = {(each.code, each.subject): each for each in (*read, *raised_troubles(state, now))}
    listed = []
    in_order = sorted(unique.values(), key=lambda each: (_RANKS[each.code], each.subject))
    for _, group in groupby(in_order, lambda each: each.code):
        alike = list(group)
        *first, last = alike[:MOST_OF_A_CODE]
        listed += [*first, attrs.evolve(last, more=len(alike[MOST_OF_A_CODE:]))]
    return listed


def activity(state: TradingState, holding: Sequence[Trouble]) -> Activity:
    """`holding` are the troubles, the most severe first."""
    named = (Activity(text, each.severity) for each in holding if (text := LASTING[each.code].activity))
    worst = next(named, None)
    if state.phase is Phase.RUNNING:
        return worst or (Activity("Trading") if state.warm else Activity("Warming up", "warning"))
    if state.phase is Phase.BOOTSTRAPPING and worst and worst.severity != "warning":
        return worst
    return Activity(PHASES[state.phase], "warning")
