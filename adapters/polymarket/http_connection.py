"""One HTTP/1.1 connection, on which a request can be written without waiting for a turn of the event loop.

Trio's streams can be written only by a task, so this uses a non-blocking socket. h11 reads the replies. The head of a
request is plain text that we join ourselves: h11 would take longer over it than all else that a cancel needs.
"""

import select
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import h11
import httpx
import trio

from pm_engine.adapters.polymarket.connections import WOULD_BLOCK, when_ready
from pm_engine.adapters.polymarket.http import KEEP_ALIVE_SECONDS

READ_BYTES = 2**16
USER_AGENT = f"python-httpx/{httpx.__version__}"  # as on the engine's other requests, and the SDK's


class Response(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytearray


class HttpConnection:
    def __init__(self, sock: socket.socket, host: str) -> None:
        self._note_use()
        self._socket = sock
        self._host = host
        self._protocol = h11.Connection(h11.CLIENT)
        self._unsent = b""
        self._readable = select.poll()
        self._readable.register(sock, select.POLLIN)

    @property
    def idle_seconds(self) -> float:
        """The loop's clock stands still during a suspend, and the wall clock can be set back, so either counts."""
        return max(trio.current_time() - self.used_at, time.time() - self._used_by_wall)

    @property
    def is_usable(self) -> bool:
        """Whether it is between requests and was used lately, and the server has neither hung up nor spoken unasked."""
        if self._protocol.their_state is not h11.IDLE or self.idle_seconds >= KEEP_ALIVE_SECONDS:
            return False
        if not self._readable.poll(0):
            return True
        try:
            self._socket.recv(1)
        except WOULD_BLOCK:  # it was a message of TLS's own, such as a session ticket
            return True
        except OSError:
            pass
        return False

    def write(self, method: str, target: str, headers: Mapping[str, str], content: bytes) -> None:
        """Write as much of a request as the socket takes now, which is nearly always all. `finish` must follow."""
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        length = f"Content-Length: {len(content)}\r\n" if content else ""
        head = (
            f"{method} {target} HTTP/1.1\r\nHost: {self._host}\r\nUser-Agent: {USER_AGENT}\r\n"
            f"Accept: */*\r\nAccept-Encoding: identity\r\n{lines}{length}\r\n"
        )
        self._unsent = head.encode("ascii") + content
        with suppress(OSError):  # `finish` meets it again
            self._write_some()

    async def finish(self, most_bytes: int) -> Response:
        """Write the rest of the request, and read its reply, or just over `most_bytes` of it.

        Raises OSError or h11.ProtocolError.
        """
        while self._unsent:
            await when_ready(self._socket, self._write_some, writes=True)
        # h11 reads a reply only after a request. Which one makes no difference, as we send no HEAD or CONNECT.
        self._protocol.send(h11.Request(method="GET", target="/", headers=[("Host", self._host)]))
        self._protocol.send(h11.EndOfMessage())
        while not isinstance(head := await self._next_event(), h11.Response):
            pass
        body = bytearray()
        while len(body) <= most_bytes and isinstance(event := await self._next_event(), h11.Data):
            body += event.data
        if self._protocol.their_state is self._protocol.our_state is h11.DONE and not self._protocol.trailing_data[0]:
            self._protocol.start_next_cycle()
        self._note_use()
        return Response(head.status_code, httpx.Headers(list(head.headers)), body)

    def close(self) -> None:
        self._socket.close()

    def _note_use(self) -> None:
        self.used_at = trio.current_time()
        self._used_by_wall = time.time()

    def _write_some(self) -> None:
        self._unsent = self._unsent[self._socket.send(self._unsent) :]

    async def _next_event(self) -> object:
        while (event := self._protocol.next_event()) is h11.NEED_DATA:
            self._protocol.receive_data(await when_ready(self._socket, lambda: self._socket.recv(READ_BYTES)))
        return event
