"""Reads the figures that strategies have noted, for `explain`, a market's chart and the export."""

import functools
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pm_engine.adapters.store.ledger_rows import TITLES_KEPT
from pm_engine.adapters.store.results import event_title
from pm_engine.engine.records.strategies import ALL_EVENTS

COLUMNS: dict[str, type] = {
    "time": datetime,
    **dict.fromkeys(("strategy", "event", "market", "outcome", "name"), str),
    "value": float,
    **dict.fromkeys(("text", "event_id", "market_id", "token_id"), str),
}
LATEST = """select rowid, * from notes where event_id = ? and token_id = ? and strategy = ? and at <= ?
    order by at desc, rowid desc limit 1"""
SERIES_POINTS = 200
ON_SUBJECT = "from notes where event_id = :event and token_id = :token and strategy"
NEXT_STRATEGY = f"select min(strategy) {ON_SUBJECT} > :strategy"
# The note that stood at each of some evenly spaced times. Each is one look into the index.
SPACED = f"""with recursive
    span(start, end) as (
        select max(:since, (select min(at) {ON_SUBJECT} = :strategy)),
            max(:since, (select max(at) {ON_SUBJECT} = :strategy))),
    steps(n) as (select 0 union all select n + 1 from steps where n < {SERIES_POINTS}),
    times(t) as (select end - (end - start) * (n / {SERIES_POINTS}.0) from span, steps union select start from span)
    select at, json from notes where rowid in (
        select (select rowid {ON_SUBJECT} = :strategy and at <= t order by at desc, rowid desc limit 1) from times)
    order by at"""


def latest_notes(
    connection: sqlite3.Connection, strategy: str, event_id: str, token_ids: Iterable[str], until: float
) -> list[dict[str, Any]]:
    """The strategy's last note by that time on each of these outcomes, and then the last that was about no outcome."""
    subjects = _subjects(event_id, token_ids)
    return [dict(row) for subject in subjects for row in connection.execute(LATEST, [*subject, strategy, until])]


def noted_series(
    connection: sqlite3.Connection, event_id: str, token_ids: Iterable[str], since: float
) -> list[dict[str, Any]]:
    """Each figure that was noted on these outcomes or on none, with its latest value and its numbers over time."""
    series: dict[tuple[str, str, str], dict[str, Any]] = {}
    for event, token_id in _subjects(event_id, token_ids):
        asked = {"event": event, "token": token_id, "strategy": "", "since": since}
        while strategy := connection.execute(NEXT_STRATEGY, asked).fetchone()[0]:
            asked["strategy"] = strategy
            for at, figures in connection.execute(SPACED, asked):
                for name, figure in json.loads(figures).items():
                    number, text = _number_and_text(figure)
                    blank = {"strategy": strategy, "token_id": token_id, "name": _encodable(name), "points": []}
                    each = series.setdefault((strategy, token_id, name), blank)
                    each["points"].append((at, number))
                    each["text"] = text
    return list(series.values())


def _subjects(event_id: str, token_ids: Iterable[str]) -> list[tuple[str, str]]:
    return [*((event_id, token_id) for token_id in token_ids), (event_id, ""), (ALL_EVENTS, "")]


def note_rows(connection: sqlite3.Connection) -> Iterator[list[object]]:
    """Rows of `COLUMNS`: one for each figure, in the order in which they were stored."""
    title = functools.lru_cache(TITLES_KEPT)(functools.partial(event_title, connection))
    for note in connection.execute("select * from notes order by rowid"):
        outcome, _, market = note["label"].partition(" · ") if note["token_id"] else ("", "", "")
        names = [name or None for name in (note["strategy"], title(note["event_id"]), market, outcome)]
        ids = [note[key] or None for key in ("event_id", "market_id", "token_id")]
        for name, figure in json.loads(note["json"]).items():
            yield [datetime.fromtimestamp(note["at"], UTC), *names, name, *_number_and_text(figure), *ids]


def _number_and_text(figure: Any) -> tuple[float | None, str | None]:
    """True and false are 1 and 0. What is neither a number nor text is given as JSON."""
    if figure is None or isinstance(figure, str):
        return None, figure and _encodable(figure)
    if isinstance(figure, int | float):
        with suppress(OverflowError):
            return float(figure), None
    return None, json.dumps(figure)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
