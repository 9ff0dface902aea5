"""Turns the values of `ctx.state` into JSON and back, keeping their types.

What JSON can hold is stored as it is. Any other value becomes {"$pm": kind, "value": ...}. A value whose type would not
come back is refused, so that a strategy never behaves differently after a restart.
"""

import copy
import dataclasses
import json
import pkgutil
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from types import SimpleNamespace
from typing import Any
from zoneinfo import ZoneInfo

import attrs

from pm_engine.engine.records.markets import Bucket
from pm_engine.engine.records.orders import OrderType, Role, Side
from pm_engine.engine.records.refusals import Reason
from pm_engine.engine.strategy import state_numpy
from pm_engine.engine.strategy.readings import Reading
from pm_engine.engine.strategy.views import Depth, Level

MARK = "$pm"
PLAIN = frozenset({str, int, float, bool, type(None)})

# Each table gives the stored name of a kind. Stored names never change.
_SEQUENCES: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, type] = {"dict": dict, "counter": Counter, "ordered_dict": OrderedDict}
_TEXTS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, str, Fraction),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "date": (date, date.isoformat, date.fromisoformat),
}
_TIMES: dict[str, Any] = {"datetime": datetime, "time": time}
_OUR_CLASSES: dict[str, type] = {
    "Side": Side,
    "Role": Role,
    "OrderType": OrderType,
    "Reason": Reason,
    "Bucket": Bucket,
    "Level": Level,
    "Depth": Depth,
    "Reading": Reading,
}
_STORED_NAMES = {cls: name for table in (_SEQUENCES, _MAPPINGS, _TIMES, _OUR_CLASSES) for name, cls in table.items()}
_STORED_NAMES |= {cls: name for name, (cls, _, _) in _TEXTS.items()}
FOLDER_PACKAGE = "pm_engine_folder_"  # how the loader begins the package name that it gives a strategy's folder
_OUR_PACKAGE = "pm_engine.engine."


class UnstorableError(TypeError):
    """A value cannot be stored. `path` leads to it, as in "['orders'][2]"."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path = ""


@attrs.frozen
class StateCodec:
    home: str  # the module of the strategy's class. Its name differs from run to run, so it is never stored

    def encode(self, value: Any) -> Any:
        cls = type(value)
        if cls in PLAIN:
            return value
        if cls is list:
            return self._encode_items(value)
        if cls is dict and MARK not in value and set(map(type, value)) <= {str}:
            return self._encode_named(value, "[{!r}]")
        kind, body = self._encode_other(value)
        return {MARK: kind, "value": body}

    def decode(self, stored: Any) -> Any:
        if type(stored) is list:
            return [self.decode(item) for item in stored]
        if type(stored) is not dict:
            return stored
        if MARK not in stored:
            return {key: self.decode(item) for key, item in stored.items()}
        return self._decode_other(stored[MARK], self.decode(stored["value"]))

    def _encode_at(self, value: Any, step: str, key: object) -> Any:
        """Encode a part of a larger value. If that fails, `step.format(key)` is added to the error's path."""
        try:
            return self.encode(value)
        except UnstorableError as error:
            error.path = step.format(key) + error.path
            raise

    def _encode_items(self, items: Iterable[Any]) -> list[Any]:
        if set(map(type, items)) <= PLAIN:  # the usual case, with no step of Python for each item
            return list(items)
        return [self._encode_at(item, "[{}]", place) for place, item in enumerate(items)]

    def _encode_named(self, values: Mapping[str, Any], step: str) -> dict[str, Any]:
        if set(map(type, values.values())) <= PLAIN:
            return dict(values)
        return {name: self._encode_at(value, step, name) for name, value in values.items()}

    def _encode_pairs(self, mapping: Mapping[Any, Any]) -> list[Any]:
        return [[self.encode(key), self._encode_at(value, "[{!r}]", key)] for key, value in mapping.items()]

    def _encode_other(self, value: Any) -> tuple[str, Any]:
        """The stored kind and body of a value that JSON cannot hold as it is."""
        cls = type(value)
        kind = _STORED_NAMES.get(cls, "")
        if kind in _SEQUENCES:
            items = self._encode_items(value)
            return kind, items if cls is tuple else sorted(items, key=json.dumps)
        if kind in _MAPPINGS:
            return kind, self._encode_pairs(value)
        if kind in _TEXTS:
            _, to_text, _ = _TEXTS[kind]
            return kind, to_text(value)
        if kind in _TIMES:
            return kind, _encode_time(value)
        if cls is timedelta:
            return "timedelta", [value.days, value.seconds, value.microseconds]
        if cls is deque:
            return "deque", [self._encode_items(value), value.maxlen]
        if cls is defaultdict:
            return "defaultdict", [self._encode_pairs(value), self._encode_default(value.default_factory)]
        if cls is SimpleNamespace:
            return "namespace", self._encode_named(vars(value), ".{}")
        if found := state_numpy.encode(value):
            return found[0], self.encode(found[1])
        return self._encode_instance(value)

    def _encode_instance(self, value: Any) -> tuple[str, Any]:
        cls = type(value)
        if cls.__module__.startswith(_OUR_PACKAGE) and cls not in _STORED_NAMES:
            raise UnstorableError(f"is the engine's {cls.__name__}. Keep its id, or the figures that you need")
        if isinstance(value, Enum):
            named = value.name in cls.__members__  # a combination of flags is not, and is stored as its number
            return "enum", [self._name_of(cls), value.name if named else int(value.value)]
        if isinstance(value, tuple) and hasattr(cls, "_fields"):
            return "namedtuple", [self._name_of(cls), self._encode_named(cls._asdict(value), ".{}")]
        if (fields := _defaults_of(cls)) is not None:
            values = {name: getattr(value, name) for name in fields if hasattr(value, name)}
            return "object", [self._name_of(cls), self._encode_named(values | getattr(value, "__dict__", {}), ".{}")]
        raise UnstorableError(f"is a {cls.__name__}, which cannot be stored. Keep its contents in a dict or dataclass")

    def _encode_default(self, factory: Callable[[], Any] | None) -> list[Any]:
        """A defaultdict's factory, stored as the value that it makes: `[value]`, or `[]` if it has no factory."""
        if factory is None:
            return []
        default = self._encode_at(factory(), ".default_factory()", None)
        if default != self.encode(factory()):
            raise UnstorableError("is a defaultdict whose default differs from call to call. Use a dict and setdefault")
        return [default]

    def _decode_other(self, kind: str, body: Any) -> Any:
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](body)
        if kind in _MAPPINGS:
            return _MAPPINGS[kind](dict(body))
        if kind in _TEXTS:
            _, _, from_text = _TEXTS[kind]
            return from_text(body)
        match kind, body:
            case "datetime" | "time", [text, zone, fold]:
                moment = _TIMES[kind].fromisoformat(text)
                return moment.replace(tzinfo=ZoneInfo(zone) if zone else moment.tzinfo, fold=fold)
            case "timedelta", _:
                return timedelta(*body)
            case "deque", _:
                return deque(*body)
            case "defaultdict", [pairs, default]:
                return defaultdict(partial(copy.deepcopy, *default) if default else None, pairs)
            case "namespace", _:
                return SimpleNamespace(**body)
            case "enum", [name, str(member)]:
                return self._class_named(name)[member]
            case "enum", [name, flags]:
                return self._class_named(name)(flags)
            case "namedtuple", [name, values]:
                return self._class_named(name)(**values)
            case "object", [name, values]:
                return _rebuild(self._class_named(name), values)
        return state_numpy.decode(kind, body)

    def _name_of(self, cls: type) -> str:
        """The stored name of a class: "module:Class", with no module for one in the strategy's own file."""
        if cls in _STORED_NAMES:
            name = _STORED_NAMES[cls]
        elif cls.__module__ == self.home:
            name = f":{cls.__qualname__}"
        else:
            name = f"{_plain_name(cls.__module__)}:{cls.__qualname__}"
        try:
            if self._class_named(name) is cls:
                return name
        except (ImportError, AttributeError, ValueError):
            pass
        raise UnstorableError(
            f"is a {cls.__name__}, a class that could not be found after a restart. Define it at the top of a file"
        )

    def _class_named(self, name: str) -> Any:
        if name in _OUR_CLASSES:
            return _OUR_CLASSES[name]
        module, _, qualified = name.partition(":")
        if module:  # as the strategy itself would import it, which may be from its own folder
            strategy_globals = getattr(sys.modules.get(self.home), "__dict__", {})
            module = __import__(module, strategy_globals, None, ["__name__"]).__name__
        return pkgutil.resolve_name(f"{module or self.home}:{qualified}")


def _encode_time(moment: datetime | time) -> list[Any]:
    """A time as [ISO text, zone name, fold]. A named zone is kept by name, as its offset changes with the season."""
    zone = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
    if not (zone or moment.tzinfo is None or isinstance(moment.tzinfo, timezone)):
        raise UnstorableError("has a time zone that cannot be stored. Use datetime.UTC or a zoneinfo.ZoneInfo")
    return [moment.isoformat(), zone, moment.fold]


def _defaults_of(cls: type) -> dict[str, Callable[[], Any] | None] | None:
    """What makes the default of each field, for a dataclass or an attrs class. None for any other class."""
    defaults: dict[str, Callable[[], Any] | None] = {}
    if dataclasses.is_dataclass(cls):
        for field in dataclasses.fields(cls):
            if field.default is not dataclasses.MISSING:
                defaults[field.name] = partial(copy.copy, field.default)
            else:
                defaults[field.name] = None if field.default_factory is dataclasses.MISSING else field.default_factory
        return defaults
    if not attrs.has(cls):
        return None
    for name, attribute in attrs.fields_dict(cls).items():
        default: Any = attribute.default
        defaults[name] = None if default is attrs.NOTHING else getattr(default, "factory", partial(copy.copy, default))
    return defaults


def _rebuild(cls: Any, values: dict[str, Any]) -> Any:
    """An object with these stored fields, made without its constructor. A field added since takes its default."""
    made = object.__new__(cls)
    if (defaults := _defaults_of(cls)) is None:
        raise TypeError(f"{cls.__name__} is no longer a dataclass")
    for name, make_default in defaults.items():
        if name not in values:
            if make_default is None:
                raise TypeError(f"{cls.__name__}.{name} was not stored, and has no default")
            values[name] = make_default()
    for name, value in values.items():
        if name in defaults or hasattr(made, "__dict__"):
            object.__setattr__(made, name, value)
    return made


def _plain_name(module: str) -> str:
    """A module's name without the package that the loader gave its folder, which can differ from run to run."""
    return module.partition(".")[2] if module.startswith(FOLDER_PACKAGE) else module
