"""Finds each configured strategy and checks all that can be checked before it runs."""

import copy
import importlib.metadata
import importlib.util
import inspect
import itertools
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

import attrs
import msgspec

from pm_engine.config.local_imports import allow_imports_from
from pm_engine.config.parameters import fields_of, secrets_of
from pm_engine.config.settings import StrategyTable
from pm_engine.config.settings_file import SettingsFile, suggest
from pm_engine.engine.amounts import parse_micros
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.strategy import HOOKS, AnyInput, Scope, Strategy, StrategySpec, declared_inputs, overridden_hooks

T = TypeVar("T")

_module_numbers = itertools.count(1)
_loaded = ContextVar[list[str]]("loaded")  # the names of the modules that `unloading_files` is to drop


class RejectedParamsError(RefusedError):
    """The strategy's own constructor or validator raised an error for parameters of the right names and types."""


@attrs.frozen
class Origin:
    """Where a strategy was named: the folder that its path starts at, and how an error refers to its parts."""

    folder: Path
    use: str  # such as "pm-engine.toml: strategy[1].use" or "--strategy"
    params: str  # what stands before a parameter's name, such as "pm-engine.toml: strategy[1].params." or "--param "
    folder_name: str = "the current folder"

    @classmethod
    def in_file(cls, file: SettingsFile, number: int) -> Self:
        key = f"{file.path}: strategy[{number}]"
        return cls(file.path.parent, f"{key}.use", f"{key}.params.", "this file's folder")


def load_strategies(
    file: SettingsFile, sources: Sequence[bytes | None] = (), *, tried: bool = False
) -> list[StrategySpec]:
    """Loads and checks each strategy of the settings.

    `sources` is the files' text, if it has been read before. A worker passes `tried`, so that no instance is made as a
    test: a constructor that has begun to fail must not keep the worker, and its stops, from starting.
    """
    if not file.settings.strategy:
        raise file.refusal("strategy", 'is missing. Add a [[strategy]] table with a line such as use = "dip"')
    specs: dict[str, StrategySpec] = {}
    for number, table in enumerate(file.settings.strategy, 1):
        text = sources[number - 1] if sources else None
        spec = load_strategy(table, Origin.in_file(file, number), text, tried=tried)
        if specs.setdefault(spec.name, spec) is not spec:
            raise name_taken(file, number, spec.name)
    return list(specs.values())


def load_strategy(
    table: StrategyTable, origin: Origin, text: bytes | None = None, *, tried: bool = False
) -> StrategySpec:
    """The built-in or the file that a table names. `text` is that of the file, if it has been read before."""
    name, text = read_source(table, origin, text)
    path = _path_of(table, origin)
    strategy = built_ins()[name].load() if text is None else _from_file(path, text, split_use(table.use)[1])
    spec = spec_of(strategy, table, name, partial(maker_of, strategy, origin.params, tried=tried), tried=tried)
    return attrs.evolve(spec, source=text, path="" if text is None else str(path))


def read_source(table: StrategyTable, origin: Origin, text: bytes | None = None) -> tuple[str, bytes | None]:
    """The default name of the strategy that a table names, and its file's text, or None for a built-in."""
    if not split_use(table.use)[0].lower().endswith(".py"):
        if (name := default_name(table.use)) not in built_ins():
            choices = f'{", ".join(sorted(built_ins()))}, or a file and class such as "dip.py:BuyTheDip"'
            raise RefusedError(f"{origin.use} names no built-in strategy. Use {choices}.")
        return name, None
    path = _path_of(table, origin)
    if text is None and not path.is_file():
        raise RefusedError(f"{origin.use} names {path}, which does not exist. Paths start at {origin.folder_name}.")
    try:
        return default_name(table.use), path.read_bytes() if text is None else text
    except OSError as error:
        raise RefusedError(f"{origin.use} names {path}, which cannot be read: {error.strerror}.") from None


def default_name(use: str) -> str:
    """The name of a strategy whose table gives none: that of its file, or of the built-in."""
    file = split_use(use)[0]
    return Path(file).stem if file.lower().endswith(".py") else use.strip().lower()


def split_use(use: str) -> tuple[str, str]:
    """The file and the class of "dip.py:BuyTheDip"."""
    file, _, class_name = use.strip().replace("\\", "/").partition(":")
    return file, class_name.strip()


def _path_of(table: StrategyTable, origin: Origin) -> Path:
    return origin.folder / os.path.expanduser(split_use(table.use)[0])  # noqa: PTH111  # Path's raises for ~nobody


def name_taken(file: SettingsFile, number: int, name: str) -> RefusedError:
    return file.refusal(f"strategy[{number}].name", f"is needed: {name!r} is taken. Give it its own")


def built_ins() -> dict[str, importlib.metadata.EntryPoint]:
    return {each.name: each for each in _entry_points(tuple(sys.path))}


@cache
def _entry_points(search_path: tuple[str, ...]) -> tuple[importlib.metadata.EntryPoint, ...]:
    """Finding them reads a file of every installed package, so it is done once for each search path."""
    return tuple(importlib.metadata.entry_points(group="pm_engine.strategies"))


def spec_of(
    strategy: type[Strategy],
    table: StrategyTable,
    name: str,
    maker: Callable[[Mapping[str, Any]], Callable[[], Strategy]],
    *,
    tried: bool = False,
) -> StrategySpec:
    """Checks the class, and joins it to its table."""
    _check_hooks(strategy)
    _check_scope_and_select(strategy)
    make = maker(table.params)
    return StrategySpec(
        table.name or name,
        make,
        inputs={} if tried else read_inputs(make()),  # a worker is told them
        scope=strategy.scope,
        selects=strategy.select is not None,
        tags=table.tags,
        slug_parts=table.slug_contains,
        budget=parse_micros(table.budget) if table.budget else None,
        maker=maker,
        strategy_class=strategy,
        params=table.params,
        secrets_of=partial(secrets_of, strategy),
    )


def read_inputs(strategy: Strategy) -> dict[str, AnyInput]:
    try:
        return declared_inputs(strategy)
    except (Exception, SystemExit) as error:
        raise RefusedError(f"{_describe(error, file_of(type(strategy)))}.") from None


def maker_of(
    strategy: type[Strategy], prefix: str, given: Mapping[str, Any], *, tried: bool = False
) -> Callable[[], Strategy]:
    """Returns a function that makes the strategy with these parameters. Unless `tried`, it makes one as a test."""
    params = read_params(strategy, dict(given), prefix)
    return checked(lambda: strategy(**copy.deepcopy(params)), strategy, prefix, tried=tried)


def checked(make: Callable[[], T], strategy: type[Strategy], prefix: str, *, tried: bool = False) -> Callable[[], T]:
    try:
        if not tried:
            make()
    except (Exception, SystemExit) as error:
        problem = _describe(error, file_of(strategy))
        raise RejectedParamsError(f"{prefix.rstrip('. ')} did not make a {strategy.__name__}: {problem}.") from None
    return make


def file_of(strategy: type[Strategy]) -> Path:
    """The file that defines a class. A notebook's module has none, so there it is the cell that has its methods."""
    if file := getattr(sys.modules.get(strategy.__module__), "__file__", None):
        return Path(file)
    hooks = (getattr(strategy, name) for name in overridden_hooks(strategy))
    return Path(next((hook.__code__.co_filename for hook in hooks if inspect.isfunction(hook)), strategy.__module__))


@contextmanager
def unloading_files() -> Iterator[list[str]]:
    """Yields the names of the modules of the strategy files that this thread loads, and drops those at its end."""
    names: list[str] = []
    token = _loaded.set(names)
    try:
        yield names
    finally:
        _loaded.reset(token)
        for name in names:
            del sys.modules[name]


def _from_file(path: Path, text: bytes, class_name: str) -> type[Strategy]:
    allow_imports_from(path.parent)
    name = f"pm_engine_strategy_{next(_module_numbers)}"
    spec = importlib.util.spec_from_loader(name, None)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _loaded.get([]).append(name)
    module.__file__ = str(path)
    try:
        exec(compile(text, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise RefusedError(_describe(error, path)) from None
    found = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Strategy) and value is not Strategy
    }
    own = [value for value in found.values() if value.__module__ == name]
    if class_name in found:
        return found[class_name]
    if not class_name and len(own) == 1:
        return own[0]
    if not found or class_name in vars(module):
        raise RefusedError(f"{path}: {class_name or 'a class'} must extend Strategy, from pm_engine.")
    choices = " or ".join(f'"{path.name}:{key}"' for key in found)
    raise RefusedError(f"{path}: no strategy is called {class_name!r}. Set use to {choices}.")


def _describe(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename or path}, line {error.lineno or 1}: {error.msg}"
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"


def _check_hooks(strategy: type[Strategy]) -> None:
    """Refuses a hook that is misspelt, async or has the wrong arguments, and so would never run."""
    for name, hook in inspect.getmembers(strategy, inspect.isfunction):
        if not name.startswith("on_"):
            continue
        where = f"{hook.__code__.co_filename}, line {hook.__code__.co_firstlineno}: {name}"
        if name not in HOOKS:
            raise RefusedError(f"{where} is not a hook, so it would never run. {suggest(name, HOOKS)}")
        if inspect.iscoroutinefunction(hook) or inspect.isasyncgenfunction(hook):
            raise RefusedError(f"{where} must not be async. Remove that word.")
        wanted = list(inspect.signature(getattr(Strategy, name)).parameters)
        try:
            if name == "on_input" and list(inspect.signature(hook).parameters)[2:] not in ([], ["name"]):
                inspect.signature(hook).bind(*wanted)  # or a lone `value` would be given the name
            inspect.signature(hook).bind(*wanted[: 2 + overridden_hooks(strategy).get(name, len(wanted))])
        except TypeError:
            raise RefusedError(f"{where} has the wrong arguments. Write {name}({', '.join(wanted)}).") from None
    if not overridden_hooks(strategy):
        raise RefusedError(f"{file_of(strategy)}: {strategy.__name__} has no hook. Give it on_market(self, ctx).")


def _check_scope_and_select(strategy: type[Strategy]) -> None:
    where = f"{file_of(strategy)}: {strategy.__name__}"
    if strategy.scope not in get_args(Scope):
        raise RefusedError(
            f'{where} has a wrong scope. Write it with no annotation, as scope = "portfolio" or "event".'
        )
    if (select := strategy.select) is None:
        return
    plain = inspect.isfunction(select) and not (
        inspect.iscoroutinefunction(select) or inspect.isasyncgenfunction(select)
    )
    if not plain or len(inspect.signature(select).parameters) not in (2, 3):
        raise RefusedError(
            f"{where} has a wrong select, which picks the events to follow. Write select(self, events) or "
            "select(self, events, now), or give yours another name."
        )


def read_params(strategy: type, given: dict[str, Any], prefix: str, *, whole: bool = True) -> dict[str, Any]:
    """The given values as the constructor's own types. `prefix` stands before a parameter's name in an error."""
    fields = fields_of(strategy)
    if any(field.kind is field.VAR_KEYWORD for field in fields.values()):
        return given
    params = {}
    for name, value in given.items():
        if name not in fields:
            fix = suggest(name, fields) if fields else "Declare it in the class, under @attrs.define."
            raise RefusedError(f"{prefix}{name} is not a field of {strategy.__name__}. {fix}")
        if attrs.has(type(default := fields[name].default)) and isinstance(value, dict):
            params[name] = amended(default, value, prefix + name)
        else:
            params[name] = _convert(value, fields[name].annotation, prefix + name)
    if not whole:
        return params
    for name, field in fields.items():
        if field.default is field.empty and field.kind is not field.VAR_POSITIONAL and name not in params:
            raise RefusedError(f"{prefix}{name} is missing, and {strategy.__name__} has no default. Add it.")
    return params


def amended(default: Any, given: dict[str, Any], key: str) -> object:
    """A copy of an attrs default with the given keys changed."""
    changes = read_params(type(default), given, f"{key}.", whole=False)
    try:
        return attrs.evolve(default, **changes)
    except (Exception, SystemExit) as error:
        raise RejectedParamsError(f"{key} has a wrong value: {error}.") from None


def _convert(value: object, annotation: Any, key: str) -> object:
    try:
        if annotation is inspect.Parameter.empty or isinstance(
            msgspec.inspect.type_info(annotation), msgspec.inspect.CustomType
        ):
            return value
        return msgspec.convert(value, annotation, strict=False)
    except TypeError:  # a type that msgspec cannot judge
        return value
    except (Exception, SystemExit) as error:  # the strategy's own types may check themselves
        raise RefusedError(f"{key} has a wrong value. {error}.") from None
