"""Applies a changed settings file to a running engine: its limits and strategy parameters, all or nothing."""

import attrs
from loguru import logger
from msgspec.structs import asdict, replace

from pm_engine.app.assembly import limits_of
from pm_engine.app.wiring import check_runnable
from pm_engine.config.loader import read_inputs
from pm_engine.config.settings import Settings
from pm_engine.config.settings_file import SettingsFile, read_settings
from pm_engine.engine.amounts import parse_micros
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import ActDone, SettingsReloaded
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.instructions import Act
from pm_engine.lifecycle.driver import Driver

WHO = "signal HUP"
FIXED = ("mode", "data_dir", "wallet", "strategy")  # with these changed, the limits are meant for another engine


@attrs.define
class Reloader:
    _driver: Driver
    _file: SettingsFile  # as it is in force

    def reload(self) -> None:
        try:
            done, result = True, self._apply(read_settings(self._file.path))
            logger.info("{}", result)
        except RefusedError as error:
            done, result = False, f"The settings were not reloaded, and the old ones hold. {error}"
            self._driver.alert(AlertCode.RELOAD_FAILED, result, subject=str(self._driver.now()))
        self._driver.submit(ActDone(Act(WHO, "reload", done, result, self._driver.now())))

    def _apply(self, file: SettingsFile) -> str:
        old, new, snapshot = self._file.settings, file.settings, self._driver.snapshot
        differing = _differences(old, new)
        if fixed := [key for key in differing if key in FIXED]:
            raise file.refusal(", ".join(fixed), "cannot change in this way while the engine runs. Restart it")
        check_runnable(file)
        tables = list(zip(snapshot.strategies, old.strategy, new.strategy, strict=False))
        params = {spec.name: now.params for spec, before, now in tables if now.params != before.params}
        specs = [
            attrs.evolve(spec.with_params(now.params), budget=parse_micros(now.budget) if now.budget else None)
            for spec, _, now in tables
        ]
        limits = limits_of(new, specs)
        changed = [f"{name}'s parameters" for name in params]
        if limits != snapshot.limits:
            changed.insert(0, "the limits")
        inputs = {spec.name: read_inputs(spec.make()) for spec in specs if spec.name in params}
        self._driver.submit(SettingsReloaded(limits, params, inputs))
        self._file = attrs.evolve(file, settings=replace(old, risk=new.risk, strategy=new.strategy))
        later = f" The changes to {', '.join(differing)} wait for a restart." if differing else ""
        return f"Reloaded {' and '.join(changed) or 'the same limits and parameters'}.{later}"


def _differences(old: Settings, new: Settings) -> list[str]:
    """In all that a reload does not apply."""

    def rest(settings: Settings) -> dict[str, object]:
        strategies = [replace(table, params={}, budget=None) for table in settings.strategy]
        return asdict(settings) | {"risk": None, "strategy": strategies}

    return [key for key, value in rest(new).items() if value != rest(old)[key]]
