"""The context that a hook is given, and the instance's side of it."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import attrs

from pm_engine.engine.amounts import MICRO
from pm_engine.engine.records.markets import Event
from pm_engine.engine.strategy.account import Portfolio
from pm_engine.engine.strategy.readings import InputState, Reading
from pm_engine.engine.strategy.state import StoredState
from pm_engine.engine.strategy.views import EventState, Outcome, ShardState


@attrs.define(eq=False)
class EventView:
    """What one instance has of one event."""

    state: EventState
    outcomes: tuple[Outcome, ...] = ()  # in the listed order
    inputs: dict[str, InputState] = attrs.Factory(dict)  # the values that came for this event alone


@attrs.define(eq=False)
class ContextState:
    """What a context shows. The instance changes it between calls."""

    shard_state: ShardState
    inputs: Mapping[str, InputState]  # those that all of the strategy's events share
    kept: StoredState
    portfolio_scope: bool
    events: dict[str, EventView] = attrs.Factory(dict)
    outcomes: dict[str, Outcome] = attrs.Factory(dict)  # by token
    latest_of_any: dict[str, InputState] = attrs.Factory(dict)  # of the values that came for one event alone
    changed: Sequence[Outcome] | None = ()  # None for all
    # These two are made when they are first read, so that a portfolio of many events pays only if it reads them.
    all_events: tuple[Event, ...] | None = None
    all_outcomes: tuple[Outcome, ...] | None = None

    def events_changed(self) -> None:
        self.all_events = None
        self.all_outcomes = None


@attrs.frozen(eq=False, repr=False)
class Context:
    """What a hook is given: its events and their outcomes, the time, the account, and the strategy's inputs and state.

    Read it only during the hook.
    """

    _state: ContextState

    @property
    def event(self) -> Event:
        """The event that this instance trades: a group of sibling markets. A portfolio strategy has no one event."""
        if self._state.portfolio_scope:
            raise AttributeError("a portfolio strategy has no ctx.event. Use ctx.events, or outcome.event")
        (view,) = self._state.events.values()
        return view.state.listing.event

    @property
    def events(self) -> Sequence[Event]:
        """The events that this instance follows."""
        state = self._state
        if state.all_events is None:
            state.all_events = tuple(view.state.listing.event for view in state.events.values())
        return state.all_events

    @property
    def outcomes(self) -> Sequence[Outcome]:
        """Every outcome of those events, in the listed order."""
        state = self._state
        if state.all_outcomes is None:
            state.all_outcomes = tuple(outcome for view in state.events.values() for outcome in view.outcomes)
        return state.all_outcomes

    @property
    def changed(self) -> Sequence[Outcome]:
        """The outcomes that this call is about. For `on_market`, those that changed; for `on_tick`, none."""
        changed = self._state.changed
        return self.outcomes if changed is None else changed

    def outcomes_of(self, event: Event) -> Sequence[Outcome]:
        """The outcomes of one event, or none if this instance does not follow it."""
        view = self._state.events.get(event.id)
        return view.outcomes if view else ()

    def outcome(self, token_id: str) -> Outcome | None:
        """The outcome with this token, or None if this instance does not follow it."""
        return self._state.outcomes.get(token_id)

    @property
    def now(self) -> datetime:
        """The time in UTC. Use it in place of the system's clock, so that a backtest behaves as a live run does."""
        return datetime.fromtimestamp(self._state.shard_state.now, UTC)

    @property
    def cash(self) -> float:
        """The wallet's dollars that no order or split has reserved."""
        return self._state.shard_state.account.totals.free_cash / MICRO

    @property
    def portfolio(self) -> Portfolio:
        """The whole account's equity, positions, exposure and profit today."""
        return Portfolio(self._state.shard_state.account)

    @property
    def inputs(self) -> Mapping[str, Reading]:
        """The latest value and age of each input that the strategy declares, by name.

        Of an input that has a value for each event, a portfolio strategy finds here the latest of any: see `inputs_of`.
        """
        state = self._state
        return self._readings(
            state.latest_of_any if state.portfolio_scope else next(iter(state.events.values())).inputs
        )

    def inputs_of(self, event: Event) -> Mapping[str, Reading]:
        """The inputs as one event has them, such as the score of its own game."""
        view = self._state.events.get(event.id)
        return self._readings(view.inputs if view else {})

    @property
    def state(self) -> dict[Any, Any]:
        """A dict for this instance that survives a restart, which attributes of `self` do not.

        It holds up to 1 MB of numbers, text, times, containers, dataclasses and enums, and each comes back with its own
        type. An outcome or an order cannot be stored: keep its id.
        """
        return self._state.kept.mapping

    def _readings(self, of_an_event: Mapping[str, InputState]) -> dict[str, Reading]:
        """For each input, the later of the event's own value and the shared one."""
        now = self._state.shard_state.now
        readings = {}
        for name, shared in self._state.inputs.items():
            own = of_an_event.get(name, shared)
            readings[name] = (own if own.at >= shared.at else shared).read(now)
        return readings
