"""Puts a world on a loopback port."""

import logging
import socket
from contextlib import suppress
from functools import partial
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState
from starlette import requests
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from pm_engine.adapters.sim.rest import Reply, Request
from pm_engine.adapters.sim.serving.address import HOST, Address
from pm_engine.adapters.sim.serving.venue import Venue
from pm_engine.adapters.sim.serving.websocket import WebSocket
from pm_engine.adapters.sim.world import World

KEEP_ALIVE_SECONDS = 120  # longer than clients keep an idle connection, so that they hang up first
SOCKET_REQUEST = b"GET /ws/"
PEEK_SECONDS = 0.01  # between looks at a request line that is arriving in pieces

log = logging.getLogger(__name__)


async def serve(
    world: World, port: int = 0, *, task_status: trio.TaskStatus[Address] = trio.TASK_STATUS_IGNORED
) -> None:
    """Serve `world` until cancelled. Port 0 picks a free one; a port in use raises `OSError`."""
    with socket.create_server((HOST, port)) as listening, Venue(world) as venue:
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
        async with trio.open_nursery() as nursery:
            await nursery.start(trio.serve_listeners, partial(_serve_connection, venue, _config()), [listener])
            task_status.started(Address.on_port(listening.getsockname()[1]))
            await venue.keep_time()


def _config() -> Config:
    config = Config()
    config.errorlog = log  # or Hypercorn would install a handler of its own
    config.keep_alive_timeout = KEEP_ALIVE_SECONDS
    return config


async def _serve_connection(venue: Venue, config: Config, stream: trio.SocketStream) -> None:
    """WebSockets bypass Hypercorn, which lets an app neither send a ping nor see its pong."""
    with trio.move_on_after(KEEP_ALIVE_SECONDS) as idle:
        start = await _peek(stream)
    if idle.cancelled_caught:
        return
    try:
        if start == SOCKET_REQUEST:
            await WebSocket(stream).serve(venue)
        else:
            await _serve_http(venue, config, stream)
    except Exception:  # both libraries raise on some malformed requests; the other clients carry on
        log.exception("The simulator dropped a connection")


async def _peek(stream: trio.SocketStream) -> bytes:
    """Enough of a connection's first bytes to tell whether it asks for a socket. They stay unread."""
    with suppress(OSError):
        while start := await stream.socket.recv(len(SOCKET_REQUEST), socket.MSG_PEEK):
            if start == SOCKET_REQUEST or not SOCKET_REQUEST.startswith(start):
                return start
            await trio.sleep(PEEK_SECONDS)
    return b""


async def _serve_http(venue: Venue, config: Config, stream: trio.SocketStream) -> None:
    """Hand one connection to Hypercorn.

    Hypercorn shields its writes from cancellation, so under `hypercorn.trio.serve` a client that stops
    reading holds up shutdown for ever. Owning the stream lets us close it under such a write, or for a fault.
    """

    async def close_when_cancelled() -> None:
        async with stream:
            await trio.sleep_forever()

    # Hypercorn takes any ASGI app and plain streams, though its annotations admit neither.
    wrapped = ASGIWrapper(cast(Any, partial(_app, venue, stream)))
    plain = cast(Any, stream)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(close_when_cancelled)
        await TCPServer(wrapped, config, WorkerContext(None), ConnectionState({}), plain).run()
        nursery.cancel_scope.cancel()


async def _app(venue: Venue, stream: trio.SocketStream, scope: Scope, receive: Receive, send: Send) -> None:
    target = f"{scope['path']}?{scope['query_string'].decode('latin-1')}"
    headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]]
    if scope["type"] == "websocket":  # on a path that has no socket, or on a connection that was used for HTTP
        await Response(status_code=404)(scope, receive, send)
        return
    try:
        request = Request.parse(scope["method"], target, headers, await requests.Request(scope, receive).body())
    except requests.ClientDisconnect:
        return
    outcome = await venue.answer(request)
    if isinstance(outcome, Reply):
        await Response(outcome.body, outcome.status, outcome.headers)(scope, receive, send)
    else:
        if outcome == "reset":
            _hang_up(stream)
        while not (await receive())["type"].endswith(".disconnect"):
            pass


def _hang_up(stream: trio.SocketStream) -> None:
    with suppress(OSError):  # the client may have gone first
        stream.socket.shutdown(socket.SHUT_RDWR)
