"""Gamma, REST books and the market channel in memory, ready to misbehave."""

import json
from contextlib import suppress

import httpx
import trio
import trio.testing
from websockets.frames import Frame, Opcode
from websockets.http11 import Request
from websockets.server import ServerProtocol

from tests.kit.payloads import book, change, event_row


class Client:
    def __init__(self, stream):
        self.stream, self.protocol = stream, ServerProtocol()
        self.tokens, self.messages, self.pings = set(), [], 0

    def send(self, frame):
        self.protocol.send_text(frame if isinstance(frame, bytes) else json.dumps(frame).encode())
        self.flush()

    def flush(self):
        self.outbox.send_nowait(b"".join(self.protocol.data_to_send()))


class PublicVenue:
    def __init__(self, nursery, events=None):
        self.events = [event_row("a")] if events is None else events
        self.books = {}
        self.clients, self.dials, self.requests = [], [], []
        self.gamma = self.page  # replace it to misbehave
        self.price_history = None  # an async function that answers a request for it
        self.withhold = lambda client, token: False  # a snapshot
        self.refuse_dials = []  # a (status, headers) for each of the next dials
        self.rest_is_down = self.mute = False
        self.stamp = {}  # put on each snapshot
        self.transport = httpx.MockTransport(self._answer)
        self._nursery = nursery

    def snapshot(self, token):
        default = ({0.40: 100}, {0.42: 100}) if token.startswith("yes") else ({0.58: 100}, {0.60: 100})
        return book(token, *self.books.get(token, default), **self.stamp)

    def publish(self, token, frame):
        for client in self.clients:
            if token in client.tokens:
                client.send(frame)

    def quote(self, token, bid, ask, size=100):
        self.books[token] = {bid: size}, {ask: size}
        self.publish(token, self.snapshot(token))

    def resize_bid(self, token, size, **stamp):
        self.publish(token, change(token, "BUY", 0.40, size, (0.40, 0.42), **stamp))

    def drop_sockets(self):
        for client in self.clients:
            client.outbox.close()

    async def page(self, query):
        closed, ids = query.get("closed") == "true", query.get_list("id")
        rows = [e for e in self.events if e.get("closed", False) == closed and (e["id"] in ids or not ids)]
        rows = [row for row in rows if ids or not row.get("untagged")]
        start = int(query.get("after_cursor", 0))
        end = start + min(int(query["limit"]), 100)
        return httpx.Response(200, json={"events": rows[start:end]} | ({"next_cursor": str(end)} if rows[end:] else {}))

    async def dial(self, uri):
        self.dials.append(trio.current_time())
        ours, theirs = trio.testing.memory_stream_pair()
        self._nursery.start_soon(self._serve, Client(ours))
        return theirs

    async def _answer(self, request):
        self.requests.append(request)
        if request.url.path.endswith("/events/keyset"):
            return await self.gamma(request.url.params)
        if request.url.path.endswith("/prices-history"):
            return await self.price_history(request)
        if self.rest_is_down:
            return httpx.Response(500)
        return httpx.Response(200, json=[self.snapshot(entry["token_id"]) for entry in json.loads(request.content)])

    async def _serve(self, client):
        client.outbox, waiting = trio.open_memory_channel(float("inf"))

        async def write():
            with suppress(trio.BrokenResourceError):
                async for data in waiting:
                    await client.stream.send_all(data)
            nursery.cancel_scope.cancel()

        self.clients.append(client)
        async with client.stream, trio.open_nursery() as nursery:
            nursery.start_soon(write)
            with suppress(trio.ClosedResourceError):
                async for data in client.stream:
                    client.protocol.receive_data(bytes(data))
                    for event in client.protocol.events_received():
                        self._hear(client, event)
            nursery.cancel_scope.cancel()
        self.clients.remove(client)

    def _hear(self, client, event):
        if isinstance(event, Request):
            if self.refuse_dials:
                status, headers = self.refuse_dials.pop(0)
                reply = client.protocol.reject(status, "no")
                reply.headers.update(headers)
            else:
                reply = client.protocol.accept(event)
            client.protocol.send_response(reply)
            client.flush()
        elif isinstance(event, Frame) and event.opcode is Opcode.TEXT and not self.mute:
            if event.data == b"PING":
                client.pings += 1
                return client.send(b"PONG")
            client.messages.append(message := json.loads(event.data))
            if message.get("operation") == "unsubscribe":
                client.tokens -= set(message["assets_ids"])
            elif new := [token for token in message["assets_ids"] if token not in client.tokens]:
                client.tokens |= set(new)
                client.send([self.snapshot(token) for token in new if not self.withhold(client, token)])
            else:
                client.send(b"NO NEW ASSETS")
        return None
