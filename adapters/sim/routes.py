"""The venue's HTTP and WebSocket routes: a thin shell that carries text to and from a `World`."""

import msgspec
import trio
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from adapters.sim.channel import Subscriber
from adapters.sim.gamma import Query, QueryError
from adapters.sim.wire import encode
from adapters.sim.world import World

STEP_SECONDS = 0.01
CLOSE_SECONDS = 10  # how long a dismissed client gets to read the reason


class BookRequest(msgspec.Struct):
    token_id: str


class Venue:
    """`app` answers clients, while `keep_time` moves the world and feeds them."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._doorbells: dict[Subscriber, trio.Event] = {}
        self.app = Starlette(
            routes=[
                Route("/gamma/events/keyset", self._events),
                Route("/gamma/markets/keyset", self._markets),
                Route("/book", self._book),
                Route("/books", self._books, methods=["POST"]),
                Route("/time", self._time),
                WebSocketRoute("/ws/market", self._market_channel),
            ],
            exception_handlers={QueryError: _refuse_query},
        )

    async def keep_time(self) -> None:
        """Run the world's time on from where it stands, at the pace of Trio's clock."""
        offset = self._world.now - trio.current_time()
        while True:
            await trio.sleep(STEP_SECONDS)
            if frames := self._world.advance(offset + trio.current_time()):
                for subscriber, doorbell in self._doorbells.items():
                    subscriber.offer(frames)
                    doorbell.set()

    async def _events(self, request: Request) -> Response:
        return _reply(self._world.gamma.events(_query(request)))

    async def _markets(self, request: Request) -> Response:
        return _reply(self._world.gamma.markets(_query(request)))

    async def _book(self, request: Request) -> Response:
        if not (token_id := request.query_params.get("token_id")):
            return _reply({"error": "Invalid token id"}, 400)
        if not (book := self._world.book(token_id)):
            return _reply({"error": "No orderbook exists for the requested token id"}, 404)
        return _reply(book)

    async def _books(self, request: Request) -> Response:
        try:
            wanted = msgspec.json.decode(await request.body(), type=list[BookRequest])
        except (ValueError, RecursionError, msgspec.DecodeError, ClientDisconnect):
            return _reply({"error": "Invalid payload"}, 400)
        return _reply([book for each in wanted if (book := self._world.book(each.token_id))])

    async def _time(self, request: Request) -> Response:
        return _reply(int(self._world.now))

    async def _market_channel(self, socket: WebSocket) -> None:
        await socket.accept()
        subscriber = Subscriber(self._world)
        self._doorbells[subscriber] = trio.Event()
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write, socket, subscriber, nursery.cancel_scope)
                while (message := await socket.receive())["type"] == "websocket.receive":
                    subscriber.receive(message.get("text") or message.get("bytes") or "")
                    self._doorbells[subscriber].set()
                nursery.cancel_scope.cancel()
        finally:
            del self._doorbells[subscriber]

    async def _write(self, socket: WebSocket, subscriber: Subscriber, connection: trio.CancelScope) -> None:
        while not subscriber.overflowed:
            await self._doorbells[subscriber].wait()
            self._doorbells[subscriber] = trio.Event()
            while subscriber.outbox:
                await socket.send_text(subscriber.outbox.popleft())
        await socket.close(1013, "slow consumer: send buffer full")
        connection.relative_deadline = CLOSE_SECONDS


def _query(request: Request) -> Query:
    return {name: request.query_params.getlist(name) for name in request.query_params}


def _reply(body: object, status: int = 200) -> Response:
    return Response(encode(body), status, media_type="application/json")


async def _refuse_query(request: Request, error: Exception) -> Response:
    return _reply({"type": "validation error", "error": str(error)}, 422)
