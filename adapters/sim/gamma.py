"""Gamma's keyset listings: which rows a query selects, and how they are paged."""

import base64
import json
from collections.abc import Callable, Iterable

from adapters.sim.rest import Query, decode
from adapters.sim.wire import ONE, Json, encode, to_text

DEFAULT_LIMIT = 20
MAX_LIMIT = 100


class QueryError(ValueError):
    """A query that Gamma refuses."""


def clob_token_ids(market: Json) -> list[str]:
    return list(json.loads(market.get("clobTokenIds") or "[]"))  # Gamma sends this as JSON inside a string


def traded_tokens(market: Json) -> list[str]:
    """A row may carry both kinds of id. Its protocol version says which kind has the books."""
    return list(market.get("positionIds") or []) if market.get("version") == "v2" else clob_token_ids(market)


def outcomes_of(market: Json) -> tuple[str, str]:
    return decode(str(market.get("outcomes")), tuple[str, str]) or ("Yes", "No")


def outcome_prices(yes: int) -> str:
    if not 0 <= yes <= ONE:
        raise ValueError(f"a price must be from 0 to 1, but is {yes / ONE}")
    return encode([to_text(yes), to_text(ONE - yes)])


class Gamma:
    """Lists `events`, passing each market row through `current` on its way out."""

    def __init__(self, events: list[Json], current: Callable[[Json], Json]) -> None:
        self._events = list(events)
        self._current = current

    def add(self, event: Json) -> None:
        self._events.append(event)

    def events(self, query: Query) -> Json:
        def with_markets(event: Json) -> Json:
            return event | {"markets": [self._current(market) for market in event["markets"]]}

        rows = [event for event in self._events if _selected(event, query) and _tagged(event, query)]
        return _page("events", rows, query, with_markets)

    def markets(self, query: Query) -> Json:
        include_tags = _flag(query, "include_tag")
        rows = []
        for event in self._events:
            if _tagged(event, query):
                parent = {key: value for key, value in event.items() if key not in ("markets", "tags")}
                extras = {"events": [parent]} | ({"tags": event["tags"]} if include_tags else {})
                rows += [row | extras for row in event["markets"] if _market_selected(row, query)]
        return _page("markets", rows, query, self._current)


def _allows(query: Query, name: str, values: Iterable[object]) -> bool:
    return name not in query or any(value in query[name] for value in values)


def _selected(row: Json, query: Query) -> bool:
    return (
        bool(row.get("closed")) == _flag(query, "closed")
        and _allows(query, "id", [row["id"]])
        and _allows(query, "slug", [row.get("slug")])
    )


def _tagged(event: Json, query: Query) -> bool:
    slugs, ids = ([tag.get(key) for tag in event["tags"]] for key in ("slug", "id"))
    return _allows(query, "tag_slug", slugs) and _allows(query, "tag_id", ids)


def _market_selected(market: Json, query: Query) -> bool:
    return (
        _selected(market, query)
        and _allows(query, "condition_ids", [market.get("conditionId")])
        and _allows(query, "clob_token_ids", clob_token_ids(market))
        and _allows(query, "position_ids", market.get("positionIds") or [])
    )


def _page(kind: str, rows: list[Json], query: Query, render: Callable[[Json], Json]) -> Json:
    if "offset" in query:
        raise QueryError("offset is not allowed on keyset endpoints; use after_cursor")
    limit = _limit(query)
    after = _in_id_order(_read_cursor(kind, _last(query, "after_cursor", "")))
    rows = sorted((row for row in rows if _in_id_order(row["id"]) > after), key=lambda row: _in_id_order(row["id"]))
    page: Json = {kind: [render(row) for row in rows[:limit]]}
    if len(rows) > limit:
        page["next_cursor"] = base64.urlsafe_b64encode(f"{kind}:{rows[limit - 1]['id']}".encode()).decode()
    return page


def _in_id_order(row_id: str) -> tuple[int, str]:
    return len(row_id), row_id  # ids are decimal strings


def _read_cursor(kind: str, cursor: str) -> str:
    """The id of the last row served, or nothing on the first page."""
    try:
        issuer, _, row_id = base64.urlsafe_b64decode(cursor).decode().partition(":")
    except ValueError as error:
        raise QueryError("invalid after_cursor") from error
    if cursor and issuer != kind:
        raise QueryError("invalid after_cursor")
    return row_id


def _limit(query: Query) -> int:
    try:
        limit = int(_last(query, "limit", str(DEFAULT_LIMIT)))
    except ValueError as error:
        raise QueryError("limit must be a whole number") from error
    if limit < 1:
        raise QueryError("limit must be at least 1")
    return min(limit, MAX_LIMIT)


def _flag(query: Query, name: str) -> bool:
    value = _last(query, name, "false").lower()
    if value not in ("true", "false"):
        raise QueryError(f"{name} must be true or false")
    return value == "true"


def _last(query: Query, name: str, default: str) -> str:
    return query[name][-1] if name in query else default
