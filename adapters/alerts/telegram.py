"""Sends alerts to a Telegram chat, with the Bot API's sendMessage in MarkdownV2."""

import re
from collections.abc import Sequence

import attrs
import httpx
import msgspec

from pm_engine.adapters.alerts.message import AlertMessage
from pm_engine.adapters.alerts.posting import (
    BadRequestError,
    DeliveryError,
    Poster,
    SetupError,
    rate_limited,
    utf16_length,
    without_mentions,
)

LONGEST_MESSAGE_CHARS = 4096  # Telegram counts after parsing, so counting the markup too is safe
# One message a second, and twenty a minute.
PRIVATE_PAUSE_SECONDS = 1.0
GROUP_PAUSE_SECONDS = 3.0
ABOUT_THE_CHAT = re.compile(r"chat|rights|peer|topic|user", re.IGNORECASE)
ABOUT_THE_BOT = re.compile(r"logged out|bot has already been closed", re.IGNORECASE)
CHECK_CHAT = "Check alerts.telegram_chat, and press Start in that chat or add the bot to it"
CHECK_TOKEN = "Check TELEGRAM_BOT_TOKEN"
CHECK_READERS = "Another program reads this bot's messages, or it has a webhook. Give the engine a bot of its own"
CHECK_SERVER = "Check that alerts.telegram_url is the server that the bot now uses"


class _Parameters(msgspec.Struct):
    retry_after: float = 0
    migrate_to_chat_id: int | None = None


class _TelegramReply(msgspec.Struct):
    ok: bool = False
    result: msgspec.Raw = msgspec.Raw()
    description: str = ""
    parameters: _Parameters = msgspec.field(default_factory=_Parameters)


@attrs.frozen(repr=False)
class Telegram:
    api: httpx.URL
    token: str
    chat: str
    mode: str
    name = "Telegram"
    key = "telegram"

    @property
    def pause(self) -> float:
        return PRIVATE_PAUSE_SECONDS if self.chat.isdigit() else GROUP_PAUSE_SECONDS

    def fits(self, messages: Sequence[AlertMessage]) -> bool:
        return utf16_length(self._text(messages)) <= LONGEST_MESSAGE_CHARS

    async def send(self, poster: Poster, messages: Sequence[AlertMessage]) -> None:
        request = {
            "chat_id": self.chat,
            "text": self._text(messages),
            "parse_mode": "MarkdownV2",
            "link_preview_options": {"is_disabled": True},
            "disable_notification": not any(message.is_loud for message in messages),
        }
        await self.call(poster, "sendMessage", request)

    async def call(self, poster: Poster, method: str, request: object) -> msgspec.Raw:
        """Calls a method of the Bot API, and returns its result."""
        url = self.api.copy_with(path=f"{self.api.path.rstrip('/')}/bot{self.token}/{method}")
        reply = await poster.post(url, request)
        try:
            answer = msgspec.json.decode(reply.body, type=_TelegramReply)
        except (ValueError, RecursionError):
            answer = _TelegramReply(description="the answer is not in the form of Telegram's Bot API")
        if error := self._error_in(reply.status, answer):
            raise error
        return answer.result

    def _text(self, messages: Sequence[AlertMessage]) -> str:
        return "\n\n".join(map(self._paragraph, messages))

    def _paragraph(self, message: AlertMessage) -> str:
        lines = [f"*{_escape(message.heading(self.mode))}*", _escape(message.text)]
        if market := message.market:  # a link is percent-encoded, so it has no ) or \ to escape
            name = f"[{_escape(market.name)}]({market.link})" if market.link else _escape(market.name)
            lines.append(f"{name} · {market.rank_text}")
        return "\n".join(lines)

    def _error_in(self, status: int, answer: _TelegramReply) -> DeliveryError | None:
        cause = f"HTTP {status}: {answer.description.replace(self.token.partition(':')[2], '***')[:200]}"
        match status:
            case 200 if answer.ok:
                return None
            case 429:
                return rate_limited(answer.parameters.retry_after)
            case 400 if moved_to := answer.parameters.migrate_to_chat_id:
                return SetupError(f"the group has a new number. Set alerts.telegram_chat = {moved_to}")
            case 400 if ABOUT_THE_BOT.search(answer.description):
                return SetupError(f"{cause}. {CHECK_SERVER}")
            case 400 if not ABOUT_THE_CHAT.search(answer.description):
                return BadRequestError(cause)
            case 400 | 403:
                return SetupError(f"{cause}. {CHECK_CHAT}")
            case 401 | 404:
                return SetupError(f"{cause}. {CHECK_TOKEN}")
            case 409:
                return SetupError(f"{cause}. {CHECK_READERS}")
            case _ if 300 <= status < 500 and status != 408:
                return SetupError(f"{cause}. {CHECK_SERVER}")
        return DeliveryError(cause)


def _escape(text: str) -> str:
    return re.sub(r"[\\_*\[\]()~`>#+\-=|{}.!]", r"\\\g<0>", without_mentions(text))
