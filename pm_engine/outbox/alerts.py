"""Joins the settings, the secrets and the outbox to Telegram and the webhook."""

import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

import trio
from loguru import logger

from pm_engine.adapters.alerts.discord import Discord, is_discord
from pm_engine.adapters.alerts.message import AlertMessage, Severity
from pm_engine.adapters.alerts.posting import Destination, Poster, parse_url
from pm_engine.adapters.alerts.telegram import Telegram
from pm_engine.adapters.alerts.webhook import Webhook
from pm_engine.adapters.polymarket.connections import open_transport
from pm_engine.adapters.threads import in_thread
from pm_engine.config.secret_names import BOT_TOKEN, WEBHOOK_URL
from pm_engine.config.secrets import read_secret
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.errors import RefusedError
from pm_engine.outbox.dispatcher import AlertDispatcher, Reporting
from pm_engine.outbox.subscriber import SendBatch, Subscriber

LONGEST_PAUSE_SECONDS = 30.0
LAST_TRY_SECONDS = 2.0


def check_alerts(file: SettingsFile, environment: Mapping[str, str]) -> None:
    """Refuses a set-up that could not deliver, before anything is created on disk."""
    destinations(file, environment)


async def send_alerts(file: SettingsFile, environment: Mapping[str, str], reporting: Reporting) -> None:
    """Sends alerts until cancelled. Each destination has its own task, so that a dead one delays no other."""
    began = time.time()
    async with trio.open_nursery() as nursery:
        for destination in destinations(file, environment):
            subscriber = Subscriber(
                what="alerts",
                where=destination.name,
                connect=partial(_connect, file, destination, began, reporting),
                pause=destination.pause,
                catch_up_pause=destination.pause,
                longest_pause=LONGEST_PAUSE_SECONDS,
                last_try=LAST_TRY_SECONDS,
            )
            nursery.start_soon(subscriber.run)


async def send_test(destination: Destination) -> None:
    message = AlertMessage(Severity.INFO, "test", "pm-engine's alerts reach you here.", time.time())
    await destination.send(Poster(open_transport), [message])


def destinations(file: SettingsFile, environment: Mapping[str, str]) -> list[Destination]:
    """The destinations that the settings turn on. A variable alone is not enough, or a demo would send real alerts."""
    table = file.settings.alerts
    found = list[Destination]()
    if table.telegram_chat is not None:
        found.append(telegram_of(file, environment))
    elif table.telegram_users:
        raise file.refusal("alerts.telegram_users", "needs a bot. Set telegram_chat too")
    if table.webhook:
        found.append(_webhook(file, read_secret(environment, WEBHOOK_URL)))
    if not found and (table.fills or table.daily_summary):
        raise file.refusal("[alerts]", "has nowhere to send to. Set telegram_chat, or webhook = true")
    return found


def telegram_of(file: SettingsFile, environment: Mapping[str, str]) -> Telegram:
    table = file.settings.alerts
    token = read_secret(environment, BOT_TOKEN)
    if not token:
        raise RefusedError(f"{BOT_TOKEN} is not set. Export the bot's token, or remove alerts.telegram_chat.")
    if not re.fullmatch(r"\d{1,20}:[\w-]{1,200}", token, re.ASCII):
        raise RefusedError(f"{BOT_TOKEN} is not a bot's token. Give it as @BotFather does: digits, a colon, letters.")
    try:
        return Telegram(parse_url(table.telegram_url), token, str(table.telegram_chat), file.settings.mode)
    except ValueError as error:
        raise file.refusal("alerts.telegram_url", f"is not a usable URL ({error}). Correct it") from None


def _webhook(file: SettingsFile, url: str) -> Webhook:
    if not url:
        raise RefusedError(f"{WEBHOOK_URL} is not set. Export the webhook's URL, or remove alerts.webhook.")
    try:
        parsed = parse_url(url)
    except ValueError as error:
        raise RefusedError(f"{WEBHOOK_URL} is not a usable URL ({error}). Correct it.") from None
    kind = Discord if is_discord(parsed) else Webhook
    return kind(parsed, file.settings.mode)


@asynccontextmanager
async def _connect(
    file: SettingsFile, destination: Destination, began: float, reporting: Reporting
) -> AsyncIterator[SendBatch]:
    dispatcher = await in_thread(AlertDispatcher, file, destination, began, reporting)
    logger.info("Alerts go to {}", destination.name)
    yield dispatcher.deliver
