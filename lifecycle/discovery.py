"""Keeps the universe in step with the venue's listings, by reading all of them again and again."""

import math
from collections import Counter
from collections.abc import Callable, Container
from typing import Literal

import attrs
import trio
from loguru import logger

from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import Counted, DiscoveryEnded, EventListed, StatesLoaded, VenueFailed
from pm_engine.engine.market_data import without_known_rows
from pm_engine.engine.ports import Catalog, CatalogReading, Oracle, Store
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.measures import Count
from pm_engine.engine.util.backoff import backoff_seconds
from pm_engine.engine.util.portions import portions
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.verdicts import read_verdicts

FIRST_PASS_SECONDS = 20  # at most
RARER_WHEN_DRAINED = 10
LEAST_PAUSE_SECONDS = 0.5
FIRST_RETRY_SECONDS = 2
RAW_ROWS_EVERY_PASSES = 5  # they change all the time, and would be most of a recording's listings
MARKETS_A_TURN = 100  # of the loop

Reading = Literal["pass", "closure check"]


class Discovery:
    def __init__(self, driver: Driver, catalog: Catalog, oracle: Oracle | None, store: Store, refresh: float) -> None:
        """`refresh` is the seconds between passes. A pass reads every page of the universe."""
        self.driver, self.catalog, self.refresh = driver, catalog, refresh
        self.busy = False  # a pass is under way
        self.passes = 0  # that have ended, failed or not
        self.found: set[str] | None = None  # the events of the last, unless it failed
        self.store, self._oracle = store, oracle
        self._passed_at = self._retry_at = -math.inf
        self._failures: Counter[Reading] = Counter()  # in a row
        self._announced: set[str] = set()  # events that were looked up as new since the pass began
        self._last_logged: tuple[int, int] | None = None

    async def keep_discovering(self) -> None:
        while True:
            await trio.sleep(LEAST_PAUSE_SECONDS)
            await sleep_until(self.driver, lambda: self._due)
            await self.run_pass()

    async def run_pass(self) -> None:
        self.busy, self.found = True, None
        try:
            self.found = await self._read_all()
        except VenueError as error:
            self._retry_at = self.failed("pass", error)
        else:
            self.succeeded("pass")
        finally:
            self.busy = False
            self.passes += 1
            self.driver.wake_waiters()

    def failed(self, reading: Reading, error: VenueError) -> float:
        """Report it. Returns when to try again."""
        self._failures[reading] += 1
        self.driver.submit(VenueFailed(AlertCode.DISCOVERY_FAILED, "The listings are incomplete", error))
        return trio.current_time() + max(
            backoff_seconds(FIRST_RETRY_SECONDS, self.refresh, self._failures[reading]), error.retry_after
        )

    def succeeded(self, reading: Reading) -> None:
        del self._failures[reading]
        if not self._failures:
            self.driver.clear(AlertCode.DISCOVERY_FAILED)

    async def take_announced(self, reading: CatalogReading) -> None:
        """A pass that began before these were listed must not release them.

        A new event that fails the filters on figures is left to the pass that it passes. Windows are announced a day
        ahead, and a recording would ask for the result of each at every pass until then.
        """
        snapshot = self.driver.snapshot
        now = self.driver.now()
        events = [e for e in reading.events if snapshot.universe.passes_figures(e, now) or snapshot.event(e.id)]
        self._announced.update(event.id for event in events)
        await self.take(attrs.evolve(reading, events=events), enterable=True, ask_oracle=False)

    async def take_demanded(self, reading: CatalogReading) -> None:
        """These were looked up for a wallet's fills, so the universe may not name them."""
        universe = self.driver.snapshot.universe
        outside = {event.id for event in reading.events if not universe.passes_names(event)}
        self._announced.update(event.id for event in reading.events if event.id not in outside)
        await self.take(reading, enterable=True, ask_oracle=False, outside=outside)

    async def take_named(self, reading: CatalogReading) -> None:
        """The operator named these. They count as outside the universe until a pass finds them, so no strategy buys."""
        now = self.driver.now()
        events = [event for event in reading.events if not self.driver.snapshot.may_enter(event.id, now)]
        outside = {event.id for event in events}
        self._announced.update(outside)
        await self.take(attrs.evolve(reading, events=events), enterable=True, ask_oracle=False, outside=outside)

    async def take(
        self,
        reading: CatalogReading,
        *,
        enterable: bool,
        ask_oracle: bool = True,
        renew_rows: bool = True,
        outside: Container[str] = (),
    ) -> None:
        driver, snapshot = self.driver, self.driver.snapshot
        if lost := reading.unreadable:
            driver.submit(Counted(Count.UNREADABLE_LISTINGS, len(lost)))
            driver.alert(AlertCode.UNREADABLE_LISTING, f"Skipped {len(lost)} unreadable listings. The first: {lost[0]}")
        verdicts = await read_verdicts(driver, self._oracle if ask_oracle else None, reading.events)
        if new := [event.id for event in reading.events if snapshot.event(event.id) is None]:
            await driver.stored()  # an event that comes back must find the state that it left with
            driver.submit(StatesLoaded(await self.store.strategy_states(new)))

        def listed(event: Event) -> EventListed:
            if not renew_rows and (known := snapshot.event(event.id)):
                event = without_known_rows(event, known)
            return EventListed(snapshot.with_verdicts(event, verdicts), enterable, event.id in outside)

        for events in portions(reading.events, lambda event: len(event.markets), MARKETS_A_TURN):
            driver.submit(*map(listed, events))
            await trio.lowlevel.checkpoint()

    @property
    def _due(self) -> float:
        snapshot = self.driver.snapshot
        if not snapshot.discovered:
            return self._retry_at
        period = self.refresh * RARER_WHEN_DRAINED if HaltKind.DRAIN in snapshot.halts else self.refresh
        return max(self._retry_at, self._passed_at + period)

    async def _read_all(self) -> set[str]:
        self._announced.clear()
        reading = await self.catalog.open_events()
        await self.take(reading, enterable=True, renew_rows=self.passes % RAW_ROWS_EVERY_PASSES == 0)
        event_ids = {event.id for event in reading.events}
        # An empty answer may be Gamma's fault, unless the query had bounds that nothing need meet.
        listed_any = reading.events or reading.filtered_out or self.driver.snapshot.universe.has_figures
        kept = sorted(event_ids.union(reading.unreadable_events, self._announced))
        self._passed_at = trio.current_time()
        self.driver.submit(DiscoveryEnded(kept if listed_any else None), Counted(Count.DISCOVERY_PASSES))
        if reading.events:
            self.driver.clear(AlertCode.EMPTY_UNIVERSE)
        if not reading.unreadable:
            self.driver.clear(AlertCode.UNREADABLE_LISTING)
        self._log(reading)
        return event_ids

    def _log(self, reading: CatalogReading) -> None:
        followed = self.driver.snapshot.followed_events()
        sizes = len(followed), sum(market.tradable for event in followed for market in event.markets)
        lost = f"{reading.filtered_out} events filtered out, {len(reading.unreadable)} rows unreadable"
        if not reading.events:
            self.driver.alert(AlertCode.EMPTY_UNIVERSE, f"No market matches [universe] ({lost}). Waiting for listings.")
        elif sizes != self._last_logged:
            of_all = f" of {len(reading.events)} listed" if len(followed) < len(reading.events) else ""
            logger.info("Following {}{} events with {} open markets ({})", sizes[0], of_all, sizes[1], lost)
        self._last_logged = sizes


async def sleep_until(driver: Driver, due: Callable[[], float]) -> None:
    """Until a time on Trio's clock that an event can bring forward, or put back."""

    async def wait_for(deadline: float) -> None:
        with trio.move_on_at(deadline):
            await driver.until(lambda: due() < deadline)

    while trio.current_time() < (deadline := due()):
        await wait_for(deadline)
