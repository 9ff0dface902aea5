"""Follows a market on demand, because a wallet that a strategy follows has traded in it.

A *lease* lets that strategy follow the market and buy in it, until LEASE_SECONDS after the latest fill. A leader could
lure a copier into any thin market. So outside the universe, the markets that have a lease or hold such strategies'
money may number `on_demand` at most.
"""

import math
from collections.abc import Container

import attrs

from pm_engine.engine.records.ledger import Position
from pm_engine.engine.trading.following import Following

LEASE_SECONDS = 600
IDLE_SECONDS = 60  # without a fill, after which a lease with no money in its market gives way to another
LISTING_MARGIN_SECONDS = 120  # for which a listing must still allow entries, or it has to be looked up again

NO_ROOM = "it is outside the universe, and universe.on_demand allows no more markets"
NOT_LISTED = "its market is not listed as open"
CLOSED = "its market has closed"
FILTERED_OUT = "the strategy's filters do not take its event"


@attrs.define
class _Lease:
    event_id: str
    outside: bool = False
    used_at: float = -math.inf  # when the latest fill that was not old came
    ends_at: float = -math.inf


class Leases:
    def __init__(self, following: Following, on_demand: int) -> None:
        self._following = following
        self._on_demand = on_demand
        self._specs = {spec.name: spec for spec in following.specs}
        self._leases: dict[str, _Lease] = {}  # by market

    def grant(self, strategy: str, token_id: str, now: float, *, old: bool, busy: Container[str]) -> str:
        """Give the strategy a lease on this token's market, or renew it. Returns why not, if not.

        A lease for an `old` fill is idle from the start, so that what is read after downtime keeps no fresh fill out.
        The leases of `busy` markets do not give way.
        """
        following = self._following
        listing = following.universe.listing_of(token_id)
        if listing is None or (market := listing.event.market_of(token_id)) is None:
            return NOT_LISTED
        event = listing.event
        if market.closed:
            return CLOSED
        if not self._specs[strategy].wants(event):
            return FILTERED_OUT
        outside = not following.in_universe(event, now)
        if outside and not self._make_room(market.id, busy, now):
            return NO_ROOM
        if outside and listing.entries_until < now + LISTING_MARGIN_SECONDS:
            return NOT_LISTED
        lease = self._leases.setdefault(market.id, _Lease(event.id))
        lease.outside = outside
        lease.ends_at = now + LEASE_SECONDS
        if not old:
            lease.used_at = now
        strategies = following.leases.setdefault(event.id, {}).setdefault(market.id, set())
        if strategy not in strategies:
            strategies.add(strategy)
            following.update(event.id, now)
        return ""

    def tick(self, now: float) -> None:
        for market_id in [market_id for market_id, lease in self._leases.items() if now >= lease.ends_at]:
            self._end(market_id, now)

    @property
    def due(self) -> float:
        return min((lease.ends_at for lease in self._leases.values()), default=math.inf)

    def left_universe(self, event_id: str, now: float) -> None:
        """The event's leases end, unless they were counted as being outside."""
        for market_id in list(self._following.leases.get(event_id, ())):
            if not self._leases[market_id].outside:
                self._end(market_id, now)

    def _make_room(self, market_id: str, busy: Container[str], now: float) -> bool:
        """Whether this market outside the universe may be followed, after ending an idle lease if need be."""
        leased = {each: lease for each, lease in self._leases.items() if lease.outside}
        if market_id in leased:
            return True
        staked = self._staked_outside(now)
        others = len((staked | leased.keys()) - {market_id})
        if others >= self._on_demand:
            idle = [
                each
                for each, lease in leased.items()
                if now - lease.used_at >= IDLE_SECONDS and each not in staked and each not in busy
            ]
            if not idle or others > self._on_demand:
                return False
            self._end(min(idle, key=lambda each: leased[each].used_at), now)
        self._leave_markets_without_money(now)
        return True

    def _leave_markets_without_money(self, now: float) -> None:
        """One that was followed only for its money would otherwise keep its socket until the next listing."""
        following = self._following
        for event_id, followed in list(following.followed.items()):
            unleased = len(followed.event.markets) > len(following.leases.get(event_id, ()))
            if unleased and not following.in_universe(followed.event, now):
                following.update(event_id, now)

    def _staked_outside(self, now: float) -> set[str]:
        """The open markets outside the universe in which a strategy that follows wallets has money."""
        following = self._following
        markets = set()
        for stake in following.ledger.stakes():
            is_dust = isinstance(stake, Position) and stake.dust
            if stake.strategy in following.inputs.wallet_followers and not is_dust:
                event = following.universe.listings[stake.event_id].event
                market = event.market_of(stake.token_id)
                if market and not market.closed and not following.in_universe(event, now):
                    markets.add(market.id)
        return markets

    def _end(self, market_id: str, now: float) -> None:
        following = self._following
        event_id = self._leases.pop(market_id).event_id
        del following.leases[event_id][market_id]
        if not following.leases[event_id]:
            del following.leases[event_id]
        following.update(event_id, now)
