"""Takes commands from Telegram's listed users, and carries out those that they confirm."""

import secrets
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

import attrs
import trio
from loguru import logger

from pm_engine.adapters.alerts.posting import DeliveryError
from pm_engine.adapters.alerts.telegram_bot import Command, Press, TelegramBot, User
from pm_engine.adapters.polymarket.connections import open_transport
from pm_engine.adapters.threads import in_thread
from pm_engine.commands.status import status_of
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.ports import Control
from pm_engine.engine.util.backoff import backoff_seconds
from pm_engine.engine.util.throttle import Throttle
from pm_engine.formatting.display import printable
from pm_engine.outbox.alerts import telegram_of
from pm_engine.telegram.commands import Question, answer

VALID_SECONDS = 60  # a command is answered, and a question can be confirmed, for this long
PAUSE_SECONDS = 0.5  # between polls, so that a flood of messages takes little of the engine's time
FIRST_RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 60
LOG_EVERY_SECONDS = 3600
YES, NO = "yes:", "no:"  # what a button's data begins with


async def take_commands(file: SettingsFile, environment: Mapping[str, str], control: Control) -> None:
    async def read_positions() -> list[dict[str, Any]]:
        return list((await in_thread(status_of, file))["positions"])

    bot = TelegramBot.over(telegram_of(file, environment), open_transport)
    await Listener(bot, file.settings.alerts.telegram_users, file.settings.mode, control, read_positions).run()


@attrs.frozen
class _Offer:
    user_id: int
    question: Question
    ends_at: float


@attrs.define
class Listener:
    _bot: TelegramBot
    _users: Collection[int]
    _mode: str
    _control: Control
    _read_positions: Callable[[], Awaitable[list[dict[str, Any]]]]
    _offers: dict[str, _Offer] = attrs.Factory(dict)  # by a random key, which only its buttons hold
    _logged: Throttle = attrs.Factory(lambda: Throttle(LOG_EVERY_SECONDS))
    _told_late: Throttle = attrs.Factory(lambda: Throttle(VALID_SECONDS))

    async def run(self) -> None:
        """Runs until it is cancelled. Whatever goes wrong is logged, and reaches no other task."""
        logger.info("Commands are taken from Telegram's users {}", ", ".join(map(str, self._users)))
        failures = 0
        while True:
            try:
                updates = await self._bot.poll()
            except Exception as error:
                failures += 1
                self._complain("Telegram's commands cannot be read", error)
                asked_for = error.retry_after if isinstance(error, DeliveryError) else 0
                await trio.sleep(max(asked_for, backoff_seconds(FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS, failures)))
                continue
            failures = 0
            for update in updates:
                try:
                    await self._take(update)
                except Exception as error:
                    self._complain("A command from Telegram got no reply", error)
            await trio.sleep(PAUSE_SECONDS)

    async def _take(self, update: Command | Press) -> None:
        if update.user.id not in self._users:
            if self._logged.allows("stranger", trio.current_time()):
                logger.warning("Telegram's user {} is not in alerts.telegram_users, and is ignored", update.user.id)
        elif isinstance(update, Press):
            await self._take_press(update)
        elif update.is_in_own_chat:
            await self._take_command(update)

    async def _take_command(self, command: Command) -> None:
        health = self._control.health()
        if command.sent_at < max(int(health.started_at), health.at - VALID_SECONDS):
            if self._told_late.allows(command.place.chat_id, health.at):
                text = (
                    "That command was not carried out: it was sent before the engine started, "
                    "or arrived over a minute late. Send it again if you still mean it."
                )
                await self._bot.reply(command.place, self._headed(text))
            return
        reply = answer(command.name, command.words, health, await self._read_positions())
        if isinstance(reply, str):
            await self._bot.reply(command.place, self._headed(reply))
            return
        key = secrets.token_urlsafe(16)
        self._offers = {key: offer for key, offer in self._offers.items() if offer.ends_at > health.at}
        self._offers[key] = _Offer(command.user.id, reply, health.at + VALID_SECONDS)
        await self._bot.reply(command.place, self._headed(reply.text), {reply.button: YES + key, "Cancel": NO + key})

    async def _take_press(self, press: Press) -> None:
        key = press.data.partition(":")[2]
        offer = self._offers.get(key)
        if not offer or offer.ends_at <= self._control.health().at:
            await self._bot.acknowledge(press, "That question is answered or has expired. This press did nothing.")
            return
        if offer.user_id != press.user.id:
            await self._bot.acknowledge(press, "Only whoever sent the command can answer it.")
            return
        del self._offers[key]
        result = "Cancelled. Nothing changed."
        if press.data.startswith(YES):
            result = printable((await self._control.act(offer.question.instruction, _who(press.user))).result)
        await self._bot.acknowledge(press)
        await self._bot.replace(press.place, self._headed(f"{offer.question.text}\n\n{result}"))

    def _headed(self, text: str) -> str:
        return f"{self._mode.capitalize()} · {text}"

    def _complain(self, what: str, error: Exception) -> None:
        """Of an error that is not ours it logs only the type, since its text might hold the token."""
        cause = str(error) if isinstance(error, DeliveryError) else type(error).__name__
        if self._logged.allows((what, cause), trio.current_time()):
            logger.warning("{} ({}). Trading goes on", what, cause)


def _who(user: User) -> str:
    return f"Telegram user {user.id} ({user.username})" if user.username else f"Telegram user {user.id}"
