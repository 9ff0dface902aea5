"""What each route of the API answers."""

import gzip
import re
import secrets
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import TypeVar

import msgspec
import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from pm_engine.adapters.operator import guard, ladders
from pm_engine.adapters.operator.site import ApiContext
from pm_engine.adapters.operator.stream import Stream
from pm_engine.adapters.operator.wire import CONFIRM_FIRST, ActRequest
from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.engine.records.instructions import Adopt, ExitPosition, Instruction, PlaceOrder, Resolve, fingerprint
from pm_engine.engine.records.trouble_kinds import KINDS, PAST

T = TypeVar("T")
LARGEST_REQUEST_BYTES = 4096
LONGEST_SUBJECT_CHARS = 500
MOST_LADDERS = 24
CONFIRM_WITHIN_SECONDS = 120
ORDERING = "buy, or name the price of a sale"  # with which its holder could trade against you, or hold off a stop
ALERT_WORDS = {"past_alerts": PAST, "alert_titles": {code: kind.title for code, kind in KINDS.items()}}


class Routes:
    def __init__(self, site: ApiContext) -> None:
        self._site = site
        self._stream = Stream(site)
        self._confirmations: dict[str, tuple[Resolve, float]] = {}  # by confirmation, with its deadline

    def all(self) -> list[Route]:
        reads = [self.seed, self.stream, self.health, self.curve, self.events, self.ladders, self.explain]
        reads += self.outcomes, self.outside
        writes = {"/acts": self.act, "/offers": self.offers, "/preview": self.preview}
        posts = [Route(path, write, methods=["POST"]) for path, write in writes.items()]
        return [*posts, *(Route(f"/{read.__name__}", read) for read in reads)]

    async def seed(self, request: Request) -> Response:
        trusted = guard.is_trusted(request.headers, self._site)

        def read() -> Response:
            cursor, records = self._site.stored.seed()
            reply = as_json(
                {**self._site.about, "trusted": trusted, **ALERT_WORDS, "cursor": cursor, "records": records}
            )
            if "gzip" not in request.headers.get("Accept-Encoding", ""):
                return reply
            return Response(gzip.compress(reply.body, 1), 200, {"Content-Encoding": "gzip"}, reply.media_type)

        return await self._site.off_loop(read)

    async def stream(self, request: Request) -> Response:
        cursor, device = request.headers.get("Last-Event-ID", ""), request.query_params.get("device", "")
        return _EventStreamResponse(self._stream.follow(cursor, device))

    async def health(self, request: Request) -> Response:
        return as_json(self._site.control.health())

    async def curve(self, request: Request) -> Response:
        return as_json(await self._site.off_loop(self._site.stored.curve, since_in(request)))

    async def events(self, request: Request) -> Response:
        return as_json([ladders.list_entry(event) for event in self._site.control.events()])

    async def ladders(self, request: Request) -> Response:
        if len(event_ids := request.query_params.getlist("event")) > MOST_LADDERS:
            raise HTTPException(400, f"ask for at most {MOST_LADDERS} events at a time")
        return as_json([ladders.describe(ladder) for ladder in self._site.control.ladders(event_ids)])

    async def explain(self, request: Request) -> Response:
        if not 0 < len(subject := request.query_params.get("subject", "").strip()) <= LONGEST_SUBJECT_CHARS:
            raise HTTPException(400, f"give a subject, of at most {LONGEST_SUBJECT_CHARS} characters")
        story = await self._site.off_loop(self._site.explain, subject)
        return as_json({"found": story.found, "lines": story.printed(), "story": story.lines})

    async def act(self, request: Request) -> Response:
        asked, instruction = await _read_act(request)
        if isinstance(instruction, PlaceOrder) or (isinstance(instruction, ExitPosition) and instruction.min_price):
            guard.check_trusted(request.headers, self._site, ORDERING)
        if isinstance(instruction, Resolve) and (offer := self._unless_confirmed(instruction, asked.confirm)):
            advice = f"send the same request with this `confirm` within {CONFIRM_WITHIN_SECONDS} s"
            return as_json({"error": advice, "confirm": offer}, CONFIRM_FIRST)
        with _answering_errors():
            return as_json(await self._site.control.act(instruction, asked.who))

    async def outside(self, request: Request) -> Response:
        return as_json(self._site.control.outside())

    async def outcomes(self, request: Request) -> Response:
        guard.check_trusted(request.headers, self._site, ORDERING)
        if not 0 < len(name := request.query_params.get("name", "").strip()) <= LONGEST_SUBJECT_CHARS:
            raise HTTPException(400, f"give a name, of at most {LONGEST_SUBJECT_CHARS} characters")
        with _answering_errors():
            return as_json(await self._site.control.outcomes(name, held=request.query_params.get("held") == "true"))

    async def preview(self, request: Request) -> Response:
        guard.check_trusted(request.headers, self._site, ORDERING)
        _, instruction = await _read_act(request)
        if not isinstance(instruction, PlaceOrder):
            raise HTTPException(400, "only buy and sell have a preview")
        with _answering_errors():
            return as_json(await self._site.control.preview(instruction))

    async def offers(self, request: Request) -> Response:
        _, instruction = await _read_act(request)
        if not isinstance(instruction, Adopt):
            raise HTTPException(400, "only adopt has offers")
        with _answering_errors():
            offers = await self._site.control.offers(instruction)
        return as_json({"offers": offers, "confirm": fingerprint(offers)})

    def _unless_confirmed(self, resolve: Resolve, confirmation: str) -> str | None:
        """None if the confirmation is valid, and otherwise a new one. Each serves once, for one order and outcome."""
        now = trio.current_time()
        self._confirmations = {key: offer for key, offer in self._confirmations.items() if offer[1] > now}
        if self._confirmations.pop(confirmation, (None,))[0] == resolve:
            return None
        offer = secrets.token_urlsafe(16)
        self._confirmations[offer] = resolve, now + CONFIRM_WITHIN_SECONDS
        return offer


def since_in(request: Request) -> int:
    if not re.fullmatch(r"\d{1,12}", since := request.query_params.get("since", "0")):
        raise HTTPException(400, "since must be a whole number of seconds since 1970")
    return int(since)


async def read_json(request: Request, shape: type[T]) -> T:
    if not (size := request.headers.get("Content-Length", "")).isdecimal() or int(size) > LARGEST_REQUEST_BYTES:
        raise HTTPException(413, f"a request needs a length, of at most {LARGEST_REQUEST_BYTES} bytes")
    try:
        return msgspec.json.decode(await request.body(), type=shape)
    except ValueError as error:
        raise HTTPException(400, str(error)) from None


@contextmanager
def _answering_errors() -> Iterator[None]:
    try:
        yield
    except (RefusedError, VenueError) as error:
        raise HTTPException(400 if isinstance(error, RefusedError) else 502, str(error)) from None


async def _read_act(request: Request) -> tuple[ActRequest, Instruction | Adopt]:
    asked = await read_json(request, ActRequest)
    try:
        return asked, asked.instruction()
    except ValueError as error:
        raise HTTPException(400, str(error)) from None


class _EventStreamResponse(Response):
    """A response of server-sent events.

    Starlette's own streaming leaves its generator to the garbage collector, and imports AnyIO on the event loop.
    """

    media_type = "text/event-stream"

    def __init__(self, chunks: AsyncGenerator[bytes]) -> None:
        self._chunks = chunks
        self.init_headers({"X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def until_gone() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            nursery.cancel_scope.cancel()

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        async with trio.open_nursery() as nursery, aclosing(self._chunks) as chunks:
            nursery.start_soon(until_gone)
            async for chunk in chunks:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
            nursery.cancel_scope.cancel()


def as_json(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")
