"""Reads the status of the store that the settings name."""

from contextlib import suppress
from typing import Any

from pm_engine.adapters.store.folder import engine_runs_in
from pm_engine.adapters.store.status import read_status
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.amounts import parse_micros
from pm_engine.engine.errors import VenueError


def status_of(file: SettingsFile) -> dict[str, Any]:
    settings = file.settings
    return read_status(
        file.data_dir, settings.mode, parse_micros(settings.paper.cash) if settings.mode == "paper" else 0
    )


def present_of(file: SettingsFile) -> dict[str, Any]:
    """What only the running engine can tell. With none, or one that does not answer, its troubles are None."""
    present: dict[str, Any] = {"process": process_of(file), "activity": None, "troubles": None, "inputs": None}
    if present["process"]:
        from pm_engine.adapters.operator.client import ask_for_health  # httpx is slow to import

        with suppress(VenueError):
            health = ask_for_health(file.data_dir)
            present |= {
                "activity": health["activity"]["text"],
                "troubles": health["troubles"],
                "inputs": health["inputs"],
            }
    return present


def process_of(file: SettingsFile) -> int | None:
    """The running engine's process id. None if none runs, or for an instant after it has taken the lock."""
    written = (file.data_dir / "lock").read_text().strip() if engine_runs_in(file.data_dir) else ""
    return int(written) if written else None
