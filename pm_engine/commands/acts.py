"""Operator acts. A running engine does them itself; a stopped one's store is written directly."""

import getpass
import re
import time
from pathlib import Path
from typing import Literal

from pm_engine.adapters.store.folder import engine_runs_in
from pm_engine.commands.status import status_of
from pm_engine.config.settings_file import SettingsFile, read_settings
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import (
    Act,
    CancelOrders,
    ExitPosition,
    Instruction,
    LiftHalt,
    PauseStrategy,
    PlaceOrder,
    Resolve,
    ResumeStrategy,
    SetHalt,
)
from pm_engine.formatting.display import printable


def set_halt(config: Path, name: str) -> None:
    perform(config, SetHalt(HaltKind(name)))


def lift_halt(config: Path, name: str) -> bool:
    """False if it lifted nothing while another halt holds, which is likely the one that was meant."""
    if (kind := {kind.lower(): kind for kind in HaltKind}.get(name.lower())) is None:
        if name in _strategy_names(read_settings(config)):
            raise RefusedError(f"{name} is a strategy. Use `pm-engine resume --strategy {name}`.")
        raise RefusedError(f"there is no halt called {name}. The halts are {', '.join(HaltKind)}.")
    lifted = perform(config, LiftHalt(kind))
    if lifted and kind is HaltKind.KILL_SWITCH:
        print("Losses count afresh from now, so the whole of max_loss can be lost once more.")
    others = [] if lifted else status_of(read_settings(config))["halts"]
    for other in others:
        print(f"To lift {other}, name it: pm-engine resume {other}")
    return not others


def pause_strategy(config: Path, name: str) -> bool:
    """Whether it is now paused. A running engine checks the name itself, as the file may have changed since."""
    file = read_settings(config)
    if not engine_runs_in(file.data_dir) and name not in (names := _strategy_names(file)):
        raise RefusedError(f"no strategy is called {printable(name)}. There are {', '.join(names) or 'none'}.")
    return perform(config, PauseStrategy(name)) or name in status_of(file)["paused"]


def resume_strategy(config: Path, name: str) -> bool:
    return perform(config, ResumeStrategy(name))


def _strategy_names(file: SettingsFile) -> list[str]:
    from pm_engine.config.loader import default_name

    return [table.name or default_name(table.use) for table in file.settings.strategy]


def resolve_order(config: Path, order_id: str, outcome: str) -> bool:
    if not re.fullmatch(r"0x[0-9a-f]{6,64}|op-[0-9a-f]{16}", order_id := order_id.lower()):
        raise RefusedError(
            f"{order_id} is not an order id. Give 0x and at least its first six digits, or an operation's whole id."
        )
    outcomes: dict[str, Literal["gone", "live"]] = {"gone": "gone", "live": "live"}
    if outcome.lower() not in outcomes:
        raise RefusedError(
            "the outcome must be gone or live. If the order filled, leave it: "
            "fills are booked only from the venue's own trades, once it lists them."
        )
    return perform(config, Resolve(order_id, outcomes[outcome.lower()]))


def perform(config: Path, instruction: Instruction) -> bool:
    """Print the act's result, and return whether it was done."""
    file, who = read_settings(config), getpass.getuser()
    if engine_runs_in(file.data_dir):
        from pm_engine.adapters.operator.client import ask_engine

        act = ask_engine(file.data_dir, instruction, who)
    elif isinstance(instruction, PlaceOrder | CancelOrders | ExitPosition):
        raise RefusedError(
            "the engine stopped before the request was sent, so nothing changed. Start it, and try again."
        )
    elif isinstance(instruction, Resolve):
        raise RefusedError(
            "the engine is not running. "
            "Start it and run this again, so that it can first ask the venue about the order once more."
        )
    else:
        act = _act_on_store(file, instruction, who)
    print(*map(printable, act.result.split("\n")), sep="\n")
    return act.done


def _act_on_store(file: SettingsFile, instruction: Instruction, who: str) -> Act:
    from pm_engine.adapters.store.sqlite import open_store
    from pm_engine.app.assembly import build_core

    with open_store(file.data_dir, file.settings.mode) as store:
        core = build_core(file.settings, [], store.recover(), now := time.time())
        done = core.perform(instruction, who, now)
        store.commit(core.next_commit(now))
    return done
