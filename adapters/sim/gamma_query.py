"""Reads a Gamma query: which rows its filters pass, in what order, and where its page starts."""

import base64
import math
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Generic, Self, TypeVar

from pm_engine.adapters.sim.rest import Query, decode
from pm_engine.adapters.sim.wire import Json, encode

T = TypeVar("T")
SortKey = list[Any]

DEFAULT_LIMIT = 20
MAX_LIMIT = 100
DATE_FIELDS = ("startDate", "endDate", "startTime", "eventStartTime", "gameStartTime", "createdAt", "closedTime")
SORT_FIELDS = (*DATE_FIELDS, "id", "slug", "volume", "volumeNum", "volume24hr", "liquidity", "liquidityNum")


class QueryError(ValueError):
    """A query that Gamma refuses."""


class Selection(Generic[T]):
    """Narrows rows one filter at a time. A filter that the query does not give costs nothing."""

    def __init__(self, rows: Iterable[T], query: Query) -> None:
        self.rows = list(rows)
        self._query = query

    def where(self, passes: Callable[[T], bool]) -> Self:
        self.rows = list(filter(passes, self.rows))
        return self

    def one_of(self, name: str, values: Callable[[T], Iterable[object]]) -> Self:
        """Keep the rows that have any of the values given for a repeatable parameter."""
        wanted = set(self._query.get(name, ()))
        return self.where(lambda row: not wanted.isdisjoint(values(row))) if wanted else self

    def flagged(self, name: str, value: Callable[[T], object]) -> Self:
        wanted = flag(self._query, name)
        return self.where(lambda row: bool(value(row)) == wanted) if name in self._query else self

    def dated(self, name: str, value: Callable[[T], str | None]) -> Self:
        return self._between(name, value, _seconds, "ISO dates")

    def sized(self, name: str, value: Callable[[T], object]) -> Self:
        return self._between(name, value, float, "numbers")

    def _between(self, name: str, value: Callable[[T], Any], read: Callable[[Any], float], kind: str) -> Self:
        """Keep the rows from `<name>_min` to `<name>_max`, inclusive. A missing value passes no bound."""
        least = last(self._query, f"{name}_min")
        most = last(self._query, f"{name}_max")
        if not least and not most:
            return self
        try:
            low = read(least) if least else -math.inf
            high = read(most) if most else math.inf
            return self.where(lambda row: (found := value(row)) not in (None, "") and low <= read(found) <= high)
        except ValueError as error:
            raise QueryError(f"{name}_min and {name}_max must be {kind}") from error


def in_order(rows: Iterable[T], query: Query, row_of: Callable[[T], Json]) -> list[tuple[SortKey, T]]:
    """Rows by the fields of `order` and then by id, each with its sort key. A missing value sorts as the greatest."""
    fields = _sort_fields(query)
    keyed = [([part for field in fields for part in _sortable(row_of(row), field)], row) for row in rows]
    return sorted(keyed, key=lambda pair: pair[0], reverse=_descends(query))


def page(kind: str, rows: list[T], query: Query, row_of: Callable[[T], Json], render: Callable[[T], Json]) -> Json:
    """One page of a keyset listing. Its cursor holds the last row's sort key, and suits only the same order."""
    if "offset" in query:
        raise QueryError("offset is not allowed on keyset endpoints; use after_cursor")
    size = limit(query)
    descends = _descends(query)
    issuer = f"{kind} {_sort_fields(query)} {descends}"
    keyed = in_order(rows, query, row_of)
    if cursor := last(query, "after_cursor"):
        try:
            after = _read_cursor(issuer, cursor)
            keyed = [(key, row) for key, row in keyed if (key < after if descends else key > after)]
        except (ValueError, TypeError) as error:
            raise QueryError("invalid after_cursor") from error
    reply: Json = {kind: [render(row) for _, row in keyed[:size]]}
    if len(keyed) >= size:  # so a full last page is followed by an empty one
        reply["next_cursor"] = base64.urlsafe_b64encode(encode([issuer, keyed[size - 1][0]]).encode()).decode()
    return reply


def limit(query: Query) -> int:
    return min(whole_number(query, "limit", DEFAULT_LIMIT, least=1), MAX_LIMIT)


def whole_number(query: Query, name: str, default: int, least: int) -> int:
    try:
        number = int(last(query, name, str(default)))
    except ValueError as error:
        raise QueryError(f"{name} must be a whole number") from error
    if number < least:
        raise QueryError(f"{name} must be at least {least}")
    return number


def flag(query: Query, name: str, default: str = "false") -> bool:
    value = last(query, name, default).lower()
    if value not in ("true", "false"):
        raise QueryError(f"{name} must be true or false")
    return value == "true"


def last(query: Query, name: str, default: str = "") -> str:
    return query[name][-1] if name in query else default


def _descends(query: Query) -> bool:
    return not flag(query, "ascending", "true") and "order" in query


def _sort_fields(query: Query) -> list[str]:
    """The spec asks for JSON field names, yet its example is in snake case, so both spellings are taken."""
    names = filter(None, last(query, "order").split(","))
    fields = [re.sub("_(.)", lambda match: match[1].upper(), name) for name in names]
    if not set(fields) <= set(SORT_FIELDS):
        raise QueryError("order fields are not valid")
    return [*fields, "id"]


def _sortable(row: Json, field: str) -> tuple[object, object]:
    value = row.get(field)
    if field == "id":
        return len(row["id"]), value  # ids are decimal strings
    if value in (None, ""):
        return True, 0
    return False, _seconds(value) if field in DATE_FIELDS else value


def _read_cursor(issuer: str, cursor: str) -> SortKey:
    content = decode(base64.urlsafe_b64decode(cursor), tuple[str, SortKey])
    if not content or content[0] != issuer:
        raise ValueError("the cursor is from another listing")
    return content[1]


@lru_cache(maxsize=4096)
def _seconds(date: str) -> float:
    moment = datetime.fromisoformat(date)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
