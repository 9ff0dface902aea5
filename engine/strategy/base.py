"""The class that a strategy extends, and the context that its hooks are given."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar

import attrs

from pm_engine.engine.amounts import MICRO
from pm_engine.engine.records.markets import Event, Market
from pm_engine.engine.strategy.inputs import Input
from pm_engine.engine.strategy.intents import Intents
from pm_engine.engine.strategy.readings import Reading
from pm_engine.engine.strategy.state import StoredState
from pm_engine.engine.strategy.views import EventState, OrderView, Outcome, Trade


@attrs.define
class HookCall:
    """The parts of a context that the engine changes between calls."""

    outcomes: Sequence[Outcome] = ()
    changed: Sequence[Outcome] = ()
    inputs: dict[str, tuple[Any, float]] = attrs.Factory(dict)  # each value, and when it was fetched


@attrs.frozen(eq=False, repr=False)
class Context:
    """What a hook is given: one event's outcomes, the time, the free cash, and the strategy's inputs and state.

    Read it only during the hook.
    """

    _event_state: EventState
    _call: HookCall
    _state: StoredState

    @property
    def event(self) -> Event:
        """The event that this instance trades: a group of sibling markets."""
        return self._event_state.listing.event

    @property
    def outcomes(self) -> Sequence[Outcome]:
        """Every outcome of the event, in the listed order."""
        return self._call.outcomes

    @property
    def changed(self) -> Sequence[Outcome]:
        """The outcomes that this call is about. For `on_market`, those that changed; for `on_tick`, none."""
        return self._call.changed

    @property
    def now(self) -> datetime:
        """The time in UTC. Use it in place of the system's clock, so that a backtest behaves as a live run does."""
        return datetime.fromtimestamp(self._event_state.shard_state.now, UTC)

    @property
    def cash(self) -> float:
        """The wallet's dollars that no order has reserved."""
        return self._event_state.shard_state.free_cash / MICRO

    @property
    def inputs(self) -> Mapping[str, Reading]:
        """The latest value and age of each input that the class declares in `inputs`, by name."""
        now = self._event_state.shard_state.now
        return {name: Reading(value, now - fetched_at) for name, (value, fetched_at) in self._call.inputs.items()}

    @property
    def state(self) -> dict[Any, Any]:
        """A dict for this strategy and event that survives a restart, which attributes of `self` do not.

        It holds up to 1 MB of numbers, text, times, containers, dataclasses and enums, and each comes back with its own
        type. An outcome or an order cannot be stored: keep its id.
        """
        return self._state.mapping


class Strategy:
    """The base class of every strategy. Override the hooks that you need, and yield intents from them.

        class Cheap(Strategy):
            def on_market(self, ctx):
                for outcome in ctx.changed:
                    if outcome.ask and outcome.ask < 0.10 and not outcome.held and not outcome.orders:
                        yield Buy(outcome, price=outcome.ask, cash=5, order_type="FAK")

    Each event gets its own instance. Hooks never overlap, and must not wait or do I/O: declare `inputs` for outside
    data. When several are due, they run in this order: `on_position`, `on_order`, `on_closure`, `on_tick`, `on_trade`,
    `on_market`. A hook may leave out its argument after `ctx`.

    If a hook raises, the instance's buys and resting sells are cancelled. Its hooks and stops still run, so that it can
    exit, but it buys no more until `pm-engine resume` or a restart.
    """

    depth: ClassVar[bool] = False
    """Set this to have `on_market` called for a change at any level of a book, not only the best."""

    inputs: ClassVar[Mapping[str, Input]] = {}
    """Outside data to fetch, read from `ctx.inputs`. A new value calls `on_market` for every outcome."""

    def on_market(self, ctx: Context) -> Intents:
        """Called when a best price or its size has changed, for the outcomes in `ctx.changed`.

        It sees the latest book, not every step: changes that come while it waits are merged into one call. It is also
        called with no such change when another try may succeed, as after an order ends unfilled.
        """

    def on_tick(self, ctx: Context) -> Intents:
        """Called once a second."""

    def on_trade(self, ctx: Context, trade: Trade) -> Intents:
        """Called for each public trade in this event."""

    def on_order(self, ctx: Context, order: OrderView) -> Intents:
        """Called when one of this strategy's intents is refused, or its order is placed, fills or ends."""

    def on_position(self, ctx: Context, outcome: Outcome) -> Intents:
        """Called when `outcome.held` or `outcome.sellable` has changed.

        After a restart it is called for each held outcome, once its book can be trusted. So it is the place to set
        stops and exits.
        """

    def on_closure(self, ctx: Context, market: Market) -> Intents:
        """Called when the venue has closed one of the event's markets."""


HOOKS = ("on_position", "on_order", "on_closure", "on_tick", "on_trade", "on_market")  # most urgent first


def overridden_hooks(strategy: type[Strategy]) -> dict[str, bool]:
    """The hooks that a class defines, and whether each takes its argument after `ctx`."""
    hooks = {}
    for name in HOOKS:
        hook = getattr(strategy, name)
        base = getattr(Strategy, name)
        if hook is not base:
            hooks[name] = _has_third_parameter(hook) and _has_third_parameter(base)
    return hooks


def _has_third_parameter(method: Callable[..., Intents]) -> bool:
    return len(inspect.signature(method).parameters) > 2  # after `self` and `ctx`
