"""Plays one unbroken stretch of history through a core, as one run of the engine.

A recording holds its own phases and readings of the listings. An import has neither, so the player stands in for
discovery: it lists each event again every `refresh_seconds`, with ranks that come from the books. A reading that would
find all as the last one left it only renews the listings, and one renewal stands in for all those of an idle spell.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import attrs

from pm_engine.engine.events import (
    DiscoveryEnded,
    EventListed,
    ListingsUnchanged,
    MarketEvent,
    PhaseEntered,
    ReplayBegan,
    ReplayEnded,
    SocketRead,
    Stalled,
    StatesLoaded,
    TimedEvent,
)
from pm_engine.engine.records.markets import Event, Market
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.strategies import StrategyState
from pm_engine.engine.replay.driver import SyncDriver

FIRST_RANKS_SECONDS = 1  # after an event is listed
LONGEST_DRAIN_SECONDS = 3600
STOPPED = PhaseEntered(Phase.STOPPED)


@attrs.define(kw_only=True)
class HistoryPlayer:
    driver: SyncDriver
    wants: Callable[[Event], bool]
    states: Callable[[Sequence[str]], Iterable[StrategyState]]
    refresh_seconds: float | None  # None for a recording
    keeps_outside: bool = False  # whether events that `wants` turns down are listed all the same, for wallets' fills
    skips_idle: bool = True  # whether the ticks and readings that would change nothing are left out
    _discover_at: float = math.inf
    _rank_at: float = math.inf
    _listed: set[str] = attrs.Factory(set)  # the events that this run has listed, unlike those that it restored
    _unranked: dict[str, None] = attrs.Factory(dict)
    _found: Sequence[str] = ()  # by the last whole reading
    _found_at: float = -math.inf
    _changes_by_then: int = -1  # the core's count after that reading, if nothing else came of it

    def play(self, events: Iterable[TimedEvent], end: float) -> None:
        """What lies before the core's own time only builds the books."""
        driver = self.driver
        driver.skips_idle = self.skips_idle
        phase, begun = Phase.STARTING if self.refresh_seconds is None else Phase.RUNNING, False
        for at, event in events:
            if not begun and at >= driver.at:
                begun = True
                self._begin(phase, driver.at)
            while begun and (due := min(self._discover_at, self._rank_at)) <= at and due < end:
                driver.advance(due)
                if not self._renew(due, before=min(math.nextafter(at, math.inf), end)):
                    self._discover(due)
            if at >= end:
                break
            if type(event) is not SocketRead:
                if self._skips(event):
                    continue
                if isinstance(event, EventListed):
                    event = self._prepared(self._placed(event), at)
            if begun:
                driver.submit(event, at)
            elif isinstance(event, PhaseEntered):
                phase = event.phase
            else:
                driver.hand_over(event, at)
        self._end(end if begun and end < math.inf else driver.at)

    def _skips(self, event: MarketEvent) -> bool:
        if isinstance(event, EventListed):
            return not (self.wants(event.event) or self.keeps_outside)
        of_the_recording_run = isinstance(event, PhaseEntered | DiscoveryEnded | Stalled)
        return event == STOPPED or bool(self.refresh_seconds and of_the_recording_run)

    def _placed(self, listed: EventListed) -> EventListed:
        return attrs.evolve(listed, outside=True) if self.keeps_outside and not self.wants(listed.event) else listed

    def _begin(self, phase: Phase, now: float) -> None:
        core = self.driver.core
        core.receive(ReplayBegan(warm=bool(self.refresh_seconds)), now)
        if self.refresh_seconds:
            self._discover_at, self._rank_at = now, math.inf
        if phase is not Phase.STARTING:
            core.receive(PhaseEntered(phase), now)
        self.driver.run_pending(now)

    def _end(self, now: float) -> None:
        """As a real shutdown does, this cancels what rests. Then what has resolved is paid out."""
        driver, snapshot = self.driver, self.driver.core.snapshot
        if snapshot.phase is not Phase.DRAINING:
            driver.submit(PhaseEntered(Phase.DRAINING), now)
        while not snapshot.at_rest and driver.due < now + LONGEST_DRAIN_SECONDS:
            driver.advance(driver.due)
        driver.core.receive(ReplayEnded(), driver.at)
        driver.submit(STOPPED, driver.at)

    def _prepared(self, listed: EventListed, now: float) -> EventListed:
        """Each import lists its events anew, with no prices. The ranks then stay, as they would within one import."""
        event = listed.event
        known = self.driver.core.snapshot.event(event.id)
        if known is None:
            self.driver.core.receive(StatesLoaded(self.states([event.id])), now)
        if not self.refresh_seconds:
            return listed
        if known and event.id in self._listed and _only_repeats(event, known):
            pairs = zip(event.markets, known.markets, strict=True)
            markets = tuple(attrs.evolve(market, no_price=before.no_price) for market, before in pairs)
            return attrs.evolve(listed, event=attrs.evolve(event, markets=markets))
        self._listed.add(event.id)
        self._unranked[event.id] = None
        self._rank_at = min(self._rank_at, now + FIRST_RANKS_SECONDS)
        return listed

    def _renew(self, now: float, before: float) -> bool:
        """Stand in for the readings from now until `before` or the core's next work. False if one is needed now."""
        assert self.refresh_seconds
        driver, snapshot = self.driver, self.driver.core.snapshot
        if not self.skips_idle or self._unranked or snapshot.changes != self._changes_by_then:
            return False
        listings_due = snapshot.listings_due(self._found_at)
        if min(listings_due, snapshot.idle_until) <= now:
            return False
        last = now
        if not snapshot.selects:
            before = min(before, listings_due, driver.work_due)
            while last + self.refresh_seconds < before:  # added one by one, so that it rounds as each reading would
                last += self.refresh_seconds
        driver.submit(ListingsUnchanged(self._found, until=last), now)
        driver.advance(last)
        driver.at = last
        self._discover_at = last + self.refresh_seconds
        return True

    def _discover(self, now: float) -> None:
        assert self.refresh_seconds
        snapshot, whole = self.driver.core.snapshot, now >= self._discover_at
        wanted = snapshot.events() if whole else filter(None, map(snapshot.event, self._unranked))
        events = [event for event in wanted if event.tradable]
        changes = snapshot.changes
        for event in events:
            markets = tuple(map(self._priced, event.markets)) if event.neg_risk else event.markets
            priced = event if markets == event.markets else attrs.evolve(event, markets=markets)
            self.driver.submit(self._placed(EventListed(priced)), now)
        if whole:
            self._found = [event.id for event in events]
            self._found_at = now
            self._changes_by_then = changes + len(events) + 1
            self.driver.submit(DiscoveryEnded(self._found), now)
            self._discover_at = now + self.refresh_seconds
        self._unranked, self._rank_at = {}, math.inf

    def _priced(self, market: Market) -> Market:
        """The market with the No price that Gamma would have listed: its payout, or its midpoint."""
        no = market.token_ids[0 if market.outcome_names[0] == "No" else 1]
        if market.payouts:
            return attrs.evolve(market, no_price=market.payouts[market.token_ids.index(no)])
        for token_id in market.token_ids:
            if any(quote := self.driver.core.snapshot.quote(token_id)):
                middle = ((quote[0] or 0) + (quote[1] or 1)) / 2
                price = round(middle if token_id == no else 1 - middle, 6)
                return market if price == market.no_price else attrs.evolve(market, no_price=price)
        return market


def _only_repeats(event: Event, known: Event) -> bool:
    """Whether it has the same markets, with no price and no new result."""
    return len(event.markets) == len(known.markets) and all(
        market.id == before.id and market.no_price is None and market.payouts in (None, before.payouts)
        for market, before in zip(event.markets, known.markets, strict=True)
    )
