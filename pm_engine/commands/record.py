"""Records with no trading: a paper engine whose one strategy follows everything and does nothing.

That strategy declares the built-in feeds of the configured ones, so those are recorded too.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import attrs
import trio
from msgspec.structs import replace

from pm_engine.adapters.history.packing import pack_tapes
from pm_engine.adapters.store.folder import lock
from pm_engine.app.feed_wiring import check_feeds
from pm_engine.app.run import lasting, trade
from pm_engine.app.wiring import check_runnable
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings import AnalyticsTable, OperatorTable
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.strategy import AnyInput, Input, Strategy, StrategySpec, Stream
from pm_engine.outbox.alerts import check_alerts

SCRATCH = ".recorder"  # in the history, where the next recorder clears what a killed one left
ANY_PORT = "127.0.0.1:0"


def run_recorder(file: SettingsFile, history: Path, seconds: float | None, json_logs: bool) -> int:
    specs = load_strategies(file) if file.settings.strategy else []
    check_feeds(file, specs, os.environ)
    recorder = StrategySpec("recorder", Strategy, _feeds_of(specs))
    scratch = history.absolute() / SCRATCH
    settings = replace(
        file.settings,
        mode="paper",
        shards=1,
        data_dir=str(scratch / "store"),
        history=replace(file.settings.history, record=True, dir=str(scratch.parent)),
        operator=OperatorTable(listen=ANY_PORT, metrics_listen=ANY_PORT),  # or Prometheus might take it for the engine
        alerts=replace(file.settings.alerts, fills=False, daily_summary=None),
        analytics=AnalyticsTable(),
        strategy=[],
    )
    check_runnable(file := attrs.evolve(file, settings=settings))
    check_alerts(file, os.environ)
    with lock(scratch, "history.dir"):
        shutil.rmtree(file.data_dir, ignore_errors=True)
        try:
            code = trio.run(trade, file, [recorder], None, lasting(seconds), json_logs)
            pack_tapes(history)
            return code
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _feeds_of(specs: Sequence[StrategySpec]) -> dict[str, AnyInput]:
    """Fetches and streams are left out: they are a strategy's own code, which only `run` calls."""
    return {
        f"{spec.name}.{name}": declared
        for spec in specs
        for name, declared in spec.inputs.items()
        if not isinstance(declared, Input | Stream)
    }
