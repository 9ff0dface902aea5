"""A sweep's result as lines for a terminal."""

from collections.abc import Iterator, Sequence

from pm_engine.engine.amounts import dollars
from pm_engine.formatting.display import counted, printable, table
from pm_engine.formatting.times import text_of
from pm_engine.research.sweep.lives import Life, period_of
from pm_engine.research.sweep.parts import PartResult
from pm_engine.research.sweep.result import Sweep, Trial
from pm_engine.research.sweep.space import spelled

MOST_TRIES_SHOWN = 30
MOST_FAILURES_SHOWN = 5


def describe(sweep: Sweep) -> Iterator[str]:
    yield from sweep.coarse
    yield f"Ranked on {_events(sweep.fold.fitted)}, by {sweep.measure.label}"
    if sweep.fold.held_out:
        yield f"Held out {_events(sweep.fold.held_out)}"
    yield from _ranking(sweep)
    if len(sweep.tries) > MOST_TRIES_SHOWN:
        yield f"  and {len(sweep.tries) - MOST_TRIES_SHOWN:,} more"
    if len(sweep.steps) > 1:
        yield f"Walking forward in {len(sweep.steps)} steps, of which the ranking above is the last"
        yield from _steps(sweep)
    yield "Profit counts open positions at their last bid."
    if sweep.has_rewards:
        yield "Rewards are an estimate, and count in neither the profit nor the ranking."
    if sweep.space.assumptions and sweep.space.choices:
        yield f"A try is ranked by its mean over the values of {' and '.join(sweep.space.assumptions)}."
    yield from map(printable, [*sweep.cautions, *sweep.failures[:MOST_FAILURES_SHOWN]])
    yield ""
    if best := sweep.tries[0].params:
        yield printable(f"Best: {spelled(best)}")
    yield printable(sweep.verdict.basis)
    yield printable(sweep.verdict.conclusion)


def _events(lives: Sequence[Life]) -> str:
    start, end = map(text_of, period_of(lives))
    return f"{counted(len(lives), 'event')} from {start} to {end}"


def _ranking(sweep: Sweep) -> Iterator[str]:
    measure, rewards = sweep.measure, sweep.has_rewards

    def cells(result: PartResult) -> dict[str, str]:
        own = {measure.name: measure.spelled(measure.value(result))}
        own |= {"profit": dollars(result.profit), "drawdown": dollars(result.max_drawdown)}
        if rewards:
            own["est. rewards"] = dollars(result.estimated_rewards)
        return own | {"fills": f"{result.fills:,}"}

    trials = [trial for trial in sweep.trials if trial.rank <= MOST_TRIES_SHOWN]
    headings = list(cells(trials[0].fitted))
    if sweep.fold.held_out:
        headings += [f"held-out {headings[0]}", *headings[1:]]
    rows = ([*(cell for each in trial.results for cell in cells(each).values()), _params(trial)] for trial in trials)
    return table([*headings, "params"], rows)


def _steps(sweep: Sweep) -> Iterator[str]:
    rows = []
    for step in sweep.steps:
        start = text_of(period_of(step.fold.held_out)[0])
        for trial in sweep.trials_of(step.winner):
            fitted, held_out = (dollars(result.profit) for result in trial.results)
            rows.append([start, len(step.fold.fitted), fitted, len(step.fold.held_out), held_out, _params(trial)])
    return table(["from", "fitted events", "profit", "held-out events", "profit", "winner"], rows)


def _params(trial: Trial) -> str:
    return spelled(trial.params) + (f"  ({', '.join(trial.remarks)})" if trial.remarks else "")
