"""The class that a strategy extends."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Literal, TypeAlias

from pm_engine.engine.records.markets import Event, Market
from pm_engine.engine.strategy.context import Context
from pm_engine.engine.strategy.inputs import AnyInput
from pm_engine.engine.strategy.intents import Intents
from pm_engine.engine.strategy.views import OperationView, OrderView, Outcome, Trade

Scope: TypeAlias = Literal["event", "portfolio"]


class Strategy:
    """The base class of every strategy. Override the hooks that you need, and yield intents from them.

        class Cheap(Strategy):
            def on_market(self, ctx):
                for outcome in ctx.changed:
                    if outcome.ask and outcome.ask < 0.10 and not outcome.held and not outcome.orders:
                        yield Buy(outcome, price=outcome.ask, cash=5, order_type="FAK")

    Hooks never overlap, and must not wait or do I/O: declare `inputs` for outside data. When several are due, they run
    in this order: `on_position`, `on_order`, `on_operation`, `on_closure`, `on_timer`, `on_input`, `on_tick`,
    `on_trade`, `on_market`. A hook may leave out its arguments after `ctx`.

    If a hook raises, the instance's buys and resting sells are cancelled. Its hooks and stops still run, so that it can
    exit, but it buys no more until `pm-engine resume` or a restart.
    """

    depth: ClassVar[bool] = False
    """Set this to have `on_market` called for a change at any level of a book, not only the best."""

    scope: ClassVar[Scope] = "event"
    """With "event", each event gets its own instance and `ctx.state`. With "portfolio", one has all the events."""

    inputs: ClassVar[Mapping[str, AnyInput] | Callable[[Any], Mapping[str, AnyInput]]] = {}
    """Outside data, by name: each an `Input`, a `Stream` or one of `feeds`. As a method, it can read the parameters."""

    select: ClassVar[Callable[..., Iterable[Event]] | None] = None
    """Define `select(self, events)` or `select(self, events, now)` to return those of the listed events to follow.

    It is called after each reading of the listings, with the events that pass the filters. Only the chosen ones get
    sockets and hooks. One that is no longer chosen stays while the strategy has money in it, for selling alone. It runs
    on an object of its own, so it can read the parameters, but nothing that a hook has put on `self`.
    """

    def on_market(self, ctx: Context) -> Intents:
        """Called when a best price or its size has changed, for the outcomes in `ctx.changed`.

        It sees the latest book, not every step: changes that come while it waits are merged into one call. It is also
        called with no such change when another try may succeed, as after an order ends unfilled.
        """

    def on_tick(self, ctx: Context) -> Intents:
        """Called once a second. Yield `Idle` when there is nothing to wait for, so that a long backtest is fast."""

    def on_timer(self, ctx: Context, tag: Any) -> Intents:
        """Called when the time of a `Wake` has come, with its tag."""

    def on_input(self, ctx: Context, name: str, value: Any) -> Intents:
        """Called with every value of every input, in order. `ctx.inputs` may already hold a later one.

        A strategy without this hook has `on_market` called instead. A fetched `Input` calls both.
        """

    def on_trade(self, ctx: Context, trade: Trade) -> Intents:
        """Called for each public trade in the instance's events."""

    def on_order(self, ctx: Context, order: OrderView) -> Intents:
        """Called when one of this strategy's intents is refused, or its order is placed, fills or ends."""

    def on_operation(self, ctx: Context, operation: OperationView) -> Intents:
        """Called when one of this strategy's splits, merges or converts is refused or has ended."""

    def on_position(self, ctx: Context, outcome: Outcome) -> Intents:
        """Called when `outcome.held` or `outcome.sellable` has changed.

        After a restart it is called for each held outcome, once its book can be trusted. So it is the place to set
        stops and exits.
        """

    def on_closure(self, ctx: Context, market: Market) -> Intents:
        """Called when the venue has closed one of the event's markets."""


# The most urgent is first.
HOOKS = (
    "on_position",
    "on_order",
    "on_operation",
    "on_closure",
    "on_timer",
    "on_input",
    "on_tick",
    "on_trade",
    "on_market",
)


def overridden_hooks(strategy: type[Strategy]) -> dict[str, int]:
    """The hooks that a class defines, and how many of its arguments after `ctx` each takes."""
    hooks = {}
    for name in HOOKS:
        hook = getattr(strategy, name)
        base = getattr(Strategy, name)
        if hook is not base:
            hooks[name] = max(min(_parameters(hook), _parameters(base)) - 2, 0)  # less `self` and `ctx`
    return hooks


def declared_inputs(strategy: Strategy) -> dict[str, AnyInput]:
    """The inputs of a strategy's object, whether its class has them as a dict or as a method."""
    declared = strategy.inputs() if callable(strategy.inputs) else strategy.inputs
    if not isinstance(declared, Mapping) or not all(
        isinstance(name, str) and isinstance(each, AnyInput) for name, each in declared.items()
    ):
        raise TypeError(
            f"the inputs of {type(strategy).__name__} are malformed. Write them with no annotation, as "
            'inputs = {"name": Input(fetch, every=600)}, or return such a dict from a method inputs(self)'
        )
    return dict(declared)


def _parameters(method: Callable[..., Intents]) -> int:
    parameters = inspect.signature(method).parameters.values()
    return sys.maxsize if any(each.kind is each.VAR_POSITIONAL for each in parameters) else len(parameters)
