"""Gamma's listings of events, markets and series."""

import gzip
import json
from collections.abc import Callable
from operator import itemgetter

from pm_engine.adapters.sim.gamma_query import QueryError, Selection, flag, in_order, limit, page, whole_number
from pm_engine.adapters.sim.rest import Query, RefusalError, Reply, Request, Routes, decode
from pm_engine.adapters.sim.wire import ONE, Json, encode, padded, to_text

MAX_LIMIT_WITHOUT_GZIP = 50
MAX_SERIES_LIMIT = 50
VERSIONS = ("v1", "v2")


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

    def __init__(self, events: list[Json], current: Callable[[Json], Json], pads_ids: Callable[[], bool]) -> None:
        self._events = {event["id"]: event for event in events}
        self._current = current
        self._pads_ids = pads_ids
        self.routes: Routes = {
            "GET /gamma/events/keyset": lambda request: _keyset_reply(self.events, request),
            "GET /gamma/markets/keyset": lambda request: _keyset_reply(self.markets, request),
            "GET /gamma/series": lambda request: _reply(self.series, request.query),
            "GET /gamma/series/*": self._one_series,
        }

    def add(self, event: Json) -> None:
        self._events[event["id"]] = event

    def remove(self, event: Json) -> None:
        del self._events[event["id"]]

    def events(self, query: Query) -> Json:
        """An event is selected whole, with all its markets. With no `closed`, closed events are listed too."""

        def with_markets(event: Json) -> Json:
            return event | {"markets": [self._current(self._with_listed_id(row)) for row in event["markets"]]}

        versions = _versions(query)
        events = (
            Selection(self._events.values(), query)
            .one_of("id", lambda event: [event["id"]])
            .one_of("slug", lambda event: [event.get("slug")])
            .dated("end_date", lambda event: event.get("endDate"))
            .dated("start_date", lambda event: event.get("startDate"))
            .dated("start_time", lambda event: event.get("startTime"))
            .flagged("closed", lambda event: event.get("closed"))
            .flagged("live", lambda event: event.get("live"))
            .flagged("ended", lambda event: event.get("ended"))
            .one_of("series_id", lambda event: [series["id"] for series in _series_of(event)])
            .one_of("game_id", lambda event: [str(event.get("gameId"))])
            .sized("volume", lambda event: event.get("volume"))
            .sized("liquidity", lambda event: event.get("liquidity"))
            .where(lambda event: any(_version_of(row) in versions for row in event["markets"] or [event]))
        )
        return page("events", _tagged(events.rows, query), query, lambda event: event, with_markets)

    def markets(self, query: Query) -> Json:
        def with_event(pair: tuple[Json, Json]) -> Json:
            market, event = pair
            extras = {"events": [_without(event, "markets", "tags")]}
            if include_tags:
                extras["tags"] = event["tags"]
            return self._current(self._with_listed_id(market) | extras)

        include_tags = flag(query, "include_tag")
        closed = flag(query, "closed")
        versions = _versions(query)
        events = _tagged(list(self._events.values()), query)
        markets = (
            Selection([(market, event) for event in events for market in event["markets"]], query)
            .where(lambda pair: bool(pair[0].get("closed")) == closed)
            .one_of("id", lambda pair: [pair[0]["id"]])
            .one_of("slug", lambda pair: [pair[0].get("slug")])
            .one_of("condition_ids", lambda pair: [self._with_listed_id(pair[0]).get("conditionId")])
            .one_of("clob_token_ids", lambda pair: clob_token_ids(pair[0]))
            .one_of("position_ids", lambda pair: pair[0].get("positionIds") or [])
            .one_of("game_id", lambda pair: [pair[0].get("gameId")])
            .one_of("sports_market_types", lambda pair: [pair[0].get("sportsMarketType")])
            .dated("start_date", lambda pair: pair[0].get("startDate"))
            .dated("end_date", lambda pair: pair[0].get("endDate"))
            .sized("volume_num", lambda pair: pair[0].get("volumeNum"))
            .sized("liquidity_num", lambda pair: pair[0].get("liquidityNum"))
            .where(lambda pair: _version_of(pair[0]) in versions)
        )
        return page("markets", markets.rows, query, itemgetter(0), with_event)

    def series(self, query: Query) -> list[Json]:
        """A bare array, paged by `offset`."""
        selected = (
            Selection(self._all_series().values(), query)
            .one_of("slug", lambda series: [series.get("slug")])
            .one_of("recurrence", lambda series: [series.get("recurrence")])
            .flagged("closed", lambda series: series.get("closed"))
        )
        start = whole_number(query, "offset", 0, least=0)
        rows = [row for _, row in in_order(selected.rows, query, lambda row: row)]
        rows = rows[start : start + min(limit(query), MAX_SERIES_LIMIT)]
        return rows if flag(query, "exclude_events") else [self._with_events(row) for row in rows]

    def _one_series(self, request: Request) -> Json:
        if not (series := self._all_series().get(request.last_segment)):
            raise RefusalError("id not found", 404, type="not found error")
        return self._with_events(series)

    def _all_series(self) -> dict[str, Json]:
        return {series["id"]: series for event in self._events.values() for series in _series_of(event)}

    def _with_events(self, series: Json) -> Json:
        members = [event for event in self._events.values() if series["id"] in map(itemgetter("id"), _series_of(event))]
        return series | {"events": [_without(event, "markets", "series", "tags") for event in members]}

    def _with_listed_id(self, market: Json) -> Json:
        if self._pads_ids() and market.get("conditionId"):
            return market | {"conditionId": padded(market["conditionId"])}
        return market


def _reply(listing: Callable[[Query], object], query: Query) -> Reply:
    try:
        return Reply.json(listing(query))
    except QueryError as error:
        raise RefusalError(str(error), 422, type="validation error") from error


def _keyset_reply(listing: Callable[[Query], Json], request: Request) -> Reply:
    reply = _reply(listing, request.query)
    if limit(request.query) <= MAX_LIMIT_WITHOUT_GZIP:
        return reply
    if "gzip" not in request.headers.get("accept-encoding", ""):
        raise RefusalError("gzip_required", 406)
    compressed = gzip.compress(reply.body, compresslevel=1, mtime=0)
    return Reply(200, compressed, reply.headers).with_headers({"content-encoding": "gzip"})


def _version_of(row: Json) -> str:
    return str(row.get("version") or "v1")


def _versions(query: Query) -> list[str]:
    versions = query.get("version", ["v1"])
    if len(versions) > len(VERSIONS) or not set(versions) <= set(VERSIONS):
        raise QueryError("version must be v1 or v2, given once or twice")
    return versions


def _series_of(event: Json) -> list[Json]:
    """A captured row may have anything in this field."""
    listed = event.get("series")
    if not isinstance(listed, list):
        return []
    return [series for series in listed if isinstance(series, dict) and isinstance(series.get("id"), str)]


def _tagged(events: list[Json], query: Query) -> list[Json]:
    selection = (
        Selection(events, query)
        .one_of("tag_slug", lambda event: [tag.get("slug") for tag in event["tags"]])
        .one_of("tag_id", lambda event: [tag.get("id") for tag in event["tags"]])
    )
    if excluded := query.get("exclude_tag_id"):
        selection.where(lambda event: not any(tag.get("id") in excluded for tag in event["tags"]))
    return selection.rows


def _without(row: Json, *names: str) -> Json:
    return {name: value for name, value in row.items() if name not in names}
