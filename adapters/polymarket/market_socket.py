"""The market channel's WebSocket client, which hands over all the messages of one network read at once.

It slices unfragmented text frames out of its buffer itself, and leaves the handshake and every other frame to the
`websockets` protocol. docs/performance.md says why trio-websocket is too slow for this channel.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

import trio
from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.http11 import Response
from websockets.protocol import State
from websockets.uri import parse_uri

from pm_engine.adapters.polymarket.http import retry_after
from pm_engine.adapters.polymarket.websocket import (
    CONNECT_DEADLINE_SECONDS,
    LARGEST_MESSAGE_BYTES,
    READ_BYTES,
    SOCKET_FAILURES,
    Dial,
    WebSocket,
    as_venue_error,
    dialled,
    handshake_request,
    quoted,
    venue_error,
)
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.feed import Payload

HEADERS_END = b"\r\n\r\n"
WHOLE_TEXT = 0x81  # the first byte of an unfragmented text frame


@asynccontextmanager
async def open_market_socket(url: str, dial: Dial) -> AsyncIterator[WebSocket]:
    uri = parse_uri(url)
    async with dialled(uri, dial) as stream:
        socket = _BatchingSocket(stream, ClientProtocol(uri, max_size=LARGEST_MESSAGE_BYTES))
        with as_venue_error(), trio.fail_after(CONNECT_DEADLINE_SECONDS):
            await socket.shake_hands()
        yield socket


class _BatchingSocket:
    def __init__(self, stream: trio.abc.Stream, protocol: ClientProtocol) -> None:
        self._stream = stream
        self._protocol = protocol
        self._sending = trio.StrictFIFOLock()
        self._uncut = b""  # what came along with the handshake
        self._partial = bytearray()  # the start of a frame
        self._partial_size = 0  # of that whole frame, if its header has come
        self._refusal = ""  # why no more is read, once the messages before a bad frame have been handed over
        self._fragments: bytearray | None = None
        self._owes_pong = False

    async def shake_hands(self) -> None:
        protocol = self._protocol
        protocol.send_request(handshake_request(protocol))
        await self._flush()
        tail = b""  # of what the library has been given, until the headers end
        while protocol.state is State.CONNECTING and not protocol.handshake_exc:
            if not (data := self._uncut or await self._stream.receive_some(READ_BYTES)):
                protocol.receive_eof()
            elif tail == HEADERS_END:  # the body of a refusal
                self._uncut = b""
                protocol.receive_data(bytes(data))
            else:  # a line at a time, so that the library gets none of the frames that follow
                line, newline, self._uncut = bytes(data).partition(b"\n")
                protocol.receive_data(line + newline)
                tail = (tail + line + newline)[-len(HEADERS_END) :]
        replies = [event for event in protocol.events_received() if isinstance(event, Response)]
        if protocol.handshake_exc:
            waits = [wait for reply in replies for wait in reply.headers.get_all("Retry-After")]
            raise VenueError(quoted(protocol.handshake_exc), retry_after(waits[0] if waits else None))

    async def send(self, text: bytes) -> None:
        with as_venue_error():
            self._protocol.send_text(text)
            await self._flush()

    async def receive(self) -> list[Payload]:
        """All the messages of one network read. The list is empty when the read completed none."""
        try:
            if self._refusal:
                raise VenueError(self._refusal)
            if self._protocol.state is not State.OPEN:
                raise VenueError(f"closed: {quoted(self._protocol.close_rcvd or self._protocol.parser_exc)}")
            if not (data := self._uncut or await self._stream.receive_some(READ_BYTES)):
                self._protocol.receive_eof()
            self._uncut = b""
            messages = self._cut_messages(data)
            if self._owes_pong:
                self._owes_pong = False
                await self._flush()
        except SOCKET_FAILURES as error:  # as `as_venue_error`, which would cost a microsecond a read
            raise venue_error(error) from None
        return messages

    def _cut_messages(self, data: bytes | bytearray) -> list[Payload]:
        """The messages that these bytes complete. The start of a frame is kept until its end has come.

        A frame's second byte is its length, or 126 or 127 if the length follows in 2 or 8 bytes, or more if the frame
        is masked, which a server's may not be (RFC 6455, section 5.2).
        """
        if self._partial:
            self._partial += data
            if len(self._partial) < self._partial_size:
                return []
            data = bytes(self._partial)
        at = stop = 0
        end = len(data)
        plain = None if self._fragments is not None else WHOLE_TEXT  # the first byte of a frame that needs no library
        messages: list[Payload] = []
        while at + 1 < end:
            size = data[at + 1]
            if size == 126:
                if (start := at + 4) > end:
                    break
                size = data[at + 2] * 256 + data[at + 3]
            elif size < 126:
                start = at + 2
            elif (start := at + 10) > end and size == 127:
                break
            elif size > 127 or (size := int.from_bytes(data[at + 2 : start])) > LARGEST_MESSAGE_BYTES:
                self._refusal = f"a frame was masked, or larger than {LARGEST_MESSAGE_BYTES >> 20} MB"
                break
            if (stop := start + size) > end:
                break
            if data[at] == plain:
                messages.append(data[start:stop])
            else:
                messages += self._through_library(bytes(data[at:stop]))
                plain = None if self._fragments is not None else WHOLE_TEXT
                if self._protocol.state is not State.OPEN:
                    stop = end
            at = stop
        if at < end or self._partial:
            self._partial = bytearray(data[at:])
            self._partial_size = stop - at
        return messages

    def _through_library(self, frame: bytes) -> Iterator[Payload]:
        self._protocol.receive_data(frame)
        for event in self._protocol.events_received():
            assert isinstance(event, Frame)
            self._owes_pong |= event.opcode is Opcode.PING
            if event.opcode in DATA_OPCODES:
                self._fragments = self._fragments or bytearray()
                self._fragments += event.data
                if event.fin:
                    yield self._fragments
                    self._fragments = None

    async def _flush(self) -> None:
        async with self._sending:
            if data := b"".join(self._protocol.data_to_send()):
                await self._stream.send_all(data)
