"""`reload` and `restart`: each asks the running engine, and waits for the result."""

import getpass
import time
from pathlib import Path

from pm_engine.adapters.operator.client import ask_for_run_state, ask_to_reload, ask_to_restart
from pm_engine.adapters.store.folder import engine_runs_in
from pm_engine.config.settings_file import SettingsFile, read_settings
from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.engine.records.instructions import Act
from pm_engine.formatting.display import printable

POLL_SECONDS = 0.2
START_SECONDS = 90  # beyond the deadlines for draining and reconciling: to load, and to read the listings


def reload(config: Path) -> None:
    _report(ask_to_reload(_running(config).data_dir, getpass.getuser()))


def restart(config: Path, position_limit: int | None) -> None:
    file = _running(config)
    old_run = ask_for_run_state(file.data_dir).started_at
    _report(ask_to_restart(file.data_dir, getpass.getuser(), position_limit))
    _report(_wait_for_return(file, old_run))


def _running(config: Path) -> SettingsFile:
    if not engine_runs_in((file := read_settings(config)).data_dir):
        raise RefusedError(
            f"no engine is running on {file.data_dir}. `pm-engine run` starts one, with the settings as they are now."
        )
    return file


def _report(act: Act) -> None:
    if not act.done:
        raise RefusedError(act.result)
    print(printable(act.result), flush=True)


def _wait_for_return(file: SettingsFile, old_run: float) -> Act:
    """The engine's socket stays open through a restart. So one request may be cut off, but the next one waits."""
    deadlines = file.settings.deadlines
    seconds = deadlines.drain_seconds + deadlines.reconcile_seconds + START_SECONDS
    give_up_at = time.monotonic() + seconds
    failures = 0
    while time.monotonic() < give_up_at:
        try:
            run = ask_for_run_state(file.data_dir)
        except VenueError:
            failures += 1
            if failures > 1 and not engine_runs_in(file.data_dir):
                raise VenueError("the engine has stopped, and has not come back. Its log says why.") from None
        else:
            failures = 0
            if run.started_at != old_run and run.restarted:
                return run.restarted
        time.sleep(POLL_SECONDS)
    raise VenueError(f"the engine is not trading yet, after {seconds:g} s. It keeps trying: see `pm-engine status`.")
