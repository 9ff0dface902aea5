"""All that decides a backtest's result, as one value that can be varied and sent to another process."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import attrs
import msgspec

from pm_engine.adapters.history.listings import listed_events
from pm_engine.config.loader import Origin, built_ins
from pm_engine.config.settings import MOST_ON_DEMAND, RetentionTable, Settings, StrategyTable
from pm_engine.config.settings_file import SettingsFile, parse_settings, suggest
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.markets import Event
from pm_engine.engine.strategy import StrategySpec
from pm_engine.research.plan import Plan, Time, plan_for
from pm_engine.research.strategies import ChosenStrategy, Strategies, chosen_in_file, chosen_in_python, plain_value
from pm_engine.research.supplied_rows import Inputs

TABLES = ("paper", "risk", "universe")  # those of the settings that a backtest's caller may give


@attrs.frozen
class Setup:
    """Each `with_` method checks what it is given, and returns a changed copy."""

    strategies: tuple[ChosenStrategy, ...]
    plan: Plan
    settings: Settings = attrs.Factory(Settings)  # its own list of strategies is empty
    names_universe: bool = False  # if not, every market of the history is taken

    @classmethod
    def of(
        cls,
        strategies: Strategies,
        history: str | os.PathLike[str],
        start: Time = None,
        end: Time = None,
        inputs: Inputs | None = None,
        **tables: Mapping[str, Any] | None,
    ) -> Self:
        """From the arguments of `pm_engine.backtest`."""
        return cls(chosen_in_python(strategies), plan_for(history, start, end, inputs)).with_tables(**tables)

    @classmethod
    def of_file(cls, file: SettingsFile, plan: Plan) -> Self:
        return cls(chosen_in_file(file), plan, _on_paper(file), file.names_universe)

    @classmethod
    def of_options(cls, file: SettingsFile | None, strategy: str | None, plan: Plan) -> tuple[Self, str | None]:
        """From the command line. Returns also the name of the strategy that `--strategy` picked.

        If it is one of the settings', they are all kept. Any other is alone, with the settings' tables.
        """
        if file and (strategy is None or file.settings.strategy):
            setup = cls.of_file(file, plan)
            if strategy is None or strategy in setup.names:
                return setup, strategy
            if same := [each.name for each in setup.strategies if each.is_loaded_by(strategy)]:
                if len(same) > 1:
                    raise RefusedError(
                        f"{file.path} uses {strategy} more than once. Give --strategy {' or '.join(same)}."
                    )
                return setup, same[0]
            if ".py" not in strategy.lower() and strategy.strip().lower() not in built_ins():
                known = suggest(strategy, dict.fromkeys([*setup.names, *built_ins()]))
                raise RefusedError(f"--strategy names no strategy of {file.path}, no built-in and no file. {known}")
        if strategy is None:
            raise RefusedError(
                "there is no pm-engine.toml here. Name a built-in or a file, as in --strategy harvester, "
                "or write settings with `pm-engine init`."
            )
        chosen = ChosenStrategy.named(StrategyTable(use=strategy), Origin(Path(), "--strategy", "--param "))
        return cls((chosen,), plan, _on_paper(file) if file else Settings(), bool(file and file.names_universe)), None

    @property
    def names(self) -> list[str]:
        return [strategy.name for strategy in self.strategies]

    def specs(self) -> list[StrategySpec]:
        return [strategy.load() for strategy in self.strategies]

    def played_settings(self) -> Settings:
        """With no universe, every market is taken, and so are those that a recording followed only on demand."""
        if self.names_universe:
            return self.settings
        universe = msgspec.structs.replace(self.settings.universe, on_demand=MOST_ON_DEMAND)
        return msgspec.structs.replace(self.settings, universe=universe)

    def passes_universe(self, event: Event) -> bool:
        return not self.names_universe or self.settings.universe.filter.passes_names(event)

    def check_figures(self) -> None:
        """Refuses a filter on volume or liquidity where the history has neither, as it would drop events unseen."""
        universe = self.settings.universe
        if not (keys := [f"universe.{key}" for key in ("min_volume_24h", "min_liquidity") if getattr(universe, key)]):
            return
        imports = (tape for stretch in self.plan.played for tape in stretch.tapes if tape.label.kind == "imported")
        for event in listed_events(imports):
            if self.passes_universe(event) and not (event.volume_24h or event.liquidity):
                raise RefusedError(
                    f"{' and '.join(keys)} cannot be applied: a download or an import has no past volume or liquidity. "
                    f"To take every event, set 0, as with {' '.join(f'-p {key}=0' for key in keys)}."
                )

    def with_values(self, values: Mapping[str, Any], strategy: str | None = None) -> Self:
        """A name such as `paper.latency_ms` or `risk.max_order` is a setting. Any other is a parameter."""
        tables: dict[str, dict[str, Any]] = {}
        params = {}
        for name, value in values.items():
            table, _, key = name.partition(".")
            if key and table in TABLES:
                tables.setdefault(table, {})[key] = value
            else:
                params[name] = value
        return self.with_tables(**tables).with_params(params, strategy)

    def with_params(self, params: Mapping[str, Any], strategy: str | None = None) -> Self:
        """A dotted name reaches into a table. With several strategies, `strategy` names the one to change."""
        if not params:
            return self
        if strategy not in self.names and (strategy or len(self.names) > 1):
            raise RefusedError(f"say whose parameters these are, with --strategy {' or '.join(self.names)}.")
        changed = (each.with_params(params) if strategy in (None, each.name) else each for each in self.strategies)
        return attrs.evolve(self, strategies=tuple(changed))

    def with_tables(self, **tables: Mapping[str, Any] | None) -> Self:
        """Keys that are not given keep their values, as in `with_tables(paper={"latency_ms": 500})`."""
        changed = {}
        for name, table in tables.items():
            if name not in TABLES:
                homes = (each for each in TABLES if hasattr(getattr(self.settings, each), name))
                fix = next((f'Give it as {home}={{"{name}": ...}}.' for home in homes), suggest(name, TABLES))
                raise RefusedError(f"{name} is not a table that a backtest takes. {fix}")
            if table is None:
                continue
            if not isinstance(table, Mapping):
                raise RefusedError(f"{name} must be a dict of its settings, not a {type(table).__name__}.")
            given = {str(key).lower().replace("-", "_"): plain_value(value) for key, value in table.items()}
            if name == "universe" and not self.names_universe:
                given.setdefault("tags", [])  # or any other filter would bring with it the default tags of a run
            try:
                parsed = parse_settings({name: msgspec.structs.asdict(getattr(self.settings, name)) | given})
            except ValueError as error:
                raise RefusedError(str(error)) from None
            changed[name] = getattr(parsed, name)
        settings = msgspec.structs.replace(self.settings, **changed)
        return attrs.evolve(self, settings=settings, names_universe=self.names_universe or "universe" in changed)

    def with_only(self, strategy: str | None) -> Self:
        """With that strategy alone, or with None all of them."""
        return attrs.evolve(self, strategies=tuple(each for each in self.strategies if strategy in (None, each.name)))

    def with_events(self, event_ids: Iterable[str]) -> Self:
        """Only these events are listed. Time passes as it does with them all."""
        return attrs.evolve(self, plan=attrs.evolve(self.plan, events=frozenset(event_ids)))


def _on_paper(file: SettingsFile) -> Settings:
    return msgspec.structs.replace(
        file.settings, mode="paper", data_dir=str(file.data_dir), retention=RetentionTable(), strategy=[]
    )
