"""The kinds of outside data that a strategy can declare. `readings.py` has what its hooks then read."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import attrs

from pm_engine.engine.records.feeds import PriceSeries


@attrs.frozen
class Input:
    """Outside data that the engine fetches for a strategy, which reads it from `ctx.inputs`.

        class Follower(Strategy):
            inputs = {"high": Input(forecast, every=600)}

    `fetch` runs in a thread once in `every` seconds, and returns anything that JSON can hold. If it takes an argument,
    it is called for each event, and given the event. A call that takes longer than `timeout` seconds is given up, and
    made again later. A backtest never fetches: it replays past values.
    """

    fetch: Callable[..., Any] = attrs.field(validator=attrs.validators.is_callable())
    every: float = attrs.field(kw_only=True, converter=float, validator=attrs.validators.ge(1))
    timeout: float = attrs.field(default=60, kw_only=True, converter=float, validator=attrs.validators.gt(0))

    def __attrs_post_init__(self) -> None:
        if inspect.iscoroutinefunction(self.fetch):
            raise TypeError("fetch must be a plain function, not an async one")

    @property
    def per_event(self) -> bool:
        """Whether `fetch` has a required argument, and so is called for each event."""
        return _needs_argument(self.fetch)


@attrs.frozen
class Stream:
    """Outside data that is pushed to a strategy: `on_input` hears every value, and `ctx.inputs` holds the latest.

        def headlines():
            with connect("wss://example.com/news") as socket:
                yield from socket

        class Reader(Strategy):
            inputs = {"news": Stream(headlines)}

    `source` is a generator function. It runs in a thread, and yields anything that JSON can hold. If it takes an
    argument, it runs once for each event, and is given the event. When it ends or raises, it is started again after a
    pause that grows. An alert tells when it has yielded nothing for `quiet_after` seconds. A backtest never runs it: it
    replays past values.
    """

    source: Callable[..., Iterable[Any]] = attrs.field()
    quiet_after: float = attrs.field(default=60, kw_only=True, converter=float, validator=attrs.validators.gt(0))

    def __attrs_post_init__(self) -> None:
        if not callable(self.source):
            raise TypeError("source must be a generator function. Write Stream(source), not Stream(source())")
        if inspect.iscoroutinefunction(self.source) or inspect.isasyncgenfunction(self.source):
            raise TypeError("source must be a plain generator function, not an async one")

    @property
    def per_event(self) -> bool:
        """Whether `source` has a required argument, and so runs for each event."""
        return _needs_argument(self.source)


@attrs.frozen
class PriceFeed:
    """What `feeds.price` declares."""

    series: PriceSeries


@attrs.frozen
class WalletFeed:
    """What `feeds.wallets` declares."""

    addresses: frozenset[str]  # in lower case
    old_after: float  # seconds


@attrs.frozen
class ScoreFeed:
    """What `feeds.scores` declares."""


AnyInput: TypeAlias = Input | Stream | PriceFeed | WalletFeed | ScoreFeed


def _needs_argument(function: Callable[..., Any]) -> bool:
    return any(
        each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        for each in inspect.signature(function).parameters.values()
    )
