"""Puts TLS and a long network between a client and the stand-in, which itself speaks plainly."""

import math
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import trio
import trio.testing
import trustme

from kit.servers import HOST

GONE = (trio.BrokenResourceError, trio.ClosedResourceError, OSError)


class Network:
    """A relay on loopback. Every byte, a TLS handshake's too, takes half a round trip each way.

    The kernel ends a TCP handshake on loopback at once, so a connection's first bytes are held for a round trip more.
    The stand-in is dialled only after both handshakes, so the age of its connection tells when they ended.
    """

    def __init__(self, round_trip: float, longest_idle: float) -> None:
        self.idle_drops = 0  # the connections that were closed for being idle
        self._round_trip = round_trip
        self._longest_idle = longest_idle
        self._authority = trustme.CA()
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._authority.issue_cert(HOST).configure_cert(self._tls)

    def write_authority(self, path: Path) -> None:
        """The certificate that a client must trust."""
        self._authority.cert_pem.write_to_path(path)

    def client_context(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self._authority.cert_pem.bytes().decode())

    @contextmanager
    def relaying(self, *ports: int) -> Iterator[list[int]]:
        """Yields a port that leads to each of these."""
        started: SimpleQueue[tuple[list[int], trio.CancelScope, trio.lowlevel.TrioToken]] = SimpleQueue()

        async def serve() -> None:
            async with trio.open_nursery() as nursery:
                listen = partial(trio.serve_tcp, port=0, host=HOST)
                listeners = [(await nursery.start(listen, partial(self._relay, port)))[0] for port in ports]
                own_ports = [listener.socket.getsockname()[1] for listener in listeners]
                started.put((own_ports, nursery.cancel_scope, trio.lowlevel.current_trio_token()))

        thread = threading.Thread(target=trio.run, args=[serve], daemon=True)
        thread.start()
        own_ports, scope, token = started.get()
        try:
            yield own_ports
        finally:
            token.run_sync_soon(scope.cancel)
            thread.join()

    async def _relay(self, port: int, client: trio.SocketStream) -> None:
        near, far = trio.testing.memory_stream_pair()
        await trio.sleep(self._round_trip)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._delay, client, near, nursery.cancel_scope)
            nursery.start_soon(self._delay, near, client, nursery.cancel_scope)
            with suppress(*GONE):
                secure = trio.SSLStream(far, self._tls, server_side=True, https_compatible=True)
                await secure.do_handshake()
                async with await trio.open_tcp_stream(HOST, port) as venue:
                    await self._join(secure, venue)
            await far.aclose()

    async def _delay(self, source: trio.abc.Stream, sink: trio.abc.Stream, connection: trio.CancelScope) -> None:
        """Carry one direction. The source's end takes as long to arrive as its bytes, and ends the connection."""
        enter, leave = trio.open_memory_channel[tuple[float, bytes]](math.inf)

        async def deliver() -> None:
            with suppress(*GONE):
                async for sent_at, data in leave:
                    await _sleep_exactly_until(sent_at + self._round_trip / 2)
                    if not data:
                        break
                    await sink.send_all(data)
            connection.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(deliver)
            with suppress(*GONE):
                async for data in source:
                    enter.send_nowait((trio.current_time(), data))
            enter.send_nowait((trio.current_time(), b""))

    async def _join(self, client: trio.abc.Stream, venue: trio.abc.Stream) -> None:
        """Copy both ways, until either side leaves or both have been idle too long."""

        async def copy(source: trio.abc.Stream, sink: trio.abc.Stream) -> None:
            with suppress(*GONE):
                async for data in source:
                    idle.relative_deadline = self._longest_idle
                    await sink.send_all(data)
            nursery.cancel_scope.cancel()

        with trio.move_on_after(self._longest_idle) as idle:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(copy, client, venue)
                nursery.start_soon(copy, venue, client)
        self.idle_drops += idle.cancelled_caught


async def _sleep_exactly_until(deadline: float) -> None:
    """The kernel rounds Trio's waits up to a millisecond, which is as long as what is measured."""
    await trio.sleep_until(deadline - 0.001)
    while trio.current_time() < deadline:
        await trio.lowlevel.checkpoint()
