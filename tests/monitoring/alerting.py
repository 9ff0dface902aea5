"""A real store, with settings that send its alerts to the stand-ins."""

import time
from contextlib import asynccontextmanager, nullcontext

import trio

from pm_engine.adapters.store.sqlite import open_store
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.engine.effects import Batch
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.halts import Halt, HaltKind
from pm_engine.outbox.alerts import send_alerts
from pm_engine.outbox.dispatcher import Reporting
from tests.kit.store import commit_with_upkeep
from tests.monitoring.receiver import HOOK, TOKEN


class Setup:
    def __init__(self, folder, bot, hook):
        self.folder, self.table = folder, {"telegram_chat": 42, "telegram_url": bot.url, "webhook": True}
        self.environment = {"TELEGRAM_BOT_TOKEN": TOKEN, "ALERT_WEBHOOK_URL": hook.url + HOOK}
        self._store, self.raised = None, []
        self.counted, self.tries = [], []
        self.reporting = Reporting(lambda *alert: self.raised.append(alert), self.counted.append, self.tries.append)
        self.publish()

    @property
    def file(self):
        return SettingsFile(self.folder / "pm-engine.toml", parse_settings({"alerts": self.table}))

    def publish(self, *news, rows=()):
        with nullcontext(self._store) if self._store else self._open() as store:
            commit_with_upkeep(store, Batch([*news, *rows], list(news), time.time()))

    @asynccontextmanager
    async def sending(self):
        with self._open() as self._store:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(send_alerts, self.file, self.environment, self.reporting)
                await trio.testing.wait_all_tasks_blocked()
                yield
                nursery.cancel_scope.cancel()
        self._store = None

    async def start_and_stop(self):
        async with self.sending():
            pass

    def _open(self):
        return open_store(self.file.data_dir, "paper", durable=False)


def alert(text, code="no_funds", subject=None):
    return Alert(code, text, time.time(), subject or text)


def halt(kind=HaltKind.KILL_SWITCH, active=True):
    return Halt(kind, active, "a cause", time.time())
