"""Serves a world with no sockets and no threads, so that it can run on a mock clock."""

import math

import httpx
import trio
import trio.testing

from pm_engine.adapters.sim.faults.rules import Loss
from pm_engine.adapters.sim.rest import Reply, Request
from pm_engine.adapters.sim.serving.address import Address
from pm_engine.adapters.sim.serving.venue import Venue
from pm_engine.adapters.sim.serving.websocket import WebSocket
from pm_engine.adapters.sim.world import World


class Link:
    """Connects a client in memory. The address has port 0, so nothing real answers a client that bypasses this."""

    def __init__(self, venue: Venue, nursery: trio.Nursery) -> None:
        self.address: Address = Address.on_port(0)  # the URLs to give the client
        self.transport: httpx.AsyncBaseTransport = _Transport(venue, nursery)  # for an httpx client.
        self._venue = venue
        self._nursery = nursery

    async def dial(self) -> trio.abc.Stream:
        """A new connection, on which the client speaks the WebSocket handshake and frames."""
        await trio.lowlevel.checkpoint()
        if self._nursery.cancel_scope.cancel_called:
            raise ConnectionRefusedError("the simulator has stopped")
        near, far = trio.testing.memory_stream_pair()
        self._nursery.start_soon(WebSocket(far).serve, self._venue)
        return near


async def serve_in_memory(world: World, *, task_status: trio.TaskStatus[Link] = trio.TASK_STATUS_IGNORED) -> None:
    """Serve `world` until cancelled, with no socket or thread, so that it can run on a mock clock."""
    with Venue(world) as venue:
        async with trio.open_nursery() as nursery:
            task_status.started(Link(venue, nursery))
            try:
                await venue.keep_time()
            finally:
                nursery.cancel_scope.cancel()  # which is how the link knows that the simulator has stopped


class _Transport(httpx.AsyncBaseTransport):
    def __init__(self, venue: Venue, nursery: trio.Nursery) -> None:
        self._venue = venue
        self._nursery = nursery

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        body = await request.aread()
        await trio.lowlevel.checkpoint_if_cancelled()
        if self._nursery.cancel_scope.cancel_called:
            raise httpx.ConnectError("the simulator has stopped", request=request)
        sent = Request.parse(request.method, request.url.raw_path.decode(), request.headers.items(), body)
        outcome: Reply | Loss = "reset"
        ended = trio.Event()

        async def deliver() -> None:  # in the venue's nursery, where the client's cancellation cannot reach
            nonlocal outcome
            try:
                outcome = await self._venue.answer(sent)
            finally:
                ended.set()

        self._nursery.start_soon(deliver)
        timeout = request.extensions.get("timeout", {}).get("read")
        with trio.move_on_after(math.inf if timeout is None else timeout):
            await ended.wait()
            if isinstance(outcome, Reply):
                return httpx.Response(outcome.status, headers=outcome.headers, stream=httpx.ByteStream(outcome.body))
            if outcome == "reset":
                raise httpx.RemoteProtocolError("Server disconnected without sending a response.", request=request)
            await trio.sleep_forever()
        raise httpx.ReadTimeout("timed out", request=request)
