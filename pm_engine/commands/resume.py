import getpass
import time
from pathlib import Path

from adapters.store.folder import engine_runs_in
from adapters.store.sqlite import open_store
from engine.errors import RefusedError
from engine.records import HaltKind
from pm_engine.commands.status import status_of
from pm_engine.settings_file import read_settings
from pm_engine.wiring import build_core


def lift_halt(config: Path, name: str) -> str:
    file = read_settings(config)
    if (kind := {kind.lower(): kind for kind in HaltKind}.get(name.lower())) is None:
        raise RefusedError(f"there is no halt called {name}. The halts are {', '.join(HaltKind)}.")
    if kind not in (halts := status_of(file)["halts"]):
        return f"{kind} is not set. Halts in force: {', '.join(halts) or 'none'}."
    if engine_runs_in(file.data_dir):
        raise RefusedError("the engine is running. Stop it first; or, to lift Drain, send it USR2.")
    with open_store(file.data_dir, file.settings.mode) as store:
        core = build_core(file.settings, [], store.recover(), now := time.time())
        core.desk.lift(kind, f"{getpass.getuser()} ran pm-engine resume", now)
        store.commit_now(core.journal.take(now))
    return f"{kind} is lifted. Halts in force: {', '.join(core.desk.gate.halts) or 'none'}."
