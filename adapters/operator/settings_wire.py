"""The JSON of reloading, restarting and editing the settings, and the interface of what does those."""

from collections.abc import Mapping
from typing import Annotated, Protocol, TypeAlias

import msgspec

from pm_engine.adapters.operator.wire import Name
from pm_engine.engine.records.instructions import Act
from pm_engine.engine.records.phases import Phase

# By a setting's id, its new value as a person types it. None takes it out of the file, so that its default holds.
Changes: TypeAlias = Mapping[str, str | None]


class ReloadRequest(msgspec.Struct, forbid_unknown_fields=True):
    who: Name


class RestartRequest(msgspec.Struct, forbid_unknown_fields=True):
    who: Name
    position_limit: Annotated[int, msgspec.Meta(ge=1)] | None = None


class EditRequest(msgspec.Struct, forbid_unknown_fields=True):
    who: Name
    changes: Annotated[dict[str, str | None], msgspec.Meta(min_length=1)]
    confirm: str = ""  # that of the preview


class Setting(msgspec.Struct, frozen=True, kw_only=True):
    """A limit, a budget or a strategy's parameter. Values are text, as a person types them."""

    id: str
    strategy: str | None  # None for a limit of the whole account
    name: str
    is_limit: bool
    meaning: str
    value: str | None  # None if the file does not set it
    default: str | None  # what holds then; None if nothing does
    choices: list[str] = []  # if it can have only these values
    secret: bool = False  # it is then neither shown nor edited


class SettingsView(msgspec.Struct):
    path: str
    settings: list[Setting]  # as they are in force
    obstacle: str  # why the file cannot be edited now, if it cannot
    waiting: list[str]  # the file's tables and keys whose changes wait for a restart


class Difference(msgspec.Struct):
    id: str
    label: str
    old: str
    new: str


class Preview(msgspec.Struct):
    differences: list[Difference]
    confirm: str  # valid for these changes, while the file stays as it is


class RunState(msgspec.Struct):
    started_at: float
    phase: Phase
    positions_left: int | None  # under a position limit
    can_restart: bool
    restarted: Act | None  # the result of the restart that began this run, once it trades


class SettingsControl(Protocol):
    """How the operator changes the settings of a running engine. An act is returned once it is stored."""

    async def view(self, *, trusted: bool) -> SettingsView: ...

    async def preview(self, changes: Changes, *, trusted: bool) -> Preview:
        """Checks the changes and makes none. It raises `RefusedError` for those that `edit` would refuse."""

    async def edit(self, changes: Changes, confirm: str, who: str, *, trusted: bool) -> Act: ...

    async def reload(self, who: str) -> Act: ...

    async def restart(self, who: str, position_limit: int | None, *, trusted: bool) -> Act:
        """If the act is done, the engine has begun to drain."""

    async def restart_answered(self) -> None:
        """Notes that the answer to a restart has been sent, so that the process may end."""

    def run_state(self) -> RunState: ...
