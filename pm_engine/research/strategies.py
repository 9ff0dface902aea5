"""The strategies of a backtest, whether the settings name them or Python gives their classes or objects."""

import copy
import inspect
import reprlib
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias

import attrs
import msgspec

from pm_engine.config import loader
from pm_engine.config.loader import Origin
from pm_engine.config.settings import StrategyTable
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.strategy import Strategy, StrategySpec
from pm_engine.research.pickling import Portable
from pm_engine.research.remaking import remaker_of

OneStrategy: TypeAlias = Strategy | type[Strategy] | str | Path | Mapping[str, Any]
Strategies: TypeAlias = OneStrategy | Sequence[OneStrategy] | Mapping[str, OneStrategy]


@attrs.frozen
class ChosenStrategy:
    """A strategy's table, with its code as it stood when it was chosen: editing its file changes no later trial."""

    table: StrategyTable  # its name is always set
    origin: Origin
    source: bytes | None = attrs.field(default=None, repr=False)  # of the file that `table.use` names
    given: Portable[Strategy | type[Strategy]] | None = None  # in place of `table.use`

    @classmethod
    def named(cls, table: StrategyTable, origin: Origin) -> Self:
        """The built-in or the file that the table names. Its parameters are checked when it is changed or loaded."""
        name, source = loader.read_source(table, origin)
        table = msgspec.structs.replace(table, name=table.name or name)
        return cls(table, attrs.evolve(origin, folder=origin.folder.absolute()), source)

    @property
    def name(self) -> str:
        return self.table.name or ""

    def is_loaded_by(self, use: str) -> bool:
        """Whether `use`, as typed in the current folder, names the same built-in, or the same file and class."""
        if self.source is None:
            return use.strip().lower() == self.table.use.strip().lower()
        (file, class_name), (own_file, own_class_name) = loader.split_use(use), loader.split_use(self.table.use)
        return Path(file).resolve() == (self.origin.folder / own_file).resolve() and class_name in ("", own_class_name)

    def load(self) -> StrategySpec:
        if self.given is None:
            return loader.load_strategy(self.table, self.origin, self.source)
        given = self.given.value
        strategy = given if isinstance(given, type) else type(given)
        maker: Callable[[Mapping[str, Any]], Callable[[], Strategy]]
        if isinstance(given, type):
            maker = partial(loader.maker_of, given, self.origin.params)
        else:
            maker = partial(remaker_of, given, self.origin.params)
        return attrs.evolve(loader.spec_of(strategy, self.table, self.name, maker), path=str(loader.file_of(strategy)))

    def with_params(self, params: Mapping[str, Any]) -> Self:
        merged = copy.deepcopy(self.table.params)
        for name, value in params.items():
            table = merged
            *parents, key = name.split(".")
            for parent in parents:
                if not isinstance(table := table.setdefault(parent, {}), dict):
                    raise RefusedError(f"the parameter {name} cannot be set, because {parent} is not a table.")
            table[key] = plain_value(value)
        changed = attrs.evolve(self, table=msgspec.structs.replace(self.table, params=merged))
        changed.load()  # a wrong value is refused before anything runs
        return changed


def chosen_in_file(file: SettingsFile) -> tuple[ChosenStrategy, ...]:
    if not file.settings.strategy:
        raise file.refusal("strategy", 'is missing. Add a [[strategy]] table with use = "dip", or give --strategy dip')
    tables = enumerate(file.settings.strategy, 1)
    chosen = tuple(ChosenStrategy.named(table, Origin.in_file(file, number)) for number, table in tables)
    for number, each in enumerate(chosen, 1):
        if any(each.name == earlier.name for earlier in chosen[: number - 1]):
            raise loader.name_taken(file, number, each.name)
    return chosen


def chosen_in_python(strategies: Strategies) -> tuple[ChosenStrategy, ...]:
    """One strategy, a list of them, or a dict of them by name.

    Each is an object, a class, a built-in's name, a file's path, or a `[[strategy]]` table whose `use` is one of those.
    """
    tables: list[Mapping[str, Any]]
    if isinstance(strategies, Mapping) and "use" not in strategies:
        tables = [{**_table_of(each), "name": name} for name, each in strategies.items()]
    elif isinstance(strategies, list | tuple):
        tables = [_table_of(each) for each in strategies]
    else:
        tables = [_table_of(strategies)]
    if not tables:
        raise RefusedError("there is no strategy to run. Give one, such as MyStrategy(cash=5).")
    chosen = tuple(_chosen(table, number) for number, table in enumerate(tables, 1))
    name, count = Counter(each.name for each in chosen).most_common(1)[0]
    if count > 1:
        raise RefusedError(f'{count} strategies are called {name}. Name each, as in {{"slow": ..., "fast": ...}}.')
    return chosen


def plain_value(value: Any) -> Any:
    """A NumPy number, as a frame or `arange` gives it, becomes Python's own."""
    return value.item() if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0 else value


def _table_of(strategy: object) -> Mapping[str, Any]:
    return strategy if isinstance(strategy, Mapping) else {"use": strategy}


def _chosen(keys: Mapping[str, Any], number: int) -> ChosenStrategy:
    use = keys.get("use")
    strategy = use if isinstance(use, type) else type(use)
    if not issubclass(strategy, Strategy) and not isinstance(use, str | Path):
        raise RefusedError(
            f"{reprlib.repr(use)} is not a strategy. Give an object whose class extends pm_engine.Strategy, "
            "a built-in's name, or a file's path."
        )
    try:
        named = str(use) if isinstance(use, str | Path) else strategy.__name__
        [table] = parse_settings({"strategy": [{**keys, "use": named}]}).strategy
    except ValueError as error:
        raise RefusedError(str(error).replace("strategy[1]", f"strategy[{number}]")) from None
    origin = Origin(Path(), f"the strategy {named!r}", "the parameter ")
    if isinstance(use, str | Path):
        return ChosenStrategy.named(table, origin)
    assert isinstance(use, Strategy | type)
    given = loader.checked(partial(copy.deepcopy, use), strategy, "copying the object")()
    table = msgspec.structs.replace(table, name=table.name or _default_name(strategy))
    return ChosenStrategy(table, origin, given=Portable(given))


def _default_name(strategy: type[Strategy]) -> str:
    """The name that the settings would give it, which gets it a recording's inputs and digest, or else its class's."""
    for name, entry_point in loader.built_ins().items():
        if (entry_point.module, entry_point.attr) == (strategy.__module__, strategy.__qualname__):
            return name
    module = sys.modules.get(strategy.__module__)
    classes = (each for _, each in inspect.getmembers(module, inspect.isclass) if issubclass(each, Strategy))
    alone = [each for each in classes if each.__module__ == strategy.__module__] == [strategy]
    if alone and strategy.__module__ != "__main__" and getattr(module, "__file__", None):
        return loader.file_of(strategy).stem
    return strategy.__name__
