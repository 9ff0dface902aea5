"""HTTP for a long download: it keeps to a rate limit, and tries again after trouble that may pass."""

from collections import deque
from typing import Any

import httpx
import trio

from pm_engine.adapters.polymarket.http import Http, HttpReply
from pm_engine.engine.errors import VenueError
from pm_engine.engine.util.backoff import backoff_seconds

WINDOW_SECONDS = 10  # every host states its limit for this long
MOST_TRIES = 7
FIRST_WAIT_SECONDS = 1
LONGEST_WAIT_SECONDS = 60
DEADLINE_SECONDS = 120


class PacedHttp(Http):
    """For one host. A 429 pauses every request to it, and not only the one that was refused."""

    def __init__(self, transport: httpx.AsyncBaseTransport | None, requests_a_window: int) -> None:
        super().__init__(transport, DEADLINE_SECONDS)
        self._sent_at = deque[float](maxlen=requests_a_window)
        self._paused_until = 0.0
        self._turn = trio.Lock()

    async def request(self, method: str, url: str, **options: Any) -> HttpReply:
        tries = 0
        while True:
            tries += 1
            wait = backoff_seconds(FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS, tries)
            try:
                return await self._try(method, url, wait, options)
            except VenueError as error:
                if tries == MOST_TRIES:
                    raise VenueError(f"{error}, in the last of {MOST_TRIES} tries") from None
                await trio.sleep(max(wait, error.retry_after))

    async def _try(self, method: str, url: str, wait: float, options: dict[str, Any]) -> HttpReply:
        await self._wait_for_turn()
        reply = await super().request(method, url, **options)
        throttled = reply.status == httpx.codes.TOO_MANY_REQUESTS
        if throttled:
            self._paused_until = max(self._paused_until, trio.current_time() + max(wait, reply.retry_after))
        if throttled or httpx.codes.is_server_error(reply.status):
            raise VenueError(f"{reply.route}: HTTP {reply.status}", reply.retry_after)
        return reply

    async def _wait_for_turn(self) -> None:
        async with self._turn:
            if len(self._sent_at) == self._sent_at.maxlen:
                await trio.sleep_until(self._sent_at[0] + WINDOW_SECONDS)
            while trio.current_time() < self._paused_until:
                await trio.sleep_until(self._paused_until)
            self._sent_at.append(trio.current_time())
