"""Records with no trading: a paper engine whose one strategy follows everything and does nothing."""

import tempfile
from pathlib import Path

import attrs
import trio
from msgspec.structs import replace

from engine.strategy.base import Strategy
from engine.strategy.recipe import Recipe
from pm_engine.commands.run import lasting, trade
from pm_engine.settings import AnalyticsTable, OperatorTable
from pm_engine.settings_file import SettingsFile
from pm_engine.wiring import check_runnable


def run_recorder(file: SettingsFile, history: Path, seconds: float | None, json_logs: bool) -> int:
    with tempfile.TemporaryDirectory(prefix="pm-engine-record-") as scratch:
        settings = replace(
            file.settings,
            mode="paper",
            data_dir=scratch,
            history=replace(file.settings.history, record=True, dir=str(history.absolute())),
            operator=OperatorTable(listen="127.0.0.1:0"),
            analytics=AnalyticsTable(),
            strategy=[],
        )
        check_runnable(file := attrs.evolve(file, settings=settings))
        return trio.run(trade, file, [Recipe("recorder", Strategy)], None, lasting(seconds), json_logs)
