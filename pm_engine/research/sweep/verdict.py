"""Says whether a sweep's winner can be told from luck.

The best of many tries looks good on the events that chose it, with an edge or without. The held-out events had no part
in the choice, so there the winner is one test, however many tries there were, and its ordinary interval is right. With
nothing held out, the interval is widened for the number of tries, by Bonferroni's rule. That is not enough for an
optimiser, whose later tries build on the luck of the earlier, so its winner is then left untested.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import attrs

from pm_engine.adapters.store.event_results import EventResults
from pm_engine.engine.amounts import dollars
from pm_engine.formatting.display import counted
from pm_engine.research import statistics
from pm_engine.research.statistics import CONFIDENCE, Statistics, statistics_of
from pm_engine.research.sweep.parts import PartResult
from pm_engine.research.sweep.space import Params, spelled
from pm_engine.research.sweep.steps import Step

Finding: TypeAlias = Literal[statistics.Finding, "depends", "untested", "failed"]


@attrs.frozen
class Verdict:
    finding: Finding
    basis: str  # what the winner made, and where
    conclusion: str
    statistics: Sequence[Statistics] = ()  # for each scenario, of the events that the verdict rests on

    @property
    def text(self) -> str:
        return f"{self.basis} {self.conclusion}"


def verdict_on(steps: Sequence[Step], scenarios: Sequence[Params], *, guided: bool) -> Verdict:
    tries = len(steps[-1].tries)
    held_out = bool(steps[-1].fold.held_out)
    # For each scenario, its result at each step.
    judged = list(zip(*(step.winner.held_out or step.winner.fitted for step in steps), strict=True))
    basis = _basis(steps, judged)
    if any(result.failure for step in steps for result in (*step.winner.fitted, *step.winner.held_out)):
        return Verdict("failed", basis, "It raised an error, so nothing can be told.")
    if guided and not held_out and tries > 1:
        return Verdict("untested", basis, "No edge is shown: an optimiser's winner needs held-out events to test it.")
    confidence = CONFIDENCE if held_out else 1 - (1 - CONFIDENCE) / tries
    each = [statistics_of(_pooled(results), confidence) for results in judged]
    finding, conclusion = _conclusion(each, scenarios)
    if finding == "too_few":
        conclusion = f"No edge is shown. {conclusion}"
    if finding in ("edge", "depends") and any(step.fold.overlaps for step in steps):
        conclusion += " That holds only if events that trade at the same time do not move together."
    return Verdict(finding, basis, conclusion, each)


def _pooled(results: Sequence[PartResult]) -> EventResults:
    events = [event for result in results for event in result.by_event.events]
    return EventResults(events, max(result.capital for result in results))


def _basis(steps: Sequence[Step], judged: Sequence[Sequence[PartResult]]) -> str:
    last = steps[-1]
    tries = len(last.tries)
    winner = f"The best of {tries:,} tries" if tries > 1 else "The only try"
    made = _made([sum(result.profit for result in results) for results in judged])
    traded = max(sum(result.events for result in results) for results in judged)
    events = sum(len(step.fold.held_out or step.fold.fitted) for step in steps)
    where = counted(events, "held-out event" if last.fold.held_out else "event")
    judged_on = f"{made} on {where}" + (f", of which it traded {traded:,}" if 0 < traded < events else "")
    if len(steps) > 1:
        return f"{winner}, chosen afresh before each of {len(steps)} steps, {judged_on}."
    if last.fold.held_out:
        fitted = _made([result.profit for result in last.winner.fitted])
        return f"{winner} {fitted} on {counted(len(last.fold.fitted), 'fitted event')}. It then {judged_on}."
    allowance = f", so it must beat the luck of {tries:,} tries" if tries > 1 else ""
    return f"{winner} {judged_on}. None was held out{allowance}."


def _made(profits: Sequence[int]) -> str:
    """What was made under the least and the most favourable assumptions."""
    least, most = min(profits), max(profits)
    if dollars(least) != dollars(most):
        return f"made between {dollars(least)} and {dollars(most)}"
    return f"lost {dollars(-least)}" if least < 0 else f"made {dollars(least)}"


def _conclusion(each: Sequence[Statistics], scenarios: Sequence[Params]) -> tuple[Finding, str]:
    """An edge must hold under every assumption."""
    pairs = list(zip(scenarios, each, strict=True))
    with_edge = [pair for pair in pairs if pair[1].finding == "edge"]
    without = [pair for pair in pairs if pair[1].finding != "edge"]
    if with_edge and without:
        shown, not_shown = spelled(with_edge[0][0]), spelled(without[0][0])
        return "depends", f"The edge depends on the assumptions: it is shown with {shown}, but not with {not_shown}."
    if with_edge:
        scenario, own = min(pairs, key=lambda pair: pair[1].profit)
        among = "the assumption under which it does worst"
    else:
        scenario, own = max(pairs, key=lambda pair: (bool(pair[1].interval), bool(pair[1].events), pair[1].profit))
        among = "and no other assumption shows an edge"
    return own.finding, f"{own.verdict} That is with {spelled(scenario)}, {among}." if len(pairs) > 1 else own.verdict
