"""Which events the engine follows, and for how long their listings hold."""

import math
from collections.abc import Container
from typing import NamedTuple

import attrs

from pm_engine.engine.market_data.unlisted import unlisted_market
from pm_engine.engine.records.markets import NO_ROW, Event, Listing, Market


class _Claim(NamedTuple):
    """The event and the tokens with which a market was first listed."""

    event_id: str
    market_id: str
    token_ids: tuple[str, str]


class Universe:
    """The latest listing of each followed event. One is fresh for `max_age` seconds after it was read.

    What must hold, whatever later listings say: a market keeps its first event and tokens, a closed market never
    reopens, and a known market stays until its event is released.
    """

    def __init__(self, max_age: float) -> None:
        self.listings: dict[str, Listing] = {}
        self._max_age = max_age
        self._saved: dict[str, Event] = {}
        self._claims: dict[str, _Claim] = {}  # by token and by market
        self._unlisted: dict[
            str, dict[str, Market]
        ] = {}  # by event and market, those in which a convert brought shares

    def market(self, event_id: str, market_id: str) -> Market:
        for market in self.listings[event_id].event.markets:
            if market.id == market_id:
                return market
        return self._unlisted[event_id][market_id]

    def market_of_token(self, event_id: str, token_id: str) -> Market:
        """The event's market with this token. If its listing has none, the token is the Yes of an unlisted one."""
        event = self.listings[event_id].event
        if listed := event.market_of(token_id):
            return listed
        market = unlisted_market(event, token_id)
        return self._unlisted.setdefault(event_id, {}).setdefault(market.id, market)

    def unlisted(self, event_id: str) -> list[Market]:
        return list(self._unlisted.get(event_id, {}).values())

    def put_unlisted(self, event_id: str, market: Market) -> None:
        self._unlisted[event_id][market.id] = market

    def drop_unlisted(self, event_id: str, market_id: str) -> None:
        del self._unlisted[event_id][market_id]

    def take_unsaved(self, event_id: str) -> Event | None:
        """The event, if it has changed since the last call. The caller stores it."""
        event = self.listings[event_id].event
        if event is self._saved.get(event_id):
            return None
        self._saved[event_id] = event
        return event

    def restore(self, event: Event) -> Listing:
        """Follow a stored event. It has no ranks and allows no entries until it is listed again."""
        return self._keep(Listing(self._claim(event)))

    def update(self, event: Event, now: float, *, enterable: bool) -> Listing:
        """Take a newly read listing. Only an `enterable` one extends the time in which entries are allowed."""
        event = self._claim(event)
        before = self.listings.get(event.id) or Listing(event)
        until = now + self._max_age
        entries_until = until if enterable else before.entries_until
        return self._keep(Listing(_merge(before.event, event), until, entries_until))

    def renew(self, event_id: str, read_at: float) -> Listing:
        """As `update` with an enterable listing that has not changed."""
        until = read_at + self._max_age
        return self._keep(Listing(self.listings[event_id].event, until, until))

    def event_of(self, market_id: str) -> str | None:
        if claim := self._claims.get(market_id):
            return claim.event_id
        return next((event_id for event_id, markets in self._unlisted.items() if market_id in markets), None)

    def listing_of(self, token_id: str) -> Listing | None:
        claim = self._claims.get(token_id)
        return self.listings.get(claim.event_id) if claim else None

    def close_market(self, event_id: str, market_id: str, payouts: tuple[float, float] | None) -> Listing:
        before = self.listings[event_id]
        if unlisted := self._unlisted.get(event_id, {}).get(market_id):
            self.put_unlisted(event_id, attrs.evolve(unlisted, closed=True, payouts=payouts or unlisted.payouts))
        markets = tuple(
            attrs.evolve(market, closed=True, payouts=payouts or market.payouts) if market.id == market_id else market
            for market in before.event.markets
        )
        if markets == before.event.markets:
            return before
        return self._keep(attrs.evolve(before, event=attrs.evolve(before.event, markets=markets)))

    def bar_entries(self, event_id: str) -> Listing:
        return self._keep(attrs.evolve(self.listings[event_id], entries_until=-math.inf))

    def release(self, event_id: str) -> None:
        self._saved.pop(event_id, None)
        self._unlisted.pop(event_id, None)
        for market in self.listings.pop(event_id).event.markets:
            for key in (market.id, *market.token_ids):
                del self._claims[key]

    def absent_from(self, found: Container[str]) -> list[str]:
        """The followed events whose ids are not among these."""
        return [event_id for event_id in self.listings if event_id not in found]

    def _claim(self, event: Event) -> Event:
        """The event, less any market whose id or tokens are already known under another event or market.

        An event that loses a market in this way is marked incomplete.
        """
        markets = []
        for market in event.markets:
            if self._claims.get(market.id) == (event.id, market.id, market.token_ids):  # as it was listed before
                markets.append(market)
                continue
            claim = _Claim(event.id, market.id, market.token_ids)
            keys = (market.id, *market.token_ids)
            if all(self._claims.get(key, claim) == claim for key in keys):
                self._claims.update(dict.fromkeys(keys, claim))
                markets.append(market)
        if len(markets) == len(event.markets):
            return event
        return attrs.evolve(event, markets=tuple(markets), complete=False)

    def _keep(self, listing: Listing) -> Listing:
        self.listings[listing.event.id] = listing
        return listing


def without_known_rows(event: Event, known: Event) -> Event:
    """The event, less the raw rows of which `known` has an earlier copy. The universe then keeps those copies."""
    market_ids = {market.id for market in known.markets}
    markets = (attrs.evolve(market, raw_json=NO_ROW) if market.id in market_ids else market for market in event.markets)
    return attrs.evolve(event, markets=tuple(markets), raw_json=NO_ROW)


def _with_earlier_rows(old: Event, new: Event) -> Event:
    if new.raw_json != NO_ROW or old.raw_json == NO_ROW:
        return new
    rows = {market.id: market.raw_json for market in old.markets}
    markets = (attrs.evolve(market, raw_json=rows.get(market.id, market.raw_json)) for market in new.markets)
    return attrs.evolve(new, markets=tuple(markets), raw_json=old.raw_json)


def _merge(old: Event, new: Event) -> Event:
    """The new event, corrected for lag: closed markets stay closed, and missing ones stay as inactive.

    It returns `old` itself if nothing changed, because callers compare events by identity.
    """
    new = _with_earlier_rows(old, new)
    if new == old:
        return old
    closed = {market.id: market.payouts for market in old.markets if market.closed}
    markets = []
    for market in new.markets:
        if market.id in closed:
            markets.append(attrs.evolve(market, closed=True, payouts=closed[market.id] or market.payouts))
        else:
            markets.append(market)
    listed = {market.id for market in markets}
    lost = [attrs.evolve(market, active=False, no_price=None) for market in old.markets if market.id not in listed]
    merged = attrs.evolve(new, markets=(*markets, *lost))
    return old if merged == old else merged
