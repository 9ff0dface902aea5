"""What the two WebSocket clients share: how a stream is dialled, the limits, and how a failure is reported.

`market_socket` carries the market channel, and `trio_socket` every other socket. Both raise VenueError for every
failure. Both end by dropping the stream, with no closing handshake, so that no server can delay a shutdown.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Protocol, TypeAlias

import httpx
import trio
from websockets.client import ClientProtocol
from websockets.exceptions import WebSocketException
from websockets.http11 import USER_AGENT, Request
from websockets.uri import WebSocketURI

from pm_engine.adapters.polymarket.connections import describe_failure, open_stream
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.feed import Payload

# Gives a connected stream. Proxies, TLS and the in-memory simulator are all behind it.
Dial: TypeAlias = Callable[[WebSocketURI], Awaitable[trio.abc.Stream]]
CONNECT_DEADLINE_SECONDS = 10  # for the dial, and again for the handshake
READ_BYTES = 256 * 2**10
LARGEST_MESSAGE_BYTES = 32 * 2**20
SOCKET_FAILURES = (trio.TooSlowError, httpx.ProxyError, OSError, trio.BrokenResourceError, WebSocketException)


class WebSocket(Protocol):
    async def send(self, text: bytes) -> None: ...

    async def receive(self) -> list[Payload]:
        """The next messages, in order. The list may be empty."""


async def dial_tcp(uri: WebSocketURI) -> trio.abc.Stream:
    return await open_stream(httpx.URL(scheme="wss" if uri.secure else "ws", host=uri.host, port=uri.port))


@asynccontextmanager
async def dialled(uri: WebSocketURI, dial: Dial) -> AsyncIterator[trio.abc.Stream]:
    with as_venue_error(), trio.fail_after(CONNECT_DEADLINE_SECONDS):
        stream = await dial(uri)
    try:
        yield stream
    finally:
        await trio.aclose_forcefully(stream)


def handshake_request(protocol: ClientProtocol) -> Request:
    request = protocol.connect()
    request.headers["User-Agent"] = USER_AGENT  # as the SDK sends it; a firewall may refuse a client with none
    return request


def quoted(cause: object) -> str:
    """The cause as short ASCII text. It can hold the server's own bytes, which no log or store should get raw."""
    return str(cause)[:300].encode("unicode_escape").decode()


@contextmanager
def as_venue_error() -> Iterator[None]:
    try:
        yield
    except SOCKET_FAILURES as error:
        raise venue_error(error) from None


def venue_error(failure: Exception) -> VenueError:
    """For one of SOCKET_FAILURES."""
    if isinstance(failure, trio.TooSlowError):
        return VenueError(f"no answer within {CONNECT_DEADLINE_SECONDS} s")
    return VenueError(str(failure) if isinstance(failure, httpx.ProxyError) else describe_failure(failure))
