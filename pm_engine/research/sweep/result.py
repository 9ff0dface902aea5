"""All that a sweep gave, for the terminal, JSON, the report and pandas."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from pm_engine.engine.amounts import plain
from pm_engine.formatting.display import counted
from pm_engine.formatting.times import text_of
from pm_engine.research.coarse_note import COARSE_NOTE_OPENING
from pm_engine.research.sweep.lives import period_of
from pm_engine.research.sweep.measures import AMOUNTS, COUNTS, RATIOS, Measure
from pm_engine.research.sweep.parts import PartResult
from pm_engine.research.sweep.space import Params, Space
from pm_engine.research.sweep.split import Fold
from pm_engine.research.sweep.steps import Step, Try
from pm_engine.research.sweep.verdict import Verdict


@attrs.frozen
class Trial:
    """A row of the ranking: one try under one scenario."""

    rank: int  # of the try, from 1
    choices: Params
    scenario: Params
    fitted: PartResult
    held_out: PartResult | None

    @property
    def params(self) -> Params:
        return self.choices | self.scenario

    @property
    def results(self) -> list[PartResult]:
        return [self.fitted, self.held_out] if self.held_out else [self.fitted]

    @property
    def remarks(self) -> list[str]:
        halts = dict.fromkeys(halt for result in self.results for halt in result.halts)
        return [*halts, "raised an error"] if any(result.failure for result in self.results) else list(halts)


@attrs.frozen(kw_only=True)
class Sweep:
    strategy: str
    space: Space
    measure: Measure
    steps: Sequence[Step]
    verdict: Verdict
    guided: bool  # whether an optimiser chose the tries
    holds_out: bool  # whether that was asked for. A history of one event has nothing to hold out all the same
    refused: Mapping[str, str]  # why the strategy refused each combination that it did
    portfolio: bool  # whether a strategy sees many events at once

    @property
    def fold(self) -> Fold:
        """The events of the ranking, which is the last step's."""
        return self.steps[-1].fold

    @property
    def tries(self) -> Sequence[Try]:
        return self.steps[-1].tries

    @property
    def trials(self) -> list[Trial]:
        return [trial for rank, each in enumerate(self.tries, 1) for trial in self.trials_of(each, rank)]

    @property
    def failures(self) -> list[str]:
        return list(dict.fromkeys(result.failure for result in self._results() if result.failure))

    @property
    def has_rewards(self) -> bool:
        return any(result.estimated_rewards for result in self._results())

    @property
    def coarse(self) -> list[str]:
        """One note if the data was coarse, or none. It is the winner's, under the first of the assumptions."""
        notes = (note for trial in self.trials_of(self.tries[0]) for each in trial.results for note in each.notes)
        varied = [name for name in ("paper.spread", "paper.depth") if name in self.space.assumptions]
        besides = f" The sweep also tries other values of {' and '.join(varied)}." if varied else ""
        return [note + besides for note in notes if note.startswith(COARSE_NOTE_OPENING)][:1]

    @property
    def cautions(self) -> list[str]:
        """What else a reader should know: the backtests' own notes, and then the sweep's."""
        notes = dict.fromkeys(note for result in self._results() for note in result.notes)
        return [*(note for note in notes if not note.startswith(COARSE_NOTE_OPENING)), *self._own_notes()]

    @property
    def notes(self) -> list[str]:
        return self.coarse + self.cautions

    def trials_of(self, each: Try, rank: int = 1) -> list[Trial]:
        return [
            Trial(rank, each.params, scenario, each.fitted[index], each.held_out[index] if each.held_out else None)
            for index, scenario in enumerate(self.space.scenarios())
        ]

    def as_json(self) -> dict[str, Any]:
        """Amounts are decimal strings of dollars, as in `status --json`."""
        judged = zip(self.space.scenarios(), self.verdict.statistics, strict=False)
        return {
            "best": self.tries[0].params,
            "finding": self.verdict.finding,
            "verdict": self.verdict.text,
            "statistics": [{"assumptions": scenario} | each.as_json() for scenario, each in judged],
            "rank": self.measure.name,
            "tries": len(self.tries),
            "refused": len(self.refused),
            "notes": self.notes,
            "trials": self._trials_json(self.trials, self.fold),
            "steps": [
                {"events": _slugs(step.fold), "trials": self._trials_json(self.trials_of(step.winner), step.fold)}
                for step in self.steps
            ],
        }

    def _trials_json(self, trials: Sequence[Trial], fold: Fold) -> list[dict[str, Any]]:
        start, end = period_of(fold.fitted)
        fitted = {"start": text_of(start), "end": text_of(end)}
        start, end = period_of(fold.held_out) if fold.held_out else (end, end)
        held_out = {"start": text_of(start), "end": text_of(end)}
        rows = []
        for trial in trials:
            rows.append({"rank": trial.rank, "params": trial.params, "fitted": fitted | _json(trial.fitted)})
            if self.holds_out:
                rows[-1]["held_out"] = held_out | _json(trial.held_out or PartResult())
        return rows

    def _results(self) -> Iterator[PartResult]:
        for step in self.steps:
            for each in step.tries:
                yield from (*each.fitted, *each.held_out)

    def _own_notes(self) -> Iterator[str]:
        fold, winner = self.fold, self.tries[0]
        if self.holds_out and not fold.held_out:
            yield "Nothing was held out: that takes whole events, and the history has only one."
        if fold.left_out:
            left_out = counted(len(fold.left_out), "event")
            yield f"The ranking leaves out {left_out} that still traded when the held-out events began."
        if any(step.fold.overlaps for step in self.steps):
            yield "The events overlap too much to be divided by time, so those that end last are held out."
            if self.portfolio:
                yield "The strategy saw only one part's events at a time, where a real run would show it both."
        if still_open := max((result.open_events for result in winner.held_out), default=0):
            yield f"The winner still holds shares in {counted(still_open, 'held-out event')}."
        if len(self.tries) > 1 and winner.score == self.tries[-1].score:
            yield f"The {self.measure.label} does not tell the tries apart, so the winner is only the first of them."
        if self.refused:
            combination, why = next(iter(self.refused.items()))
            yield f"The strategy refused {counted(len(self.refused), 'combination')}. With {combination}, {why}"


def _slugs(fold: Fold) -> dict[str, list[str]]:
    parts = {"fitted": fold.fitted, "held_out": fold.held_out, "left_out": fold.left_out}
    return {name: [life.slug or life.event_id for life in lives] for name, lives in parts.items()}


def _json(result: PartResult) -> dict[str, Any]:
    amounts = {name: plain(getattr(result, name)) for name in AMOUNTS}
    others = {name: getattr(result, name) for name in (*COUNTS, *RATIOS, "halts", "digest", "failure", "notes")}
    return amounts | {"profit_low": None if result.profit_low is None else plain(result.profit_low)} | others
