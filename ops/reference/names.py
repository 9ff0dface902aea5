"""Writes public classes, functions and constants onto a page, each with its members."""

import inspect
import re
import sys
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from enum import Enum
from functools import cached_property
from types import UnionType
from typing import Any

from ops.reference.page import INTERNAL, Page, anchor
from ops.reference.signatures import constructor_of, return_type_of, signature_of
from pm_engine.config.declarations import Declaration, declarations_in

COMMON_KEYWORDS = ("reason",)  # which the page's introduction describes


class NameWriter:
    """`names` are all that the page holds.

    The classes in `constructed` are shown with their constructor. Those in `summarised` are shown with no list of
    members, because their docstring tells all that a user needs.
    """

    def __init__(
        self, page: Page, names: Mapping[str, Any], constructed: Collection[str], summarised: Collection[str]
    ) -> None:
        self._page = page
        self._names = names
        self._constructed = constructed
        self._summarised = summarised
        self._aliases: dict[str, str] = {}

    def write(self, name: str) -> None:
        thing = self._names[name]
        self._page.heading(3, f"`{name}`")
        if inspect.isclass(thing):
            self._class(name, thing)
        elif inspect.isfunction(inspect.unwrap(thing)):
            self._function(name, inspect.unwrap(thing))
        else:
            self._constant(name, thing)

    def write_aliases(self) -> None:
        """Spells out the type aliases that the signatures have used."""
        if self._aliases:
            self._page.heading(2, "Type aliases")
            self._page.prose("The signatures above use these names for short.")
            self._page.table(["Name", "Stands for"], ((f"`{x}`", f"`{y}`") for x, y in sorted(self._aliases.items())))

    def _function(self, name: str, function: Callable[..., Any]) -> None:
        self._signature(signature_of(name, function), function.__module__)
        self._page.prose(self._page.described(name, inspect.getdoc(function)))

    def _constant(self, name: str, value: object) -> None:
        modules = (module for key, module in sorted(sys.modules.items()) if key.startswith("pm_engine."))
        found = (declarations_in(module).get(name) for module in modules if vars(module).get(name) is value)
        description = next((each.description for each in found if each), "")
        if _is_alias(value):
            self._page.code("python", _spelled_out(value))
        self._page.prose(self._page.described(name, description))

    def _class(self, name: str, cls: type) -> None:
        page = self._page
        docstring = inspect.cleandoc(vars(cls).get("__doc__") or "")
        if name in self._constructed:
            self._signature(constructor_of(cls), cls.__module__)
            if name in self._summarised:
                keywords = (x.name for x in inspect.signature(cls).parameters.values() if x.kind is x.KEYWORD_ONLY)
                missing = (x for x in keywords if x not in COMMON_KEYWORDS and f"`{x}`" not in docstring)
                page.undescribed += [f"`{keyword}`, in the docstring of {name}" for keyword in missing]
        page.prose(page.described(name, "" if docstring.startswith(f"{cls.__name__}(") else docstring))
        shown_bases = [base for base in cls.__mro__[1:] if base in self._names.values()]
        if shown_bases:
            page.prose(f"It extends {self._type(shown_bases[0].__name__, cls.__module__)}.")
        own = [base for base in cls.__mro__ if base.__module__.startswith("pm_engine") and base not in shown_bases]
        if name not in self._summarised:
            self._members(name, cls, own)

    def _members(self, name: str, cls: type, own: list[type]) -> None:
        page = self._page
        rows = []
        for member, (base, field) in _fields(own).items():
            if field.description.startswith(INTERNAL):
                continue
            description = page.described(f"{name}.{member}", field.description)
            if isinstance(getattr(cls, member, None), Enum):
                rows.append((f"`{member}`", f'`"{cls[member].value}"`', description))
            else:
                rows.append((f"`{member}`", self._type(field.annotation, base.__module__), description))
                if not field.annotation:
                    page.undescribed.append(f"the type of {name}.{member}")
        page.table(["Name", "Value" if issubclass(cls, Enum) else "Type", "Meaning"], rows)
        for member, function in _methods(own).items():
            if not (function.__doc__ or "").startswith(INTERNAL):
                page.heading(4, f"`{name}.{member}`")
                self._signature(signature_of(member, function), function.__module__)
                page.prose(page.described(f"{name}.{member}", inspect.getdoc(function)))

    def _signature(self, signature: str, module: str) -> None:
        self._note_aliases(signature, module)
        self._page.code("python", signature)

    def _type(self, annotation: str, module: str) -> str:
        """As code, which links to the first class in it that is on the page."""
        annotation = re.sub(r"^ClassVar\[(.*)\]$", r"\1", annotation)
        annotation = re.sub(r"['\"]([A-Z][\w.]+)['\"]", r"\1", annotation).replace("'", '"')
        self._note_aliases(annotation, module)
        known = vars(sys.modules[module])
        for word in re.findall(r"\w+", annotation):
            if word in self._names and known.get(word) is self._names[word]:
                return f"[`{annotation}`](#{anchor(word)})"
        return f"`{annotation}`"

    def _note_aliases(self, text: str, module: str) -> None:
        for word in re.findall(r"\b[A-Z]\w+", text):
            value = vars(sys.modules[module]).get(word)
            if _is_alias(value) and self._names.get(word) is not value and not hasattr(typing, word):
                self._aliases[word] = _spelled_out(value)


def _fields(classes: list[type]) -> dict[str, tuple[type, Declaration]]:
    """The public fields and properties of a class and its bases, each with the class that declares it."""
    return {name: (cls, field) for cls in reversed(classes) for name, field in _own_fields(cls) if name[0] != "_"}


def _own_fields(cls: type) -> Iterator[tuple[str, Declaration]]:
    yield from declarations_in(cls).items()
    for name, member in vars(cls).items():
        if isinstance(member, property | cached_property) and name[0] != "_":
            getter = member.fget if isinstance(member, property) else member.func
            yield name, Declaration(return_type_of(getter), inspect.getdoc(getter) or "")


def _methods(classes: list[type]) -> dict[str, Callable[..., Any]]:
    members = {name: inspect.unwrap(each) for cls in reversed(classes) for name, each in vars(cls).items()}
    return {name: each for name, each in members.items() if inspect.isfunction(each) and name[0] != "_"}


def _is_alias(value: object) -> bool:
    return isinstance(value, UnionType) or typing.get_origin(value) is not None


def _spelled_out(alias: Any) -> str:
    """The type with no names of modules in it."""
    origin, arguments = typing.get_origin(alias), typing.get_args(alias)
    if origin in (UnionType, typing.Union):
        return " | ".join(map(_spelled_out, arguments))
    if origin:
        return f"{_spelled_out(origin)}[{', '.join(map(_spelled_out, arguments))}]"
    if isinstance(alias, list):
        return f"[{', '.join(map(_spelled_out, alias))}]"
    if isinstance(alias, typing.ForwardRef):
        return alias.__forward_arg__
    if isinstance(alias, str):
        return f'"{alias}"'
    return {type(None): "None", ...: "..."}.get(alias) or getattr(alias, "__name__", str(alias))
