"""The streams under a WebSocket, made for many small reads.

Trio's own cost too much there. `SocketStream` first tries a read that nearly always fails, and `SSLStream` gives one
TLS record to a turn of the loop, which may be one frame however many have come.
"""

import operator
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import trio

DEFAULT_READ_BYTES = 64 * 2**10
TLS_RECORD_BYTES = 16 * 2**10  # the most that one holds


class TcpStream(trio.abc.Stream):
    """Waits until the socket is readable, and only then reads."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream
        self._descriptor = stream.socket.fileno()  # -1 once closed, as its number may then be another's

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        size = DEFAULT_READ_BYTES if max_bytes is None else operator.index(max_bytes)
        if size < 1:
            raise ValueError("max_bytes must be at least 1")
        while self._descriptor >= 0:
            await trio.lowlevel.wait_readable(self._descriptor)
            try:
                return os.read(self._descriptor, size)
            except BlockingIOError:
                continue
            except OSError as error:
                if self._descriptor >= 0:
                    raise trio.BrokenResourceError(f"socket connection broken: {error}") from error
        raise trio.ClosedResourceError("the socket was closed")

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        self._descriptor = -1
        await self._stream.aclose()


class TlsStream(trio.abc.Stream):
    """The client's side of TLS. A read gives all the records that have come, and `max_bytes` limits those as sent.

    It neither sends nor expects TLS's closing message, as WebSocket frames tell where they end.
    """

    def __init__(self, transport: trio.abc.Stream, context: ssl.SSLContext, host: str) -> None:
        self._transport = transport
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._sending = trio.StrictFIFOLock()
        self._ended = False
        self._failure: ssl.SSLError | None = None

    async def do_handshake(self) -> None:
        with _as_broken():
            while True:
                try:
                    self._tls.do_handshake()
                except ssl.SSLWantReadError:
                    await self._flush()
                    if data := await self._transport.receive_some(DEFAULT_READ_BYTES):
                        self._incoming.write(data)
                    else:
                        self._incoming.write_eof()
                else:
                    return await self._flush()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        while not (self._ended or self._failure):
            if not self._incoming.pending:  # some may have come along with the handshake
                if self._outgoing.pending:  # a reply that the last records called for, as when keys change
                    await self._flush()
                data = await self._transport.receive_some(max_bytes)
                self._incoming.write(data)
                self._ended = not data
            if plain := self._decrypt():
                return plain
        await trio.lowlevel.checkpoint()
        if self._failure:
            raise trio.BrokenResourceError from self._failure
        return b""

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        with _as_broken():
            self._tls.write(data)
        await self._flush()

    async def wait_send_all_might_not_block(self) -> None:
        async with self._sending:
            await self._transport.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await trio.aclose_forcefully(self._transport)

    def _decrypt(self) -> bytes:
        """Every whole record that has come. If one is bad, those before it are returned, and the next read fails."""
        records = []
        try:
            while self._incoming.pending and not self._ended:
                records.append(record := self._tls.read(TLS_RECORD_BYTES))
                self._ended = not record
        except ssl.SSLWantReadError:  # the last is not whole yet
            pass
        except ssl.SSLError as error:
            self._failure = error
        return b"".join(records)

    async def _flush(self) -> None:
        async with self._sending:
            if data := self._outgoing.read():
                await self._transport.send_all(data)


@contextmanager
def _as_broken() -> Iterator[None]:
    try:
        yield
    except ssl.SSLError as error:
        raise trio.BrokenResourceError from error
