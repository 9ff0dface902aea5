"""Puts a world on a loopback port."""

import logging
import socket
from functools import partial
from typing import Any, cast

import attrs
import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState
from starlette.applications import Starlette

from adapters.sim.routes import Venue
from adapters.sim.world import World

HOST = "127.0.0.1"
KEEP_ALIVE_SECONDS = 120  # longer than clients keep an idle connection, so that they hang up first

log = logging.getLogger(__name__)


@attrs.frozen
class Address:
    """Where a running simulator listens. The names are the keys of the `[venue]` settings table."""

    clob_url: str
    gamma_url: str
    market_ws_url: str


async def serve(
    world: World, port: int = 0, *, task_status: trio.TaskStatus[Address] = trio.TASK_STATUS_IGNORED
) -> None:
    """Serve `world` until cancelled. Port 0 picks a free one; a port in use raises `OSError`."""
    venue = Venue(world)
    with socket.create_server((HOST, port)) as listening:
        origin = f"{HOST}:{listening.getsockname()[1]}"
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
        async with trio.open_nursery() as nursery:
            await nursery.start(trio.serve_listeners, partial(_converse, venue.app, _config()), [listener])
            task_status.started(Address(f"http://{origin}", f"http://{origin}/gamma", f"ws://{origin}/ws/market"))
            await venue.keep_time()


def _config() -> Config:
    config = Config()
    config.errorlog = log  # or Hypercorn would install a handler of its own
    config.keep_alive_timeout = KEEP_ALIVE_SECONDS
    return config


async def _converse(app: Starlette, config: Config, stream: trio.SocketStream) -> None:
    """Hand one connection to Hypercorn.

    Hypercorn shields its writes from cancellation, so under `hypercorn.trio.serve` a client that stops
    reading holds up shutdown for ever. Owning the stream lets us close it under such a write.
    """

    async def close_when_cancelled() -> None:
        async with stream:
            await trio.sleep_forever()

    # Hypercorn takes Starlette apps and plain streams, though its annotations admit neither.
    wrapped, plain = ASGIWrapper(cast(Any, app)), cast(Any, stream)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(close_when_cancelled)
        try:
            await TCPServer(wrapped, config, WorkerContext(None), ConnectionState({}), plain).run()
        except Exception:  # Hypercorn trips over some malformed requests; the other clients carry on
            log.exception("The simulator dropped a connection")
        nursery.cancel_scope.cancel()
