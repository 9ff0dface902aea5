"""Asks Gamma small questions whose answers show how it pages and filters."""

from typing import Any

import msgspec

from pm_engine.adapters.polymarket.gamma import VERSIONS, Gamma
from pm_engine.adapters.polymarket.rows import read_event
from pm_engine.engine.records.markets import Event, Market
from pm_engine.formatting.display import counted
from pm_engine.probe.catalog import CatalogSample, EventPage
from pm_engine.probe.context import Probe
from pm_engine.probe.findings import ProbeFinding, confirmed, contradicted, not_seen
from pm_engine.probe.recording import RecordingHttp

SAMPLE_EVENTS = 3


class _RawMarketPage(msgspec.Struct):
    markets: list[msgspec.Raw]


class GammaChecks:
    def __init__(self, probe: Probe, catalog: CatalogSample) -> None:
        self.resolved: list[Market] = []  # a few that `check_closed` came across
        self._probe = probe
        self._catalog = catalog
        self._url = probe.file.url("gamma_url")
        self._open = {**catalog.tag_filter, "closed": "false"}

    async def check_paging(self) -> None:
        http = self._probe.recorder()
        with self._probe.checking("gamma-paging", "gamma_url", http):
            self._probe.note(await self._judge_paging(http))

    async def check_versions(self) -> None:
        http = self._probe.recorder()
        with self._probe.checking("gamma-versions", "gamma_url", http):
            self._probe.note(await self._judge_versions(http))

    async def check_closed(self) -> None:
        http = self._probe.recorder()
        with self._probe.checking("gamma-closed", "gamma_url", http):
            self._probe.note(await self._judge_closed(http))

    async def _judge_paging(self, http: RecordingHttp) -> ProbeFinding:
        name = "gamma-paging"
        listed = self._catalog.events
        if listed and not self._catalog.markets and not self._catalog.unreadable:
            return contradicted(name, f"None of {counted(len(listed), 'event')} has a market inside.")
        query = {**self._open, "version": VERSIONS, "limit": 1}
        first = await self._page(http, query)
        if len(first.events) > 1:
            return contradicted(name, f"A page with limit=1 held {len(first.events)} events.")
        if not first.next_cursor:
            same_tag = sum(self._has_first_tag(event) for event in listed.values())
            if same_tag > 1:
                return contradicted(name, f"A page of 1 of {same_tag:,} events came with no next_cursor.")
            return not_seen(name, "The listing is too short for a second page.")
        second = await self._page(http, {**query, "after_cursor": first.next_cursor})
        first_ids, second_ids = ({event.id for event in _readable(page)} for page in (first, second))
        if not (first_ids and second_ids):
            return not_seen(name, "The listing has no second page that the engine can read.")
        if first_ids == second_ids:
            return contradicted(name, "The cursor led to the same page again.")
        return confirmed(name, "A cursor led to the next page.")

    async def _judge_versions(self, http: RecordingHttp) -> ProbeFinding:
        """Whatever Gamma lists for one version, or for none, the engine's own look-up must find too."""
        name = "gamma-versions"
        query = {**self._open, "limit": SAMPLE_EVENTS}
        samples = {version: _readable(await self._page(http, {**query, "version": version})) for version in VERSIONS}
        unasked = _readable(await self._page(http, query))
        wanted = {event.id: event for events in (*samples.values(), unasked) for event in events}
        found = await Gamma(http, self._url).events_by_id(sorted(wanted))
        for event_id in wanted.keys() - {event.id for event in found.events}:
            return contradicted(name, f"Asked for both versions, Gamma leaves out {wanted[event_id].slug}.")
        if not (v2 := [event for event in samples["v2"] if _has_v2(event)]):
            return not_seen(name, "No v2 market was listed.")
        by_id = await self._page(http, {"id": v2[0].id, "closed": "false", "limit": 1})
        if any(map(_has_v2, unasked + _readable(by_id))):
            consequence = "None, as the engine always asks for both."
            return contradicted(name, "Gamma lists v2 markets unasked.", matters=False, consequence=consequence)
        return confirmed(name, f"{v2[0].slug} is listed only when v2 is asked for.")

    async def _judge_closed(self, http: RecordingHttp) -> ProbeFinding:
        name = "gamma-closed"
        both = {"version": VERSIONS, "limit": SAMPLE_EVENTS}
        events = _readable(await self._page(http, {**self._catalog.tag_filter, "closed": "true", **both}))
        self.resolved = [market for event in events for market in event.markets if market.payouts]
        closed = [event for event in events if event.markets and all(market.closed for market in event.markets)]
        if not closed:
            if any(market.tradable for event in events for market in event.markets):
                return contradicted(name, "Asked for closed events, Gamma lists open ones.")
            return not_seen(name, "No closed event was listed.")
        event = closed[0]
        if not (await Gamma(http, self._url).events_by_id([event.id])).events:
            return contradicted(name, f"The engine's look-up does not find the closed event {event.slug}.")
        by_slug = {"slug": event.markets[0].slug, **both}
        markets = (await http.json("GET", f"{self._url}/markets/keyset", _RawMarketPage, params=by_slug)).markets
        unasked = (await self._page(http, {"id": event.id, **both})).events
        observed = (
            f"Unasked, Gamma {'lists' if markets else 'leaves out'} a closed market, "
            f"and {'lists' if unasked else 'leaves out'} its event."
        )
        if markets or not unasked:
            return contradicted(name, observed, matters=False, consequence="None, as the engine says which it wants.")
        return confirmed(name, observed)

    async def _page(self, http: RecordingHttp, query: dict[str, Any]) -> EventPage:
        return await http.json("GET", f"{self._url}/events/keyset", EventPage, params=query)

    def _has_first_tag(self, event: Event) -> bool:
        return all(tag in event.tags + event.tag_ids for tag in self._catalog.tag_filter.values())


def _readable(page: EventPage) -> list[Event]:
    events = []
    for row in page.events:
        try:
            events.append(read_event(row)[0])
        except (ValueError, RecursionError):
            continue  # gamma-rows reports these
    return events


def _has_v2(event: Event) -> bool:
    return any(market.version == "v2" for market in event.markets)
