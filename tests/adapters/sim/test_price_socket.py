import json
from contextlib import asynccontextmanager

import pytest
import trio
from polymarket._internal.streams.realtime.protocol import parse_price_event
from trio_websocket import ConnectionClosed

from tests.adapters.sim.client import NOW
from tests.adapters.sim.trading import deaf_socket, start


def spot(provider="chainlink", symbol="btcusd"):
    return {"channel": "price.crypto", "filter": {"symbol": symbol, "provider": provider}}


def twap(provider="chainlink", window=60):
    wanted = {"symbol": "btcusd", "provider": provider, "window_seconds": window}
    return {"channel": "price.crypto.twap", "filter": wanted}


async def so_far(socket):
    await socket.say(op="ping")
    frames = []
    while (frame := json.loads(await socket.connection.get_message())) != {"op": "pong"}:
        frames.append(frame)
    return frames


async def subscribe(socket, *items):
    await socket.say(op="subscribe", subscriptions=items)
    return await so_far(socket)


async def until_closed(socket):
    """The last frame, and the close code."""
    frame = "null"
    try:
        while True:
            frame = await socket.connection.get_message()
    except ConnectionClosed as closed:
        return json.loads(frame), closed.reason.code


@asynccontextmanager
async def signed_in(me, key="any"):
    me.world.prices.set("btc", 64_000.5)
    async with me.socket("/ws/price") as socket:
        await socket.say(op="auth", rid="a", auth=me.credentials, **({"chainlink_api_key": key} if key else {}))
        assert await so_far(socket) == [{"op": "authed", "rid": "a"}]
        yield socket


async def test_a_subscriber_gets_two_minutes_and_then_a_point_a_second(me, autojump_clock):
    async with signed_in(me) as socket:
        await trio.sleep(0.5)
        ack, snapshot = await subscribe(socket, spot())
        me.world.prices.set("btc/usd", 64_100)
        await trio.sleep(2)
        points = await so_far(socket)

    assert ack == {"op": "subscribed", "channel": "price.crypto", "provider": "chainlink"}
    history = snapshot["payload"]["data"]
    assert [point["timestamp"] / 1000 - NOW for point in history] == list(range(-119, 1))
    assert history[-1]["full_accuracy_value"] == "64000.50000000"
    assert [(each["seq"], each["ts"] / 1000 - NOW, each["payload"]["value"]) for each in points] == [
        (2, 1, 64_100),
        (3, 2, 64_100),
    ]
    assert [parse_price_event(frame).type for frame in (snapshot, *points)] == ["subscribe", "update", "update"]


async def test_the_twap_averages_a_minute_unless_it_is_set(me, autojump_clock):
    async with signed_in(me) as socket:
        await subscribe(socket, twap())
        me.world.prices.set("btc", 64_060.5)
        await trio.sleep(61.5)
        me.world.prices.set("btc", 64_060.5, twap=63_000)
        await trio.sleep(1)
        values = [float(parse_price_event(frame).payload.value) for frame in await so_far(socket)]

    assert values == [64_000.5 + step for step in range(61)] + [64_060.5, 63_000]


async def test_providers_differ_a_little_and_share_their_channels_seq(me, autojump_clock):
    async with signed_in(me) as socket:
        frames = await subscribe(socket, spot(), spot("pyth"), spot("binance"), twap())

    snapshots = frames[1::2]
    assert [frame["seq"] for frame in snapshots] == [1, 2, 3, 1]
    assert [frame["payload"]["source"] for frame in snapshots] == ["chainlink", "pyth", "binance", "chainlink"]
    values = {frame["payload"]["data"][-1]["value"] for frame in snapshots[:3]}
    assert len(values) == 3
    assert max(values) / min(values) < 1.001


@pytest.mark.parametrize(
    ("item", "error"),
    [
        (spot(), {"code": "chainlink_key_required", "status": 4010}),
        (twap("pyth"), {"code": "chainlink_key_required", "status": 4010}),
        (spot("pyth", "hypeusd"), {"code": "chainlink_key_required", "status": 4010}),
        ({"channel": "price.crypto", "filter": {"symbol": "btcusd"}}, {"code": "provider_required", "status": 4011}),
        (spot("coinbase"), {"code": "bad_filter"}),
        (twap(window="60"), {"code": "bad_filter"}),
        (spot() | {"channel": "prices"}, {"code": "bad_channel"}),
    ],
)
async def test_a_refused_subscription_leaves_the_others_alone(me, autojump_clock, item, error):
    async with signed_in(me, key=None) as socket:
        refusal, ack, _ = await subscribe(socket, item, spot("pyth"))

    assert refusal == {"op": "error", "channel": item["channel"], **error}
    assert ack["op"] == "subscribed"


async def test_it_needs_credentials_and_takes_the_chainlink_key_only_with_the_first(me, autojump_clock):
    me.world.chainlink_keys = {"granted"}
    async with me.socket("/ws/price") as socket:
        await socket.connection.send_message("PING")
        await socket.say(op="subscribe", **spot("pyth"))
        await socket.say(op="auth", chainlink_api_key="granted")
        await socket.say(op="auth", auth=me.credentials | {"secret": "wrong"})
        await socket.say(op="auth", auth=me.credentials, chainlink_api_key="guessed")
        await socket.say(op="auth", auth=me.credentials, chainlink_api_key="granted")
        answers = [frame.get("code", frame["op"]) for frame in await subscribe(socket, spot())]
    async with signed_in(me, "granted") as socket:
        assert (await subscribe(socket, spot()))[0]["op"] == "subscribed"

    assert answers == [
        "bad_op",
        "auth_required",
        "bad_op",
        "auth_invalid",
        "authed",
        "authed",
        "chainlink_key_required",
    ]


async def test_a_fallback_is_named_in_the_reply_and_in_each_point(me, autojump_clock):
    me.faults.price_provider = "binance"
    async with signed_in(me) as socket:
        ack, snapshot = await subscribe(socket, spot())
        await trio.sleep(1)
        (point,) = await so_far(socket)

    assert {ack["provider"], snapshot["payload"]["source"], point["payload"]["source"]} == {"binance"}


async def test_a_repeat_gets_no_snapshot_and_an_unknown_price_an_empty_one(me, autojump_clock):
    async with signed_in(me) as socket:
        await subscribe(socket, spot())
        assert [frame["op"] for frame in await subscribe(socket, spot())] == ["subscribed"]
        frames = await subscribe(socket, spot(symbol="ethusd"), twap(window=30))
        assert [frame["payload"]["data"] for frame in frames[1::2]] == [[], []]

        await socket.say(op="unsubscribe", **spot())
        await trio.sleep(5)
        assert await so_far(socket) == [{"op": "unsubscribed", "channel": "price.crypto"}]


async def test_dropped_points_are_counted_in_the_next_frame(me, autojump_clock):
    async with signed_in(me) as socket:
        await subscribe(socket, spot())
        me.faults.price(times=3).drop()
        await trio.sleep(5)

        assert [(frame["seq"], frame.get("dropped")) for frame in await so_far(socket)] == [(2, 3), (3, None)]


@pytest.mark.parametrize(
    ("code", "requests"),
    [
        ("sub_limit", [{"op": "subscribe", "subscriptions": [spot(symbol=f"coin{n}") for n in range(65)]}]),
        ("rate_limited", [{"op": "subscribe", **spot()}] * 21),
        ("auth_attempts", [{"op": "auth"}] * 8),
        (None, [{"op": "ping", "rid": "x" * 70_000}]),
    ],
)
async def test_a_breach_of_a_limit_closes_the_socket(me, autojump_clock, code, requests):
    async with signed_in(me) as socket:
        for request in requests:
            await socket.say(**request)
        frame, close_code = await until_closed(socket)

    assert (frame and frame["code"], close_code) == (code, 4008)


async def test_a_client_may_stay_silent_only_once_it_has_signed_in(me, autojump_clock):
    async with signed_in(me) as socket, me.socket("/ws/price") as stranger:
        assert (await until_closed(stranger), me.world.now - NOW) == ((None, 4008), 120)
        await trio.sleep(600)
        assert await so_far(socket) == []


async def test_two_missed_pongs_close_the_socket(nursery, autojump_clock):
    me = await start(nursery)

    assert await deaf_socket(me, "/ws/price") == [(25, "PING"), (50, "PING"), (75, "PING"), (75, 4002)]


@pytest.mark.parametrize(("coin", "dollars"), [("gold", 1), ("btc", 0), ("btc", float("nan"))])
async def test_a_bad_price_is_refused(me, autojump_clock, coin, dollars):
    with pytest.raises(ValueError, match=r"no coin|above zero"):
        me.world.prices.set(coin, dollars)
