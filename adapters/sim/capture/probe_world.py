"""A world that behaves as the venue did towards one probe, oddities included.

Unlike other captures, nothing is checked, completed or repaired: a request that the probe made gets the reply that the
probe got, and each frame goes out at the time at which it came. The simulator answers the rest as usual.
"""

from collections.abc import Hashable
from functools import partial
from typing import Any
from urllib.parse import parse_qs

import msgspec

from pm_engine.adapters.sim.capture.listing import CAPTURED_TAG, list_events
from pm_engine.adapters.sim.capture.probe_file import SavedFrame, SavedProbe, SavedReply
from pm_engine.adapters.sim.capture.replay import NaiveBooks
from pm_engine.adapters.sim.capture.shapes import AnyMessage, EventRow
from pm_engine.adapters.sim.connection import ChannelConnection
from pm_engine.adapters.sim.gamma import traded_tokens
from pm_engine.adapters.sim.rest import Postponed, Query, Reply, Request, decode
from pm_engine.adapters.sim.wire import Frame, Json, encode, messages_in
from pm_engine.adapters.sim.world import World

PATHS = {"gamma": "/gamma", "clob": "", "data": "/data-api", "rpc": "/rpc"}
TAG_PARAMETERS = ("tag_slug", "tag_id")
BOOKS_STAY_TRUE_SECONDS = 1  # at other times, /books follows the frames


class ProbeWorld(World):
    def __init__(self, saved: SavedProbe, speed: float, now: float) -> None:
        self._saved = saved
        self._speed = speed
        self._frames = [(frame, _well_formed(frame)) for frame in saved.frames if frame.text != "PONG"]
        self._answers_pings = len(self._frames) < len(saved.frames) or not self._frames
        messages = [message for _, frame in self._frames if frame for message in messages_in(frame)]
        books = [message for message in messages if message["event_type"] == "book"]
        self._opening_books = list({book["asset_id"]: book for book in reversed(books)}.values())
        events = list_events(_event_rows(saved.replies), self._opening_books)
        super().__init__(events, now)
        self._tokens = [token for event in events for market in event["markets"] for token in traded_tokens(market)]
        self.faults.clock_offset = saved.header.clock_offset
        self._replies: dict[Hashable, list[SavedReply]] = {}
        for reply in saved.replies:
            self._file(reply)
        self._listeners: list[ChannelConnection] = []  # the sockets that were open when the frames last started
        self._started_at = now
        self._starts = 0
        self._open_books()

    def answer(self, request: Request) -> Reply | Postponed:
        replies = self._replies.get(_key(request.method, request.path, request.query, decode(request.body, object)), [])
        if request.path == "/books":
            elapsed = (self.now - self._started_at) * self._speed
            replies = [reply for reply in replies if abs(reply.at - elapsed) <= BOOKS_STAY_TRUE_SECONDS]
        if not replies:
            return super().answer(request)
        status = replies[0].status if replies[0].status >= 200 else 503
        return Reply(status, replies[0].body.encode(), {"content-type": "application/json"})

    def watch(self, token_ids: list[str]) -> list[Json]:
        """The frames start over for a subscriber if nobody is still listening to them."""
        connections = [connection for connection in self.backend.connections if connection.channel == "market"]
        for connection in connections:
            connection.sends_pongs = self._answers_pings
        if any(connection in connections for connection in self._listeners):
            self._listeners = connections
            return super().watch(token_ids)
        self._listeners = connections
        self._started_at = self.now
        self._starts += 1
        self._open_books()
        self._schedule(0)
        return []  # the first frames are the answer that the probe got

    def _file(self, reply: SavedReply) -> None:
        """A listing by tag also answers for the tag `captured`, which every capture world offers."""
        queries = [query := parse_qs(reply.query)]
        if any(name in query for name in TAG_PARAMETERS):
            others = {name: values for name, values in query.items() if name not in TAG_PARAMETERS}
            queries.append(others | {"tag_slug": [CAPTURED_TAG["slug"]]})
        for each in queries:
            key = _key(reply.method, PATHS[reply.service] + reply.path, each, reply.request)
            self._replies.setdefault(key, []).append(reply)

    def _open_books(self) -> None:
        self._replayed_books = NaiveBooks()
        for book in self._opening_books:
            self._replayed_books.apply(book)
        self.add_books(self._tokens, self._replayed_books)

    def _schedule(self, index: int) -> None:
        if index < len(self._frames):
            due = self._started_at + self._frames[index][0].at / self._speed
            self.backend.timeline.at(due, partial(self._play, index, self._starts))

    def _play(self, index: int, start: int) -> None:
        if start != self._starts:
            return
        saved, frame = self._frames[index]
        for message in messages_in(frame or []):
            self._replayed_books.apply(message)
        for connection in self.backend.connections:
            if connection.channel != saved.socket:
                continue
            if frame:
                connection.offer([frame])
            else:
                connection.send(self._restamped(saved.text) if saved.socket == "rtds" else saved.text)
        self._schedule(index + 1)

    def _restamped(self, text: str) -> str:
        """A trade of RTDS, as old now as it was when the probe got it."""
        match frame := decode(text, object):
            case {"payload": {"timestamp": int(seconds)} as trade} if isinstance(frame, dict):
                shift = round(self._started_at - self._saved.header.subscribed_at)
                return encode(frame | {"payload": trade | {"timestamp": seconds + shift}})
        return text


def _key(method: str, path: str, query: Query, body: object) -> Hashable:
    return method, path, encode(sorted(query.items())), encode(body)


def _well_formed(saved: SavedFrame) -> Frame | None:
    """A market frame that the simulator understands, and so can send to just those who subscribed to it."""
    frame: Any = decode(saved.text, object)
    return frame if saved.socket == "market" and _fits(frame, AnyMessage | list[AnyMessage]) else None


def _event_rows(replies: list[SavedReply]) -> list[Json]:
    pages = [decode(reply.body, Json) or {} for reply in replies if reply.service == "gamma"]
    rows = [row for page in pages if isinstance(page.get("events"), list) for row in page["events"]]
    return [row for row in rows if _fits(row, EventRow)]


def _fits(value: object, shape: object) -> bool:
    try:
        msgspec.convert(value, shape)
    except (ValueError, RecursionError):
        return False
    return True
