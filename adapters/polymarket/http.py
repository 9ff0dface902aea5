"""HTTP with a deadline, a size limit, and errors that are safe to log."""

import email.utils
import time
from typing import Any, TypeVar

import httpx
import msgspec
import trio

from engine.errors import VenueError

T = TypeVar("T")
CONNECTIONS = 8
DEADLINE = 20
LARGEST_REPLY = 64 * 2**20
LONGEST_RETRY_AFTER = 600


class Http:
    def __init__(self, transport: httpx.AsyncBaseTransport | None = None) -> None:
        # Given a transport, httpx ignores proxy variables, as the sockets do.
        limits = httpx.Limits(max_connections=CONNECTIONS)
        self._client = httpx.AsyncClient(transport=transport or httpx.AsyncHTTPTransport(limits=limits), timeout=None)
        # A request that is cancelled while it queues inside httpx can strand a connection, so none queues there.
        self._turns = trio.CapacityLimiter(CONNECTIONS)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def json(self, method: str, url: str, shape: type[T], **options: Any) -> T:
        route = f"{method} {httpx.URL(url).host} /{url.rpartition('/')[2]}"  # the rest may hold a key
        try:
            async with self._turns:
                with trio.fail_after(DEADLINE):
                    body = await self._read(route, method, url, options)
            return msgspec.json.decode(body, type=shape)
        except trio.TooSlowError:
            raise VenueError(f"{route}: no answer within {DEADLINE} s") from None
        except (httpx.HTTPError, ValueError, RecursionError) as error:
            raise VenueError(f"{route}: {error or type(error).__name__}") from None

    async def _read(self, route: str, method: str, url: str, options: dict[str, Any]) -> bytearray:
        async with self._client.stream(method, url, **options) as reply:
            if not reply.is_success:
                raise VenueError(f"{route}: HTTP {reply.status_code}", retry_after(reply.headers.get("Retry-After")))
            body = bytearray()
            async for chunk in reply.aiter_bytes():
                body += chunk
                if len(body) > LARGEST_REPLY:
                    raise VenueError(f"{route}: the reply is larger than {LARGEST_REPLY >> 20} MB")
            return body


def retry_after(header: str | None) -> float:
    """The header holds seconds or a date."""
    try:
        seconds = float(header or 0)
    except ValueError:
        date = email.utils.parsedate_tz(header)
        seconds = email.utils.mktime_tz(date) - time.time() if date else 0
    return min(seconds, LONGEST_RETRY_AFTER) if seconds > 0 else 0
