"""Reads commands and button presses from Telegram by long polling, and sends the replies as plain text."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Self, TypeVar

import attrs
import httpx
import msgspec
import trio

from pm_engine.adapters.alerts.posting import DeliveryError, Poster, without_mentions
from pm_engine.adapters.alerts.telegram import LONGEST_MESSAGE_CHARS, Telegram

T = TypeVar("T")
POLL_SECONDS = 30  # for which Telegram holds a request open while it has nothing to tell
UPDATES_A_POLL = 10
LARGEST_POLL_BYTES = 2**22  # anyone can write to a bot, and a reply that is cut off would be asked for again for ever
LONGEST_RETRY_SECONDS = 30  # a reply that Telegram asks to hold for longer is dropped
COMMAND = re.compile(r"/(?P<name>\w+)(@(?P<bot>\w+))?(\s+(?P<words>.*))?", re.DOTALL)


class User(msgspec.Struct, frozen=True):
    id: int
    username: str = ""


@attrs.frozen
class Place:
    """Where a reply goes: a chat, and the message there that it answers."""

    chat_id: int
    message_id: int


@attrs.frozen(kw_only=True)
class Command:
    user: User
    place: Place
    is_in_own_chat: bool  # the user's private chat with the bot, or the chat that gets the alerts
    sent_at: float
    name: str  # in lower case
    words: str


@attrs.frozen(kw_only=True)
class Press:
    """A press of a button under one of the bot's messages."""

    id: str
    user: User
    place: Place
    data: str


class _Chat(msgspec.Struct):
    id: int
    username: str = ""


class _Entity(msgspec.Struct):
    type: str
    offset: int


class _Message(msgspec.Struct):
    message_id: int
    date: int
    chat: _Chat
    user: User | None = msgspec.field(default=None, name="from")
    text: str = ""
    entities: list[_Entity] = []
    # With any of these the user did not write it: it is forwarded, or sent in a chat's name or through another bot.
    forward_origin: object = None
    forward_date: object = None
    sender_chat: object = None
    via_bot: object = None


class _CallbackQuery(msgspec.Struct):
    id: str
    message: _Message
    data: str
    user: User = msgspec.field(name="from")


class _Update(msgspec.Struct):
    """An edited message comes under another key, and so is never taken for a command."""

    update_id: int
    message: msgspec.Raw = msgspec.Raw()
    callback_query: msgspec.Raw = msgspec.Raw()


@attrs.define
class TelegramBot:
    """Every method raises `DeliveryError`, whose text never holds the token."""

    _telegram: Telegram
    _poster: Poster
    _poller: Poster
    _name: str = ""
    _offset: int | None = None

    @classmethod
    def over(cls, telegram: Telegram, open_transport: Callable[[httpx.Limits], httpx.AsyncBaseTransport]) -> Self:
        return cls(telegram, Poster(open_transport), Poster(open_transport, POLL_SECONDS, LARGEST_POLL_BYTES))

    async def poll(self) -> list[Command | Press]:
        """Waits for what people send. Telegram repeats each update until a later poll's offset has passed it."""
        self._name = self._name or _decoded(await self._telegram.call(self._poster, "getMe", {}), User).username
        request = {
            "timeout": POLL_SECONDS,
            "limit": UPDATES_A_POLL,
            "allowed_updates": ["message", "callback_query"],
            **({} if self._offset is None else {"offset": self._offset}),
        }
        updates = _decoded(await self._telegram.call(self._poller, "getUpdates", request), list[_Update])
        # An offset is not kept once it has served: after a quiet week the ids start again, from any number.
        self._offset = updates[-1].update_id + 1 if updates else None
        return [found for update in updates if (found := self._read(update))]

    async def reply(self, place: Place, text: str, buttons: Mapping[str, str] | None = None) -> None:
        """`buttons` gives, for each label, the data that a press of it brings back."""
        keyboard = [[{"text": label, "callback_data": data} for label, data in (buttons or {}).items()]]
        request = {
            **_plain_text(place, text),
            "reply_parameters": {"message_id": place.message_id, "allow_sending_without_reply": True},
            **({"reply_markup": {"inline_keyboard": keyboard}} if buttons else {}),
        }
        await self._send("sendMessage", request)

    async def replace(self, place: Place, text: str) -> None:
        """Puts this text in place of one of the bot's messages, whose buttons go."""
        await self._send("editMessageText", {**_plain_text(place, text), "message_id": place.message_id})

    async def acknowledge(self, press: Press, notice: str = "") -> None:
        """Ends the button's spinner, and shows that user the notice. Telegram refuses it for an old press."""
        with suppress(DeliveryError):
            await self._telegram.call(
                self._poster, "answerCallbackQuery", {"callback_query_id": press.id, "text": notice}
            )

    async def _send(self, method: str, request: object) -> None:
        try:
            await self._telegram.call(self._poster, method, request)
        except DeliveryError as error:
            if not 0 < error.retry_after <= LONGEST_RETRY_SECONDS:
                raise
            await trio.sleep(error.retry_after)
            await self._telegram.call(self._poster, method, request)

    def _read(self, update: _Update) -> Command | Press | None:
        with suppress(DeliveryError):  # one update of an unknown shape must not hold up the others
            if update.message:
                return self._command_in(_decoded(update.message, _Message))
            if update.callback_query:
                query = _decoded(update.callback_query, _CallbackQuery)
                return Press(id=query.id, user=query.user, place=_place_of(query.message), data=query.data)
        return None

    def _command_in(self, message: _Message) -> Command | None:
        if not message.user or message.forward_origin or message.forward_date or message.sender_chat or message.via_bot:
            return None
        match = COMMAND.fullmatch(message.text)
        if not match or _Entity("bot_command", 0) not in message.entities:
            return None
        if match["bot"] and match["bot"].lower() != self._name.lower():
            return None
        chat = message.chat
        gets_alerts = self._telegram.chat.lower() in (str(chat.id), f"@{chat.username}".lower())
        return Command(
            user=message.user,
            place=_place_of(message),
            is_in_own_chat=chat.id == message.user.id or gets_alerts,
            sent_at=message.date,
            name=match["name"].lower(),
            words=(match["words"] or "").strip(),
        )


def _place_of(message: _Message) -> Place:
    return Place(message.chat.id, message.message_id)


def _plain_text(place: Place, text: str) -> dict[str, object]:
    """Telegram counts a text's length in UTF-16."""
    whole = without_mentions(text)
    cut = whole.encode("utf-16-le", "replace")[: 2 * (LONGEST_MESSAGE_CHARS - 1)].decode("utf-16-le", "ignore")
    shown = cut if len(cut) == len(whole) else f"{cut}…"
    return {"chat_id": place.chat_id, "text": shown, "link_preview_options": {"is_disabled": True}}


def _decoded(raw: msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(raw, type=shape)
    except (ValueError, RecursionError):
        raise DeliveryError("the answer is not in the form of Telegram's Bot API") from None
