"""Walks Gamma as the engine does, judges the rows, and chooses the markets whose books to watch."""

import itertools
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

import attrs
import msgspec
import trio

from pm_engine.adapters.polymarket.gamma import TEST_PREFIX, VERSIONS, WHOLE_VENUE, Gamma, tag_query
from pm_engine.adapters.polymarket.rows import read_event
from pm_engine.engine.records.markets import Event, Market, full_condition_id
from pm_engine.engine.records.universe import UniverseFilter
from pm_engine.formatting.display import counted
from pm_engine.lifecycle.market_feed import TOKENS_A_SOCKET
from pm_engine.probe.context import CHECK_DEADLINE_SECONDS, Probe
from pm_engine.probe.findings import ProbeFinding, confirmed, contradicted, not_seen
from pm_engine.probe.recording import RequestLimitError, RoundTrip, decode

MOST_PAGES = 4  # of 100 events; the whole venue has hundreds
SLOW_WALK_SECONDS = CHECK_DEADLINE_SECONDS - 1  # after which the pages that have come must do
TOLERABLE_UNREADABLE = 0.05  # of the rows
LONGEST_LEAD = timedelta(hours=26)  # from midnight at UTC+14 to noon UTC of that day


class EventPage(msgspec.Struct):
    events: list[msgspec.Raw]
    next_cursor: str | None = None


class _RawMarket(msgspec.Struct, rename="camel"):
    """A market's id as Gamma spells it."""

    condition_id: str | None = None


class _RawEvent(msgspec.Struct):
    markets: list[_RawMarket]


@attrs.define
class CatalogSample:
    """The open events that were read, which in a large universe are only the first."""

    tags: Sequence[str]
    events: dict[str, Event] = attrs.Factory(dict)
    raw_markets: dict[str, _RawMarket] = attrs.Factory(dict)  # by market id
    unreadable: list[str] = attrs.Factory(list)
    pages: int = 0
    whole: bool = False

    @property
    def markets(self) -> list[Market]:
        return [market for event in self.events.values() for market in event.markets]

    @property
    def tradable(self) -> list[Market]:
        return [market for market in self.markets if market.tradable]

    @property
    def tag_filter(self) -> dict[str, str]:
        """The query parameter for the first tag."""
        return tag_query(min(self.tags)) if self.tags else {}

    def add_page(self, round_trip: RoundTrip) -> None:
        if not (page := decode(round_trip.body, EventPage)):
            return
        self.pages += 1
        for row in page.events:
            try:
                event, unreadable = read_event(row)
            except (ValueError, RecursionError) as error:
                self.unreadable.append(f"an event: {str(error)[:200]}")
                continue
            self.events[event.id] = event
            self.unreadable += unreadable
            if raw := decode(row, _RawEvent):
                self.raw_markets |= {full_condition_id(market.condition_id or ""): market for market in raw.markets}

    def to_watch(self) -> list[Market]:
        """As many markets as the engine puts on one socket: the busiest, from both versions alike."""

        def quietness(market: Market) -> tuple[float, float]:
            return -market.volume_24h, abs((market.no_price or 0) - 0.5)

        real = [event for event in self.events.values() if not event.slug.startswith(TEST_PREFIX)]
        markets = [market for event in real for market in event.markets if market.tradable] or self.tradable
        busiest = sorted(markets, key=quietness)
        by_version = [[market for market in busiest if market.version == version] for version in VERSIONS]
        in_turns = [market for pair in itertools.zip_longest(*by_version) for market in pair if market]
        return in_turns[: TOKENS_A_SOCKET // 2]


async def read_catalog(probe: Probe) -> CatalogSample:
    """If the universe has no open market, that is a problem, and the other checks use markets from outside it."""
    universe = probe.file.settings.universe.filter
    catalog = await _walk(probe, universe, MOST_PAGES + len(universe.series))
    named = filter(attrs.evolve(universe, tags=()).passes_names, catalog.events.values())
    selected = [event for event in named if universe.passes_figures(event, probe.network.now())]
    if catalog.whole and not any(market.tradable for event in selected for market in event.markets):
        probe.note_problem(
            "universe",
            "No open market matches [universe], so the engine would trade nothing. Check its filters. "
            "The probe used whatever other markets it found.",
        )
        if (universe.tags or universe.series) and not catalog.tradable and not catalog.unreadable:
            catalog = await _walk(probe, WHOLE_VENUE, 1)
    if catalog.pages:
        probe.note(_judge_rows(catalog), _judge_weather_days(catalog))
    return catalog


async def _walk(probe: Probe, universe: UniverseFilter, most_pages: int) -> CatalogSample:
    catalog = CatalogSample(universe.tags)
    http = probe.recorder()
    http.most_requests = most_pages
    with probe.checking("gamma-paging", "gamma_url", http):
        try:
            with trio.move_on_after(SLOW_WALK_SECONDS) as walk:
                await Gamma(http, probe.file.url("gamma_url"), universe, probe.network.now).open_events()
                catalog.whole = True
            if walk.cancelled_caught and not http.round_trips[0].status:
                await trio.sleep_forever()  # not even one page came, so let the check's deadline report that
        except RequestLimitError:
            pass
    for round_trip in http.round_trips:
        catalog.add_page(round_trip)
    return catalog


def _judge_rows(catalog: CatalogSample) -> ProbeFinding:
    markets = catalog.markets
    unreadable = catalog.unreadable
    if unreadable:
        total = len(markets) + len(unreadable)
        observed = f"{len(unreadable):,} of {counted(total, 'row')} cannot be read. The first is {unreadable[0]}."
        return contradicted("gamma-rows", observed, matters=len(unreadable) > TOLERABLE_UNREADABLE * total)
    if not markets:
        return not_seen("gamma-rows", "Gamma listed no market.")
    versions = Counter(market.version for market in markets)
    events = counted(len(catalog.events), "event")
    extent = events if catalog.whole else f"the first {events}"
    return confirmed("gamma-rows", f"Read {extent}, with {versions['v1']:,} v1 and {versions['v2']:,} v2 markets.")


def _judge_weather_days(catalog: CatalogSample) -> ProbeFinding:
    events = [event for event in catalog.events.values() if "temperature-in" in event.slug]
    markets = [market for event in events for market in event.markets if market.bucket and market.tradable]
    if not markets:
        return not_seen("weather-day", "No weather market was listed.")
    total = counted(len(markets), "weather market")
    if misdated := [market for market in markets if not _starts_on_its_day(market)]:
        first = misdated[0]
        observed = (
            f"{len(misdated):,} of {total} do not start on their day. "
            f"{first.slug} starts at {first.starts_at or 'no stated time'}, with endDate {first.ends_at}."
        )
        return contradicted("weather-day", observed, matters=len(misdated) > TOLERABLE_UNREADABLE * len(markets))
    if other := [market for market in markets if f"{market.ends_at:%H:%M}" != "12:00"]:
        observed = f"{len(other):,} of {total} end at another time, such as {other[0].ends_at}."
        consequence = "None, unless a strategy of yours reads `ends_at`."
        return contradicted("weather-day", observed, matters=False, consequence=consequence)
    return confirmed("weather-day", f"This holds for {total}.")


def _starts_on_its_day(market: Market) -> bool:
    """Whether the start is midnight, in some time zone, of the day of `endDate`."""
    if not (market.starts_at and market.ends_at):
        return False
    noon = market.ends_at.replace(hour=12, minute=0, second=0, microsecond=0)
    return timedelta(0) < noon - market.starts_at <= LONGEST_LEAD
