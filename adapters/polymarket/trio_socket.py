"""The WebSocket client of all but the market channel: trio-websocket, over a dialled stream.

The library reads in a task of its own. Whatever ends that task is kept, and reaches the caller as a VenueError from the
handshake or from `receive`. It never cancels the caller, and messages that came before it are still delivered.
"""

import logging
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, cast

import h11
import httpx
import trio
from trio_websocket import ConnectionClosed, WebSocketConnection, wrap_client_stream
from websockets.client import ClientProtocol
from websockets.frames import Close
from websockets.uri import WebSocketURI, parse_uri

from pm_engine.adapters.polymarket.http import retry_after
from pm_engine.adapters.polymarket.websocket import (
    CONNECT_DEADLINE_SECONDS,
    LARGEST_MESSAGE_BYTES,
    READ_BYTES,
    Dial,
    as_venue_error,
    dialled,
    handshake_request,
    quoted,
)
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.feed import Payload

EXTRA_HEADERS = ("User-Agent", "Authorization")  # of the handshake; the library writes the others itself
KEPT_REPLY_BYTES = 16 * 2**10  # of the handshake's reply, which is enough for its headers

# Once a strategy turns debug logging on, the library would print a line for every frame.
logging.getLogger("trio-websocket").setLevel(logging.WARNING)


class SocketClosedError(VenueError):
    """The socket was closed, with this close code."""

    def __init__(self, cause: str, code: int) -> None:
        super().__init__(cause)
        self.code = code


@asynccontextmanager
async def open_websocket(url: str, dial: Dial) -> AsyncIterator["TrioSocket"]:
    """An exception from the caller's block comes out as it was raised, and not inside a group."""
    uri = parse_uri(url)
    async with dialled(uri, dial) as stream:
        socket = TrioSocket(stream)
        try:
            async with trio.open_nursery() as nursery:
                with as_venue_error(), trio.fail_after(CONNECT_DEADLINE_SECONDS):
                    await nursery.start(socket.run, uri)
                yield socket
                nursery.cancel_scope.cancel()
            return
        except BaseExceptionGroup as group:
            errors = [error for error in group.exceptions if not isinstance(error, trio.Cancelled)]
            if len(errors) != 1:
                raise
        raise errors[0]


class TrioSocket:
    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = _CheckedStream(stream)
        self._connection: WebSocketConnection | None = None

    @property
    def heard_at(self) -> float:
        """When anything last came after the handshake, even a protocol ping, on Trio's clock."""
        return self._stream.heard_at

    async def run(self, uri: WebSocketURI, *, task_status: trio.TaskStatus[None]) -> None:
        """Shake hands, and then own the library's reading task. It raises only if the handshake fails."""
        headers = handshake_request(ClientProtocol(uri)).headers
        extra_headers = [(name.encode(), headers[name].encode()) for name in EXTRA_HEADERS if name in headers]
        # What the server sends can make the reading task raise the errors of h11, wsproto and the codecs too.
        with suppress(Exception):
            async with trio.open_nursery() as nursery:
                self._connection = await wrap_client_stream(
                    nursery,
                    cast(Any, self._stream),  # it is annotated for sockets, and works with any stream
                    headers["Host"],
                    uri.resource_name,
                    extra_headers=extra_headers,
                    max_message_size=LARGEST_MESSAGE_BYTES,
                    receive_buffer_size=READ_BYTES,
                )
                self._stream.heard_at = -math.inf
                task_status.started()
        if self._connection is None:
            raise self._handshake_error()

    async def send(self, text: bytes) -> None:
        assert self._connection
        try:
            await self._connection.send_message(text.decode())
        except ConnectionClosed as closed:
            raise self._closed_error(closed) from None

    async def receive(self) -> list[Payload]:
        """One message."""
        assert self._connection
        try:
            message = await self._connection.get_message()
        except ConnectionClosed as closed:
            raise self._closed_error(closed) from None
        self._stream.bytes_since_message = 0
        return [message.encode() if isinstance(message, str) else message]

    def _handshake_error(self) -> VenueError:
        """Why the handshake failed. The library reports no refusal whose body ends with the connection, so h11 does."""
        parser = h11.Connection(h11.CLIENT)
        parser.receive_data(self._stream.first_bytes)
        with suppress(h11.ProtocolError):
            if isinstance(reply := parser.next_event(), h11.Response):
                wait = retry_after(httpx.Headers(list(reply.headers)).get("Retry-After"))
                return VenueError(f"server rejected WebSocket connection: HTTP {reply.status_code}", wait)
        return VenueError(self._stream.failure or "did not receive a valid WebSocket handshake")

    def _closed_error(self, closed: ConnectionClosed) -> VenueError:
        if closed.reason:
            close = Close(closed.reason.code, closed.reason.reason or "")
            return SocketClosedError(f"closed: {quoted(close)}", close.code)
        return VenueError(self._stream.failure or "closed: the server broke the WebSocket protocol")


class _CheckedStream(trio.abc.Stream):
    """A stream that raises VenueError when it breaks or ends, or brings too many bytes without a message.

    Left to itself, the library would drop the cause, and go on waiting for a handshake on a dead stream. Its own size
    limit counts characters, and neither empty fragments nor the body of a refusal.
    """

    def __init__(self, stream: trio.abc.Stream) -> None:
        self.failure = ""  # why reading or writing failed
        self.first_bytes = b""
        self.bytes_since_message = 0
        self.heard_at = -math.inf
        self._stream = stream

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        with self._noting_failure():
            # One read more is allowed for, as frame headers and the start of the next message count here too.
            if self.bytes_since_message > LARGEST_MESSAGE_BYTES + READ_BYTES:
                raise VenueError(f"a message was larger than {LARGEST_MESSAGE_BYTES >> 20} MB")
            data = await self._stream.receive_some(max_bytes)
            if not data:
                raise VenueError("closed: unexpected end of stream")
        self.bytes_since_message += len(data)
        self.heard_at = trio.current_time()
        self.first_bytes += data[: KEPT_REPLY_BYTES - len(self.first_bytes)]
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        with self._noting_failure():
            await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await trio.aclose_forcefully(self._stream)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            with as_venue_error():
                yield
        except VenueError as error:
            self.failure = str(error)
            raise
