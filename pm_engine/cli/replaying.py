"""The commands that run backtests."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pm_engine.cli.common import (
    DEFAULT_CONFIG,
    PATH,
    history_folder,
    importing,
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
with_report = click.option("--report", type=PATH, metavar="FILE", help="Write the HTML report here.")
with_inputs = click.option("--inputs", type=PATH, metavar="FILE", help="Past values of inputs, as JSON lines or CSV.")


@section.command()
@with_strategy
@click.option("--param", "-p", multiple=True, metavar="NAME=VALUE", help="A parameter, or a paper.* or risk.* setting.")
@with_config
@with_history
@with_start
@with_end
@with_inputs
@with_report
@click.option("--save", type=PATH, metavar="DIR", help="Keep the results in this folder, for `export` and `report`.")
@with_json
def backtest(param: tuple[str, ...], report: Path | None, save: Path | None, as_json: bool, **chosen: Any) -> int:
    """Run the strategies over a history."""
    with importing():
        from pm_engine.commands.backtest import run_backtest
        from pm_engine.commands.params import params_of

    interrupt_on_sigterm()
    setup, whose = _setup(**chosen)
    return run_backtest(setup.with_only(whose).with_values(params_of(param)), save, report, as_json)


@section.command()
@with_strategy
@click.option(
    "--param",
    "-p",
    multiple=True,
    required=True,
    metavar="NAME=A,B",
    help="A parameter, or a paper.* or risk.* setting, with its values or a range: 1..9, 0.1..0.5:0.05 or 1..100:log.",
)
@click.option("--tries", type=click.IntRange(1), metavar="N", help="Let an optimiser choose this many combinations.")
@click.option("--seed", type=int, default=0, help="The optimiser's random seed. Another seed tries other combinations.")
@click.option(
    "--rank",
    default="profit",
    metavar="MEASURE",
    help="profit (the default), profit_low, return_on_capital, win_rate, sharpe or profit_to_drawdown.",
)
@click.option("--holdout", type=click.FloatRange(0, 0.9), help="The share of the events to hold out, by default 0.25.")
@click.option(
    "--walk-forward",
    type=click.IntRange(1),
    metavar="STEPS",
    help="Divide the held-out events into this many steps in time, and search afresh before each.",
)
@with_config
@with_history
@with_start
@with_end
@with_inputs
@click.option("--jobs", type=click.IntRange(1), help="How many local processes to use. By default, one for each core.")
@click.option("--dask", "cluster", metavar="ADDRESS", help="Run on this Dask scheduler.")
@with_report
@with_json
def sweep(param: tuple[str, ...], **options: Any) -> int:
    """Find the best parameters, and tell whether they are more than luck."""
    from pm_engine.commands.sweep import sweep_and_print

    interrupt_on_sigterm()
    chosen = {name: options.pop(name) for name in ("config", "strategy", "history", "start", "end", "inputs")}
    setup, whose = _setup(**chosen)
    return sweep_and_print(setup, param, strategy=whose, **options)


@section.command()
@with_config
@click.option("--store", type=PATH, metavar="DIR", help="The run's data folder. By default, that of the settings.")
@with_history
@with_start
@with_end
@click.option(
    "--param",
    "-p",
    multiple=True,
    metavar="NAME=VALUE",
    help="A parameter's value during the run, if it has changed since.",
)
@click.option("--strategy", metavar="NAME", help="Whose parameters those are, if the settings have several.")
@click.option(
    "--search/--no-search", default=True, help="Also search for the [paper] settings that best match the run."
)
@click.option("--orders", type=PATH, metavar="FILE", help="Write every order here, as .csv or .parquet.")
@with_json
def compare(**options: Any) -> None:
    """Compare a live or paper run with the backtest of its recording."""
    from pm_engine.commands.compare import compare_and_print

    interrupt_on_sigterm()
    compare_and_print(**options)


def _setup(config: Path, strategy: str | None, **span: Any) -> tuple["Setup", str | None]:
    """What the options ask for, and the name of the strategy that `--param` is for, if `--strategy` gave one."""
    from pm_engine.config.settings_file import read_settings
    from pm_engine.research.setup import Setup

    file = None if config == DEFAULT_CONFIG and not config.exists() else read_settings(config)
    return Setup.of_options(file, strategy, _plan(config, **span))


def _plan(config: Path, history: Path | None, start: str | None, end: str | None, inputs: Path | None) -> "Plan":
    from pm_engine.research.plan import plan_for

    return plan_for(history_folder(history, config), start or None, end or None, inputs, dashes="--")
