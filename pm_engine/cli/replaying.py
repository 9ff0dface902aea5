"""The commands that run backtests."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pm_engine.cli.common import (
    DEFAULT_CONFIG,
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
    from pm_engine.research.plan import Plan
    from pm_engine.research.setup import Setup

section = click.Group("Backtesting")
with_strategy = click.option(
    "--strategy", metavar="NAME", help="One of the settings' strategies, a built-in, or a file such as dip.py."
)
with_inputs = click.option("--inputs", type=PATH, metavar="FILE", help="Past values of inputs, as JSON lines.")


@section.command()
@with_strategy
@click.option("--param", "-p", multiple=True, metavar="NAME=VALUE", help="A parameter, or a paper.* or risk.* setting.")
@with_config
@with_history
@with_start
@with_end
@with_inputs
@click.option("--report", type=PATH, metavar="FILE", help="Write the HTML report here.")
@click.option("--save", type=PATH, metavar="DIR", help="Keep the results, for `export`.")
@with_json
def backtest(param: tuple[str, ...], report: Path | None, save: Path | None, as_json: bool, **chosen: Any) -> int:
    """Run the strategies over a history."""
    from pm_engine.commands.backtest import run_backtest
    from pm_engine.commands.params import params_of

    interrupt_on_sigterm()
    setup, whose = _setup(**chosen)
    return run_backtest(setup.with_values(params_of(param), whose), save, report, as_json)


@section.command()
@click.option("--param", "-p", multiple=True, required=True, metavar="NAME=A,B", help="A parameter and its values.")
@with_config
@with_history
@with_start
@with_end
@with_inputs
@with_strategy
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


def _setup(config: Path, strategy: str | None, **span: Any) -> tuple["Setup", str | None]:
    """What the options ask for, and the name of the strategy that `--param` is for, if `--strategy` gave one."""
    from pm_engine.config.settings_file import read_settings
    from pm_engine.research.setup import Setup

    file = None if config == DEFAULT_CONFIG and not config.exists() else read_settings(config)
    return Setup.of_options(file, strategy, _plan(config, **span))


def _plan(config: Path, history: Path | None, start: str | None, end: str | None, inputs: Path | None) -> "Plan":
    from pm_engine.research.plan import plan_for

    return plan_for(history_folder(history, config), start or None, end or None, inputs, dashes="--")
