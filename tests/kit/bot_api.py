"""Stands in for Telegram's Bot API as a bot that takes commands sees it, after the docs and the server's source.

An update is repeated until a poll's offset has passed it. An empty poll is held open, and a second poll or a webhook
ends it with 409. Texts and buttons have their length limits, and a press can be answered only while it is fresh.
"""

import itertools
import json
import re
from functools import partial

import httpx
import trio
from hypercorn.config import Config
from hypercorn.trio import serve

TOKEN, NAME = "123456:s3cret-T0ken_", "TraderBot"
PRESS_FRESH_SECONDS = 15
OTHER_POLLER = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"


class RefusalError(Exception):
    def __init__(self, status, description, **parameters):
        self.reply = status, {"ok": False, "error_code": status, "description": description, "parameters": parameters}


class BotApi:
    def __init__(self, now):
        self.now, self.updates, self.messages, self.notices = now, [], [], []
        self.next_update, self.has_webhook, self.trouble, self.calls = 5000, False, lambda method: None, []
        self._ids, self._presses, self._poll, self._news = itertools.count(1), {}, None, trio.Event()

    # What people do

    def write(self, user, text, chat=None, kind="message", **fields):
        command = re.match(r"/[\w@]+", text)
        message = {
            "message_id": next(self._ids),
            "date": int(self.now()),
            "from": {"id": user, "is_bot": False, "first_name": "A", "username": f"user{user}"},
            "chat": {"id": chat or user, "type": "supergroup" if chat else "private"},
            "text": text,
            "entities": [{"type": "bot_command", "offset": 0, "length": command.end()}] if command else [],
        }
        self._add({kind: message | fields})

    def press(self, user, message, label):
        self._presses[press_id := str(next(self._ids))] = self.now()
        under = {"message_id": message["message_id"], "date": int(self.now()), "chat": {"id": message["chat_id"]}}
        query = {"id": press_id, "from": {"id": user, "username": f"user{user}"}, "data": message["buttons"][label]}
        self._add({"callback_query": query | {"message": under, "chat_instance": "1"}})

    def _add(self, update):
        self.updates.append({"update_id": self.next_update, **update})
        self.next_update += 1
        self._news.set()

    # What the bot calls

    async def answer(self, path, body):
        token, method = re.fullmatch(r"/bot(.*)/(\w+)", path).groups()
        self.calls.append((method, self.now()))
        try:
            if token != TOKEN:
                raise RefusalError(401, "Unauthorized")
            self.trouble(method)
            call = getattr(self, f"_{method}")
            return 200, {"ok": True, "result": await call(**body) if method == "getUpdates" else call(**body)}
        except RefusalError as refusal:
            return refusal.reply

    async def _getUpdates(self, timeout=0, limit=100, offset=0, allowed_updates=()):  # noqa: N802, ASYNC109
        if self.has_webhook:
            raise RefusalError(409, "Conflict: can't use getUpdates method while webhook is active")
        self.updates = [update for update in self.updates if update["update_id"] >= offset]
        if not self.updates:
            if self._poll:
                self._poll.cancel()
            self._poll, self._news = trio.CancelScope(), trio.Event()
            with self._poll as poll, trio.move_on_after(min(timeout, 50)):
                await self._news.wait()
            if poll.cancelled_caught:
                raise RefusalError(409, OTHER_POLLER)
            self.trouble("getUpdates")
        return self.updates[:limit]  # allowed_updates does not hold back what was made before it was set

    def _getMe(self):  # noqa: N802
        return {"id": 123456, "is_bot": True, "first_name": "Trader", "username": NAME}

    def _sendMessage(self, chat_id, text, reply_markup=None, **options):  # noqa: N802
        rows = reply_markup["inline_keyboard"] if reply_markup else []
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        if not all(0 < len(data.encode()) <= 64 for data in buttons.values()):
            raise RefusalError(400, "Bad Request: BUTTON_DATA_INVALID")
        message = {"message_id": next(self._ids), "chat_id": chat_id, "text": _checked(text), "buttons": buttons}
        self.messages.append(message | options)
        return {"message_id": message["message_id"]}

    def _editMessageText(self, chat_id, message_id, text, **options):  # noqa: N802
        (place,) = (n for n, m in enumerate(self.messages) if (m["chat_id"], m["message_id"]) == (chat_id, message_id))
        self.messages[place] = self.messages[place] | {"text": _checked(text), "buttons": {}}
        return {"message_id": message_id}

    def _answerCallbackQuery(self, callback_query_id, text=""):  # noqa: N802
        if self.now() - self._presses.pop(callback_query_id) > PRESS_FRESH_SECONDS or len(text) > 200:
            raise RefusalError(400, "Bad Request: query is too old and response timeout expired or query ID is invalid")
        self.notices.append(text)
        return True

    # How it is reached

    def transport(self, limits):
        """With no socket, for the mock clock."""

        async def handle(request):
            status, reply = await self.answer(request.url.path, json.loads(request.content))
            return httpx.Response(status, stream=httpx.ByteStream(json.dumps(reply).encode()))

        return httpx.MockTransport(handle)

    async def listen(self, nursery):
        """Serves on loopback, and returns the URL."""

        async def app(scope, receive, send):
            if scope["type"] == "lifespan":
                await receive()
                await send({"type": "lifespan.startup.complete"})
                await trio.sleep_forever()
            else:
                status, reply = await self.answer(scope["path"], json.loads((await receive())["body"]))
                await send({"type": "http.response.start", "status": status})
                await send({"type": "http.response.body", "body": json.dumps(reply).encode()})

        config = Config.from_mapping(bind="127.0.0.1:0", errorlog=None, graceful_timeout=0)
        (url,) = await nursery.start(partial(serve, app, config))
        return url


def _checked(text):
    if not 0 < len(text.encode("utf-16-le")) <= 2 * 4096:
        raise RefusalError(400, "Bad Request: message is too long")
    return text
