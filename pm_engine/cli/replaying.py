"""The commands that run backtests."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pm_engine.cli.common import (
    PATH,
    history_folder,
    interrupt_on_sigterm,
    with_config,
    with_end,
    with_history,
    with_json,
    with_start,
)

if TYPE_CHECKING:
    from pm_engine.research.backtest import Plan

section = click.Group("Backtesting")
with_inputs = click.option("--inputs", type=PATH, metavar="FILE", help="Past values of inputs, as JSON lines.")


@section.command()
@with_config
@with_history
@with_start
@with_end
@with_inputs
@click.option("--report", type=PATH, metavar="FILE", help="Write the HTML report here.")
@click.option("--save", type=PATH, metavar="DIR", help="Keep the results, for `export`.")
@with_json
def backtest(config: Path, report: Path | None, save: Path | None, as_json: bool, **span: Any) -> int:
    """Run the strategies over a history."""
    from pm_engine.commands.backtest import run_backtest
    from pm_engine.config.settings_file import read_settings

    interrupt_on_sigterm()
    return run_backtest(read_settings(config), _plan(config, **span), save, report, as_json)


@section.command()
@click.option("--param", "-p", multiple=True, required=True, metavar="NAME=A,B", help="A parameter and its values.")
@with_config
@with_history
@with_start
@with_end
@with_inputs
@click.option("--strategy", metavar="NAME", help="Whose, if there are several.")
@click.option("--holdout", type=click.FloatRange(0, 0.9), default=0.25, help="The share of the history to hold out.")
@click.option("--jobs", type=click.IntRange(1), help="Local processes. By default, one for each core.")
@click.option("--dask", "cluster", metavar="ADDRESS", help="Run on this Dask scheduler.")
@with_json
def sweep(param: tuple[str, ...], config: Path, **options: Any) -> int:
    """Backtest every combination of some parameters, and rank them."""
    from pm_engine.commands.sweep import run_sweep
    from pm_engine.config.settings_file import read_settings

    interrupt_on_sigterm()
    span = {name: options.pop(name) for name in ("history", "start", "end", "inputs")}
    return run_sweep(read_settings(config), _plan(config, **span), list(param), **options)


def _plan(config: Path, history: Path | None, start: str | None, end: str | None, inputs: Path | None) -> "Plan":
    import attrs

    from pm_engine.formatting.times import seconds_of
    from pm_engine.research.backtest import plan_of
    from pm_engine.research.supplied_file import read_supplied

    first = seconds_of(start, "--start") if start else -math.inf
    last = seconds_of(end, "--end") if end else math.inf
    plan = plan_of(history_folder(history, config), first, last)
    return attrs.evolve(plan, supplied=read_supplied(inputs)) if inputs else plan
