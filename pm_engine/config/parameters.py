"""Lists a strategy's parameters for a person: what each means, and whether it may be a secret."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

import attrs
import msgspec

from pm_engine.config.declarations import declarations_in
from pm_engine.config.secret_values import secrets_in, texts_to_hide


@attrs.frozen(kw_only=True)
class Parameter:
    """`value` and `default` are as TOML holds them, and None if there is none."""

    path: tuple[str, ...]  # its name, after those of the tables that it is in
    meaning: str = ""
    value: object
    default: object = None
    choices: tuple[object, ...] = ()
    marked_secret: bool = False  # by `repr=False`

    @property
    def is_secret(self) -> bool:
        return self.would_be_secret([self.value, self.default])

    @property
    def has_free_text(self) -> bool:
        """Whether its value or default holds any text other than one of its choices."""
        values = [each for each in (self.value, self.default) if each not in self.choices]
        return any(secrets_in(values, is_named_secret=True))

    def would_be_secret(self, value: object) -> bool:
        return any(self.secrets_in(value))

    def secrets_in(self, value: object) -> Iterator[str]:
        return secrets_in({" ".join(self.path): value}, is_named_secret=self.marked_secret)


def secrets_of(strategy: type, given: Mapping[str, Any]) -> frozenset[str]:
    """What the exceptions of a strategy with these parameters must not quote."""
    parameters = parameters_of(strategy, given)
    return texts_to_hide(secret for each in parameters for secret in each.secrets_in([each.value, each.default]))


def parameters_of(
    shape: type, given: Mapping[str, Any], outer: tuple[str, ...] = (), base: object = None
) -> Iterator[Parameter]:
    """Each field of the class. One whose default is an attrs object, `base`, is listed field by field."""
    fields = fields_of(shape)
    declared = {field.alias: field for field in attrs.fields(shape)} if attrs.has(shape) else {}
    for name, field in fields.items():
        if field.kind in (field.VAR_KEYWORD, field.VAR_POSITIONAL):
            continue
        default = field.default if base is None else getattr(base, name, None)
        if attrs.has(type(default)) and isinstance(inner := given.get(name, {}), dict):
            yield from parameters_of(type(default), inner, (*outer, name), default)
            continue
        yield Parameter(
            path=(*outer, name),
            meaning=_meanings(shape).get(name, ""),
            value=given.get(name),
            default=None if default is field.empty or default is attrs.NOTHING else _plain(default),
            choices=_choices(field.annotation),
            marked_secret=name in declared and not declared[name].repr,
        )
    for name in given:
        if name not in fields:  # the class takes any keyword
            yield Parameter(path=(*outer, name), value=given[name])


def fields_of(strategy: type) -> Mapping[str, inspect.Parameter]:
    """The constructor's parameters."""
    try:
        return inspect.signature(strategy, eval_str=True).parameters
    except Exception:  # an annotation that only a type checker can resolve, or that is no type
        return inspect.signature(strategy).parameters


def _plain(default: object) -> object:
    """The default as TOML would hold it, or None if it cannot."""
    try:
        plain = msgspec.json.decode(msgspec.json.encode(default))
    except (TypeError, ValueError, RecursionError):
        return None
    return None if _has_null(plain) else plain


def _has_null(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_null, value.values() if isinstance(value, dict) else value))
    return value is None


def _choices(annotation: object) -> tuple[object, ...]:
    if annotation is bool:
        return True, False
    options = get_args(annotation) if get_origin(annotation) is Literal else ()
    return tuple(option for option in options if isinstance(option, str | int))


def _meanings(shape: type) -> dict[str, str]:
    """By field, its description on one line, from the class or one that it extends."""
    declared = (pair for each in reversed(shape.__mro__) for pair in declarations_in(each).items())
    return {name: " ".join(declaration.description.split()) for name, declaration in declared if declaration.annotation}
