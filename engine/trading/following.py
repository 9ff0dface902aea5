"""Decides which strategies follow each listed event, and tells the shards. Only a followed event gets sockets.

A strategy follows an event, and may buy in it, if either holds:

- The event is in the universe, passes the strategy's own filters, and was chosen by its `select` if it has one.
- The strategy has a *lease* on one of its markets, because a followed wallet has traded there (`leases.py`).

It also follows every event in which it has money, but may then only sell. Dust does not count: it cannot be sold, and
is paid out from the listing alone. The operator follows an event only in this way. Of an event outside the universe,
strategies that follow wallets get only the markets with a lease or with money in them.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import attrs

from pm_engine.engine.execution.held_signals import HeldSignals
from pm_engine.engine.journal import Journal
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.markets import Event, Market, matches
from pm_engine.engine.records.orders import OPERATOR, Lineage
from pm_engine.engine.records.strategies import StrategyState
from pm_engine.engine.records.universe import UniverseFilter
from pm_engine.engine.shard_messages import FollowEvent, ReleaseEvent
from pm_engine.engine.shards.port import ShardPort
from pm_engine.engine.strategy.selector import Selector
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.engine.trading.inputs import InputRouter


class Reach(IntEnum):
    """How far an event gets towards being followed by a strategy. Each value is the last test that it passes."""

    NOTHING = auto()
    UNIVERSE = auto()
    TAGS = auto()
    FILTERS = auto()
    CHOSEN = auto()


class Followed(NamedTuple):
    """What the shards were last told of an event."""

    event: Event  # with the markets that they have
    strategies: frozenset[str]
    buyers: frozenset[str]  # those of them that may buy


@attrs.define(kw_only=True)
class Following:
    specs: Sequence[StrategySpec]
    universe_filter: UniverseFilter
    universe: Universe
    ledger: Ledger
    held: HeldSignals
    shard: ShardPort
    journal: Journal
    inputs: InputRouter
    selectors: dict[str, Selector]
    followed: dict[str, Followed] = attrs.Factory(dict)  # by event
    outside: set[str] = attrs.Factory(set)  # the listed events that the universe does not name, or no longer does
    leases: dict[str, dict[str, set[str]]] = attrs.Factory(dict)  # by event and market, the strategies
    reach: dict[str, Reach] = attrs.Factory(dict)  # by strategy, the furthest of any event in this run
    select_due: bool = False  # something has changed that `select` has not seen
    _states: dict[str, dict[str, str]] = attrs.Factory(dict)  # `ctx.state` by event and strategy, for those who join

    @property
    def wants_books(self) -> bool:
        return any(market.tradable for each in self.followed.values() for market in each.event.markets)

    def in_universe(self, event: Event, now: float) -> bool:
        return event.id not in self.outside and self.universe_filter.passes_figures(event, now)

    def has(self, strategy: str, event_id: str, token_id: str) -> bool:
        """Whether the strategy follows this outcome."""
        followed = self.followed.get(event_id)
        return bool(followed and strategy in followed.strategies and followed.event.market_of(token_id))

    def events_of(self, strategy: str) -> list[Event]:
        return [followed.event for followed in self.followed.values() if strategy in followed.strategies]

    def held_in(self, market: Market) -> list[Lineage]:
        """The open orders and the positions in either outcome, but for dust."""
        stakes: list[Lineage] = []
        for token_id in market.token_ids:
            stakes += self.ledger.orders_on(token_id)
            if (position := self.ledger.positions.get(token_id)) and not position.dust:
                stakes.append(position)
        return stakes

    def note_stored_states(self, stored: Iterable[StrategyState]) -> None:
        """One that is known already may be newer than the store's."""
        for each in stored:
            self._states.setdefault(each.event_id, {}).setdefault(each.strategy, each.json)

    def note_state(self, state: StrategyState) -> None:
        if state.event_id in self.universe.listings:
            self._states.setdefault(state.event_id, {})[state.strategy] = state.json

    def select(self, held_back: frozenset[str], now: float) -> bool:
        """Have each `select` choose again, and follow what it chose. Returns whether any choice changed."""
        self.select_due = False
        if not self.selectors:
            return False
        events = (listing.event for listing in self.universe.listings.values())
        candidates = [event for event in events if self.in_universe(event, now) and _is_open(event)]
        changed: set[str] = set()
        for name, selector in self.selectors.items():
            before = selector.chosen
            if name not in held_back and (alert := selector.choose(candidates, now)):
                self.journal.alert(alert)
            changed |= before ^ selector.chosen
        for event_id in [event_id for event_id in self.universe.listings if event_id in changed]:
            self.update(event_id, now)
        return bool(changed)

    def update(self, event_id: str, now: float, owners: Sequence[str] = ()) -> None:
        """Bring the shards in line with an event's listing, leases and money.

        `owners` are strategies that are about to have money in it.
        """
        listing = self.universe.listings[event_id]
        event = listing.event
        before = self.followed.get(event_id)
        in_universe = self.in_universe(event, now)
        leases = self.leases.get(event_id, {})
        buyers = {spec.name for spec in self.specs if in_universe and self._takes(spec, event)}.union(*leases.values())
        if in_universe:
            self._note_reach(event, buyers)
        strategies = buyers.union(owners)
        if len(buyers) < len(self.specs) or not in_universe or self.ledger.strategy_exposure[OPERATOR]:
            stakes = self._stakes_in(event)
            strategies |= {stake.strategy for stake in stakes}
            if not (in_universe or owners) and strategies <= self.inputs.wallet_followers:
                part = _only(event, {*leases, *(stake.market_id for stake in stakes)})
                if before and before.event == part:  # a shard takes any other object for a changed event
                    part = before.event
                listing = attrs.evolve(listing, event=part)
        if not strategies:
            self._unfollow(event_id, now)
            return
        self.followed[event_id] = Followed(listing.event, frozenset(strategies), frozenset(buyers))
        states = dict(self._states.get(event_id, {}))
        self.shard.receive(FollowEvent(listing, states, frozenset(strategies), frozenset(buyers)), now)
        for strategy in sorted(strategies - before.strategies if before else strategies):
            self.inputs.join(strategy, event, now)

    def release(self, event_id: str, now: float) -> None:
        """Forget an event that is no longer listed."""
        self._unfollow(event_id, now)
        self.inputs.forget_event(self.universe.listings[event_id].event)
        self.universe.release(event_id)
        self.outside.discard(event_id)
        self._states.pop(event_id, None)

    def _takes(self, spec: StrategySpec, event: Event) -> bool:
        selector = self.selectors.get(spec.name)
        return (selector is None or event.id in selector.chosen) and spec.wants(event)

    def _note_reach(self, event: Event, buyers: set[str]) -> None:
        for spec in self.specs:
            if spec.name in buyers:
                self.reach[spec.name] = Reach.CHOSEN
            elif (before := self.reach.get(spec.name, Reach.UNIVERSE)) < Reach.FILTERS:
                if matches(event, spec.tags, ()):
                    self.reach[spec.name] = Reach.FILTERS if spec.wants(event) else Reach.TAGS
                else:
                    self.reach[spec.name] = before

    def _stakes_in(self, event: Event) -> list[Lineage]:
        stakes: list[Lineage] = [fill for fill in self.ledger.unconfirmed.values() if fill.event_id == event.id]
        for operation in self.ledger.operations.values():
            if operation.event_id == event.id:
                stakes += operation.stakes()
        for market in event.markets:
            stakes += self.held.in_market(market.id)
            stakes += self.held_in(market)
        return stakes

    def _unfollow(self, event_id: str, now: float) -> None:
        if self.followed.pop(event_id, None):
            self.shard.receive(ReleaseEvent(event_id), now)


def _is_open(event: Event) -> bool:
    return not all(market.closed for market in event.markets)


def _only(event: Event, market_ids: set[str]) -> Event:
    """The event with these of its markets. If that leaves any out, it is marked incomplete, and so has no ranks."""
    markets = tuple(market for market in event.markets if market.id in market_ids)
    return event if len(markets) == len(event.markets) else attrs.evolve(event, markets=markets, complete=False)
