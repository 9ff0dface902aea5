"""HTTP with a deadline, a size limit, and errors that are safe to log."""

import email.utils
import logging
import time
from typing import Any, TypeVar

import attrs
import httpx
import msgspec
import trio

from pm_engine.adapters.polymarket.connections import describe_failure, open_transport
from pm_engine.adapters.polymarket.frames import count_values
from pm_engine.adapters.polymarket.proxy import ProxyRules
from pm_engine.engine.errors import NotSentError, VenueError
from pm_engine.engine.ports import WhyNotSend

T = TypeVar("T")
CONNECTIONS = 20  # more than the sender ever uses, so that a heartbeat waits for none
CONNECT_DEADLINE_SECONDS = 4
DEADLINE_SECONDS = 20
KEEP_ALIVE_SECONDS = 60
LARGEST_REPLY_BYTES = 64 * 2**20
MOST_VALUES = 2**22
# httpx unpacks each read whole. With gzip that is at most 64 MB; with zstd, or gzip twice, it is gigabytes.
ENCODINGS = ("", "identity", "gzip")
LONGEST_RETRY_AFTER_SECONDS = 600

# Once a strategy turns logging on, httpx would print every URL, the SDK's too, and a node's URL holds its key.
logging.getLogger("httpx").setLevel(logging.WARNING)


@attrs.frozen
class HttpReply:
    route: str  # the method, host and last part of the path; the rest of a URL may hold a key
    status: int
    headers: httpx.Headers = attrs.field(repr=False)
    body: bytearray = attrs.field(repr=False)

    @property
    def retry_after(self) -> float:
        return retry_after(self.headers.get("Retry-After"))

    def read(self, shape: type[T]) -> T:
        """The body of a successful reply."""
        if not httpx.codes.is_success(self.status):
            raise VenueError(f"{self.route}: HTTP {self.status}", self.retry_after)
        try:
            return msgspec.json.decode(self.body, type=shape, strict=False)
        except (ValueError, RecursionError) as error:
            raise VenueError(f"{self.route}: {error}") from None


class Http:
    def __init__(self, transport: httpx.AsyncBaseTransport | None = None, deadline: float = DEADLINE_SECONDS) -> None:
        limits = httpx.Limits(max_connections=CONNECTIONS, keepalive_expiry=KEEP_ALIVE_SECONDS)
        transport = transport or open_transport(limits)
        timeout = httpx.Timeout(None, connect=CONNECT_DEADLINE_SECONDS)
        self._client = httpx.AsyncClient(transport=transport, timeout=timeout, headers={"Accept-Encoding": "gzip"})
        # A request that is cancelled while it queues inside httpx can strand a connection, so none queues there.
        self._slots = trio.CapacityLimiter(CONNECTIONS)
        self._deadline = deadline

    async def aclose(self) -> None:
        await self._client.aclose()

    async def keep_warm(self, url: str) -> None:
        """It opens no connection ahead of need, so this returns at once. `WarmHttp` does."""

    async def json(self, method: str, url: str, shape: type[T], **options: Any) -> T:
        return (await self.request(method, url, **options)).read(shape)

    async def request(
        self,
        method: str,
        url: str,
        *,
        secret_path: bool = False,
        why_not_send: WhyNotSend | None = None,
        **options: Any,
    ) -> HttpReply:
        """Make a request, and read its whole reply.

        With `secret_path`, no error shows any part of the path. `why_not_send` is asked before and after connecting.
        """

        async def check_once_connected(step: str, _: object) -> None:
            if step == "http11.send_request_headers.started":
                raise_if_barred(why_not_send)

        if why_not_send:
            raise_if_barred(why_not_send)
            options["extensions"] = {"trace": check_once_connected}
        try:
            request = self._client.build_request(method, url, **options)
        except httpx.InvalidURL:
            raise NotSentError(f"{method}: an id or a cursor from the venue does not fit in a URL") from None
        route = route_of(method, request.url.host, "/..." if secret_path else request.url.path)
        try:
            self._slots.acquire_nowait()  # waiting, even for a free one, would cost a turn of the loop
        except trio.WouldBlock:
            await self._slots.acquire()
        try:
            with trio.fail_after(self._deadline):
                return await self._exchange(route, request)
        except trio.TooSlowError:
            raise VenueError(f"{route}: no answer within {self._deadline} s") from None
        except httpx.ProxyError as error:
            raise NotSentError(f"{route}: {error}") from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise NotSentError(f"{route}: could not connect: {describe_failure(error)}") from None
        except httpx.HTTPError as error:
            raise VenueError(f"{route}: {type(error).__name__}") from None
        finally:
            self._slots.release()

    async def _exchange(self, route: str, request: httpx.Request) -> HttpReply:
        response = await self._client.send(request, stream=True)
        body = bytearray()
        try:
            if response.headers.get("Content-Encoding", "").lower() not in ENCODINGS:
                raise VenueError(f"{route}: the reply is in an encoding that was not asked for")
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > LARGEST_REPLY_BYTES:
                    break
        finally:
            await response.aclose()
        check_size(route, body)
        return HttpReply(route, response.status_code, response.headers, body)


def raise_if_barred(why_not_send: WhyNotSend | None) -> None:
    if why_not_send and (cause := why_not_send()):
        raise NotSentError(cause)


def route_of(method: str, host: str, path: str) -> str:
    last = path.rpartition("/")[2]
    return f"{method} {host} /{last if len(last) <= 20 else '...'}"


def check_size(route: str, body: bytearray) -> None:
    if len(body) > LARGEST_REPLY_BYTES:
        raise VenueError(f"{route}: the reply is larger than {LARGEST_REPLY_BYTES >> 20} MB")
    if count_values(body) > MOST_VALUES:
        raise VenueError(f"{route}: the reply holds over {MOST_VALUES:,} values")


def proxy_for(url: str) -> str | None:
    """The URL, without credentials, of the proxy that an HTTP or WebSocket connection to `url` goes through."""
    proxy = ProxyRules().choose(httpx.URL(url))
    return str(proxy.url) if proxy else None


def retry_after(header: str | None) -> float:
    """The seconds to wait by a Retry-After header, which holds seconds or a date. 0 if it is missing or bad."""
    try:
        seconds = float(header or 0)
    except ValueError:
        try:
            date = email.utils.parsedate_tz(header)
            seconds = email.utils.mktime_tz(date) - time.time() if date else 0
        except (ValueError, OverflowError):
            seconds = 0
    return min(seconds, LONGEST_RETRY_AFTER_SECONDS) if seconds > 0 else 0
