"""The commands that report and export a store's results."""

import math
from pathlib import Path

import click

from pm_engine.cli.common import PATH, with_config, with_end, with_start
from pm_engine.engine.errors import RefusedError

section = click.Group("Results")
with_store = click.option(
    "--store", type=PATH, metavar="DIR", help="A data folder or a saved backtest. By default, the settings' own."
)


@section.command()
@click.option("--out", "-o", type=PATH, metavar="FILE", help="The page to write: report.html, or market.html.")
@click.option("--market", metavar="NAME", help="Draw only this market: its slug, its id, or words of its question.")
@with_start
@with_end
@with_store
@click.option("--history", type=PATH, metavar="DIR", help="Where the prices are. By default, the run's own history.")
@with_config
def report(
    out: Path | None,
    market: str | None,
    start: str | None,
    end: str | None,
    store: Path | None,
    history: Path | None,
    config: Path,
) -> None:
    """Write the results as one HTML page, running or not.

    With --market, the page is that market's price with the orders, fills, stops and notes on it, and --start and --end
    choose the time that it shows.
    """
    from pm_engine.formatting.times import seconds_of
    from pm_engine.report import render_market, write_page, write_report

    folder = _store_folder(store, config)
    history = _history_folder(history, store, config)
    if market is not None:
        first = -math.inf if start is None else seconds_of(start, "--start")
        last = math.inf if end is None else seconds_of(end, "--end")
        write_page(out := out or Path("market.html"), lambda: render_market(folder, market, history, first, last))
    elif start is not None or end is not None:
        raise RefusedError("--start and --end choose what the picture of one market shows. Name it with --market.")
    else:
        write_report(folder, out := out or Path("report.html"), history)
    print(f"Wrote {out}")


@section.command()
@click.argument("out", type=PATH, metavar="FILE")
@click.option("--notes", is_flag=True, help="Write the figures that strategies noted, in place of the fills.")
@with_store
@with_config
def export(out: Path, notes: bool, store: Path | None, config: Path) -> None:
    """Write every fill and payout, with why it happened.

    FILE ends in .csv or .parquet.
    """
    from pm_engine.commands.export import export_ledger, export_notes
    from pm_engine.formatting.display import counted

    write = export_notes if notes else export_ledger
    print(f"Wrote {counted(write(_store_folder(store, config), out), 'row')} to {out}")


def _history_folder(given: Path | None, store: Path | None, config: Path) -> Path | None:
    """The history to draw prices from. A folder given as the store needs no settings, and a backtest knows its own."""
    from pm_engine.adapters.history.tape import tapes_in
    from pm_engine.config.settings_file import read_settings

    if given is None:
        return None if store else read_settings(config).history_dir
    if not tapes_in(given):
        raise RefusedError(f"{given} holds no history. Name a folder that `record`, `import` or `download` wrote to.")
    return given


def _store_folder(given: Path | None, config: Path) -> Path:
    """The folder to read. One that was given must hold a store; that of the settings may have none yet."""
    from pm_engine.adapters.store.folder import database_in, refusing_damage
    from pm_engine.config.settings_file import read_settings

    if given is None:
        return read_settings(config).data_dir
    with refusing_damage(database := database_in(given)):
        if not database.is_file():
            raise RefusedError(f"{given} holds no {database.name}. Name a data_dir, or a folder of `backtest --save`.")
    return given
