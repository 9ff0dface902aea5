"""Reads Gamma's listings page by page. If any page fails, so does the whole reading."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

import attrs
import msgspec
import trio

from pm_engine.adapters.polymarket.gamma_bounds import gamma_bounds, is_windows, may_be_hidden
from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.rows import GammaId, Serial, read_event, row_id
from pm_engine.engine.errors import VenueError
from pm_engine.engine.ports import CatalogReading
from pm_engine.engine.records.markets import Event, full_condition_id
from pm_engine.engine.records.universe import UniverseFilter
from pm_engine.engine.util.portions import portions

T = TypeVar("T")
RowTest: TypeAlias = Callable[[msgspec.Raw], bool]
ROWS_A_PAGE = 100  # the most that Gamma serves
VERSIONS = ("v1", "v2")  # of the protocol; unless it is asked for both, Gamma lists v1 alone
TEST_PREFIX = "polyv2"  # of the slugs of the events with which Polymarket tried protocol v2 out
IDS_A_LOOKUP = 50
BYTES_A_TURN = 2**18
MOST_PAGES = 2000  # in one walk
UNBOUNDED_PASS_SECONDS = 900
WHOLE_VENUE = UniverseFilter()


class _EventPage(msgspec.Struct):
    events: Annotated[list[msgspec.Raw], msgspec.Meta(max_length=10 * ROWS_A_PAGE)]
    next_cursor: Annotated[str, msgspec.Meta(max_length=2000)] | None = None


class _Named(msgspec.Struct):
    id: GammaId | Serial | None = None
    slug: str | None = None


class _ParentEvent(_Named):
    series: list[_Named] | None = None


class _ListedMarket(msgspec.Struct, rename="camel"):
    condition_id: str = ""
    question: Any = None
    tags: list[_Named] | None = None
    events: list[_ParentEvent] | None = None

    def rules_out(self, universe: UniverseFilter) -> bool:
        """Whether the row names tags or series, and none of them is the universe's."""
        series = self.events[0].series if self.events else None
        return any(
            wanted and given and {str(name) for each in given for name in (each.slug, each.id)}.isdisjoint(wanted)
            for wanted, given in ((universe.tags, self.tags), (universe.series, series))
        )


class _ListedMarketPage(msgspec.Struct):
    markets: list[_ListedMarket]


class Gamma:
    """It applies the universe's filters on names. Those on figures only narrow its queries: the core applies them."""

    def __init__(
        self, http: Http, url: str, universe: UniverseFilter = WHOLE_VENUE, now: Callable[[], float] = time.time
    ) -> None:
        self._http = http
        self._url = url
        self._universe = universe
        self._now = now
        self._series_ids = {name: name for name in universe.series if name.isdecimal()}
        self._unbounded_at = -math.inf  # when the last whole pass without bounds began
        self._hidden: list[str] = []  # the events of that pass which bounds could wrongly leave out

    async def open_events(self) -> CatalogReading:
        """A pass sends bounds, and asks by id for the events that they could hide. A rare one without finds those."""
        universe = self._universe
        reading = _Reading(now := self._now())
        bounds = gamma_bounds(universe, now)
        due = not 0 <= now - self._unbounded_at < UNBOUNDED_PASS_SECONDS
        unbounded = due and bool(bounds) and not is_windows(universe)
        query = {**await self.series_query(), **({} if unbounded else bounds), "closed": "false"}
        for tag in [tag_query(tag) for tag in sorted(universe.tags)] or [{}]:
            await self.walk({**tag, **query}, reading.add)
        if not unbounded:
            await self._look_up(self._hidden, reading)
        live = reading.live_events()
        untagged = attrs.evolve(universe, tags=())  # Gamma has applied the tags
        kept = without_test_copies([event for event in live if untagged.passes_names(event)])
        if unbounded:
            self._unbounded_at = now
            self._hidden = [event.id for event in kept if may_be_hidden(universe, event, now, UNBOUNDED_PASS_SECONDS)]
        return reading.found(kept, filtered_out=len(live) - len(kept))

    async def events_by_id(self, event_ids: Sequence[str]) -> CatalogReading:
        reading = _Reading(self._now())
        for closed in ("false", "true"):
            await self._look_up(event_ids, reading, closed)
        return reading.found([event for event in reading.events() if event.id in event_ids])

    async def events_with(self, market_ids: Sequence[str]) -> CatalogReading:
        reading = _Reading(self._now())
        rows = await self._open_markets(market_ids)
        await self._look_up(sorted({str(row.events[0].id) for row in rows if row.events}), reading)
        wanted = set(market_ids)
        return reading.found([event for event in reading.live_events() if any(m.id in wanted for m in event.markets)])

    async def events_named(self, key: str) -> CatalogReading:
        reading = _Reading(self._now())
        if not key.isdecimal():
            await self.walk({"slug": key, "closed": "false"}, reading.add)
        rows = []
        for field in ("clob_token_ids", "position_ids") if key.isdecimal() else ("slug",):  # protocol v1's, and v2's
            rows += (await self._page("markets", _ListedMarketPage, {field: key})).markets
        await self._look_up(sorted({str(row.events[0].id) for row in rows if row.events}), reading)
        return reading.found(reading.live_events())

    async def events_of_markets(self, market_ids: Sequence[str]) -> tuple[CatalogReading, set[str]]:
        """The wanted events of some new markets, and the ids of the markets that need no further look-up.

        Most of the venue's markets are not wanted, and their own rows say so before their events are fetched.
        """
        event_ids = set()
        looked_up = set()
        reading = _Reading(self._now())
        for row in await self._open_markets(market_ids):
            if row.rules_out(self._universe):
                looked_up.add(full_condition_id(row.condition_id))
            elif row.events:
                event_ids.add(str(row.events[0].id))
        await self._look_up(sorted(event_ids), reading)
        looked_up.update(market.id for event in reading.events() for market in event.markets if market.tradable)
        wanted = filter(self._universe.passes_names, reading.live_events())
        # Only a full pass can tell whether an event is a test copy.
        return reading.found([event for event in wanted if not event.slug.startswith(TEST_PREFIX)]), looked_up

    async def questions(self, market_ids: Sequence[str]) -> dict[str, str]:
        rows = [row for row in await self._open_markets(market_ids) if isinstance(row.question, str)]
        return {full_condition_id(row.condition_id): row.question for row in rows}

    async def event_ids_of(self, market_slug: str) -> set[str]:
        """The event of the market with this slug, open or closed."""
        event_ids = set()
        for closed in ("false", "true"):
            page = await self._page("markets", _ListedMarketPage, {"slug": market_slug, "closed": closed})
            event_ids |= {str(row.events[0].id) for row in page.markets if row.events}
        return event_ids

    async def series_query(self) -> dict[str, list[str]]:
        """Gamma filters on a series' id, so each slug is looked up, once."""
        for slug in self._universe.series:
            if slug not in self._series_ids:
                params = {"slug": slug, "exclude_events": "true", "limit": 1}
                rows = await self._http.json("GET", f"{self._url}/series", list[_Named], params=params)
                if not rows or rows[0].slug != slug or rows[0].id is None:
                    raise VenueError(f"Gamma has no series {slug[:100]!a}. Correct universe.series, and start again")
                self._series_ids[slug] = str(rows[0].id)
        return {"series_id": sorted(set(self._series_ids.values()))} if self._series_ids else {}

    async def _look_up(self, event_ids: Sequence[str], reading: "_Reading", closed: str = "false") -> None:
        """Add those of these events that the reading lacks."""
        missing = [event_id for event_id in event_ids if event_id not in reading.rows]
        for start in range(0, len(missing), IDS_A_LOOKUP):
            await self.walk({"id": missing[start : start + IDS_A_LOOKUP], "closed": closed}, reading.add)

    async def _open_markets(self, market_ids: Sequence[str]) -> list[_ListedMarket]:
        rows = []
        for start in range(0, len(market_ids), IDS_A_LOOKUP):
            ids = [form for market_id in market_ids[start : start + IDS_A_LOOKUP] for form in _forms_of(market_id)]
            rows += (
                await self._page("markets", _ListedMarketPage, {"condition_ids": ids, "include_tag": "true"})
            ).markets
        return rows

    async def _page(self, listing: str, shape: type[T], query: dict[str, Any]) -> T:
        params = {**query, "version": VERSIONS, "limit": ROWS_A_PAGE}
        return await self._http.json("GET", f"{self._url}/{listing}/keyset", shape, params=params)

    async def walk(
        self, query: dict[str, Any], add: Callable[[msgspec.Raw], str], until: RowTest | None = None
    ) -> None:
        """Gives each event row of a listing to `add`, which returns its id.

        It ends early after a page whose last row passes `until`.
        """
        query = dict(query)
        cursors = set()
        pages = set()
        for _ in range(MOST_PAGES):
            page = await self._page("events", _EventPage, query)
            ids: list[str] = []
            for rows in portions(page.events, len, BYTES_A_TURN):
                ids += map(add, rows)
                await trio.lowlevel.checkpoint()
            if page.next_cursor is not None and (not page.next_cursor or page.next_cursor in cursors):
                raise VenueError("Gamma gave an empty or repeated cursor")
            if tuple(ids) in pages and (ids or page.next_cursor):
                raise VenueError("Gamma served the same page twice")
            if page.next_cursor is None or (until and page.events and until(page.events[-1])):
                return
            cursors.add(page.next_cursor)
            pages.add(tuple(ids))
            query["after_cursor"] = page.next_cursor
        raise VenueError(f"Gamma's listing has no end after {MOST_PAGES:,} pages")


def tag_query(tag: str) -> dict[str, str]:
    return {"tag_id" if tag.isdigit() else "tag_slug": tag}


def without_test_copies(events: list[Event]) -> list[Event]:
    """The events, less the copies with which Polymarket tried v2 out. A strategy would trade each copy.

    In case real events keep the prefix, one is dropped only if its original is listed, or a v2 event without it.
    """
    plain = [event for event in events if not event.slug.startswith(TEST_PREFIX)]
    if len(plain) == len(events) or any(market.version == "v2" for event in plain for market in event.markets):
        return plain
    originals = [set(event.slug.split("-")) for event in plain]

    def is_copy(event: Event) -> bool:
        words = set(event.slug.removeprefix(TEST_PREFIX).split("-"))
        return event.slug.startswith(TEST_PREFIX) and any(original <= words for original in originals)

    return [event for event in events if not is_copy(event)]


def _forms_of(market_id: str) -> list[str]:
    """The ids under which Gamma may know a market: it has listed v2 markets both with and without the padding."""
    return [market_id, market_id[:-2]] if full_condition_id(market_id[:-2]) == market_id else [market_id]


class _Reading:
    """The event rows of one reading, by id. A row that comes again replaces the earlier one, before any filter."""

    def __init__(self, now: float) -> None:
        self._now = now
        self.rows: dict[str, tuple[Event | None, list[str]]] = {}

    def add(self, raw: msgspec.Raw) -> str:
        try:
            event, unreadable = read_event(raw, self._now)
        except (ValueError, RecursionError) as error:
            event_id = row_id(raw) or f"without an id ({hash(bytes(raw)):x})"
            self.rows[event_id] = None, [f"event {event_id}: {error}"]
            return event_id
        self.rows[event.id] = event, unreadable
        return event.id

    def events(self) -> list[Event]:
        return [event for event, _ in self.rows.values() if event]

    def live_events(self) -> list[Event]:
        """Gamma ignores `active` and `archived` in a query, so they are screened here."""
        return [event for event in self.events() if any(m.active and not m.closed for m in event.markets)]

    def found(self, events: list[Event], filtered_out: int = 0) -> CatalogReading:
        return CatalogReading(
            events,
            filtered_out,
            unreadable=[problem for _, problems in self.rows.values() for problem in problems],
            unreadable_events={event_id for event_id, (event, _) in self.rows.items() if not event},
        )
