"""Applies a changed settings file to a running engine: its limits and strategy parameters, all or nothing."""

import attrs
from msgspec.structs import asdict, replace

from pm_engine.app.assembly import limits_of
from pm_engine.app.wiring import check_runnable
from pm_engine.config.loader import read_inputs
from pm_engine.config.secret_values import without_secrets
from pm_engine.config.settings import Settings
from pm_engine.config.settings_file import SettingsFile, read_settings
from pm_engine.engine.amounts import parse_micros
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import SettingsReloaded
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.lifecycle.driver import Driver

FIXED = ("mode", "data_dir", "wallet", "strategy")  # with these changed, the limits are meant for another engine


@attrs.frozen
class Reload:
    """A reload that has been checked, and not yet applied."""

    event: SettingsReloaded
    settings: Settings  # as they will be in force
    result: str


@attrs.define
class Reloader:
    _driver: Driver
    file: SettingsFile  # as it is in force

    def reload(self) -> str:
        """Returns what changed. It raises `RefusedError` for a bad file, after an alert."""
        try:
            reload = self.prepare(read_settings(self.file.path))
        except RefusedError as error:
            text = f"The settings were not reloaded, and the old ones hold. {error}"
            self._driver.alert(AlertCode.RELOAD_FAILED, text, subject=str(self._driver.now()))
            raise RefusedError(text) from None
        self.apply(reload)
        return reload.result

    def prepare(self, file: SettingsFile) -> Reload:
        old, new, snapshot = self.file.settings, file.settings, self._driver.snapshot
        self.check_same_engine(file)
        check_runnable(file)
        tables = list(zip(snapshot.strategies, old.strategy, new.strategy, strict=False))
        params = {spec.name: now.params for spec, before, now in tables if now.params != before.params}
        try:
            specs = [
                attrs.evolve(spec.with_params(now.params), budget=parse_micros(now.budget) if now.budget else None)
                for spec, _, now in tables
            ]
            inputs = {spec.name: read_inputs(spec.make()) for spec in specs if spec.name in params}
        except RefusedError as error:
            raise RefusedError(without_secrets(new, error)) from None
        limits = limits_of(new, specs)
        changed = [f"{name}'s parameters" for name in params]
        if limits != snapshot.limits:
            changed.insert(0, "the limits")
        waiting = waiting_for_restart(old, new)
        later = f" The changes to {', '.join(waiting)} wait for a restart." if waiting else ""
        return Reload(
            SettingsReloaded(limits, params, inputs),
            replace(old, risk=new.risk, strategy=new.strategy),
            f"Reloaded {' and '.join(changed) or 'the same limits and parameters'}.{later}",
        )

    def apply(self, reload: Reload) -> None:
        self._driver.submit(reload.event)
        self.file = attrs.evolve(self.file, settings=reload.settings)

    def check_same_engine(self, file: SettingsFile) -> None:
        if fixed := [key for key in waiting_for_restart(self.file.settings, file.settings) if key in FIXED]:
            how = "run `pm-engine restart`" if fixed == ["strategy"] else "stop the engine and start it again"
            raise file.refusal(", ".join(fixed), f"cannot change in this way by a reload. Put it back, or {how}")


def waiting_for_restart(old: Settings, new: Settings) -> list[str]:
    """The tables and keys that differ in what a reload does not apply."""

    def rest(settings: Settings) -> dict[str, object]:
        strategies = [replace(table, params={}, budget=None) for table in settings.strategy]
        return asdict(settings) | {"risk": None, "strategy": strategies}

    return [key for key, value in rest(new).items() if value != rest(old)[key]]
