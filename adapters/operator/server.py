"""Takes the operator's connections, and sees that none of them can hold up the engine."""

import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

import trio
from loguru import logger

from pm_engine.adapters.operator.access import command_key_in, token_in, url_file_in
from pm_engine.adapters.operator.site import ApiContext

MOST_CONNECTIONS = 64
ConnectionHandler = Callable[[trio.SocketStream], Awaitable[None]]


def bind(listen: str) -> socket.socket:
    host, _, port = listen.rpartition(":")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    return socket.create_server((host.strip("[]"), int(port)), family=family)


def announce(listener: socket.socket, listen: str, folder: Path) -> None:
    """Writes the files by which a command finds the engine."""
    token_in(folder)
    command_key_in(folder)
    host = listen.rpartition(":")[0]
    reachable = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
    url_file_in(folder).touch(0o600)
    url_file_in(folder).write_text(f"http://{reachable}:{listener.getsockname()[1]}")


async def serve(listener: socket.socket, site: ApiContext) -> None:
    """Serves until cancelled. The connections last until the event streams have sent their last pulse."""
    server = _Server(site)
    listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(listener))]
    async with trio.open_nursery() as connections:
        try:
            await trio.serve_listeners(server.serve_connection, listeners, handler_nursery=connections)
        finally:
            await site.streams.end()
            server.close_connections()


class _Server:
    def __init__(self, site: ApiContext) -> None:
        self._site = site
        self._handler: ConnectionHandler | None = None
        self._loading = trio.Lock()
        self._connections: list[trio.CancelScope] = []

    def close_connections(self) -> None:
        for connection in self._connections:
            connection.cancel()

    async def serve_connection(self, stream: trio.SocketStream) -> None:
        """Serves one connection, and closes it when its own scope is cancelled.

        Hypercorn shields its writes from cancellation, so a client that stopped reading would hold it for ever. Closing
        the stream from here ends such a write.
        """
        async with trio.open_nursery() as nursery, stream:
            self._connections.append(scope := nursery.cancel_scope)
            scope.shield = not self._site.streams.ending.is_set()
            for oldest in self._connections[:-MOST_CONNECTIONS]:  # so that dead clients never lock the operator out
                oldest.cancel()
            nursery.start_soon(self._answer, stream, scope)
            try:
                await trio.sleep_forever()
            finally:
                self._connections.remove(scope)

    async def _answer(self, stream: trio.SocketStream, connection: trio.CancelScope) -> None:
        try:
            async with self._loading:
                self._handler = self._handler or await self._site.off_loop(self._load)
            await self._handler(stream)
        except Exception as error:  # Hypercorn trips over some malformed requests; their text may hold the token
            logger.warning("The operator API dropped a connection, after a fault ({})", type(error).__name__)
        connection.cancel()

    def _load(self) -> ConnectionHandler:
        """Imports the web application. That waits for the first connection, since many engines never get one."""
        from pm_engine.adapters.operator.api import http_handler

        return http_handler(self._site)
