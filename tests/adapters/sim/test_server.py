import json
import socket
import struct

import httpx
import pytest
import trio
from trio_websocket import ConnectionClosed, open_websocket_url, wrap_client_stream

from pm_engine.adapters.sim.connection import MAX_BACKLOG_FRAMES
from pm_engine.sim import captured, generated, serve
from tests.adapters.sim.client import NOW, Follower, all_tokens
from tests.adapters.sim.payloads import book, change, write_lines

TIMEOUT_SECONDS = 30  # only a hang takes this long
UPGRADE = (
    b"GET /ws/market HTTP/1.1\r\nHost: sim\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


@pytest.fixture
def world():
    return generated(now=NOW)


@pytest.fixture
async def address(nursery, world):
    return await nursery.start(serve, world)


@pytest.fixture
async def http(address):
    async with httpx.AsyncClient(base_url=address.clob_url, trust_env=False, timeout=TIMEOUT_SECONDS) as client:
        yield client


def port_of(address):
    return httpx.URL(address.clob_url).port


async def raw_subscriber(address, token):
    """A subscribed socket that reads nothing unless the test does."""
    stream = await trio.open_tcp_stream("127.0.0.1", port_of(address))
    await stream.send_all(UPGRADE)
    assert b" 101 " in await stream.receive_some()
    text = json.dumps({"type": "market", "assets_ids": [token]}).encode()
    await stream.send_all(bytes([0x81, 0x80 | len(text), 0, 0, 0, 0]) + text)
    await stream.receive_some(1)
    return stream


async def test_gamma_is_served_with_repeated_parameters_and_refusals(address, http):
    url = f"{address.gamma_url}/events/keyset"
    events = (await http.get(url, params={"version": ["v1", "v2"]})).json()["events"]
    ids = [market["id"] for market in events[0]["markets"][:2]]

    markets = (
        await http.get(f"{address.gamma_url}/markets/keyset", params={"id": ids, "version": ["v1", "v2"]})
    ).json()
    refusal = await http.get(url, params={"offset": 0})

    assert len(events) == 4
    assert [market["id"] for market in markets["markets"]] == ids
    assert refusal.status_code == 422
    assert "offset" in refusal.json()["error"]


async def test_books_and_time_are_served(world, http):
    first, second, *_ = all_tokens(world)

    one = (await http.get("/book", params={"token_id": first})).json()
    many = (await http.post("/books", json=[{"token_id": each} for each in (second, "404", first)])).json()

    assert set(one) == {
        *("market", "asset_id", "timestamp", "hash", "bids", "asks"),
        *("min_order_size", "tick_size", "neg_risk", "last_trade_price"),
    }
    assert [each["asset_id"] for each in many] == [second, first]
    assert NOW <= (await http.get("/time")).json() <= world.now


async def test_bad_book_requests_are_refused(http):
    assert (await http.get("/book")).status_code == 400
    assert (await http.get("/book", params={"token_id": "404"})).status_code == 404
    assert (await http.post("/books", content=b"\xff")).status_code == 400
    assert (await http.post("/books", json={"token_id": "1"})).status_code == 400


async def test_clients_that_join_at_different_times_each_get_a_whole_stream(world, address):
    with trio.fail_after(TIMEOUT_SECONDS):
        for _ in range(2):
            follower = Follower()
            async with open_websocket_url(address.market_ws_url) as channel:
                await channel.send_message("PING")
                assert await channel.get_message() == "PONG"
                await channel.send_message(json.dumps({"type": "market", "assets_ids": all_tokens(world)}))
                while follower.changes_checked < 20:
                    follower.follow([json.loads(await channel.get_message())])
            assert len(follower.books) == 88


async def test_a_client_that_cannot_keep_up_is_closed_with_1013(nursery, tmp_path):
    burst = write_lines(tmp_path / "burst.jsonl", [book(0), *[change(0, "0.4", "5")] * (MAX_BACKLOG_FRAMES + 1)])
    address = await nursery.start(serve, captured([burst], now=NOW))

    with trio.fail_after(TIMEOUT_SECONDS):
        async with await trio.open_tcp_stream("127.0.0.1", port_of(address)) as stream:
            channel = await wrap_client_stream(nursery, stream, "127.0.0.1", "/ws/market")
            await channel.send_message(json.dumps({"type": "market", "assets_ids": [book(0)["asset_id"]]}))
            with pytest.raises(ConnectionClosed):  # noqa: PT012
                while True:
                    await channel.get_message()

    assert (channel.closed.code, channel.closed.reason) == (1013, "slow consumer: send buffer full")


async def test_cancelling_is_silent_and_frees_the_port_even_while_a_client_is_not_reading(tmp_path, capfd, caplog):
    padded = change(1, "0.4", "5") | {"padding": "x" * 100_000}
    flood = write_lines(tmp_path / "flood.jsonl", [book(0), *[padded] * 200])
    world = captured([flood], now=NOW)

    async with trio.open_nursery() as nursery:
        address = await nursery.start(serve, world)
        stalled = await raw_subscriber(address, book(0)["asset_id"])
        await trio.sleep(0.5)  # lets the flood fill the socket's buffers
        nursery.cancel_scope.cancel()

    async with stalled, trio.open_nursery() as nursery:
        assert await nursery.start(serve, world, port_of(address)) == address
        nursery.cancel_scope.cancel()
    assert capfd.readouterr() == ("", "")
    assert caplog.records == []


async def test_a_client_that_vanishes_disturbs_no_other(world, address, http, caplog):
    stream = await raw_subscriber(address, all_tokens(world)[10])
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # close with a reset
    await stream.aclose()

    assert (await http.get("/time")).status_code == 200
    assert [record for record in caplog.records if record.name.startswith("pm_engine.adapters.sim")] == []


async def test_a_malformed_upgrade_costs_only_its_own_connection(address, http, caplog):
    async with await trio.open_tcp_stream("127.0.0.1", port_of(address)) as stream:
        await stream.send_all(UPGRADE.replace(b"Host: sim", b"Host: sim\r\nSec-WebSocket-Protocol: \xff"))
        assert b" 101 " not in await stream.receive_some()

    assert ((await http.get("/time")).status_code, caplog.records) == (200, [])


async def test_a_port_in_use_raises_a_plain_os_error(world, address):
    with pytest.raises(OSError, match="in use"):
        await serve(world, port_of(address))
