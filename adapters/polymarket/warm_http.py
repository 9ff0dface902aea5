"""HTTP for orders and cancels: connections that are open before they are needed, and a write that waits for nothing.

A TCP and a TLS handshake take two or three round trips, which is far more than all else that an order costs. So
connections stay open. Each is used often enough that no server or router drops it for being idle.
"""

from collections.abc import Coroutine, Mapping
from contextlib import suppress
from typing import Any

import h11
import httpx
import trio

from pm_engine.adapters.polymarket.connections import can_open_socket, describe_failure, open_socket
from pm_engine.adapters.polymarket.http import (
    CONNECT_DEADLINE_SECONDS,
    LARGEST_REPLY_BYTES,
    Http,
    HttpReply,
    check_size,
    raise_if_barred,
    route_of,
)
from pm_engine.adapters.polymarket.http_connection import HttpConnection
from pm_engine.engine.errors import NotSentError, VenueError
from pm_engine.engine.ports import WhyNotSend

WARM_CONNECTIONS = 14  # for all the orders and cancels that can be under way at once, with a stop and a heartbeat
LONGEST_IDLE_SECONDS = 20
LOOK_EVERY_SECONDS = 1
PAUSE_AFTER_FAILURE_SECONDS = 5


class WarmHttp(Http):
    """It serves the first server that it is used for. httpx sends what it cannot, such as a request with a query."""

    def __init__(self, deadline: float) -> None:
        super().__init__(deadline=deadline)
        self._url = httpx.URL()
        self._origin: str | None = None  # the server's URL, with a slash for its path. Empty if httpx must be used
        self._idle: list[HttpConnection] = []  # the last to be used comes last
        self._busy = 0  # connections that wait for a reply

    async def aclose(self) -> None:
        self._close_idle()
        await super().aclose()

    async def keep_warm(self, url: str) -> None:
        """Keep connections open to this URL's server until cancelled, and GET the URL on any that is long idle."""
        while target := self._target_of(url):
            with suppress(VenueError):  # the heartbeat reports a venue that cannot be reached
                while True:
                    await self._top_up(target)
                    await trio.sleep(LOOK_EVERY_SECONDS)
            await trio.sleep(PAUSE_AFTER_FAILURE_SECONDS)

    def request(self, method: str, url: str, **options: Any) -> Coroutine[Any, Any, HttpReply]:
        """If a connection is idle, the request has been written when this returns. The result must be awaited."""
        if options.get("params") or "json" in options or not (target := self._target_of(url)):
            return super().request(method, url, **options)
        headers, content = options.get("headers", {}), options.get("content", b"")
        if not "".join(headers.values()).isprintable():
            raise ValueError("a header's value is not one line of text")
        if (connection := self._take_idle()) is None:
            return self._connect_and_request(method, target, headers, content, options.get("why_not_send"))
        connection.write(method, target, headers, content)
        return self._finish(connection, method, target)

    def _target_of(self, url: str) -> str:
        """The URL's path, or nothing if httpx must be used for it."""
        if self._origin is None:
            self._url = httpx.URL(url)
            self._origin = url.removesuffix(self._url.raw_path.decode()) + "/" if can_open_socket(self._url) else ""
        return url[len(self._origin) - 1 :] if self._origin and url.startswith(self._origin) else ""

    def _take_idle(self) -> HttpConnection | None:
        while self._idle:
            connection = self._idle.pop()
            if connection.is_usable:
                return connection
            connection.close()
        return None

    async def _top_up(self, target: str) -> None:
        for connection in list(self._idle):
            long_idle = connection.idle_seconds >= LONGEST_IDLE_SECONDS
            if connection not in self._idle or (connection.is_usable and not long_idle):
                continue
            self._idle.remove(connection)
            if connection.is_usable and len(self._idle) + self._busy < WARM_CONNECTIONS:
                connection.write("GET", target, {}, b"")
                await self._finish(connection, "GET", target)
            else:
                connection.close()
        for _ in range(WARM_CONNECTIONS - len(self._idle) - self._busy):
            self._idle.insert(0, await self._connect("GET", target))

    async def _connect_and_request(
        self, method: str, target: str, headers: Mapping[str, str], content: bytes, why_not_send: WhyNotSend | None
    ) -> HttpReply:
        self._idle.append(await self._connect(method, target))  # if this request is barred, it serves the next
        raise_if_barred(why_not_send)
        connection = self._idle.pop()
        connection.write(method, target, headers, content)
        return await self._finish(connection, method, target)

    async def _connect(self, method: str, target: str) -> HttpConnection:
        route = route_of(method, self._url.host, target)
        try:
            return HttpConnection(await open_socket(self._url, CONNECT_DEADLINE_SECONDS), self._url.netloc.decode())
        except httpx.ProxyError as error:
            raise NotSentError(f"{route}: {error}") from None
        except (OSError, trio.TooSlowError) as error:
            raise NotSentError(f"{route}: could not connect: {describe_failure(error)}") from None

    async def _finish(self, connection: HttpConnection, method: str, target: str) -> HttpReply:
        route = route_of(method, self._url.host, target)
        self._busy += 1
        try:
            with trio.fail_after(self._deadline):
                response = await connection.finish(LARGEST_REPLY_BYTES)
        except BaseException as error:
            connection.close()
            self._close_idle(unused_since=connection.used_at)
            if isinstance(error, trio.TooSlowError):
                raise VenueError(f"{route}: no answer within {self._deadline} s") from None
            if isinstance(error, OSError | h11.ProtocolError):
                raise VenueError(f"{route}: {type(error).__name__}") from None
            raise
        finally:
            self._busy -= 1
        if connection.is_usable:
            self._idle.append(connection)
        else:
            connection.close()
        check_size(route, response.body)
        return HttpReply(route, *response)

    def _close_idle(self, unused_since: float = float("inf")) -> None:
        """A network that has dropped one connection without a word has likely dropped the older ones too."""
        for connection in [each for each in self._idle if each.used_at <= unused_since]:
            self._idle.remove(connection)
            connection.close()
