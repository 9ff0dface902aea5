"""The closure watcher: it looks up the events that have money in them, to learn that a market has closed or resolved.

Discovery reads only open events, and may fail or be rare under `Drain`. The market socket also tells of a result, but
not to an engine that was down.

Now and then it also looks up the events in which a strategy only noted a forecast, so that the report can score that.
"""

import math
from collections.abc import Container, Sequence

import attrs
import trio

from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import ClosureCheckBegan
from pm_engine.engine.ports import Store
from pm_engine.lifecycle.discovery import Discovery, sleep_until

AFTER_A_REFUSAL_SECONDS = 5
AFTER_THE_PASS_SECONDS = 0.1  # so that a pass which is due at the same time goes first
FORECASTS_EVERY_SECONDS = 600
FORECAST_EVENTS_A_LOOKUP = 100  # if more wait, they take turns


class ClosureWatcher:
    def __init__(self, discovery: Discovery, store: Store) -> None:
        self._discovery, self._driver, self._store = discovery, discovery.driver, store
        self._forecasts_due = -math.inf
        self._last_forecast_event = ""  # the id after which the next turn begins
        self._passes_seen = 0
        self._checked_at = self._retry_at = -math.inf

    async def keep_watching(self) -> None:
        while True:
            await sleep_until(self._driver, lambda: self._due)
            await self.check()

    async def check(self) -> None:
        """What a pass has just found needs no look-up."""
        discovery = self._discovery
        found = discovery.found if discovery.passes > self._passes_seen else None
        self._passes_seen = discovery.passes
        if found is None:  # otherwise a refusal stays suspect, as the pass may have read its event before it
            self._driver.submit(ClosureCheckBegan())
        try:
            await self._look_up(found)
            if found is not None and trio.current_time() >= self._forecasts_due:
                await self._look_up_forecasts(found)
        except VenueError as error:
            self._retry_at = discovery.failed("closure check", error)
        else:
            discovery.succeeded("closure check")
        self._checked_at = trio.current_time()

    @property
    def _due(self) -> float:
        """After each pass, and otherwise at the same pace, or sooner if the venue has turned an order down."""
        discovery = self._discovery
        if discovery.busy:
            return math.inf
        if discovery.passes > self._passes_seen:
            return self._retry_at
        pause = discovery.refresh + AFTER_THE_PASS_SECONDS
        if self._driver.snapshot.closure_suspected:
            pause = min(discovery.refresh, AFTER_A_REFUSAL_SECONDS)
        return max(self._retry_at, self._checked_at + pause)

    async def _look_up(self, found: set[str] | None) -> None:
        """After a pass, a recording also wants the result of each event that has left the listings."""
        at_stake, recorder = self._driver.snapshot.events_at_stake(), self._driver.recorder
        wanted = at_stake.union(recorder.unresolved) if recorder and found is not None else at_stake
        if missing := sorted(wanted.difference(found or ())):
            await self._read(missing, at_stake)

    async def _look_up_forecasts(self, found: set[str]) -> None:
        self._forecasts_due = trio.current_time() + FORECASTS_EVERY_SECONDS
        missing = [event_id for event_id in await self._store.events_awaiting_results() if event_id not in found]
        missing.sort(key=lambda event_id: event_id <= self._last_forecast_event)
        if chosen := missing[:FORECAST_EVENTS_A_LOOKUP]:
            self._last_forecast_event = chosen[-1]
            await self._read(chosen, at_stake=())

    async def _read(self, event_ids: Sequence[str], at_stake: Container[str]) -> None:
        """Lists those of these events that have money in them, or have closed."""
        reading = await self._discovery.catalog.events_by_id(event_ids)
        events = [e for e in reading.events if e.id in at_stake or all(market.closed for market in e.markets)]
        await self._discovery.take(attrs.evolve(reading, events=events), enterable=False)
