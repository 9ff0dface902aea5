"""Redeems on demand. A running engine is asked to; otherwise one is run, with no strategy, until it is done."""

import getpass
import os
from pathlib import Path

import trio

from adapters.operator.client import ask_engine
from adapters.store.folder import engine_runs_in
from engine.instructions import Redeem
from engine.records import Phase
from lifecycle.control import Controls
from pm_engine.commands.run import trade
from pm_engine.commands.status import status_of
from pm_engine.secrets import read_secrets
from pm_engine.settings_file import read_settings
from pm_engine.wiring import check_runnable

CALM_FOR, LONGEST = 5, 900


def redeem(config: Path, *, with_outside: bool) -> int:
    file, instruction, who = read_settings(config), Redeem(with_outside), getpass.getuser()
    if engine_runs_in(file.data_dir):
        print(ask_engine(file.data_dir, instruction, who).result)
        return 0
    check_runnable(file)
    file.settings.history.record = False  # with no strategy there are no books
    secrets = read_secrets(file, os.environ) if file.settings.mode == "live" else None

    async def errand(controls: Controls) -> None:
        core, calm_since = controls.runtime.core, trio.current_time()
        with trio.move_on_after(LONGEST):
            while core.phase is not Phase.RUNNING:
                await trio.sleep(0.1)
            await controls.act(instruction, who)
            while core.settlement.backlog and trio.current_time() - calm_since < CALM_FOR:
                before = len(core.settlement.backlog)
                await trio.sleep(0.5)
                if len(core.settlement.backlog) < before or core.settlement.sending:
                    calm_since = trio.current_time()

    code = trio.run(trade, file, [], secrets, errand, False)
    return code or int(any(position["market"] == "resolved" for position in status_of(file)["positions"]))
