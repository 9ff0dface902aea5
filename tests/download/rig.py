"""Downloads from a simulator in memory, on the mock clock."""

import math
from datetime import UTC, datetime

import httpx
import trio

from pm_engine.adapters.history.stretches import stretches
from pm_engine.adapters.history.tape import tapes_in
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.commands.download import download
from pm_engine.download.request import Request, selection_of
from pm_engine.engine.events import EventListed, SocketRead
from pm_engine.sim import past_world, serve_in_memory

HOUR = 3600
DAY = 86_400
TAG = "highest-temperature"


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


NOW = at("2027-01-02T12:00")


class Wire(httpx.AsyncBaseTransport):
    """Keeps each request. `meddle` may answer one in the simulator's place, and `alter` may change a reply."""

    def __init__(self, transport):
        self.transport = transport
        self.requests = []
        self.received = 0
        self.meddle = lambda request: None
        self.alter = lambda request, reply: reply

    async def handle_async_request(self, request):
        self.requests.append(request)
        if reply := self.meddle(request):
            return reply
        reply = await self.transport.handle_async_request(request)
        self.received += len(await reply.aread())
        return self.alter(request, reply)

    def asked(self, part):
        return [request for request in self.requests if part in request.url.path]


class Venue:
    def __init__(self, world, link, folder):
        self.world = world
        self.address = link.address
        self.wire = Wire(link.transport)
        self.history = folder / "history"

    @classmethod
    async def start(cls, nursery, folder, now=NOW, days=3, cities=1):
        world = past_world(1, now=now, days=days, cities=cities)
        world.past.missing_hours.clear()
        return cls(world, await nursery.start(serve_in_memory, world), folder)

    async def download(self, start, end, *, tags=(), slugs=(), now=None, **options):
        """Returns the exit code. `wire` then holds this download's requests alone. `now` sets its clock wrong."""
        self.wire.requests.clear()
        self.wire.received = 0
        urls = {key: getattr(self.address, key) for key in ("gamma_url", "data_url", "archive_url")}
        selection = selection_of(None, tags or ([] if slugs else [TAG]), slugs, ())
        options = {"selection": selection, "history": self.history, "books": False} | urls | options
        request = Request(period=(int(start), int(end)), **options)
        began = (now or self.world.now) - trio.current_time()
        return await download(request, self.wire, lambda: began + trio.current_time())

    def event_before(self, time):
        """The markets of the latest event that had resolved by then."""
        markets = [market for market in self.world.past.markets if market.closes_at <= time]
        last = max(markets, key=lambda market: market.closes_at)
        return [market for market in markets if market.listing.event is last.listing.event]


def slug_of(markets):
    return markets[0].listing.event["slug"]


def facts(history, kind):
    """The stored facts of one type, each with its time."""
    entries = (timed for tape in tapes_in(history) for timed in tape.entries(read_frames))
    return [
        (time, fact) for time, read in entries if type(read) is SocketRead for fact in read.facts if type(fact) is kind
    ]


def listings(history):
    """The events as a replay lists them, each with its time."""
    entries = (timed for stretch in stretches(tapes_in(history)) for timed in stretch.entries(read_frames, -math.inf))
    return [(time, entry.event) for time, entry in entries if type(entry) is EventListed]


def contents(history):
    """All that the tapes hold, in a form that compares."""
    return [[repr(timed) for timed in tape.entries(read_frames)] for tape in tapes_in(history)]
