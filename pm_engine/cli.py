"""The command line. Each command imports its own machinery, so that `--help` and `status` answer at once."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from engine.errors import RefusedError, VenueError

EXIT_REFUSED = 78

app = typer.Typer(
    help="Runs trading strategies on Polymarket, unattended.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they can print the values of variables
)

Config = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The settings file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JsonLogs = Annotated[bool, typer.Option("--json-logs", help="Log one JSON object a line.")]
For = Annotated[float | None, typer.Option("--for", min=0, metavar="SECONDS", help="Stop after this long.")]
Seed = Annotated[int, typer.Option(help="Chooses the simulated markets and their moves.")]
DEFAULT_CONFIG = Path("pm-engine.toml")


@app.command()
def demo(seconds: For = None, seed: Seed = 1, json_logs: JsonLogs = False) -> None:
    """Trade simulated markets on paper, with no account or network."""
    with _until_the_engine_listens():
        from pm_engine.commands.demo import run_demo

        raise typer.Exit(run_demo(seconds, seed, json_logs))


@app.command()
def run(config: Config = DEFAULT_CONFIG, seconds: For = None, json_logs: JsonLogs = False) -> None:
    """Trade until stopped. Ctrl-C drains; a second one exits at once."""
    with _until_the_engine_listens():
        from pm_engine.commands.run import run_engine

        raise typer.Exit(run_engine(config, seconds, json_logs))


@app.command()
def status(config: Config = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Show positions, orders and profit, running or not."""
    from pm_engine.commands.status import status_of
    from pm_engine.display import describe_status
    from pm_engine.settings_file import read_settings

    with _plain_errors():
        state = status_of(read_settings(config))
    print(json.dumps(state) if as_json else "\n".join(describe_status(state)))


@app.command()
def markets(config: Config = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """List the markets that the settings select."""
    from pm_engine.commands.markets import list_markets

    with _plain_errors():
        list_markets(config, as_json)


@app.command()
def resume(
    halt: Annotated[str, typer.Argument(help="The halt to lift, as `status` names it.")] = "Drain",
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Lift a halt, while the engine is stopped."""
    from pm_engine.commands.resume import lift_halt

    with _plain_errors():
        print(lift_halt(config, halt))


@app.command()
def sim(
    files: Annotated[list[Path] | None, typer.Argument(help="Captures to serve in place of generated markets.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 31380,
    seed: Seed = 1,
    events: Annotated[int, typer.Option(min=1, max=2000, help="How many events to generate.")] = 4,
    speed: Annotated[float, typer.Option(min=0.001, help="How many times faster to replay captures.")] = 1,
) -> None:
    """Serve a simulated Polymarket on this machine."""
    from pm_engine.commands.sim import run_simulator

    with _plain_errors():
        run_simulator(files or [], port, seed, events, speed)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (RefusedError, VenueError) as error:
        print(f"pm-engine: {error}", file=sys.stderr)
        raise typer.Exit(EXIT_REFUSED if isinstance(error, RefusedError) else 1) from None


@contextmanager
def _until_the_engine_listens() -> Iterator[None]:
    """While imports run there is nothing to drain, so a stop is clean. Other signals wait their turn."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _plain_errors():
            yield
    except KeyboardInterrupt:
        raise typer.Exit(0) from None
