"""A shard's events, and the strategy instances that are bound to their outcomes.

An event has one instance for each strategy that follows it. A portfolio strategy's one instance is in all its events.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from pm_engine.engine.market_data.books import Books
from pm_engine.engine.records.markets import Event, Market
from pm_engine.engine.records.orders import OPERATOR
from pm_engine.engine.shard_messages import FollowEvent, RenewListing
from pm_engine.engine.strategy.base import Strategy
from pm_engine.engine.strategy.driver import StrategyDriver
from pm_engine.engine.strategy.instance import Instance, OutcomeBinding, ShardServices
from pm_engine.engine.strategy.notifier import StrategyNotifier
from pm_engine.engine.strategy.readings import InputState
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.engine.strategy.state import StoredState
from pm_engine.engine.strategy.views import EventState


@attrs.define
class _FollowedEvent:
    state: EventState
    instances: dict[str, Instance] = attrs.Factory(dict)  # by strategy
    buyers: frozenset[str] = frozenset()


class Instances:
    def __init__(
        self,
        specs: Sequence[StrategySpec],
        books: Books,
        driver: StrategyDriver,
        notifier: StrategyNotifier,
        services: ShardServices,
        on_closed: Callable[[Market, float], None],
        on_released: Callable[[Market, float], None],
        *,
        on_unbound: Callable[[OutcomeBinding], None],
    ) -> None:
        """The callbacks are told of a market that has closed or is about to leave, and of a binding that ends."""
        specs = [*specs, StrategySpec(OPERATOR, Strategy)]  # which has no hook, and is there for the operator's exits
        self.bindings: dict[str, list[OutcomeBinding]] = {}  # by token
        self.shared_inputs: dict[str, dict[str, InputState]] = {spec.name: {} for spec in specs}
        self._specs = {spec.name: spec for spec in specs}
        self._by_strategy: dict[str, dict[Instance, None]] = {spec.name: {} for spec in specs}
        self._events: dict[str, _FollowedEvent] = {}
        self._books = books
        self._driver = driver
        self._notifier = notifier
        self._services = services
        self._on_closed = on_closed
        self._on_released = on_released
        self._on_unbound = on_unbound

    def __iter__(self) -> Iterator[Instance]:
        for instances in self._by_strategy.values():
            yield from instances

    def of_strategy(self, strategy: str) -> list[Instance]:
        return list(self._by_strategy[strategy])

    def in_event(self, strategy: str, event_id: str) -> Instance | None:
        followed = self._events.get(event_id)
        return followed.instances.get(strategy) if followed else None

    def binding(self, token_id: str, strategy: str) -> OutcomeBinding | None:
        return next((each for each in self.bindings.get(token_id, ()) if each.instance.name == strategy), None)

    def open_portfolios(self, states: Mapping[str, str]) -> None:
        for spec in self._specs.values():
            if spec.scope == "portfolio":
                self._make(spec, None, StoredState(states.get(spec.name, "{}")))

    def follow(self, message: FollowEvent, now: float) -> None:
        listing = message.listing
        event = listing.event
        is_new = event.id not in self._events
        if is_new:
            self._events[event.id] = _FollowedEvent(EventState(self._services.state, listing))
        followed = self._events[event.id]
        before = followed.state.listing
        ranks = followed.state.ranks
        buyers = followed.buyers
        for strategy in sorted(followed.instances.keys() - message.strategies):
            self._leave(followed, strategy)
        if before.event is not event:
            listed = {market.id for market in event.markets}
            self._release_markets([market for market in before.event.markets if market.id not in listed], now)
        followed.state.listing = listing
        followed.buyers = message.buyers
        joining = [spec for name, spec in self._specs.items() if name in message.strategies - followed.instances.keys()]
        for spec in joining:
            followed.instances[spec.name] = self._instance_for(spec, event, message.states)
        if is_new or joining or before.event is not event:
            self._relist(followed, {market.id for market in before.event.markets if market.closed}, now)
        elif buyers == message.buyers and not before.entries_until < now <= listing.entries_until:
            return
        self._set_buyers(followed, buyers, now)
        all_again = before.entries_until < now <= listing.entries_until or ranks != followed.state.ranks
        for name, instance in followed.instances.items():
            if all_again or name in message.buyers - buyers or any(spec.name == name for spec in joining):
                self.revisit(instance.bindings_in(event.id))

    def renew(self, message: RenewListing, now: float) -> None:
        followed = self._events[message.event_id]
        listing = attrs.evolve(
            followed.state.listing, fresh_until=message.fresh_until, entries_until=message.entries_until
        )
        self.follow(FollowEvent(listing, {}, frozenset(followed.instances), followed.buyers), now)

    def release(self, event_id: str, now: float) -> None:
        if followed := self._events.pop(event_id, None):
            self._release_markets(followed.state.listing.event.markets, now)
            for instance in followed.instances.values():
                self._part(instance, event_id)

    def revisit(self, bindings: Iterable[OutcomeBinding]) -> None:
        """Have `on_market` called for those whose books are trusted, though no price has moved."""
        for binding in bindings:
            if binding.book.trusted:
                self._driver.queue_on_market(binding)

    def set_params(self, params: Mapping[str, Mapping[str, Any]]) -> None:
        for name, values in params.items():
            self._specs[name] = self._specs[name].with_params(values)
            self._remake(name)

    def hold_back(self, strategies: frozenset[str]) -> None:
        changed = strategies ^ self._services.held_back
        self._services.held_back.symmetric_difference_update(changed)
        for name in sorted(changed & self._specs.keys()):
            self._remake(name)

    def forgive(self, strategy: str | None) -> None:
        failed = self._services.failed
        for instance in [each for each in self if each.proposer in failed and strategy in (None, each.name)]:
            instance.forgive()
            self._begin_again(instance)

    def _instance_for(self, spec: StrategySpec, event: Event, states: Mapping[str, str]) -> Instance:
        if spec.scope == "event":
            return self._make(spec, event, StoredState(states.get(spec.name, "{}")))
        # If its own instance is on another shard, this one only serves the stops of what it holds here.
        return next(iter(self._by_strategy[spec.name]), None) or self._make(spec, None, None)

    def _make(self, spec: StrategySpec, event: Event | None, state: StoredState | None) -> Instance:
        instance = Instance(spec, event, state, self.shared_inputs[spec.name], self._services)
        self._by_strategy[spec.name][instance] = None
        return instance

    def _remake(self, strategy: str) -> None:
        for instance in self._by_strategy[strategy]:
            instance.remake(self._specs[strategy])
            self._begin_again(instance)

    def _begin_again(self, instance: Instance) -> None:
        self._notifier.repeat_on_position(instance.bindings.values())
        self.revisit(instance.bindings.values())

    def _relist(self, followed: _FollowedEvent, closed_before: set[str], now: float) -> None:
        event_state = followed.state
        event = event_state.listing.event
        event_state.ranks = event.ranks()
        event_state.revision += 1
        for market in event.markets:
            for token_id in market.token_ids:
                self.bindings.setdefault(token_id, [])
            self._books.list_market(market, now)
        for instance in followed.instances.values():
            for binding in instance.bind(event_state, self._books):
                self.bindings[binding.book.token_id].append(binding)
        for market in event.markets:
            if market.closed and market.id not in closed_before:
                self._on_closed(market, now)
                for instance in followed.instances.values():
                    outcomes = tuple(instance.bindings[token_id].outcome for token_id in market.token_ids)
                    self._driver.queue_call(instance, "on_closure", outcomes, market)

    def _set_buyers(self, followed: _FollowedEvent, before: frozenset[str], now: float) -> None:
        """A strategy that may no longer buy could not move its resting buys either, so they are cancelled.

        That is not done for an event that has only gone missing from the listings, as it may be back at the next.
        """
        listing = followed.state.listing
        for name, instance in followed.instances.items():
            may_buy = name in followed.buyers
            for binding in instance.bindings_in(listing.event.id):
                binding.state.may_buy = may_buy
                if name in before and not may_buy and now <= listing.entries_until:
                    instance.proposer.cancel_buys(binding, "its event is no longer selected")

    def _leave(self, followed: _FollowedEvent, strategy: str) -> None:
        """Take one strategy out of an event that others stay in. It has no money there."""
        event_id = followed.state.listing.event.id
        instance = followed.instances.pop(strategy)
        for binding in instance.bindings_in(event_id):
            self.bindings[binding.book.token_id].remove(binding)
            self._unbind(binding)
        self._part(instance, event_id)

    def _release_markets(self, markets: Sequence[Market], now: float) -> None:
        for market in markets:
            self._on_released(market, now)
            self._books.remove_market(market, now)
            for token_id in market.token_ids:
                for binding in self.bindings.pop(token_id):
                    self._unbind(binding)

    def _unbind(self, binding: OutcomeBinding) -> None:
        binding.instance.unbind(binding.book.token_id)
        self._notifier.forget(binding)
        self._on_unbound(binding)

    def _part(self, instance: Instance, event_id: str) -> None:
        instance.leave(event_id)
        if instance.retired:
            del self._by_strategy[instance.name][instance]
