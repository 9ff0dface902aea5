"""Restarts a running engine, but only into settings and strategy files that a trial has loaded.

A restart lifts no halt, and keeps what is left of a position limit and of `--for`.
"""

import os
import socket
from collections.abc import Callable

import attrs
import trio
from loguru import logger

from pm_engine.adapters.operator.access import HOW_TO_TRUST
from pm_engine.app.handover import Checked, Handover, Launch
from pm_engine.app.preflight import trial_for
from pm_engine.app.wiring import check_owners
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import ActDone
from pm_engine.engine.records.instructions import Act
from pm_engine.engine.records.phases import Phase
from pm_engine.formatting.display import counted
from pm_engine.lifecycle.driver import Driver

ANSWER_SECONDS = 2  # for which a drained engine waits until the answer to the restart has been sent


@attrs.define
class Succession:
    """What links a run of `pm-engine run` to the one before it and the one after it."""

    launch: Launch
    received: Handover | None
    ends_at: float | None = None  # for `run --for`
    passed_on: Handover | None = None  # set as the run ends, if it is to restart


@attrs.frozen
class _Accepted:
    who: str
    checked: Checked
    position_limit: int | None  # as it was asked for


@attrs.define
class Restarter:
    _driver: Driver
    _file: SettingsFile
    _listener: socket.socket
    _succession: Succession | None  # None in the demo, the recorder and `redeem`
    _position_limit: int | None  # until the engine trades, and counts positions itself
    restarted: Act | None = None
    answered: trio.Event = attrs.Factory(trio.Event)
    _accepted: _Accepted | None = None
    _drain_due: trio.Event = attrs.Factory(trio.Event)
    _shutting_down: bool = False

    @property
    def can_restart(self) -> bool:
        return self._succession is not None

    @property
    def is_restarting(self) -> bool:
        return self._accepted is not None

    @property
    def is_stopping(self) -> bool:
        return self._shutting_down or self.is_restarting

    @property
    def positions_left(self) -> int | None:
        return self._driver.snapshot.positions_left if self._position_limit is None else self._position_limit

    async def run(self, drain: Callable[[], None]) -> None:
        """Reports the restart that began this run, if one did, and calls `drain` once another is accepted."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._report_return)
            await self._drain_due.wait()
            drain()

    async def restart(self, who: str, position_limit: int | None, *, trusted: bool) -> str:
        """Begins to drain, or raises `RefusedError`."""
        try:
            checked = await self._run_trial()
            self._check_stakes(checked, position_limit, trusted=trusted)
        except RefusedError as error:
            raise RefusedError(f"The engine was not restarted, and goes on as it was. {error}") from None
        self._accepted = _Accepted(who, checked, position_limit)
        self._drain_due.set()
        return "The settings and strategies have been checked. The engine drains, and starts again."

    def give_way_to_shutdown(self) -> bool:
        """Calls off any restart. Returns whether the engine is draining for one already."""
        accepted, self._accepted = self._accepted, None
        self._shutting_down = True
        if self._succession:
            self._succession.passed_on = None
        return accepted is not None

    async def hand_over(self) -> None:
        """Call it once the engine has stopped. If that was for a restart, it leaves the handover for the next run."""
        if self._accepted:
            with trio.move_on_after(ANSWER_SECONDS):
                await self.answered.wait()
        if not (self._accepted and self._succession):
            return
        self._succession.passed_on = Handover(
            who=self._accepted.who,
            checked=self._accepted.checked,
            position_limit=self._accepted.position_limit or self.positions_left,
            ends_at=self._succession.ends_at,
            listen=self._file.settings.operator.listen,
            listener=os.dup(self._listener.fileno()),
        )

    async def _report_return(self) -> None:
        snapshot = self._driver.snapshot
        await self._driver.until(lambda: snapshot.phase is Phase.RUNNING)
        self._position_limit = None
        if not (self._succession and (handover := self._succession.received)):
            return
        result = f"The engine is back, and runs {', '.join(handover.checked.names)}."
        if handover.position_limit is not None:
            result += f" It sets Drain after {counted(handover.position_limit, 'new position')}."
        if snapshot.halts:
            result += f" Halts still in force: {', '.join(snapshot.halts)}."
        self._driver.submit(ActDone(act := Act(handover.who, "finish the restart", True, result, self._driver.now())))
        logger.info("{}", result)
        await self._driver.stored()
        self.restarted = act

    async def _run_trial(self) -> Checked:
        if not self._succession:
            raise RefusedError("Only an engine that `pm-engine run` started can restart.")
        try:
            checked = await self._succession.launch.run_trial(trial_for(self._file))
        except OSError as error:
            raise RefusedError(f"The command that it was started with cannot be run again: {error}.") from None
        if self._shutting_down:
            raise RefusedError("It is shutting down.")
        return checked

    def _check_stakes(self, checked: Checked, position_limit: int | None, *, trusted: bool) -> None:
        """The checks that trading could outdate, and so come after the trial."""
        check_owners(self._file, checked.names, self._driver.snapshot.owners)
        left = self.positions_left
        if position_limit and left is not None and position_limit > left and not trusted:
            raise RefusedError(
                f"The position limit allows {counted(left, 'new position')}, and the dashboard's link may not raise "
                f"that. To allow it, {HOW_TO_TRUST}."
            )
