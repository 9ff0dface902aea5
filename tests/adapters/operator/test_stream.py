import socket
import sqlite3
from contextlib import ExitStack, closing, suppress

import pytest
import trio

from pm_engine.adapters.operator import server, stream
from pm_engine.adapters.store import overview
from pm_engine.adapters.store.overview import Overview
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.feeds import PassedOver
from pm_engine.lifecycle.control import OperatorControl
from tests.kit.operator import eventually
from tests.kit.rig import BuyOnce


def counting(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


def seq(cursor):
    return int(cursor.split("-")[1])


async def publish(rig, *texts):
    for text in texts:
        rig.state.journal.publish(Alert("test", text, rig.controls.driver.now()))
    await rig.controls.driver.stored()


def heard(text):
    return lambda events: events[-1]["data"].get("text") == text


async def test_a_client_that_comes_back_gets_each_missed_entry_once_and_in_order(operate):
    async with operate(BuyOnce()) as (rig, client):
        seed = await client.read("seed")
        await publish(rig, "one", "two\n\nevent: forged", "three")
        first = await client.hear(seed["cursor"], heard("one"))
        second = await client.hear(first[-1]["id"], heard("three"))

    entries = [event for event in first + second if "id" in event]
    assert [seq(entry["id"]) for entry in entries] == list(range(seq(seed["cursor"]) + 1, seq(second[-1]["id"]) + 1))
    assert [e["data"]["text"] for e in entries if e["event"] == "alert"] == ["one", "two\n\nevent: forged", "three"]


async def test_a_fill_that_was_passed_over_is_logged_and_streamed(operate, log):
    async with operate() as (rig, client):
        seed = await client.read("seed")
        rig.state.journal.publish(PassedOver("test", "0xab", "0xa", "Yes · Q?", "it is too thin", 0))
        await publish(rig, "after")
        events = await client.hear(seed["cursor"], heard("after"))

    assert [event["data"]["reason"] for event in events if event["event"] == "passedover"] == ["it is too thin"]
    assert "passed    test  a fill of 0xab  Yes · Q?  (it is too thin)" in log


async def test_the_seed_holds_what_is_open_and_prices_are_sent_only_when_they_move(operate):
    async with operate(BuyOnce()) as (rig, client):
        await eventually(lambda: rig.query("select mark from positions"))
        seed = await client.read("seed")

        def enough(events):
            if sum(event["event"] == "pulse" for event in events) == 5:
                rig.venue.quote("yesa", 0.35, 0.37)
            return events[-1]["event"] == "prices" and events[-1]["data"]["yesa"][0] == 0.35

        prices = [
            event["data"]["yesa"] for event in await client.hear(seed["cursor"], enough) if event["event"] == "prices"
        ]

    (position,), (fill,), (order,) = (seed["records"][kind] for kind in ("position", "fill", "order"))
    assert (seed["mode"], position["shares"], fill["order_id"]) == ("paper", 10_000_000, order["id"])
    assert (prices[0][:2], len(prices)) == ([0.40, 0.42], len(set(map(tuple, prices))))


async def test_a_cursor_that_cannot_be_caught_up_from_is_told_to_reseed(operate, tmp_path, monkeypatch):
    async with operate(folder=tmp_path / "other") as (_, client):
        foreign = (await client.read("seed"))["cursor"]
    async with operate() as (rig, client):
        cursor = (await client.read("seed"))["cursor"]
        store, number, micros = cursor.split("-")
        await publish(rig, "pruned", "kept")

        async def told_to_reseed(cursor):
            return (await client.hear(cursor, lambda events: "id" in events[-1]))[-1]["event"] == "reseed"

        assert not await told_to_reseed(cursor)
        restored, ahead = f"{store}-{number}-{int(micros) + 1}", f"{store}-999999-{micros}"
        for wrong in (foreign, restored, ahead, "", "nonsense", f"{store}-{'9' * 30}-1"):
            assert await told_to_reseed(wrong), wrong
        with monkeypatch.context() as patch:
            patch.setattr(overview, "CATCH_UP_BYTES", 100)
            assert await told_to_reseed(cursor)
        with closing(sqlite3.connect(rig.file.data_dir / "pm-engine.db")) as connection, connection:
            connection.execute("delete from outbox where body like '%pruned%'")
        assert await told_to_reseed(cursor)


async def test_clients_share_one_pulse_and_none_is_taken_without_them(operate, monkeypatch):
    pulses = counting(monkeypatch, OperatorControl, "health")
    monkeypatch.setattr(stream, "INTERVAL_SECONDS", 3600)
    async with operate() as (_, client):
        cursor = (await client.read("seed"))["cursor"]
        assert pulses == []
        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(client.hear, cursor)
        assert len(pulses) == 1


def dial(rig, request=""):
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    sock.connect(("127.0.0.1", rig.port))
    sock.sendall(request.encode())
    sock.setblocking(False)
    return sock


def hung_up(sock):
    with suppress(BlockingIOError):
        return sock.recv(1) == b""


async def test_a_client_that_never_reads_holds_up_nothing_and_has_nothing_queued_for_it(operate, monkeypatch):
    monkeypatch.setattr(overview, "CATCH_UP_BYTES", 10**9)
    reads = counting(monkeypatch, Overview, "after")
    async with operate() as (rig, client):
        cursor = (await client.read("seed"))["cursor"]
        await publish(rig, *["x" * 1_000_000] * 16)  # more than the system's buffers take
        headers = f"Host: localhost\r\nAuthorization: {client.headers['Authorization']}\r\nLast-Event-ID: {cursor}"
        with dial(rig, f"GET /api/local/stream HTTP/1.1\r\n{headers}\r\n\r\n") as stalled:

            def is_being_written_to():
                with suppress(BlockingIOError):
                    return b"xxx" in stalled.recv(4096, socket.MSG_PEEK)

            await eventually(is_being_written_to)
            reads.clear()
            latest = Overview(rig.file.data_dir).marks()[0]
            for text in ("one", "two", "three"):
                await publish(rig, text)
                await client.hear(latest, heard(text))
            assert (await client.act("halt")).json()["done"]
            assert min(seq(cursor) for _, cursor in reads) == seq(latest)
            assert sum(cursor == latest for _, cursor in reads) <= 3  # the other client's

            assert await rig.stop()
            rig.serving.cancel()
            with trio.fail_after(30):
                await rig.served.wait()


async def test_dead_connections_make_way_for_the_operator(operate, monkeypatch):
    monkeypatch.setattr(server, "MOST_CONNECTIONS", 3)
    async with operate() as (rig, client):
        headers = f"Host: localhost\r\nAuthorization: {client.headers['Authorization']}\r\nContent-Length: 9"
        with ExitStack() as stack:
            dead = [
                stack.enter_context(dial(rig, f"POST /api/local/acts HTTP/1.1\r\n{headers}\r\n\r\n")) for _ in range(3)
            ]

            assert (await client.act("halt")).json()["done"]

            def oldest_is_gone():
                try:
                    return any(map(hung_up, dead))
                except ConnectionResetError:
                    return True

            await eventually(oldest_is_gone)


@pytest.mark.parametrize("junk", ["\x00\x01 nonsense\r\n\r\n", "GET /é HTTP/1.1\r\nHost: localhost\r\n\r\n"])
async def test_a_malformed_request_costs_only_its_own_connection(operate, junk):
    async with operate() as (rig, client):
        with dial(rig, junk) as sock:
            await trio.lowlevel.wait_readable(sock)
        assert (await client.act("halt")).json()["done"]
