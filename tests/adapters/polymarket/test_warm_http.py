"""The connections for orders and cancels, against a server on loopback that answers as each test tells it to."""

import select
import socket
import time
from contextlib import aclosing, suppress
from functools import partial

import h11
import pytest
import trio
import trio.testing

from pm_engine.adapters.polymarket.http import LARGEST_REPLY_BYTES, Http
from pm_engine.adapters.polymarket.warm_http import LONGEST_IDLE_SECONDS, WARM_CONNECTIONS, WarmHttp
from pm_engine.engine.errors import NotSentError, VenueError
from tests.kit.network import HOST, STREAM_ERRORS, Authority, closed_port

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nRetry-After: 3\r\n\r\nok"
DEADLINE_SECONDS = 800  # far more than the tests make the clock jump


class Server:
    def __init__(self):
        self.streams, self.requests = [], []  # each request with the number of its connection
        self.replies = []  # for the next requests. None hangs up, and "silence" does nothing
        self.open = 0

    async def serve(self, stream):
        number, parser = len(self.streams), h11.Connection(h11.SERVER)
        self.streams.append(stream)
        self.open += 1
        with suppress(*STREAM_ERRORS):
            while not isinstance(event := parser.next_event(), h11.ConnectionClosed):
                if event is h11.NEED_DATA:
                    parser.receive_data(await stream.receive_some())
                elif isinstance(event, h11.Request):
                    head, body = event, b""
                elif isinstance(event, h11.Data):
                    body += event.data
                else:
                    self.requests.append((number, head, body))
                    if (reply := self.replies.pop(0) if self.replies else OK) is None:
                        break
                    if reply != "silence":
                        await stream.send_all(reply)
                    parser = h11.Connection(h11.SERVER)
        self.open -= 1


@pytest.fixture
def clock():
    return trio.testing.MockClock(rate=1)


@pytest.fixture(params=["http", "https"])
async def server(request, nursery, tmp_path, monkeypatch):
    server = Server()
    [listener] = await nursery.start(partial(trio.serve_tcp, server.serve, 0, host=HOST))
    port = listener.socket.getsockname()[1]
    if request.param == "https":
        authority = Authority(tmp_path)
        monkeypatch.setenv("SSL_CERT_FILE", authority.file)
        port = await authority.serve(nursery, port)
    server.url = f"{request.param}://{HOST}:{port}"
    return server


@pytest.fixture
async def http():
    async with aclosing(WarmHttp(DEADLINE_SECONDS)) as http:
        yield http


async def until(holds, clock=None):
    """With the clock, time passes fifty times as fast."""
    for _ in range(2000):
        if holds():
            return
        await trio.sleep(0.005)
        if clock:
            clock.jump(0.25)
    pytest.fail("it did not come to pass")


async def test_a_request_is_on_the_wire_before_anything_is_awaited(http):
    with socket.create_server((HOST, 0)) as listener:
        url = f"http://{HOST}:{listener.getsockname()[1]}"
        async with trio.open_nursery() as nursery:
            nursery.start_soon(http.request, "GET", f"{url}/time")
            await trio.lowlevel.wait_readable(listener)
            peer, _ = listener.accept()
            await trio.lowlevel.wait_readable(peer)
            peer.recv(1000)
            peer.sendall(OK)
        with peer:
            reply = http.request("DELETE", f"{url}/order", content=b"{}", headers={"POLY_API_KEY": "key"})
            assert select.select([peer], [], [], 10)[0]
            assert peer.recv(1000).endswith(b"POLY_API_KEY: key\r\nContent-Length: 2\r\n\r\n{}")
            peer.sendall(OK)
            assert (await reply).body == b"ok"


@pytest.mark.parametrize("size", [2, 8 * 2**20])
async def test_requests_of_any_size_arrive_whole_on_one_connection(server, http, size):
    for _ in range(2):
        reply = await http.request("POST", f"{server.url}/orders", content=b"x" * size, headers={"A": "b"})
        assert (reply.status, reply.body, reply.retry_after) == (200, b"ok", 3)
    number, head, body = server.requests[-1]
    assert (number, head.method, head.target, len(body)) == (0, b"POST", b"/orders", size)
    assert {b"host", b"user-agent", b"a"} <= dict(head.headers).keys()


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n", True),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK, True),
        (OK.replace(b"Retry-After: 3", b"Connection: close"), False),
        (OK + b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n", False),
    ],
    ids=["chunked", "interim", "closing", "unasked"],
)
async def test_a_connection_is_used_again_only_if_its_reply_ended_cleanly(server, http, reply, kept):
    server.replies.append(reply)
    for _ in range(2):
        assert (await http.request("GET", f"{server.url}/time")).body == b"ok"
    assert len(server.streams) == (1 if kept else 2)


@pytest.mark.parametrize(
    "reply",
    [None, b"nonsense\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n" + b" " * (LARGEST_REPLY_BYTES + 1)],
    ids=["lost", "garbled", "endless"],
)
async def test_a_bad_reply_never_counts_as_not_sent(server, http, reply):
    server.replies.append(reply)
    with pytest.raises(VenueError) as caught:
        await http.request("POST", f"{server.url}/order", content=b"{}")
    assert not isinstance(caught.value, NotSentError)
    assert len(server.requests) == 1
    assert (await http.request("GET", f"{server.url}/time")).status == 200


async def test_no_connection_counts_as_not_sent_and_a_header_stays_one_line(server, http):
    with pytest.raises(ValueError, match="one line"):
        await http.request("GET", f"{server.url}/time", headers={"A": "b\r\nC: d"})
    assert server.requests == []
    with closed_port() as port, pytest.raises(NotSentError, match="could not connect"):
        await WarmHttp(DEADLINE_SECONDS).request("POST", f"http://{HOST}:{port}/order", content=b"{}")


async def test_after_minutes_of_quiet_a_burst_needs_no_handshake(server, http, nursery, clock):
    nursery.start_soon(http.keep_warm, f"{server.url}/time")
    await until(lambda: server.open == WARM_CONNECTIONS)
    for rounds in range(1, 7):
        await trio.testing.wait_all_tasks_blocked(0.02)
        clock.jump(LONGEST_IDLE_SECONDS)
        await until(lambda: len(server.requests) == rounds * WARM_CONNECTIONS)  # noqa: B023
    for reply in [http.request("DELETE", f"{server.url}/order") for _ in range(WARM_CONNECTIONS - 1)]:
        await reply
    assert max(number for number, _, _ in server.requests) < WARM_CONNECTIONS


async def test_connections_that_the_server_closes_are_replaced_and_never_written_to(server, http, nursery, clock):
    nursery.start_soon(http.keep_warm, f"{server.url}/time")
    await until(lambda: server.open == WARM_CONNECTIONS)
    for stream in server.streams:
        await stream.aclose()
    await until(lambda: len(server.streams) == 2 * WARM_CONNECTIONS, clock)
    assert (await http.request("POST", f"{server.url}/order", content=b"{}")).status == 200


async def test_silence_on_one_connection_ends_those_that_have_been_idle_longer(server, http):
    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(http.request, "GET", f"{server.url}/time")
    assert server.open == 3
    server.replies.append("silence")
    with trio.move_on_after(0.05):
        await http.request("POST", f"{server.url}/v1/heartbeats", content=b"{}")
    await until(lambda: not server.open)


async def test_after_a_suspend_no_request_is_written_to_a_connection_from_before_it(server, http, monkeypatch):
    await http.request("GET", f"{server.url}/time")
    woken_at = time.time() + 3600  # the loop's own clock stands still meanwhile
    monkeypatch.setattr(time, "time", lambda: woken_at)
    await http.request("POST", f"{server.url}/order", content=b"{}")
    assert [number for number, _, _ in server.requests] == [0, 1]


@pytest.mark.parametrize("kind", [WarmHttp, Http])
async def test_a_request_that_is_barred_while_it_connects_is_not_sent(server, kind):
    causes = []
    async with aclosing(kind(deadline=DEADLINE_SECONDS)) as http, trio.open_nursery() as nursery:

        async def halt():
            causes.append("a halt is set")

        nursery.start_soon(halt)
        with pytest.raises(NotSentError, match="a halt is set"):
            await http.request("POST", f"{server.url}/order", content=b"{}", why_not_send=lambda: "".join(causes))
        assert (await http.request("GET", f"{server.url}/time", why_not_send=lambda: None)).status == 200
    assert [head.method for _, head, _ in server.requests] == [b"GET"]
