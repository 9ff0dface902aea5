"""Records everything that a client and the simulator say to each other, whether over loopback or in memory."""

import gzip
import json
import re
from contextlib import contextmanager

import attrs
import pytest

from pm_engine.adapters.sim.rest import Reply, Request
from pm_engine.adapters.sim.serving.venue import Venue


@attrs.frozen
class Exchange:
    """An HTTP request and its reply. A WebSocket's handshake is one too."""

    request: Request
    reply: Reply

    @property
    def route(self):
        """Such as "GET /markets/{id}", or "POST /rpc eth_call"."""
        method, path = self.request.method, self.request.path
        if path == "/rpc":
            return f"{method} {path} {json.loads(self.request.body)['method']}"
        if re.fullmatch("[0-9a-fx-]{30,}", self.request.last_segment):
            path = path.rpartition("/")[0] + "/{id}"
        return f"{method} {path}"


@attrs.frozen
class Frame:
    path: str
    from_client: bool
    text: str

    @property
    def route(self):
        return f"{'SEND' if self.from_client else 'RECEIVE'} {self.path}"

    @property
    def messages(self):
        """A frame holds a bare word such as PING, one JSON object, or an array of them."""
        if not self.text.startswith(("{", "[")):
            return [self.text]
        parsed = json.loads(self.text)
        return parsed if isinstance(parsed, list) else [parsed]


@contextmanager
def recording():
    """Yields the list to which each Exchange and Frame is added."""
    records, serve_socket = [], Venue.serve_socket

    def recorded(answer):
        async def record(venue, request):
            if isinstance(reply := await answer(venue, request), Reply):
                records.append(Exchange(request, _unzipped(reply)))
            return reply

        return record

    async def record_frames(venue, handshake, socket):
        await serve_socket(venue, handshake, _RecordingSocket(socket, handshake.path, records))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Venue, "answer", recorded(Venue.answer))
        patch.setattr(Venue, "accept", recorded(Venue.accept))
        patch.setattr(Venue, "serve_socket", record_frames)
        yield records


def _unzipped(reply):
    if reply.headers.get("content-encoding") == "gzip":
        return attrs.evolve(reply, body=gzip.decompress(reply.body))
    return reply


class _RecordingSocket:
    def __init__(self, socket, path, records):
        self._socket, self._path, self._records = socket, path, records
        self.close, self.ping = socket.close, socket.ping

    async def receive(self):
        if (text := await self._socket.receive()) is not None:
            self._records.append(Frame(self._path, True, text))
        return text

    async def send(self, texts):
        self._records += [Frame(self._path, False, text) for text in texts]
        await self._socket.send(texts)
