"""The command that brings in market data from elsewhere."""

from pathlib import Path
from typing import Annotated

import typer

from pm_engine.cli.common import DEFAULT_CONFIG, Config, History, history_folder, plain_errors

app = typer.Typer()

Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="Market frames as JSON, or the pmxt archive as Parquet or CSV."),
]
Markets = Annotated[
    list[Path] | None,
    typer.Option(metavar="GAMMA_JSON", help="Gamma events or markets, for names, fees and results. May be repeated."),
]


@app.command("import")
def import_(files: Files, markets: Markets = None, history: History = None, config: Config = DEFAULT_CONFIG) -> None:
    """Add market data that was recorded elsewhere to the history."""
    from pm_engine.commands.importing import import_files

    with plain_errors():
        print(*import_files(files, markets or [], history_folder(history, config)), sep="\n")
