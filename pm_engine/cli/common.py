"""The options and the handling of errors that commands share."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from engine.errors import RefusedError, VenueError

EXIT_REFUSED = 78
DEFAULT_CONFIG = Path("pm-engine.toml")

Config = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The settings file.")]
History = Annotated[Path | None, typer.Option(metavar="DIR", help="The history. By default, that of the settings.")]
Start = Annotated[str | None, typer.Option(metavar="TIME", help="From this time, such as 2026-07-03T14:30Z.")]
End = Annotated[str | None, typer.Option(metavar="TIME", help="Up to, but without, this time.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JsonLogs = Annotated[bool, typer.Option("--json-logs", help="Log one JSON object a line.")]
For = Annotated[float | None, typer.Option("--for", min=0, metavar="SECONDS", help="Stop after this long.")]


def history_folder(given: Path | None, config: Path) -> Path:
    """A history can be used with no settings file at all."""
    from pm_engine.settings import HistoryTable
    from pm_engine.settings_file import read_settings

    if given or (config == DEFAULT_CONFIG and not config.exists()):
        return given or Path(HistoryTable().dir)
    return read_settings(config).history_dir


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (RefusedError, VenueError) as error:
        print(f"pm-engine: {error}", file=sys.stderr)
        raise typer.Exit(EXIT_REFUSED if isinstance(error, RefusedError) else 1) from None


@contextmanager
def until_the_engine_listens() -> Iterator[None]:
    """While imports run there is nothing to drain, so a stop is clean. Other signals wait their turn."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with plain_errors():
            yield
    except KeyboardInterrupt:
        raise typer.Exit(0) from None
