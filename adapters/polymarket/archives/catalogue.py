"""Reads files of Gamma rows: first all their names, and later the events that the data concerns."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from datetime import UTC
from typing import Any

import attrs
import msgspec

from pm_engine.adapters.polymarket.archives.cells import read_time
from pm_engine.adapters.polymarket.archives.files import Input, malformed
from pm_engine.adapters.polymarket.archives.json_text import decode, json_values
from pm_engine.adapters.polymarket.rows import read_event
from pm_engine.engine.records.markets import Event, Market, full_condition_id

_OF_A_MARKET = ("clobTokenIds", "positionIds", "outcomes", "question")
_OF_AN_EVENT = ("ticker", "negRisk", "closed", "active", "endDate")


@attrs.define
class Catalogue:
    """The events that the data concerns, in full."""

    events: dict[str, Event] = attrs.Factory(dict)
    whole: set[str] = attrs.Factory(set)  # events that came with all their markets
    created_at: dict[str, int] = attrs.Factory(dict)  # by market
    resolved_at: dict[str, int] = attrs.Factory(dict)

    def add(self, event: Event, market_rows: Sequence[dict[str, Any]]) -> None:
        """A later copy of a row replaces an earlier one, but never takes a result back."""
        resolved = {market.id for market in event.markets if market.payouts}
        for row in market_rows:
            market_id = _condition_id(row)
            if time := _time_in(row, "createdAt"):
                self.created_at[market_id] = time
            if market_id in resolved and (time := _time_in(row, "closedTime") or _time_in(row, "umaEndDate")):
                self.resolved_at[market_id] = time
        if before := self.events.get(event.id):
            markets = {market.id: market for market in before.markets}
            markets |= {m.id: m for m in event.markets if m.payouts or not markets.get(m.id, m).payouts}
            event = attrs.evolve(event if event.tags else before, markets=tuple(markets.values()))
        self.events[event.id] = event


class Listings:
    """Every event of the Gamma files, with only its names and ids, since the files may list the whole venue."""

    def __init__(self, sources: Sequence[Input]) -> None:
        self._sources = sources
        self.sources_with_rows: set[Input] = set()
        self._by_name: defaultdict[str, dict[str, Market]] = defaultdict(dict)
        outlines = Catalogue()
        for source in sources:
            for event, rows, _ in _events(source):
                self.sources_with_rows.add(source)
                outlines.add(outline := _outline(event), ())
                gamma_ids = {_condition_id(row): str(row.get("id") or "") for row in rows}
                for market in outline.markets:
                    names = (market.id, *market.token_ids, market.slug, market.question, market.title, event.slug)
                    for name in filter(None, (*names, gamma_ids.get(market.id))):
                        self._by_name[name.lower()][market.id] = market
        self.events = list(outlines.events.values())

    def markets_named(self, name: str) -> list[Market]:
        """Those with this id, token, slug, question or short title, or else those of the event with this slug."""
        markets = list(self._by_name.get(name.lower(), {}).values())
        return [market for market in markets if market.slug == name.lower()] or markets

    def catalogue(self, token_ids: Container[str]) -> Catalogue:
        wanted = {e.id for e in self.events for market in e.markets for t in market.token_ids if t in token_ids}
        catalogue = Catalogue()
        for source in self._sources:
            for event, rows, whole in _events(source, wanted):
                catalogue.add(event, rows)
                if whole:
                    catalogue.whole.add(event.id)
        return catalogue


def is_gamma_row(value: dict[str, Any]) -> bool:
    return _is_market(value) or _is_event(value)


def holds_gamma_rows(value: Any) -> bool:
    return next(_event_rows(value), None) is not None


def _is_market(value: dict[str, Any]) -> bool:
    """A trade or a position has a `conditionId` too, and an announcement on the socket an `id` and a `question`."""
    if "conditionId" in value:
        return not value.keys().isdisjoint(_OF_A_MARKET)
    return "id" in value and "question" in value and value.keys().isdisjoint(("market", "condition_id", "asset_id"))


def _is_event(value: dict[str, Any]) -> bool:
    return "id" in value and ("markets" in value or ("title" in value and not value.keys().isdisjoint(_OF_AN_EVENT)))


def _events(source: Input, wanted: Container[str] | None = None) -> Iterator[tuple[Event, list[dict[str, Any]], bool]]:
    """Each event, the rows of its markets, and whether those are all of them."""
    for line, value in json_values(source):
        try:
            for row, whole in _event_rows(value):
                if wanted is None or str(row.get("id")) in wanted:
                    event, unreadable = read_event(msgspec.json.encode(row))
                    if unreadable:
                        raise ValueError(unreadable[0])
                    yield event, row["markets"] or [], whole
        except (ValueError, RecursionError) as error:
            raise malformed(source.name, f"line {line}", f"{error}. Correct or remove that row") from None


def _event_rows(value: Any) -> Iterator[tuple[dict[str, Any], bool]]:
    """The event rows at any depth. A lone market is put inside its event, which is then not known to be whole."""
    if isinstance(value, list):
        for item in value:
            yield from _event_rows(item)
    elif isinstance(value, str) and value.startswith(("{", "[")) and '"conditionId"' in value:
        yield from _event_rows(decode(value))
    elif not isinstance(value, dict):
        return
    elif _is_market(value):
        alone = {
            "id": _condition_id(value) or value.get("id"),
            "slug": value.get("slug"),
            "title": value.get("question"),
        }
        parents = msgspec.convert(value.get("events") or [alone], list[dict[str, Any]])
        market = {key: field for key, field in value.items() if key != "events"}
        yield {"negRisk": value.get("negRisk"), "tags": value.get("tags"), **parents[0], "markets": [market]}, False
    elif _is_event(value):
        yield {"markets": [], **value}, True
    else:
        yield from _event_rows(list(value.values()))


def _outline(event: Event) -> Event:
    markets = tuple(
        Market(
            id=market.id,
            question=market.question,
            slug=market.slug,
            title=market.title,
            token_ids=market.token_ids,
            outcome_names=market.outcome_names,
        )
        for market in event.markets
    )
    return Event(id=event.id, slug=event.slug, tags=event.tags, tag_ids=event.tag_ids, markets=markets)


def _condition_id(market: dict[str, Any]) -> str:
    """Empty if the row has none."""
    return full_condition_id(str(market.get("conditionId") or ""))


def _time_in(row: dict[str, Any], key: str) -> int | None:
    """None also if it is unreadable, as the plan has a cautious rule for a time that is not known."""
    with suppress(ValueError):
        return read_time(row.get(key), UTC)
    return None
