"""Gathers the figures from one snapshot of a store, and fills the template."""

import sqlite3
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

from pm_engine.adapters.store import timeline
from pm_engine.adapters.store.folder import reading
from pm_engine.adapters.store.results import Results, Totals, event_title, read_results
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.measures import MARKOUT_SECONDS
from pm_engine.formatting.tables import replacing
from pm_engine.report.chart import TimeAxis, draw
from pm_engine.report.curve import trace
from pm_engine.report.gaps import find_gaps
from pm_engine.report.templates import template

ROWS_AT_EACH_END = 25  # of a ranking; those between them share one row


def write_report(store: Path, out: Path) -> None:
    check_report_name(out)
    with replacing(out) as draft:
        with reading(store) as connection:
            figures = _figures(connection) if connection else {}
        draft.write_text(template("page.html").render(figures), encoding="utf-8")


def check_report_name(out: Path) -> None:
    """Refuses a name that does not end in .html, so that a slip cannot overwrite a store or a settings file."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise RefusedError(f"{out}: a report's name must end in .html.")


def _figures(connection: sqlite3.Connection) -> dict[str, Any]:
    if not (period := timeline.period(connection)):
        return {}
    results = read_results(connection)
    axis = TimeAxis(*period)
    account = results.account
    total = Totals.of(results.strategies.values())
    curve = trace(chain([(axis.start, 0)], timeline.profits(connection), [(axis.end, total.profit)]), axis)
    return {
        "results": results,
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
