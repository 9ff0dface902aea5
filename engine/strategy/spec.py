"""A strategy as the settings configure it."""

import copy
import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, get_args

import attrs

from pm_engine.engine.records.markets import Event, matches
from pm_engine.engine.strategy.base import Scope, Strategy, declared_inputs
from pm_engine.engine.strategy.inputs import AnyInput


@attrs.frozen
class StrategySpec:
    """How to make a configured strategy, and what must be known of it before it is made."""

    name: str
    make: Callable[[], Strategy]
    inputs: Mapping[str, AnyInput] = attrs.Factory(dict)
    scope: Scope = attrs.field(default="event", validator=attrs.validators.in_(get_args(Scope)))
    selects: bool = False  # whether it defines `select`
    tags: Sequence[str] = ()
    slug_parts: Sequence[str] = ()
    budget: int | None = None  # millionths of a dollar
    maker: Callable[[Mapping[str, Any]], Callable[[], Strategy]] | None = None  # gives `make` for a set of `params`
    strategy_class: type[Strategy] = Strategy  # whose fields are the `params`
    params: Mapping[str, Any] = attrs.field(factory=dict, repr=False)
    secrets_of: Callable[[Mapping[str, Any]], frozenset[str]] = lambda params: frozenset()  # gives `secrets`
    source: bytes | None = attrs.field(default=None, repr=False)  # of its file
    path: str = ""
    # Is given each exception of the strategy, and where it arose. A backtest from Python ends there.
    on_error: Callable[[BaseException, str], None] = lambda error, where: None

    @classmethod
    def copying(cls, name: str, strategy: Strategy) -> Self:
        """The spec whose every instance is a copy of this object."""
        make = functools.partial(copy.deepcopy, strategy)
        return cls(name, make, declared_inputs(strategy), strategy.scope, selects=strategy.select is not None)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the strategy's file, by which a restart tells whether it was edited."""
        return hashlib.sha256(self.source or b"").hexdigest()[:16]

    @functools.cached_property
    def secrets(self) -> frozenset[str]:
        """The texts to hide in its exceptions."""
        return self.secrets_of(self.params)

    def with_params(self, params: Mapping[str, Any]) -> Self:
        assert self.maker
        return attrs.evolve(self, make=self.maker(params), params=params)

    def wants(self, event: Event) -> bool:
        """Whether the event passes this strategy's filters."""
        return matches(event, self.tags, self.slug_parts)
