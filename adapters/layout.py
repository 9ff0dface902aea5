"""Maps the engine's records to the names that they are stored under. The store's codec and the history's both use it.

A layout lists every stored name beside the attribute that holds it, so renaming a class, an attribute or an enum member
changes no stored byte. Making a layout that leaves out a field, or a value of an enum, raises at once.
"""

from collections.abc import Callable, Mapping
from enum import Enum
from operator import attrgetter
from typing import Any, Generic, Literal, Protocol, TypeVar, cast, get_args, get_origin, get_type_hints

import attrs
import msgspec

T = TypeVar("T")


class Conversion(Protocol):
    """Converts a value that is more than numbers and text to and from its stored form."""

    @property
    def stored_type(self) -> Any:
        """What msgspec checks the stored value against."""

    def dump(self, value: Any, /) -> Any: ...

    def load(self, stored: Any, /) -> Any: ...


class Choice:
    """The stored text, or number, of each value of an enum or a Literal."""

    def __init__(self, shape: Any, values_by_text: Mapping[Any, Any]) -> None:
        values = get_args(shape) or tuple(shape)
        if unnamed := [value for value in values if value not in values_by_text.values()]:
            raise TypeError(f"{unnamed} of {shape} must be given a stored name")
        self.stored_type = cast(Any, Literal)[tuple(values_by_text)]
        self.load = dict(values_by_text).__getitem__
        self.dump = {value: text for text, value in values_by_text.items()}.__getitem__


class AsText:
    """For an enum of texts whose members come and go between releases. Any stored text is read back, as a `str`."""

    stored_type = str

    def dump(self, value: str) -> str:
        return str(value)

    def load(self, stored: str) -> str:
        return stored


@attrs.frozen
class OrNone:
    inner: Conversion

    @property
    def stored_type(self) -> Any:
        return self.inner.stored_type | None

    def dump(self, value: Any) -> Any:
        return None if value is None else self.inner.dump(value)

    def load(self, stored: Any) -> Any:
        return None if stored is None else self.inner.load(stored)


@attrs.frozen
class Each:
    """A sequence, which is read back as `container`."""

    inner: Conversion
    container: Callable[[Any], Any] = tuple

    @property
    def stored_type(self) -> Any:
        return cast(Any, list)[self.inner.stored_type]

    def dump(self, values: Any) -> Any:
        return list(map(self.inner.dump, values))

    def load(self, stored: Any) -> Any:
        return self.container(map(self.inner.load, stored))


@attrs.frozen
class AsJson:
    """A value that is stored as JSON text, so that it fits in one column."""

    dump: Callable[[Any], str]
    load: Callable[[str], Any]
    stored_type = str


@attrs.frozen
class KeyedBy:
    """A mapping from the values of a `Choice` to integers."""

    keys: Choice

    @property
    def stored_type(self) -> Any:
        return cast(Any, dict)[self.keys.stored_type, int]

    def dump(self, values: Any) -> Any:
        return {self.keys.dump(key): value for key, value in values.items()}

    def load(self, stored: Any) -> Any:
        return {self.keys.load(key): value for key, value in stored.items()}


Field = str | tuple[str, Conversion]  # an attribute's name, with its conversion if it needs one
_Default = Callable[[], Any] | None  # makes an attribute's default, if it has one


class Layout(Generic[T]):
    """How one attrs class or struct is stored: each stored name, with the field that it stands for.

    A stored name that the layout lacks is an error on reading. One that the data lacks takes the attribute's default.
    """

    def __init__(self, record_type: type[T], fields: Mapping[str, Field]) -> None:
        self.record_type = record_type
        names, self._conversions = _split(fields)
        defaults = _defaults_of(record_type)
        if differing := names.keys() ^ defaults.keys():
            raise TypeError(f"{record_type.__name__} and its layout differ in the fields {sorted(differing)}")
        hints = get_type_hints(record_type, include_extras=True)
        # A struct's fields must have those with no default first.
        attributes = sorted(defaults, key=lambda attribute: defaults[attribute] is not None)
        self.names = tuple(names[attribute] for attribute in attributes)
        self.stored_type: Any = msgspec.defstruct(
            record_type.__name__,
            [_struct_field(name, hints[name], defaults[name], self._conversions.get(name)) for name in attributes],
            rename=names,
            forbid_unknown_fields=True,
        )
        self._read_attributes = attrgetter(*attributes)
        self._dumps = [(attributes.index(attribute), each.dump) for attribute, each in self._conversions.items()]
        self._decode_json = msgspec.json.Decoder(self.stored_type).decode
        self._decode_msgpack = msgspec.msgpack.Decoder(self.stored_type).decode

    def values(self, record: T) -> list[Any]:
        """The stored values, in the order of `names`."""
        read = self._read_attributes(record)
        values = list(read) if len(self.names) > 1 else [read]
        for index, dump in self._dumps:
            values[index] = dump(values[index])
        return values

    def dump(self, record: T) -> Any:
        """A struct with the record's attributes, which msgspec encodes under their stored names."""
        return self.stored_type(*self.values(record))

    def load(self, stored: Any) -> T:
        values = msgspec.structs.asdict(stored)
        for attribute, conversion in self._conversions.items():
            values[attribute] = conversion.load(values[attribute])
        return self.record_type(**values)

    def to_json(self, record: T) -> str:
        return msgspec.json.encode(self.dump(record)).decode()

    def from_json(self, text: str | bytes) -> T:
        return self.load(self._decode_json(text))

    def from_msgpack(self, data: msgspec.Raw) -> T:
        return self.load(self._decode_msgpack(data))

    def from_columns(self, columns: Mapping[str, Any]) -> T:
        """Reads a row of SQLite, which holds booleans as integers."""
        return self.load(msgspec.convert(columns, self.stored_type, strict=False))


def _split(fields: Mapping[str, Field]) -> tuple[dict[str, str], dict[str, Conversion]]:
    """The stored names and the conversions, each by attribute."""
    names = {}
    conversions = {}
    for name, field in fields.items():
        if isinstance(field, str):
            names[field] = name
        else:
            names[field[0]] = name
            conversions[field[0]] = field[1]
    return names, conversions


def _defaults_of(record_type: Any) -> dict[str, _Default]:
    """By attribute, in the order in which they are declared."""
    if attrs.has(record_type):
        return {
            each.name: _maker(each.default, getattr(each.default, "factory", None))
            for each in attrs.fields(record_type)
        }
    return {each.name: _maker(each.default, each.default_factory) for each in msgspec.structs.fields(record_type)}


def _maker(default: Any, factory: Any) -> _Default:
    if callable(factory):
        return cast(_Default, factory)
    return None if default is attrs.NOTHING or default is msgspec.NODEFAULT else lambda: default


def _struct_field(name: str, hint: Any, default: _Default, conversion: Conversion | None) -> tuple[str, Any, Any]:
    """Its name, stored type and default, as `msgspec.defstruct` takes them."""
    if conversion is None and _holds_names(hint):
        raise TypeError(f"{name} holds a record or a choice of values, so it needs a conversion")
    stored_type = conversion.stored_type if conversion else hint
    if default is None:
        return name, stored_type, msgspec.NODEFAULT
    stored_default = (lambda: conversion.dump(default())) if conversion else default
    return name, stored_type, msgspec.field(default_factory=stored_default)


def _holds_names(hint: Any) -> bool:
    """Whether msgspec, left to itself, would store a value of this type under names that come from the code."""
    if isinstance(hint, type) and (attrs.has(hint) or issubclass(hint, Enum | msgspec.Struct)):
        return True
    return get_origin(hint) is Literal or any(map(_holds_names, get_args(hint)))
