"""The options that commands share."""

import gc
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from pm_engine.config.settings_file import SettingsFile

DEFAULT_CONFIG = Path("pm-engine.toml")
PATH = click.Path(path_type=Path, readable=False)  # each command says in its own words what is wrong with one

with_config = click.option(
    "--config", "-c", type=PATH, default=DEFAULT_CONFIG, metavar="FILE", help="The settings file."
)
with_history = click.option(
    "--history", type=PATH, metavar="DIR", help="The folder of market history. By default, history.dir of the settings."
)
with_start = click.option("--start", metavar="TIME", help="From this time, such as 2026-07-03T14:30Z.")
with_end = click.option("--end", metavar="TIME", help="Up to this time, which is not included.")
with_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
with_json_logs = click.option("--json-logs", is_flag=True, help="Log one JSON object a line.")
with_for = click.option("--for", "seconds", type=click.FloatRange(0), metavar="SECONDS", help="Stop after this long.")
with_yes = click.option("--yes", is_flag=True, help="Do not ask for confirmation.")


def settings_if_any(config: Path) -> "SettingsFile | None":
    """None if no settings file was named, and there is none by the usual name."""
    from pm_engine.config.settings_file import read_settings

    return None if config == DEFAULT_CONFIG and not config.exists() else read_settings(config)


def history_folder(given: Path | None, config: Path) -> Path:
    """The history to use: the one given, or else that of the settings, or the default if there is no settings file."""
    from pm_engine.config.settings import HistoryTable

    if given:
        return given
    return file.history_dir if (file := settings_if_any(config)) else Path(HistoryTable().dir)


@contextmanager
def importing() -> Iterator[None]:
    """Keeps the garbage collector from searching what these imports make, which is nearly all there to stay."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def interrupt_on_sigterm() -> None:
    """Makes SIGTERM raise KeyboardInterrupt, so that temporary files are deleted on the way out."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@contextmanager
def startup_signals() -> Iterator[None]:
    """Handles signals until the engine takes them over.

    Nothing needs draining yet, so INT and TERM exit with 0. USR1, USR2 and HUP are blocked, and delivered later.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP})
    interrupt_on_sigterm()
    try:
        from pm_engine.app.output import make_output_nonblocking

        make_output_nonblocking()  # before a strategy is loaded, which may keep hold of a stream
        yield
    except KeyboardInterrupt:
        raise click.exceptions.Exit(0) from None
