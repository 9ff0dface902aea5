"""A sweep's page: its verdict, its ranking, and how the result varies with each parameter."""

import math
from collections.abc import Sequence
from statistics import fmean

from pm_engine.report.sweep_chart import Scatter, against_each_other, by_parameter
from pm_engine.report.templates import template
from pm_engine.report.wording import moment
from pm_engine.research.sweep.lives import period_of
from pm_engine.research.sweep.measures import Measure
from pm_engine.research.sweep.parts import PartResult
from pm_engine.research.sweep.result import Sweep
from pm_engine.research.sweep.space import spelled
from pm_engine.research.sweep.steps import Step
from pm_engine.research.sweep.verdict import Finding

MOST_TRIES_SHOWN = 50
FEWEST_TRIES_COMPARED = 5  # in the picture of held-out against fitted results
HEADINGS: dict[Finding, str] = {
    "edge": "The winner shows an edge",
    "depends": "The edge depends on the assumptions",
    "unclear": "The winner cannot be told from luck",
    "too_few": "Too few events to tell luck from skill",
    "untested": "The winner is untested",
    "losing": "The winner loses money",
    "failed": "The winner raised an error",
}


def render_sweep(sweep: Sweep) -> str:
    pictures = _Pictures(sweep)
    return template("sweep.html").render(
        sweep=sweep,
        heading=HEADINGS[sweep.verdict.finding],
        judged=list(zip(sweep.space.scenarios(), sweep.verdict.statistics, strict=False)),
        tries=[(rank, sweep.trials_of(each)) for rank, each in enumerate(sweep.tries[:MOST_TRIES_SHOWN], 1)],
        steps=[(_start_of(step), sweep.trials_of(step.winner)) for step in sweep.steps if len(sweep.steps) > 1],
        tries_not_shown=max(len(sweep.tries) - MOST_TRIES_SHOWN, 0),
        plotted=pictures.label,
        choices={name: pictures.of_choice(name) for name in sweep.space.choices},
        assumptions={name: pictures.of_assumption(name) for name in sweep.space.assumptions},
        carry_over=pictures.of_both_parts()
        if sweep.fold.held_out and len(sweep.tries) >= FEWEST_TRIES_COMPARED
        else None,
        spelled=spelled,
        period_of=period_of,
    )


def _start_of(step: Step) -> str:
    return moment(period_of(step.fold.held_out)[0], "%Y-%m-%d %H:%M")


class _Pictures:
    """They show the measure of the ranking. An amount is shown for each event, as the two parts differ in size."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._measure = sweep, sweep.measure
        self._events = {"fitted": len(sweep.fold.fitted), "held-out": len(sweep.fold.held_out)}
        # For each part, and then for each try, its figure under each scenario.
        self._figures = {"fitted": [self._of(each.fitted, "fitted") for each in sweep.tries]}
        if sweep.fold.held_out:
            self._figures["held-out"] = [self._of(each.held_out, "held-out") for each in sweep.tries]
        self._means = {part: list(map(fmean, tries)) for part, tries in self._figures.items()}

    @property
    def label(self) -> str:
        return self._measure.label + (" per event" if self._measure.is_amount else "")

    def of_choice(self, name: str) -> Scatter:
        values = [each.params[name] for each in self._sweep.tries]
        return by_parameter(self._sweep.space.choices[name], values, self._means, self._spell)

    def of_assumption(self, name: str) -> Scatter:
        values = [scenario[name] for scenario in self._sweep.space.scenarios()]
        of_winner = {part: tries[0] for part, tries in self._figures.items()}
        return by_parameter(self._sweep.space.assumptions[name], values, of_winner, self._spell)

    def of_both_parts(self) -> Scatter:
        return against_each_other(self._means["fitted"], self._means["held-out"], self._spell)

    def _of(self, results: Sequence[PartResult], part: str) -> list[float]:
        events = self._events[part] if self._measure.is_amount else 1
        values = (math.nan if result.failure else self._measure.value(result) for result in results)
        return [value / events if math.isfinite(value) else math.nan for value in values]

    def _spell(self, figure: float) -> str:
        return _on_axis(self._measure, figure).replace("-", "\N{MINUS SIGN}")


def _on_axis(measure: Measure, figure: float) -> str:
    if measure.is_share:
        return f"{100 * figure:z,g}%"
    if not measure.is_amount:
        return f"{figure:z,g}"
    size = f"{abs(figure):,.2f}".removesuffix(".00") if round(figure, 2) == round(figure, 9) else f"{abs(figure):g}"
    return f"{'-' if figure < 0 else ''}${size}"
