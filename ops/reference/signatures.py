"""Signatures as the source has them, since Python's own spell out every alias and module."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from enum import Enum
from typing import Any

import attrs

from pm_engine.config.declarations import declarations_in

LINE_CHARACTERS = 88


def definition_of(function: Callable[..., Any]) -> ast.FunctionDef | ast.AsyncFunctionDef:
    return ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]


def return_type_of(function: Callable[..., Any]) -> str:
    returns = definition_of(function).returns
    if returns is None:
        return ""
    return returns.value if isinstance(returns, ast.Constant) and returns.value else _source(returns)


def signature_of(name: str, function: Callable[..., Any]) -> str:
    definition = definition_of(function)
    arguments = definition.args
    types = {each.arg: _source(each.annotation) for each in ast.walk(arguments) if isinstance(each, ast.arg)}
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(reversed(positional), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    defaults = {argument.arg: _default(function, argument.arg, node) for argument, node in pairs if node}
    returns = return_type_of(function)
    prefix = "await " if isinstance(definition, ast.AsyncFunctionDef) else ""
    return _call(prefix + name, function, types, defaults) + ("" if returns in ("", "None") else f" -> {returns}")


def constructor_of(cls: type) -> str:
    if "__init__" in vars(cls) and cls.__init__.__code__.co_filename.endswith(".py"):  # attrs' own has no file
        return signature_of(cls.__name__, cls.__init__)
    types = {name: each.annotation for base in reversed(cls.__mro__) for name, each in declarations_in(base).items()}
    defaults = {each.name: _value(each.default) for each in attrs.fields(cls) if each.default is not attrs.NOTHING}
    return _call(cls.__name__, cls.__init__, types, defaults)


def _call(name: str, function: Callable[..., Any], types: dict[str, str], defaults: dict[str, str]) -> str:
    parts: list[str] = []
    for each in inspect.signature(function).parameters.values():
        if each.name in ("self", "cls"):
            continue
        if each.kind is each.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = f" = {defaults[each.name]}" if each.name in defaults else ""
        parts.append(f"{stars}{each.name}: {types[each.name]}{default}")
    line = f"{name}({', '.join(parts)})"
    return line if len(line) <= LINE_CHARACTERS else "\n    ".join([f"{name}(", *(f"{x}," for x in parts)]) + "\n)"


def _default(function: Callable[..., Any], name: str, node: ast.expr) -> str:
    """A number or a text is given by its value, as a reader cannot look up the constant that holds it."""
    value = inspect.signature(function).parameters[name].default
    return _value(value) if isinstance(value, int | float | str) else _source(node)


def _value(default: object) -> str:
    if isinstance(default, attrs.Factory):
        return "..."
    return repr(default.value if isinstance(default, Enum) else default).replace("'", '"')


def _source(node: ast.expr | None) -> str:
    return "" if node is None else ast.unparse(node).replace("'", '"')
