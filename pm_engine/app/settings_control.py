"""Reloads, restarts and edits for the operator, one at a time, so that none works from what another is changing."""

from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import attrs
import trio
from loguru import logger

from pm_engine.adapters.operator.settings_wire import Changes, Preview, RunState, SettingsView
from pm_engine.app.reloading import Reloader
from pm_engine.app.restarting import Restarter
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import ActDone
from pm_engine.engine.records.instructions import Act
from pm_engine.lifecycle.driver import Driver

if TYPE_CHECKING:
    from pm_engine.app.editing import SettingsEditor


@attrs.define(slots=False)
class EngineSettings:
    """The `SettingsControl` of a running engine."""

    _driver: Driver
    _reloader: Reloader
    _restarter: Restarter
    _turn: trio.Lock = attrs.Factory(trio.Lock)

    async def view(self, *, trusted: bool) -> SettingsView:
        return await self._editor.view(trusted=trusted)

    async def preview(self, changes: Changes, *, trusted: bool) -> Preview:
        async with self._turn:
            return await self._editor.preview(changes, trusted=trusted)

    async def edit(self, changes: Changes, confirm: str, who: str, *, trusted: bool) -> Act:
        work = partial(self._editor.edit, changes, confirm, trusted=trusted)
        return await self._act(who, "edit the settings", work)

    async def reload(self, who: str) -> Act:
        async def work() -> str:
            return self._reloader.reload()

        return await self._act(who, "reload", work)

    async def restart(self, who: str, position_limit: int | None, *, trusted: bool) -> Act:
        what = f"restart with a position limit of {position_limit}" if position_limit else "restart"
        return await self._act(who, what, partial(self._restarter.restart, who, position_limit, trusted=trusted))

    async def restart_answered(self) -> None:
        self._restarter.answered.set()

    def run_state(self) -> RunState:
        snapshot, restarter = self._driver.snapshot, self._restarter
        return RunState(
            snapshot.started_at, snapshot.phase, restarter.positions_left, restarter.can_restart, restarter.restarted
        )

    async def _act(self, who: str, what: str, work: Callable[[], Awaitable[str]]) -> Act:
        """Does the work in its turn, and stores what it says or why it was refused."""
        async with self._turn:
            if self._restarter.is_stopping:  # the store may have closed, and the next run would not have the change
                return Act(
                    who, what, False, "Nothing changed: the engine is restarting or shutting down.", self._driver.now()
                )
            try:
                done, result = True, await work()
            except RefusedError as error:
                done, result = False, str(error)
            self._driver.submit(ActDone(act := Act(who, what, done, result, self._driver.now())))
        logger.log("INFO" if done else "WARNING", "{} asked to {}. {}", who, what, result)
        await self._driver.stored()
        return act

    @cached_property
    def _editor(self) -> "SettingsEditor":
        from pm_engine.app.editing import SettingsEditor  # most runs never need tomlkit, which is slow to import

        return SettingsEditor(self._driver, self._reloader)
