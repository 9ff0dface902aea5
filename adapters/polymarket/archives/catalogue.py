"""Reads files of Gamma rows, and keeps the events that the data concerns."""

from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs
import msgspec

from pm_engine.adapters.polymarket.archives.files import json_values, malformed
from pm_engine.adapters.polymarket.archives.messages import read_time
from pm_engine.adapters.polymarket.rows import read_event
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.markets import Event, full_condition_id

PAGES = ("gamma_events", "events", "markets", "data")


@attrs.define
class Catalogue:
    events: dict[str, Event] = attrs.Factory(dict)
    whole: set[str] = attrs.Factory(set)  # events that came with all their markets
    resolved_at: dict[str, int] = attrs.Factory(dict)  # by market

    def add(self, event: Event) -> None:
        """A later copy of a row replaces an earlier one, but never takes a result back."""
        if before := self.events.get(event.id):
            markets = {market.id: market for market in before.markets}
            markets |= {m.id: m for m in event.markets if m.payouts or not markets.get(m.id, m).payouts}
            event = attrs.evolve(event if event.tags else before, markets=tuple(markets.values()))
        self.events[event.id] = event


def check_catalogue(paths: Iterable[Path]) -> None:
    """A look at the first row of each, so that a wrong file is refused before a long import."""
    for path in paths:
        if not next(_events(path), None):
            raise RefusedError(f"{path} holds no Gamma events or markets. Give another file to --markets.")


def read_catalogue(paths: Iterable[Path], token_ids: Container[str]) -> Catalogue:
    def concerned(event: Event) -> bool:
        return any(token_id in token_ids for market in event.markets for token_id in market.token_ids)

    # Two passes, since a market's row may come before that of the sibling which makes it matter.
    wanted = {event.id for path in paths for event, _, _ in _events(path) if concerned(event)}
    catalogue = Catalogue()
    for path in paths:
        for event, whole, resolved_at in _events(path):
            if event.id in wanted:
                catalogue.add(event)
                catalogue.resolved_at |= resolved_at
                if whole:
                    catalogue.whole.add(event.id)
    return catalogue


def _events(path: Path) -> Iterator[tuple[Event, bool, dict[str, int]]]:
    for line, value in json_values(path):
        try:
            for row, whole in _rows(value):
                event, unreadable = read_event(msgspec.json.encode(row))
                if unreadable:
                    raise ValueError(unreadable[0])
                resolved = {market.id for market in event.markets if market.payouts}
                rows = [market for market in row["markets"] or () if _condition_id(market) in resolved]
                times = {_condition_id(m): read_time(m.get("closedTime") or m.get("umaEndDate")) for m in rows}
                yield event, whole, {market_id: time for market_id, time in times.items() if time}
        except (ValueError, RecursionError) as error:
            raise malformed(path, f"line {line}", error) from None


def _condition_id(market: dict[str, Any]) -> str:
    """Empty if the row has none."""
    return full_condition_id(str(market.get("conditionId") or ""))


def _rows(value: Any) -> Iterator[tuple[dict[str, Any], bool]]:
    """Event rows. A lone market is put inside its event, which is then not known to be whole."""
    if isinstance(value, list):
        for item in value:
            yield from _rows(item)
    elif not isinstance(value, dict):
        raise ValueError("this is not a Gamma event or market")
    elif "conditionId" in value or ("id" in value and "question" in value):
        alone = {
            "id": _condition_id(value) or value.get("id"),
            "slug": value.get("slug"),
            "title": value.get("question"),
        }
        parents = msgspec.convert(value.get("events") or [alone], list[dict[str, Any]])
        market = {key: field for key, field in value.items() if key != "events"}
        yield {"negRisk": value.get("negRisk"), "tags": value.get("tags"), **parents[0], "markets": [market]}, False
    elif "id" in value and ("markets" in value or "title" in value):
        yield {"markets": [], **value}, True
    elif page := next((key for key in PAGES if key in value), None):
        yield from _rows(value[page])
    else:
        raise ValueError("this is not a Gamma event or market")
