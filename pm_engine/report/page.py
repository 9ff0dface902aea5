"""Gathers the figures from one snapshot of a store, and fills the template."""

import math
import sqlite3
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from pm_engine.adapters.store import timeline
from pm_engine.adapters.store.event_results import read_event_results
from pm_engine.adapters.store.folder import reading
from pm_engine.adapters.store.forecasts import read_forecasts
from pm_engine.adapters.store.results import Results, Totals, backtest_notes, event_title, read_results
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.measures import MARKOUT_SECONDS
from pm_engine.formatting.tables import replacing
from pm_engine.report.chart import TimeAxis, draw
from pm_engine.report.curve import trace
from pm_engine.report.gaps import find_gaps
from pm_engine.report.luck import event_bars, interval_bar
from pm_engine.report.markets import draw_named, draw_notable
from pm_engine.report.templates import template
from pm_engine.research.calibration import calibrations
from pm_engine.research.coarse_note import COARSE_NOTE_OPENING
from pm_engine.research.statistics import statistics_of

ROWS_AT_EACH_END = 25  # of a ranking; those between them share one row


def write_report(store: Path, out: Path, history: Path | None = None) -> None:
    write_page(out, lambda: render_report(store, history))


def write_page(out: Path, render: Callable[[], str]) -> None:
    """The page is made only once its file is known to be writable, and replaces an old one only when it is whole."""
    check_report_name(out)
    with replacing(out) as draft:
        draft.write_text(render(), encoding="utf-8")


def render_report(store: Path, history: Path | None = None) -> str:
    """The whole page. Its pictures take their prices from `history`, or else from the one that a backtest played."""
    with reading(store) as connection:
        figures = _figures(connection, history) if connection else {}
    return template("page.html").render(figures)


def render_market(
    store: Path, market: str, history: Path | None = None, start: float = -math.inf, end: float = math.inf
) -> str:
    """A page with the picture of one market, which is named by its slug, its id, a token or words of its question."""
    with reading(store) as connection:
        if not connection or not (period := timeline.period(connection)):
            raise RefusedError("nothing has run in this store yet, so it has no market to draw.")
        drawn = draw_named(connection, market, TimeAxis(*period), history, start, end)
        return template("market.html").render(drawn=drawn, coarse=_coarse(backtest_notes(connection)))


def check_report_place(out: Path) -> None:
    """Refuses, before any long work, a report that could not be written after it."""
    check_report_name(out)
    if not out.absolute().parent.is_dir():
        raise RefusedError(f"{out.parent} does not exist, so --report cannot be written there.")


def check_report_name(out: Path) -> None:
    """Refuses a name that does not end in .html, so that a slip cannot overwrite a store or a settings file."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise RefusedError(f"{out}: a report's name must end in .html.")


def _figures(connection: sqlite3.Connection, history: Path | None) -> dict[str, Any]:
    if not (period := timeline.period(connection)):
        return {}
    results = read_results(connection)
    axis = TimeAxis(*period)
    account = results.account
    total = Totals.of(results.strategies.values())
    curve = trace(chain([(axis.start, 0)], timeline.profits(connection), [(axis.end, total.profit)]), axis)
    statistics = statistics_of(read_event_results(connection))
    return {
        "results": results,
        "coarse": _coarse(results.notes),
        "statistics": statistics,
        "interval_bar": statistics.interval and interval_bar(statistics.interval, statistics.profit),
        "event_bars": event_bars(statistics.events),
        "calibrations": calibrations(read_forecasts(connection)),
        "drawn": draw_notable(connection, axis, history, backtest=results.mode == "backtest"),
        "total": total,
        "equity": account.cash + total.held + total.unrealized,
        "axis": axis,
        "worst": curve.worst,
        "profit_chart": draw(curve.profit, axis),
        "drawdown_chart": draw(curve.drawdown, axis, lines=3),
        "gaps": find_gaps(timeline.broken_books(connection), list(timeline.downtimes(connection)), axis),
        "strategies": _ranking(results.strategies, str),
        "events": _ranking(results.events, lambda event_id: event_title(connection, event_id)),
        "horizons": MARKOUT_SECONDS,
        "events_total": Totals.of(results.events.values()),
        **_counters(results),
    }


def _coarse(notes: Iterable[str]) -> list[str]:
    """Those of a backtest's notes that say that its data was coarse. They stand above all else."""
    return [note for note in notes if note.startswith(COARSE_NOTE_OPENING)]


def _ranking(totals: dict[str, Totals], name_of: Callable[[str], str]) -> list[tuple[str, Totals]]:
    ranked = sorted(totals, key=lambda key: (-totals[key].profit, key))

    def rows(keys: list[str]) -> list[tuple[str, Totals]]:
        return [(name_of(key), totals[key]) for key in keys]

    if len(between := ranked[ROWS_AT_EACH_END:-ROWS_AT_EACH_END]) < 2:
        return rows(ranked)
    others = f"{len(between):,} others", Totals.of(totals[key] for key in between)
    return [*rows(ranked[:ROWS_AT_EACH_END]), others, *rows(ranked[-ROWS_AT_EACH_END:])]


def _counters(results: Results) -> dict[str, dict[str, int]]:
    rest = dict(sorted(results.funnel.items(), key=lambda line: -line[1]))
    stages = {name: rest.pop(name, 0) for name in ("evaluations", "intents", "admitted", "ended_unfilled")}
    skips = {name.removeprefix("skipped: "): rest.pop(name) for name in list(rest) if name.startswith("skipped: ")}
    counts = {"frames": 0, "books_mended": 0} | results.counts
    return {"stages": stages, "skips": skips, "refusals": rest, "counts": counts}
