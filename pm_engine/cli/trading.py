"""The commands that run the engine and show its state."""

import json
from pathlib import Path

import click

from pm_engine.cli.common import (
    interrupt_on_sigterm,
    startup_signals,
    with_config,
    with_for,
    with_json,
    with_json_logs,
)

section = click.Group("Trading")
with_position_limit = click.option(
    "--position-limit", type=click.IntRange(1), metavar="N", help="Stop buying (set Drain) after opening N positions."
)


@section.command()
@with_config
@with_for
@with_json_logs
@with_position_limit
def run(config: Path, seconds: float | None, json_logs: bool, position_limit: int | None) -> int:
    """Trade until stopped.

    Ctrl-C cancels its orders and exits, keeping its positions. A second Ctrl-C exits at once.
    """
    with startup_signals():
        from pm_engine.app.run import run_engine

        return run_engine(config, seconds, json_logs, position_limit)


@section.command()
@with_config
def reload(config: Path) -> None:
    """Apply the settings file's limits and parameters to the running engine."""
    from pm_engine.commands import reloading

    reloading.reload(config)


@section.command()
@with_config
@with_position_limit
def restart(config: Path, position_limit: int | None) -> None:
    """Shut the running engine down, and start it again with new settings and strategy code.

    They are checked first. With a mistake in them, the engine goes on as it is. It lifts no halt, and keeps what is
    left of a position limit unless you give another.
    """
    from pm_engine.commands import reloading

    reloading.restart(config, position_limit)


@section.command()
@with_config
@with_json
def status(config: Path, as_json: bool) -> None:
    """Show positions, orders and profit, running or not."""
    from pm_engine.commands.status import present_of, status_of
    from pm_engine.config.settings_file import read_settings
    from pm_engine.formatting.display import describe_status

    file = read_settings(config)
    state = status_of(file) | present_of(file)
    print(json.dumps(state) if as_json else "\n".join(describe_status(state, simulation=file.simulation)))


@section.command()
@with_config
def dashboard(config: Path) -> None:
    """Print the link to the running engine's dashboard."""
    from pm_engine.commands.dashboard import dashboard_link

    print(dashboard_link(config))


@section.command()
@click.argument("subject", nargs=-1, required=True)
@with_config
def explain(subject: tuple[str, ...], config: Path) -> int:
    """Tell why an order was, or was not, placed.

    SUBJECT is the id of an order, a position or an operation, a market's slug, id or words, or a strategy's name.
    Each id or name in the answer serves as the next SUBJECT.
    """
    from pm_engine.commands import explain

    return 0 if explain.explain(config, " ".join(subject)) else 1


@section.command()
@click.argument("destination", metavar="DEST")
@with_config
def backup(destination: str, config: Path) -> None:
    """Write a verified copy of the store, running or not.

    DEST is a new file, or a folder in which to write one named by the time.
    """
    from pm_engine.commands.backup import write_backup

    interrupt_on_sigterm()
    write_backup(config, destination)
