"""Operator acts. A running engine does them itself; a stopped one's store is written directly."""

import getpass
import re
import time
from pathlib import Path
from typing import Literal

from adapters.store.folder import engine_runs_in
from engine.errors import RefusedError
from engine.instructions import Instruction, LiftHalt, Resolve, SetHalt
from engine.records import Act, HaltKind
from pm_engine.settings_file import SettingsFile, read_settings


def set_halt(config: Path, name: str) -> None:
    _act(config, SetHalt(HaltKind(name)))


def lift_halt(config: Path, name: str) -> None:
    if (kind := {kind.lower(): kind for kind in HaltKind}.get(name.lower())) is None:
        raise RefusedError(f"there is no halt called {name}. The halts are {', '.join(HaltKind)}.")
    _act(config, LiftHalt(kind))


def resolve_order(config: Path, order_id: str, outcome: str) -> bool:
    if not re.fullmatch(r"0x[0-9a-f]{6,64}", order_id := order_id.lower()):
        raise RefusedError(f"{order_id} is not an order id. Give 0x and at least its first six digits.")
    outcomes: dict[str, Literal["gone", "live"]] = {"gone": "gone", "live": "live"}
    if outcome.lower() not in outcomes:
        raise RefusedError("the outcome must be gone or live. Fills are booked only from the venue's own trades.")
    return _act(config, Resolve(order_id, outcomes[outcome.lower()]))


def _act(config: Path, instruction: Instruction) -> bool:
    file, who = read_settings(config), getpass.getuser()
    if engine_runs_in(file.data_dir):
        from adapters.operator.client import ask_engine

        act = ask_engine(file.data_dir, instruction, who)
    elif isinstance(instruction, Resolve):
        raise RefusedError(
            "the engine is not running. Start it: it asks the venue once more before it takes your word."
        )
    else:
        act = _act_on_store(file, instruction, who)
    print(act.result)
    return act.done


def _act_on_store(file: SettingsFile, instruction: Instruction, who: str) -> Act:
    from adapters.store.sqlite import open_store
    from engine.acts import perform
    from pm_engine.assembly import build_core

    with open_store(file.data_dir, file.settings.mode) as store:
        core = build_core(file.settings, [], store.recover(), now := time.time())
        done = perform(core, instruction, who, now)
        store.commit(core.journal.take(now))
    return done
