"""What the destinations share: their errors, a POST that never reveals its URL, and a way to defuse @-mentions."""

import re
from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import Protocol

import attrs
import httpx
import msgspec
import trio

from pm_engine.adapters.alerts.message import AlertMessage
from pm_engine.engine.errors import VenueError

DEADLINE_SECONDS = 10
LARGEST_REPLY_BYTES = 2**16
LONGEST_WAIT_SECONDS = 3600


class DeliveryError(VenueError):
    """A request to a destination failed. The text holds no part of its URL."""


class BadRequestError(DeliveryError):
    """The destination rejected the request as bad. Only another request can show whether the messages caused that."""


class SetupError(DeliveryError):
    """Every request will fail until a person changes something. The text says what."""


class GoneError(SetupError):
    """The destination no longer exists, and must not be called again."""


class Destination(Protocol):
    """A service that alerts are sent to."""

    @property
    def name(self) -> str: ...

    @property
    def key(self) -> str:
        """Its stored name, used in its queue file's name and as the subject of an alert about it."""

    @property
    def pause(self) -> float:
        """The seconds between requests that its rate limit asks for."""

    def fits(self, messages: Sequence[AlertMessage]) -> bool:
        """Whether these messages fit in one request."""

    async def send(self, poster: "Poster", messages: Sequence[AlertMessage]) -> None: ...


@attrs.frozen
class PostReply:
    status: int
    headers: httpx.Headers = attrs.field(repr=False)
    body: bytearray = attrs.field(repr=False)


class Poster:
    """Sends JSON by POST, with a deadline and a limit on the reply's size.

    It uses httpx's transport and not its client, which logs every URL if a strategy turns logging on.
    """

    def __init__(
        self,
        open_transport: Callable[[httpx.Limits], httpx.AsyncBaseTransport],
        held_seconds: float = 0,
        largest_reply_bytes: int = LARGEST_REPLY_BYTES,
    ) -> None:
        """`held_seconds` is how long the server may hold a request on purpose, which is added to the deadline."""
        self._held_seconds = held_seconds
        self._largest_reply_bytes = largest_reply_bytes
        self._transport = open_transport(httpx.Limits(max_keepalive_connections=0))

    async def post(self, url: httpx.URL, body: object, user_agent: str = "pm-engine") -> PostReply:
        headers = {"Content-Type": "application/json", "User-Agent": user_agent}
        request = httpx.Request("POST", url, headers=headers, content=msgspec.json.encode(body))
        if url.userinfo:
            request = next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        seconds = DEADLINE_SECONDS + self._held_seconds
        try:
            with trio.fail_after(seconds):
                return await self._exchange(request)
        except trio.TooSlowError:
            raise DeliveryError(f"no answer within {seconds} s") from None
        except httpx.ProxyError as error:
            raise DeliveryError(str(error)) from None
        except httpx.ConnectError:
            raise DeliveryError("could not connect, or its certificate is not trusted") from None
        except httpx.HTTPError as error:
            raise DeliveryError(f"the connection broke: {type(error).__name__}") from None

    async def _exchange(self, request: httpx.Request) -> PostReply:
        body = bytearray()
        async with aclosing(await self._transport.handle_async_request(request)) as response:
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > self._largest_reply_bytes:
                    break
        return PostReply(response.status_code, response.headers, body)


def parse_url(text: str) -> httpx.URL:
    """Parses a destination's URL. The error repeats no part of it, since it is a secret."""
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16 and not re.search(r"[\s#]", text):
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise ValueError("it needs https:// or http://, a host, a port below 65536, and no space or #")


def rate_limited(retry_after: float) -> DeliveryError:
    return DeliveryError("HTTP 429: it asks for a pause", min(retry_after, LONGEST_WAIT_SECONDS))


def without_mentions(text: str) -> str:
    """Puts an invisible joiner after each @, so that a market's title cannot notify a whole channel."""
    return re.sub(r"@(?=\S)", "@\N{WORD JOINER}", text)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
