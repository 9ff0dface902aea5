"""The commands that tell how a run or a backtest did."""

from pathlib import Path
from typing import Annotated

import typer

from engine.errors import RefusedError
from pm_engine.cli.common import DEFAULT_CONFIG, Config, plain_errors

Store = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A data folder or a saved backtest. By default, the settings' own.")
]

app = typer.Typer()


@app.command()
def report(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The page to write.")] = Path("report.html"),
    store: Store = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Write the results as one HTML page, running or not."""
    from pm_engine.report import write_report

    with plain_errors():
        write_report(_store_folder(store, config), out)
    print(f"Wrote {out}")


@app.command()
def export(
    out: Annotated[Path, typer.Argument(metavar="FILE", help="A .csv or .parquet file to write.")],
    store: Store = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Write every fill and payout, with why it happened."""
    from pm_engine.commands.export import export_entries
    from pm_engine.display import counted

    with plain_errors():
        rows = export_entries(_store_folder(store, config), out)
    print(f"Wrote {counted(rows, 'row')} to {out}")


def _store_folder(given: Path | None, config: Path) -> Path:
    """Settings that have yet to run have no results. A named folder with no store in it is a mistake."""
    from adapters.store.folder import database_in, refusing_damage
    from pm_engine.settings_file import read_settings

    if given is None:
        return read_settings(config).data_dir
    with refusing_damage(database := database_in(given)):
        if not database.is_file():
            raise RefusedError(f"{given} holds no {database.name}. Name a data_dir, or a folder of `backtest --save`.")
    return given
