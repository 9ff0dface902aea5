"""Reads the figures that strategies have noted, for `explain` and the export."""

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


def latest_notes(
    connection: sqlite3.Connection, strategy: str, event_id: str, token_ids: Iterable[str], until: float
) -> list[dict[str, Any]]:
    """The strategy's last note by that time on each of these outcomes, and then the last that was about no outcome."""
    subjects = [*((event_id, token_id) for token_id in token_ids), (event_id, ""), (ALL_EVENTS, "")]
    return [dict(row) for subject in subjects for row in connection.execute(LATEST, [*subject, strategy, until])]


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
        return None, figure and figure.encode(errors="replace").decode()
    if isinstance(figure, int | float):
        with suppress(OverflowError):
            return float(figure), None
    return None, json.dumps(figure)
