"""The venue's end of a WebSocket, on any stream."""

from collections import deque
from contextlib import suppress

import trio
from websockets import http11
from websockets.datastructures import Headers
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol

from pm_engine.adapters.sim.connection import ABRUPT_CLOSE_CODE
from pm_engine.adapters.sim.rest import Reply, Request
from pm_engine.adapters.sim.serving.venue import UPGRADE, Venue

STREAM_ERRORS = (trio.BrokenResourceError, trio.ClosedResourceError)
MOST_MESSAGE_BYTES = 16 * 2**20


class WebSocket:
    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._protocol = ServerProtocol(max_size=MOST_MESSAGE_BYTES)
        self._events: deque[http11.Request | http11.Response | Frame] = deque()
        self._writing = trio.StrictFIFOLock()
        self._unanswered_pings = 0

    async def serve(self, venue: Venue) -> None:
        async with self._stream:
            if not isinstance(opening := await self._next_event(), http11.Request):
                return
            if not all(value.isascii() for _, value in opening.headers.raw_items()):
                return  # the library would fail to encode its own refusal
            handshake = Request.parse("GET", opening.path, opening.headers.raw_items())
            outcome = await venue.accept(handshake)
            if isinstance(outcome, Reply):
                self._protocol.send_response(self._protocol.accept(opening) if outcome is UPGRADE else _denial(outcome))
                await self._flush()
            if self._protocol.state is State.OPEN:
                await venue.serve_socket(handshake, self)
            while outcome == "hang" and await self._next_event():
                pass

    async def receive(self) -> str | bytes | None:
        parts: list[Frame] = []
        while isinstance(frame := await self._next_event(), Frame) and frame.opcode is not Opcode.CLOSE:
            if frame.opcode is Opcode.PONG:
                self._unanswered_pings = 0
            elif frame.opcode in DATA_OPCODES:
                parts.append(frame)
                if frame.fin:
                    data = b"".join(part.data for part in parts)
                    return data.decode(errors="replace") if parts[0].opcode is Opcode.TEXT else data
        return None

    async def send(self, texts: list[str]) -> None:
        if self._protocol.state is State.OPEN:
            for text in texts:
                self._protocol.send_text(text.encode())
            await self._flush()

    async def ping(self) -> int:
        earlier = self._unanswered_pings
        if self._protocol.state is State.OPEN:
            self._unanswered_pings += 1
            self._protocol.send_ping(b"")
            await self._flush()
        return earlier

    async def close(self, code: int, reason: str) -> None:
        if code == ABRUPT_CLOSE_CODE:
            await self._stream.aclose()
        elif self._protocol.state is State.OPEN:
            self._protocol.send_close(code, reason)
            await self._flush()

    async def _next_event(self) -> http11.Request | http11.Response | Frame | None:
        with suppress(*STREAM_ERRORS):
            while not self._events and not self._protocol.eof_sent and (data := await self._stream.receive_some()):
                self._protocol.receive_data(bytes(data))
                self._events += self._protocol.events_received()
                await self._flush()  # pongs, and the echo of a close
        return self._events.popleft() if self._events else None

    async def _flush(self) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            async with self._writing:
                with suppress(*STREAM_ERRORS):
                    await self._stream.send_all(data)


def _denial(reply: Reply) -> http11.Response:
    headers = Headers({**reply.headers, "content-length": str(len(reply.body))})
    return http11.Response(reply.status, "Refused", headers, reply.body)
