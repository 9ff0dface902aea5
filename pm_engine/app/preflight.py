"""All that is checked before a run starts, and the trial in which a restart checks it beside the running engine."""

import os
from pathlib import Path
from typing import NamedTuple

from pm_engine.adapters.store.folder import lock
from pm_engine.adapters.store.opening import check_store
from pm_engine.app.feed_wiring import check_feeds
from pm_engine.app.handover import Checked, Trial, answering_trial
from pm_engine.app.operator_api import check_listen
from pm_engine.app.wiring import check_runnable
from pm_engine.config.loader import load_strategies
from pm_engine.config.secret_values import without_secrets
from pm_engine.config.secrets import Secrets, read_secrets
from pm_engine.config.settings_file import SettingsFile, read_settings, read_settings_text
from pm_engine.engine.errors import DiskError, RefusedError, VenueError
from pm_engine.engine.strategy import StrategySpec
from pm_engine.outbox.alerts import check_alerts

ANOTHER_ENGINE = (
    "differs from that of the running engine, whose positions a restart would leave with no stops. "
    "Put it back, or stop this engine and start the other"
)


class Loaded(NamedTuple):
    file: SettingsFile
    specs: list[StrategySpec]
    secrets: Secrets | None  # None on paper


def load_run(file: SettingsFile, checked: Checked | None = None) -> Loaded:
    """Refuses whatever could not run, before anything is created on disk."""
    check_runnable(file)
    check_alerts(file, os.environ)
    secrets = read_secrets(file, os.environ) if file.settings.mode == "live" else None
    specs = load_strategies(file, checked.sources if checked else ())
    check_feeds(file, specs, os.environ)
    return Loaded(file, specs, secrets)


def trial_for(file: SettingsFile) -> Trial:
    """`file` is that of the running engine."""
    settings = file.settings
    return Trial(settings.mode, str(file.data_dir.resolve()), settings.operator.listen, _recording_to(file))


def answer_trial(config: Path) -> None:
    """Tells the engine that started this process whether a restart would succeed, and ends the process."""
    with answering_trial() as trial:
        try:
            trial.checked = _check(config, trial)
        except (RefusedError, VenueError, DiskError) as error:
            trial.refusal = str(error).encode(errors="backslashreplace").decode()  # JSON takes no lone surrogate


def _check(config: Path, running: Trial) -> Checked:
    text = read_settings_text(config)
    file = read_settings(config, text)
    if file.settings.mode != running.mode:
        raise file.refusal("mode", ANOTHER_ENGINE)
    if str(file.data_dir.resolve()) != running.data_dir:
        raise file.refusal("data_dir", ANOTHER_ENGINE)
    try:
        _, specs, secrets = load_run(file)
    except RefusedError as error:
        raise RefusedError(without_secrets(file.settings, error)) from None
    check_store(file.data_dir, running.mode, secrets.identity.funder if secrets else None)
    check_listen(file, running.listen)
    if _recording_to(file) not in (None, running.recording_to):
        with lock(file.history_dir, "history.dir"):
            pass
    return Checked(text, [spec.source for spec in specs], [spec.name for spec in specs])


def _recording_to(file: SettingsFile) -> str | None:
    return str(file.history_dir.resolve()) if file.settings.history.record else None
