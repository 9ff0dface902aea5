"""Edits limits and parameters in the settings file of a running engine, and applies them.

An edit is checked as a reload of the edited text would be, and only then written. It applies nothing that its preview
did not show, so it is refused while the file has limits or parameters that are not in force.
"""

import hmac
import secrets

import attrs
import trio

from pm_engine.adapters.operator.access import HOW_TO_TRUST
from pm_engine.adapters.operator.settings_wire import Changes, Difference, Preview, SettingsView
from pm_engine.app.editable import Editable, editable_in
from pm_engine.app.reloading import Reload, Reloader, waiting_for_restart
from pm_engine.config.rewriting import check_writable, rewrite
from pm_engine.config.settings import Settings
from pm_engine.config.settings_file import read_settings, read_settings_text, suggest
from pm_engine.config.toml_edit import KeyPath, edited
from pm_engine.config.value_text import value_of
from pm_engine.engine.errors import RefusedError
from pm_engine.lifecycle.driver import Driver


@attrs.frozen
class _Edit:
    old_text: str
    new_text: str
    reload: Reload
    preview: Preview


@attrs.define
class SettingsEditor:
    _driver: Driver
    _reloader: Reloader
    _key: bytes = attrs.Factory(lambda: secrets.token_bytes(32))  # so that a `confirm` reveals nothing of the file

    async def view(self, *, trusted: bool) -> SettingsView:
        def read() -> SettingsView:
            file = self._reloader.file
            settings = [each.shown(trusted=trusted) for each in self._editable().values()]
            view = SettingsView(str(file.path.absolute()), settings, "", [])
            try:
                view.waiting = waiting_for_restart(file.settings, read_settings(file.path).settings)
                self._text_to_edit()
            except RefusedError as error:
                view.obstacle = str(error)
            return view

        return await trio.to_thread.run_sync(read, abandon_on_cancel=True)

    async def preview(self, changes: Changes, *, trusted: bool) -> Preview:
        return (await self._prepare(changes, trusted=trusted)).preview

    async def edit(self, changes: Changes, confirm: str, *, trusted: bool) -> str:
        """Returns what changed, with the old and new values."""
        edit = await self._prepare(changes, trusted=trusted)
        if confirm != edit.preview.confirm:
            raise RefusedError("These changes were not previewed, or the file has changed since. Review them again.")
        await trio.to_thread.run_sync(rewrite, self._reloader.file.path, edit.old_text, edit.new_text)
        self._reloader.apply(edit.reload)
        told = "; ".join(f"{each.label} from {each.old} to {each.new}" for each in edit.preview.differences)
        return f"Changed {told}."

    async def _prepare(self, changes: Changes, *, trusted: bool) -> _Edit:
        def draft() -> tuple[str, str, list[Difference]]:
            text = self._text_to_edit()
            values, differences = _read_changes(changes, self._editable(), trusted=trusted)
            return text, edited(text, values), differences

        old_text, new_text, differences = await trio.to_thread.run_sync(draft, abandon_on_cancel=True)
        reload = self._reloader.prepare(read_settings(self._reloader.file.path, new_text))
        confirm = hmac.new(self._key, repr((old_text, new_text)).encode(), "sha256").hexdigest()
        return _Edit(old_text, new_text, reload, Preview(differences, confirm))

    def _editable(self) -> dict[str, Editable]:
        return editable_in(self._reloader.file.settings, self._driver.snapshot.strategies)

    def _text_to_edit(self) -> str:
        """The file's text, if it can be edited now."""
        in_force = self._reloader.file
        text = read_settings_text(in_force.path)
        on_disk = read_settings(in_force.path, text)
        self._reloader.check_same_engine(on_disk)
        if _reloadable(on_disk.settings) != _reloadable(in_force.settings):
            raise RefusedError(
                f"{in_force.path} was changed by hand, and its limits or parameters are not those in force. "
                "Reload it first."
            )
        check_writable(in_force.path)
        return text


def _reloadable(settings: Settings) -> str:
    """As text, in which a parameter that is nan equals itself."""
    return repr((settings.risk, settings.strategy))


def _read_changes(
    changes: Changes, editable: dict[str, Editable], *, trusted: bool
) -> tuple[dict[KeyPath, object], list[Difference]]:
    """The values to write, and what they change. Those that the file has already are left out."""
    values: dict[KeyPath, object] = {}
    differences = []
    for setting_id, text in changes.items():
        if not (setting := editable.get(setting_id)):
            raise RefusedError(f"{setting_id!r} is not a limit or a parameter. {suggest(setting_id, editable)}")
        if not (trusted or setting.is_limit):  # before any comparison, which would confirm a guess at a hidden value
            raise RefusedError(f"The dashboard's link may not change {setting.label}. To allow it, {HOW_TO_TRUST}.")
        value = None if text is None else value_of(text.strip())
        if setting.parameter.is_secret or setting.parameter.would_be_secret(value):
            raise RefusedError(f"{setting.label} may be a secret, so it can be changed only in the file.")
        if setting.is_limit and value is not None and type(value) not in (int, float):
            raise RefusedError(f"{setting.label} must be a number of dollars, such as 25 or 1000.5.")
        old, new = setting.describe(setting.parameter.value), setting.describe(value)
        if old == new:
            continue
        if not (trusted or setting.is_lowered_to(value)):
            raise RefusedError(
                f"The dashboard's link may not raise or remove {setting.label}. To allow it, {HOW_TO_TRUST}."
            )
        values[setting.key_path] = value
        differences.append(Difference(setting.id, setting.label, old, new))
    if not differences:
        raise RefusedError("Nothing would change: those are the present values.")
    return values, differences
