"""Finds the events that were open in a period, and takes from their rows what was not known at the time."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import zstandard

from pm_engine.adapters.polymarket.data_api import DataApi
from pm_engine.adapters.polymarket.gamma import (
    IDS_A_LOOKUP,
    TEST_PREFIX,
    Gamma,
    RowTest,
    tag_query,
    without_test_copies,
)
from pm_engine.adapters.polymarket.gamma_bounds import gamma_date, is_windows
from pm_engine.adapters.polymarket.past.results import read_results
from pm_engine.adapters.polymarket.row_details import RowDetails, time_or_none
from pm_engine.adapters.polymarket.rows import read_event, row_id
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.markets import Event, Market, full_condition_id
from pm_engine.engine.records.universe import UniverseFilter

REQUESTS_A_WINDOW = 200  # of the 500 that Gamma allows an address, on which an engine may be trading too
# Gamma cannot filter on the time of closing, so closed events are asked for by their stated end. One that was still
# open this long after its end is overdue, and takes a search of its own.
OVERDUE_SECONDS = 14 * 86_400
WINDOW_OVERDUE_SECONDS = 3600
LAST_CLOSED_FIRST = {"closed": "true", "order": "closedTime", "ascending": "false"}
NEVER = 2**40  # when a market that is still open closes
OPEN_THEN_CLOSED = ("false", "true")  # in this order, so that an event that closes meanwhile is not missed

_RESULT_KEYS = ("closed", "closedTime", "umaEndDate", "umaResolutionStatus", "resolutionStatus", "outcomePrices")


class PastMarket(msgspec.Struct, frozen=True):
    id: str
    token_id: str  # the first; the other's prices are its mirror
    opened_at: int
    closed_at: int
    traded: bool  # False for a placeholder that has not opened yet
    resolved: bool

    @property
    def has_timed_result(self) -> bool:
        return self.resolved and self.closed_at != NEVER


class PastEvent(msgspec.Struct, frozen=True):
    id: str
    slug: str
    tags: tuple[str, ...]
    markets: tuple[PastMarket, ...]

    @property
    def resolved(self) -> bool:
        return all(market.resolved for market in self.markets if market.traded)

    def markets_during(self, start: int, end: int) -> list[PastMarket]:
        return [each for each in self.markets if each.traded and each.opened_at < end and each.closed_at > start]


class Listings:
    """The rows that have been read. They are kept compressed, as a long period has gigabytes of them."""

    def __init__(self, gamma: Gamma, api: DataApi, progress: Callable[[int], None] = lambda rows: None) -> None:
        self.events: dict[str, PastEvent] = {}
        self.rows: dict[str, bytes] = {}
        self.unreadable: dict[str, None] = {}
        self.overdue_error: VenueError | None = None  # why the search for overdue events failed, if it did
        self._gamma = gamma
        self._api = api
        self._progress = progress
        self._rows_read = itertools.count(1)

    async def during(self, universe: UniverseFilter, start: int, end: int) -> set[str]:
        """The events of the period that pass the filters on names. Those on figures would judge them with hindsight."""
        windows = is_windows(universe)
        earliest_end = gamma_date(start - (WINDOW_OVERDUE_SECONDS if windows else OVERDUE_SECONDS))
        begun: dict[str, Any] = {**await self._gamma.series_query(), "start_date_max": gamma_date(end)}
        queries = [{**tag_query(tag), **begun} for tag in sorted(universe.tags)] or [begun]
        untagged = UniverseFilter(slug_parts=universe.slug_parts, series=universe.series)  # Gamma applies the tags

        def wanted(event: Event, past: PastEvent) -> bool:
            return untagged.passes_names(event) and bool(past.markets_during(start, end))

        def closed_before(row: msgspec.Raw) -> bool:
            closed = time_or_none(RowDetails(row).get("closedTime"))
            return closed is not None and closed.timestamp() < start

        found = set()
        for closed, query in itertools.product(OPEN_THEN_CLOSED, queries):
            # Gamma lists some windows as open long after their end.
            recent = {"end_date_min": earliest_end} if closed == "true" or windows else {}
            found |= await self._read({**query, **recent, "closed": closed}, wanted)
        for query in [] if windows else queries:  # nothing trades in an overdue window
            try:
                overdue = {**query, **LAST_CLOSED_FIRST, "end_date_max": earliest_end}
                found |= await self._read(overdue, wanted, until=closed_before)
            except VenueError as error:  # users report that Gamma fails to sort some large tags
                self.overdue_error = error
        if any(self.events[event_id].slug.startswith(TEST_PREFIX) for event_id in found):
            events = [read_event(zstandard.decompress(self.rows[event_id]))[0] for event_id in found]
            return {event.id for event in without_test_copies(events)}
        return found

    async def with_slug(self, slug: str) -> set[str]:
        """The event that has this slug, or one of whose markets has."""
        found = set()
        for closed in OPEN_THEN_CLOSED:
            found |= await self._read({"slug": slug, "closed": closed}, lambda event, _: event.slug == slug)
        return found or await self.with_ids(sorted(await self._gamma.event_ids_of(slug)))

    async def with_ids(self, event_ids: Sequence[str]) -> set[str]:
        found: set[str] = set()
        wanted = set(event_ids)
        for closed in OPEN_THEN_CLOSED:
            missing = [event_id for event_id in event_ids if event_id not in found]
            for first in range(0, len(missing), IDS_A_LOOKUP):
                query = {"id": missing[first : first + IDS_A_LOOKUP], "closed": closed}
                found |= await self._read(query, lambda event, _: event.id in wanted)
        return found

    async def _read(
        self, query: dict[str, Any], wanted: Callable[[Event, PastEvent], bool], until: RowTest | None = None
    ) -> set[str]:
        found = set()
        unclear: dict[str, list[str]] = {}  # by event, its closed markets that lack a result or its time

        def add(raw: msgspec.Raw) -> str:
            self._progress(next(self._rows_read))
            try:
                event, problems = read_event(raw)
            except (ValueError, RecursionError) as error:
                self.unreadable[f"event {row_id(raw)}: {str(error)[:200]}"] = None
                return row_id(raw) or str(hash(bytes(raw)))
            past = _past_event(event)
            if not wanted(event, past):
                return event.id
            if problems:  # the whole event is left out, as the ranks of its other markets would be wrong
                self.unreadable[problems[0]] = None
            else:
                found.add(event.id)
                self._keep(past, bytes(raw))
                pairs = zip(event.markets, past.markets, strict=True)
                unclear[event.id] = [market.id for market, each in pairs if market.closed and not each.has_timed_result]
            return event.id

        await self._gamma.walk(query, add, until)
        results = await read_results(self._api, [market_id for own in unclear.values() for market_id in own])
        for event_id, market_ids in unclear.items():
            if not results.keys().isdisjoint(market_ids):
                row = _unpacked(self.rows[event_id])
                row["markets"] = [each | results.get(_id_of(each), {}) for each in row["markets"]]
                encoded = msgspec.json.encode(row)
                self._keep(_past_event(read_event(encoded)[0]), encoded)
        return found

    def _keep(self, event: PastEvent, row: bytes) -> None:
        self.events[event.id] = event
        self.rows[event.id] = zstandard.compress(row)


def row_for_history(event: PastEvent, stored_row: bytes, end: int, results_until: float = math.inf) -> bytes:
    """The event's row, less the markets that came after `end`, and results past `results_until`."""
    markets = {market.id: market for market in event.markets}
    row = _unpacked(stored_row)
    kept = []
    for market_row in row["markets"]:
        market = markets.get(_id_of(market_row))
        if market and market.opened_at >= end:
            continue
        if market and market.closed_at > results_until:
            market_row = {key: value for key, value in market_row.items() if key not in _RESULT_KEYS}
        kept.append(market_row)
    return msgspec.json.encode({**row, "markets": kept})


def _unpacked(stored_row: bytes) -> dict[str, Any]:
    return msgspec.json.decode(zstandard.decompress(stored_row), type=dict[str, Any])


def _id_of(market_row: dict[str, Any]) -> str:
    return full_condition_id(market_row.get("conditionId") or "")


def _past_event(event: Event) -> PastEvent:
    return PastEvent(event.id, event.slug, event.tags, tuple(map(_past_market, event.markets)))


def _past_market(market: Market) -> PastMarket:
    row = RowDetails(market.raw_json.encode())
    opened = time_or_none(row.get("createdAt")) or time_or_none(row.get("startDate"))
    closed = time_or_none(row.get("closedTime")) or time_or_none(row.get("umaEndDate"))
    return PastMarket(
        id=market.id,
        token_id=market.token_ids[0],
        opened_at=int(opened.timestamp()) if opened else 0,
        closed_at=math.ceil(closed.timestamp()) if closed and market.closed else NEVER,
        traded=market.active or market.closed,
        resolved=bool(market.payouts),
    )
