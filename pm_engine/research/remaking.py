"""Makes a strategy's object again with some of its parameters changed."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import attrs

from pm_engine.config import loader
from pm_engine.config.settings_file import suggest
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.strategy import Strategy


def remaker_of(original: Strategy, prefix: str, params: Mapping[str, Any]) -> Callable[[], Strategy]:
    """Returns a function that makes a copy of the object with these parameters. `prefix` is as in `read_params`.

    The constructor runs again, so that whatever it works out from the parameters follows them. A class with no
    constructor has its attributes as its parameters.
    """
    strategy = type(original)
    if not params:
        return partial(copy.deepcopy, original)
    if strategy.__init__ is object.__init__:
        return partial(copy.deepcopy, _with_attributes(original, prefix, params))
    arguments = _arguments_of(original)
    tables = {
        name: loader.amended(arguments[name], value, prefix + name)
        for name, value in params.items()
        if isinstance(value, dict) and attrs.has(type(arguments.get(name)))
    }
    others = {name: value for name, value in params.items() if name not in tables}
    arguments |= tables | loader.read_params(strategy, others, prefix, whole=False)
    return loader.checked(lambda: strategy(**copy.deepcopy(arguments)), strategy, prefix)


def _with_attributes(original: Strategy, prefix: str, params: Mapping[str, Any]) -> Strategy:
    members = inspect.getmembers(original, lambda member: not inspect.isroutine(member))
    known = [name for name, _ in members if not name.startswith("_") and not hasattr(Strategy, name)]
    changed = copy.deepcopy(original)
    for name, value in params.items():
        if name not in known:
            raise RefusedError(f"{prefix}{name} is not a field of {type(original).__name__}. {suggest(name, known)}")
        setattr(changed, name, value)
    return changed


def _arguments_of(original: Strategy) -> dict[str, Any]:
    """What the constructor was given, as far as the object's attributes tell. If they do not, it is refused."""
    strategy: type[Any] = type(original)
    fields = inspect.signature(strategy).parameters
    attributes = {each.alias: each.name for each in attrs.fields(strategy)} if attrs.has(strategy) else {}
    try:
        arguments = {name: getattr(original, attributes.get(name, name)) for name in fields}
        if attrs.has(strategy) or dataclasses.is_dataclass(strategy) or _keeps(strategy, arguments):
            return arguments
    except Exception:
        pass
    raise RefusedError(
        f"the parameters of this {strategy.__name__} cannot be changed, as it does not keep each argument of its "
        "constructor, unchanged, under the same name. Give the class in place of the object."
    )


def _keeps(strategy: type, arguments: Mapping[str, Any]) -> bool:
    made = strategy(**arguments)
    return all(getattr(made, name) is value or getattr(made, name) == value for name, value in arguments.items())
