"""What a sweep varies: each parameter's values or range, as the command line and Python give them."""

import itertools
import math
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from decimal import Decimal
from typing import Any, TypeAlias

import attrs

from pm_engine.config.value_text import with_addresses_quoted
from pm_engine.engine.errors import RefusedError
from pm_engine.research.setup import TABLES

Params: TypeAlias = dict[str, Any]

MOST_TRIALS = 10_000
SIGNIFICANT_DIGITS = 3  # of a value drawn from a range, so that it can be typed as it is shown
_NUMBER = r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[+-]?\d{1,2})?"
_RANGE = re.compile(rf"({_NUMBER})\s*\.\.\s*({_NUMBER})\s*(?::\s*(log|{_NUMBER}))?", re.IGNORECASE)
_BEGINS_AS_RANGE = re.compile(rf"{_NUMBER}\s*\.\.", re.IGNORECASE)


@attrs.frozen
class Values:
    """A parameter that takes one of these values."""

    values: Sequence[Any]

    @property
    def numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)

    @property
    def extremes(self) -> Sequence[Any]:
        return (min(self.values), max(self.values)) if self.numeric else self.values


@attrs.frozen
class Range:
    """A parameter that takes any number from `low` to `high`, or any whole one if both of those are whole."""

    low: float
    high: float
    log: bool = False

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int)

    @property
    def extremes(self) -> Sequence[Any]:
        return self.low, self.high

    def rounded(self, value: float) -> float:
        scale = min(value, self.high - self.low) if self.log else self.high - self.low
        return min(max(round(value, SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(scale))), self.low), self.high)


Axis: TypeAlias = Values | Range


@attrs.frozen
class Space:
    """`choices` are the user's to make, so the best is sought. `assumptions` are not, so each try runs under all."""

    choices: Mapping[str, Axis]
    assumptions: Mapping[str, Values]

    @property
    def size(self) -> float:
        """How many combinations of choices there are. With a range, there is no end to them."""
        return math.prod(len(axis.values) if isinstance(axis, Values) else math.inf for axis in self.choices.values())

    @property
    def scenario_count(self) -> int:
        return math.prod(len(axis.values) for axis in self.assumptions.values())

    def grid(self) -> list[Params]:
        return _combinations({name: axis for name, axis in self.choices.items() if isinstance(axis, Values)})

    def scenarios(self) -> list[Params]:
        """Each combination of the assumptions. If none is varied there is one, which is empty."""
        return _combinations(self.assumptions)

    def samples(self) -> Iterator[Params]:
        """A few combinations that between them hold every extreme value, by which to check names and types."""
        extremes = {name: axis.extremes for name, axis in {**self.choices, **self.assumptions}.items()}
        for index in range(max(map(len, extremes.values()))):
            yield {name: values[index % len(values)] for name, values in extremes.items()}

    def check_size(self, tries: int | None) -> None:
        for name, axis in self.choices.items():
            if isinstance(axis, Range) and not tries:
                raise RefusedError(f"{name} has a range with no step. Give a number of tries, such as 100, or a step.")
        if (size := min(self.size, tries or math.inf) * self.scenario_count) > MOST_TRIALS:
            fix = "Ask for fewer tries" if tries else "Give a number of tries, such as 100, to search among them"
            raise RefusedError(f"the sweep has {size:,} combinations, and the most is {MOST_TRIALS:,}. {fix}.")


def space_of(params: Mapping[str, Any]) -> Space:
    """Each parameter has a collection of values, or text as the command line takes it."""
    if not isinstance(params, Mapping) or not params or not all(isinstance(name, str) for name in params):
        raise RefusedError('a sweep needs parameters and their values, such as {"cash": [5, 10]}.')
    choices: dict[str, Axis] = {}
    assumptions: dict[str, Values] = {}
    for spelling, given in params.items():
        table, dot, key = spelling.partition(".")
        is_setting = bool(dot) and table.lower() in TABLES
        name = f"{table}.{key}".lower().replace("-", "_") if is_setting else spelling  # as a settings file is read
        if name in choices or name in assumptions:
            raise RefusedError(f"{name} is given twice. Remove one.")
        axis = _parse(name, given) if isinstance(given, str) else _listed(name, given)
        if not name.startswith("paper."):
            choices[name] = axis
        elif isinstance(axis, Values):
            assumptions[name] = axis
        else:
            raise RefusedError(f"{name} is an assumption, so it is not searched. List its values, or give a step.")
    return Space(choices, assumptions)


def spelled(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


def _combinations(axes: Mapping[str, Values]) -> list[Params]:
    rows = itertools.product(*(axis.values for axis in axes.values()))
    return [dict(zip(axes, row, strict=True)) for row in rows]


def _parse(name: str, text: str) -> Axis:
    if found := _RANGE.fullmatch(text.strip()):
        return _range(name, *found.groups())
    if _BEGINS_AS_RANGE.match(text.strip()):
        raise RefusedError(f"{name}={text} is not a range. Write 0.1..0.5, 0.1..0.5:0.05 with a step, or 1..100:log.")
    try:
        return _listed(name, tomllib.loads(f"values = [{with_addresses_quoted(text)}]")["values"])
    except (tomllib.TOMLDecodeError, RecursionError):  # words, whose quotes a shell would have eaten
        return _listed(name, [word.strip() for word in text.split(",") if word.strip()])


def _range(name: str, first: str, last: str, scale: str | None) -> Axis:
    log = (scale or "").lower() == "log"
    step = None if log else scale
    number = int if all(text.lstrip("+-").isdigit() for text in (first, last, step or "1")) else float
    low, high, stride = Decimal(first), Decimal(last), Decimal(step or 1)
    if number(low) >= number(high) or stride <= 0:
        raise RefusedError(f"the range of {name} must rise: put its lower end first, and give any step above zero.")
    if log and low <= 0:
        raise RefusedError(f"the range of {name} is on a log scale, so it must begin above zero.")
    count = int((high - low) / stride) + 1
    if step and count > MOST_TRIALS:
        raise RefusedError(f"the range of {name} has over {MOST_TRIALS:,} steps. Give a larger step, or none.")
    if step or (number is int and not log and count <= MOST_TRIALS):
        return Values([number(low + index * stride) for index in range(count)])
    return Range(number(low), number(high), log)


def _listed(name: str, given: object) -> Values:
    if not isinstance(given, Iterable) or isinstance(given, Mapping):
        raise RefusedError(f'{name} needs a list of values, or a range such as "0.1..0.5".')
    ordered = sorted(given, key=repr) if isinstance(given, Set) else given  # a set's own order is not repeatable
    values = [_plain(value) for value in itertools.islice(ordered, MOST_TRIALS + 1)]
    if not 0 < len(values) <= MOST_TRIALS:
        raise RefusedError(f"{name} needs from 1 to {MOST_TRIALS:,} values.")
    return Values(list({repr(value): value for value in values}.values()))


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's own, less the noise that `arange` leaves, as in 0.30000000000000004."""
    if type(value).__module__ != "numpy":
        return value
    plain = value.tolist()
    return float(f"{plain:.12g}") if isinstance(plain, float) else plain
