"""Checks a set-up, and says how to fix what is wrong. It places nothing and sends no transaction."""

import os
from collections.abc import Mapping
from pathlib import Path

import trio

from pm_engine.app.wiring import Network, open_network
from pm_engine.config.secrets import KEY
from pm_engine.config.settings_file import SettingsFile, read_settings
from pm_engine.doctor.basics import check_basics
from pm_engine.doctor.checklist import Checklist, Diagnosis
from pm_engine.doctor.feeds import check_declared_feeds
from pm_engine.doctor.live import check_live


def examine(config: Path) -> int:
    async def main(file: SettingsFile) -> int:
        async with open_network() as network:
            return await run_checks(file, os.environ, network)

    return trio.run(main, read_settings(config))


async def run_checks(file: SettingsFile, environment: Mapping[str, str], network: Network) -> int:
    """Returns the exit code: 1 if a check failed."""
    checklist = Checklist()
    await check_basics(checklist, file, environment, network)
    await check_declared_feeds(checklist, file, environment, network)
    if file.settings.mode == "live" or environment.get(KEY):
        await check_live(checklist, file, environment, network)
    else:
        checklist.add("wallet", Diagnosis("skip", f"paper trading needs none. Set {KEY} to check one."))
    return int(checklist.failed)
