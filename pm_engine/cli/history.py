"""The commands that record, import and query market history."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pm_engine.cli.common import (
    DEFAULT_CONFIG,
    PATH,
    history_folder,
    importing,
    settings_if_any,
    startup_signals,
    with_config,
    with_end,
    with_for,
    with_history,
    with_json,
    with_json_logs,
    with_start,
    with_yes,
)

if TYPE_CHECKING:
    from pm_engine.history import History

section = click.Group("Market history")


@section.command()
@with_config
@with_history
@with_for
@with_json_logs
def record(config: Path, history: Path | None, seconds: float | None, json_logs: bool) -> int:
    """Record the markets that the settings select, without trading."""
    with startup_signals():
        from pm_engine.commands.record import run_recorder
        from pm_engine.config.settings_file import read_settings

        return run_recorder(read_settings(config), history_folder(history, config), seconds, json_logs)


@section.command()
@with_start
@with_end
@click.option("--days", type=float, metavar="N", help="Start this many days before --end, in place of --start.")
@click.option("--tag", multiple=True, metavar="SLUG", help="Events with this tag. May be repeated.")
@click.option("--series", multiple=True, metavar="SLUG", help="Events of this series. May be repeated.")
@click.option(
    "--slug",
    multiple=True,
    metavar="SLUG",
    help="The event or market with this slug, or those whose slugs contain it. May be repeated.",
)
@click.option(
    "--books/--no-books",
    default=None,
    help="Fetch full order books whatever their size, or fetch none. By default, they are fetched if under 500 MB.",
)
@click.option("--non-commercial", is_flag=True, help="My use is not commercial, so take books under CC BY-NC too.")
@click.option("--dry-run", is_flag=True, help="Show how much would be fetched, and fetch nothing.")
@with_yes
@with_history
@with_config
@click.option("--gamma-url", metavar="URL", help="In place of venue.gamma_url, such as the simulator's.")
@click.option("--data-url", metavar="URL", help="In place of venue.data_url.")
@click.option("--archive-url", metavar="URL", help="In place of venue.archive_url.")
def download(history: Path | None, config: Path, **options: Any) -> int:
    """Fetch past markets, results, prices, trades and books into the history.

    It takes what the settings select, unless --tag, --series or --slug is given. Run again, it adds only what is
    missing. The end is now, unless --end is given.
    """
    import time

    import trio

    from pm_engine.commands.download import download
    from pm_engine.download.request import request_of

    request = request_of(settings_if_any(config), history_folder(history, config), time.time(), **options)
    return trio.run(download, request)


@section.command("import")
@click.argument("files", type=PATH, nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--markets",
    type=PATH,
    multiple=True,
    metavar="GAMMA_JSON",
    help="Gamma events or markets, for names, fees and results. May be repeated.",
)
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only the events with this tag. May be repeated.")
@click.option(
    "--slug", "slugs", multiple=True, metavar="TEXT", help="Only the events with this in a slug. May be repeated."
)
@click.option(
    "--id", "ids", multiple=True, metavar="ID", help="Only the market with this id or token. May be repeated."
)
@with_start
@with_end
@click.option("--token", metavar="ID", help="The token, or the market's slug, of data that names neither.")
@click.option(
    "--column", "columns", multiple=True, metavar="FIELD=NAME", help="The column or key of a field, such as time=when."
)
@click.option(
    "--kind",
    type=click.Choice(["price", "trade", "quote", "change", "book"], case_sensitive=False),
    help="What the rows are, if they do not say.",
)
@click.option("--timezone", metavar="ZONE", help="The zone of times that state none, such as UTC.")
@with_history
@with_config
def import_(
    files: tuple[Path, ...],
    markets: tuple[Path, ...],
    tags: tuple[str, ...],
    slugs: tuple[str, ...],
    ids: tuple[str, ...],
    start: str | None,
    end: str | None,
    token: str | None,
    columns: tuple[str, ...],
    kind: str | None,
    timezone: str | None,
    history: Path | None,
    config: Path,
) -> None:
    """Add market data that was recorded elsewhere to the history.

    A FILE holds frames, books, trades, quotes or prices, as JSON, CSV or Parquet. It may be compressed, or be a zip
    or a folder of such files.
    """
    with importing():
        from pm_engine.commands.importing import filter_of, import_files, options_of

    wanted = filter_of(tags, slugs, ids, start, end)
    options = options_of(columns, kind, token, timezone)
    print(*import_files(files, markets, history_folder(history, config), wanted, options), sep="\n")


@section.group("history", invoke_without_command=True)
@with_history
@with_config
@with_json
def queries(history: Path | None, config: Path, as_json: bool) -> None:
    """Show what a history covers, or read its trades, quotes and candles."""
    if click.get_current_context().invoked_subcommand is None:
        from pm_engine.commands.history import show_coverage

        show_coverage(*_opened(history, config, as_json))


@queries.command()
@with_history
@with_config
@with_json
def markets(history: Path | None, config: Path, as_json: bool) -> None:
    """List the markets, with their first and last data."""
    from pm_engine.commands.history import show_markets

    show_markets(*_opened(history, config, as_json))


@queries.command()
@with_history
@with_config
@with_json
def gaps(history: Path | None, config: Path, as_json: bool) -> None:
    """List the gaps between and inside tapes, with their causes."""
    from pm_engine.commands.history import show_gaps

    show_gaps(*_opened(history, config, as_json))


def _add_series(kind: str, summary: str, *own: click.Option) -> None:
    @queries.command(kind, help=f"{summary}\n\nOUTCOME is a token id, or a market's slug or id.", params=list(own))
    @click.argument("name", metavar="OUTCOME")
    @click.option(
        "--outcome", metavar="NAME", help="Which of the market's outcomes, such as No. By default, its first."
    )
    @with_start
    @with_end
    @click.option("--limit", type=int, metavar="N", help="Rows on a page. By default 100, or all with --out.")
    @click.option("--cursor", metavar="TEXT", help="Show the next page. Give the cursor that the last page printed.")
    @click.option("--out", type=PATH, metavar="FILE", help="Write a .csv or .parquet file.")
    @with_history
    @with_config
    @with_json
    def series(
        name: str,
        start: str | None,
        end: str | None,
        limit: int | None,
        cursor: str | None,
        out: Path | None,
        history: Path | None,
        config: Path,
        as_json: bool,
        **choices: object,
    ) -> None:
        from pm_engine.commands.history import SHAPES, show_rows

        tapes, as_json = _opened(history, config, as_json)
        show_rows(getattr(tapes, kind)(name, start, end, **choices), SHAPES[kind], limit, cursor, out, as_json)


_add_series("trades", "An outcome's trades, by the venue's time.")
_add_series("quotes", "Each change of an outcome's best prices or sizes.")
_add_series(
    "candles",
    "An outcome's candles, made from its trades.",
    click.Option(["--every"], default=60, metavar="SECONDS", help="How long a candle lasts."),
)


def _opened(history: Path | None, config: Path, as_json: bool) -> tuple["History", bool]:
    """The history, and whether to print JSON. These options may stand before the subcommand or after it."""
    from pm_engine.history import History

    outer = (click.get_current_context().parent or click.get_current_context()).params
    config = outer.get("config", config) if config == DEFAULT_CONFIG else config
    return History(history_folder(history or outer.get("history"), config)), as_json or bool(outer.get("as_json"))
