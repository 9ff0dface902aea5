"""The commands that report and export a store's results."""

from pathlib import Path

import click

from pm_engine.cli.common import PATH, with_config
from pm_engine.engine.errors import RefusedError

section = click.Group("Results")
with_store = click.option(
    "--store", type=PATH, metavar="DIR", help="A data folder or a saved backtest. By default, the settings' own."
)


@section.command()
@click.option("--out", "-o", type=PATH, default="report.html", metavar="FILE", help="The page to write.")
@with_store
@with_config
def report(out: Path, store: Path | None, config: Path) -> None:
    """Write the results as one HTML page, running or not."""
    from pm_engine.report import write_report

    write_report(_store_folder(store, config), out)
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
