"""The commands that record the market and replay it."""

import math
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pm_engine.cli.common import (
    DEFAULT_CONFIG,
    Config,
    End,
    For,
    History,
    Json,
    JsonLogs,
    Start,
    history_folder,
    plain_errors,
    until_the_engine_listens,
)

if TYPE_CHECKING:
    from pm_engine.replay.backtest import Plan


app = typer.Typer()


@app.command()
def record(
    config: Config = DEFAULT_CONFIG, history: History = None, seconds: For = None, json_logs: JsonLogs = False
) -> None:
    """Record the markets that the settings select, without trading."""
    with until_the_engine_listens():
        from pm_engine.commands.record import run_recorder
        from pm_engine.settings_file import read_settings

        raise typer.Exit(run_recorder(read_settings(config), history_folder(history, config), seconds, json_logs))


@app.command()
def backtest(
    config: Config = DEFAULT_CONFIG,
    history: History = None,
    start: Start = None,
    end: End = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the HTML report here.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the results, for `export`.")] = None,
    as_json: Json = False,
) -> None:
    """Run the strategies over a history."""
    from pm_engine.commands.backtest import run_backtest
    from pm_engine.settings_file import read_settings

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it clears up
    with plain_errors():
        raise typer.Exit(run_backtest(read_settings(config), _plan(config, history, start, end), save, report, as_json))


@app.command()
def sweep(
    param: Annotated[list[str], typer.Option("--param", "-p", metavar="NAME=A,B", help="A parameter and its values.")],
    config: Config = DEFAULT_CONFIG,
    history: History = None,
    start: Start = None,
    end: End = None,
    strategy: Annotated[str | None, typer.Option(metavar="NAME", help="Whose, if there are several.")] = None,
    holdout: Annotated[float, typer.Option(min=0, max=0.9, help="The share of the history to hold out.")] = 0.25,
    jobs: Annotated[int | None, typer.Option(min=1, help="Local processes. By default, one for each core.")] = None,
    dask: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    as_json: Json = False,
) -> None:
    """Backtest every combination of some parameters, and rank them."""
    from pm_engine.commands.sweep import run_sweep
    from pm_engine.settings_file import read_settings

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it clears up
    with plain_errors():
        file, plan = read_settings(config), _plan(config, history, start, end)
        raise typer.Exit(
            run_sweep(file, plan, param, strategy=strategy, holdout=holdout, jobs=jobs, cluster=dask, as_json=as_json)
        )


def _plan(config: Path, history: Path | None, start: str | None, end: str | None) -> "Plan":
    from pm_engine.replay.backtest import plan_of
    from pm_engine.times import seconds_of

    first, last = seconds_of(start, "--start") if start else -math.inf, seconds_of(end, "--end") if end else math.inf
    return plan_of(history_folder(history, config), first, last)
