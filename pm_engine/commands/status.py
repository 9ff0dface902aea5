from typing import Any

from adapters.store.status import read_status
from engine.amounts import parse_micros
from pm_engine.settings_file import SettingsFile


def status_of(file: SettingsFile) -> dict[str, Any]:
    settings = file.settings
    return read_status(
        file.data_dir, settings.mode, parse_micros(settings.paper.cash) if settings.mode == "paper" else 0
    )
