"""A WebSocket client that hands over all the messages of one network read at once."""

import functools
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TypeAlias

import httpx
import trio
from websockets.client import ClientProtocol
from websockets.exceptions import WebSocketException
from websockets.frames import Frame, Opcode
from websockets.http11 import Response
from websockets.protocol import State
from websockets.uri import WebSocketURI, parse_uri

from adapters.polymarket.frames import Payload
from adapters.polymarket.http import retry_after
from engine.errors import VenueError

Dial: TypeAlias = Callable[[WebSocketURI], Awaitable[trio.abc.Stream]]
CONNECT_DEADLINE = 10
READ_SIZE = 256 * 2**10
LARGEST_MESSAGE = 32 * 2**20


async def dial_tcp(uri: WebSocketURI) -> trio.abc.Stream:
    if uri.secure:
        return await trio.open_ssl_over_tcp_stream(uri.host, uri.port, ssl_context=_tls(), https_compatible=True)
    return await trio.open_tcp_stream(uri.host, uri.port)


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


@asynccontextmanager
async def open_websocket(url: str, dial: Dial) -> AsyncIterator["WebSocket"]:
    uri = parse_uri(url)
    with _as_venue_error(), trio.fail_after(CONNECT_DEADLINE):
        stream = await dial(uri)
    try:
        socket = WebSocket(stream, ClientProtocol(uri, max_size=LARGEST_MESSAGE))
        with _as_venue_error(), trio.fail_after(CONNECT_DEADLINE):
            await socket.shake_hands()
        yield socket
    finally:
        await trio.aclose_forcefully(stream)


class WebSocket:
    def __init__(self, stream: trio.abc.Stream, protocol: ClientProtocol) -> None:
        self._stream, self._protocol = stream, protocol
        self._sending = trio.StrictFIFOLock()
        self._fragments = bytearray()

    async def shake_hands(self) -> None:
        protocol = self._protocol
        protocol.send_request(protocol.connect())
        await self._flush()
        while protocol.state is State.CONNECTING and not protocol.handshake_exc:
            await self._read()
        if protocol.handshake_exc:
            reply = next((event for event in protocol.events_received() if isinstance(event, Response)), None)
            waits = reply.headers.get_all("Retry-After") if reply else []
            raise VenueError(str(protocol.handshake_exc), retry_after(waits[0] if waits else None))

    async def send(self, text: bytes) -> None:
        with _as_venue_error():
            self._protocol.send_text(text)
            await self._flush()

    async def receive(self) -> list[Payload]:
        protocol = self._protocol
        if not (events := protocol.events_received()):
            if protocol.state is not State.OPEN:
                raise VenueError(f"closed: {protocol.close_rcvd or protocol.parser_exc}")
            with _as_venue_error():
                await self._read()
            events = protocol.events_received()
        messages, text, owes_pong = [], Opcode.TEXT, False
        for event in events:
            if type(event) is not Frame:
                continue
            if event.opcode is text and event.fin:
                messages.append(event.data)
            elif event.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
                self._fragments += event.data
                if event.fin:
                    messages.append(self._fragments)
                    self._fragments = bytearray()
            else:
                owes_pong = owes_pong or event.opcode is Opcode.PING
        if owes_pong:
            with _as_venue_error():
                await self._flush()
        return messages

    async def _read(self) -> None:
        if data := await self._stream.receive_some(READ_SIZE):
            self._protocol.receive_data(data)
        else:
            self._protocol.receive_eof()

    async def _flush(self) -> None:
        async with self._sending:
            if data := b"".join(self._protocol.data_to_send()):
                await self._stream.send_all(data)


@contextmanager
def _as_venue_error() -> Iterator[None]:
    try:
        yield
    except trio.TooSlowError:
        raise VenueError(f"no answer within {CONNECT_DEADLINE} s") from None
    except (OSError, trio.BrokenResourceError, WebSocketException) as error:
        raise VenueError(str(error) or str(error.__cause__ or "the connection broke")) from None
