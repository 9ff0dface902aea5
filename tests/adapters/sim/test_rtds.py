import json
from contextlib import asynccontextmanager

import pytest
import trio
from trio_websocket import ConnectionClosed

from pm_engine.adapters.sim.rtds import RtdsConnection
from pm_engine.sim import captured
from tests.adapters.sim.client import NOW


@asynccontextmanager
async def activity(me, *kinds):
    async with me.socket("/ws/rtds") as listener:
        await listener.say(action="subscribe", subscriptions=[{"topic": "activity", "type": kind} for kind in kinds])
        assert await listener.events_so_far() == [""]
        yield listener


def trade(me):
    me.outsider.rest(me.yes, "BUY", 0.4, 10)
    me.outsider.take(me.yes, "SELL", 0.4, 10)


async def test_a_trade_is_reported_in_the_takers_terms_under_the_hash_of_its_print(me, autojump_clock):
    me.outsider.rest(me.yes, "BUY", 0.4, 10)
    async with activity(me, "orders_matched") as rtds, me.socket("/ws/market") as market:
        await market.say(type="market", assets_ids=[me.no])
        await market.events_so_far()

        me.wallet.take(me.no, "BUY", 0.6, 7.5)

        assert await rtds.events_so_far() == []  # until its block
        await trio.sleep(2)
        (first,) = await rtds.events_so_far()
        printed = (await market.events_so_far())[-1]
    payload = first["payload"]
    assert (first["topic"], first["type"], first["timestamp"]) == ("activity", "orders_matched", (NOW + 2) * 1000)
    assert [payload[key] for key in ("asset", "outcome", "side", "price", "size")] == [me.no, "No", "BUY", 0.6, 7.5]
    assert (payload["conditionId"], payload["transactionHash"]) == (printed["market"], printed["transaction_hash"])
    assert (payload["proxyWallet"], payload["timestamp"]) == (me.signer.address(), NOW + 2)


async def test_a_client_gets_only_the_types_that_it_holds(me, autojump_clock):
    async with activity(me, "*") as rtds:
        await rtds.say(action="unsubscribe", subscriptions=[{"topic": "activity", "type": "trades"}])
        await rtds.say(action="dance")
        assert await rtds.events_so_far() == [{"message": "Invalid request body"}]

        trade(me)

        assert [frame["type"] for frame in await rtds.events_so_far()] == ["orders_matched"]


async def test_it_can_stall_and_be_cut_off(me, autojump_clock):
    async with activity(me, "trades") as rtds:
        me.faults.silence_sockets("rtds")
        trade(me)
        assert await rtds.events_so_far() == []

        me.faults.close_sockets("rtds")
        with pytest.raises(ConnectionClosed):
            await rtds.connection.get_message()


def test_a_replayed_print_is_reported_if_it_has_a_size_and_a_side(tmp_path):
    bare = {"event_type": "last_trade_price", "market": "0xab", "asset_id": "7", "price": "0.4", "timestamp": "1000"}
    (path := tmp_path / "prints.json").write_text(json.dumps([bare, bare | {"size": "5", "side": "BUY"}]))
    world = captured([path], now=NOW)
    connection = RtdsConnection(world)
    connection.receive(json.dumps({"action": "subscribe", "subscriptions": [{"topic": "activity", "type": "trades"}]}))
    world.watch(["7"])

    connection.offer(world.advance(NOW + 1))

    assert [json.loads(frame)["payload"]["size"] for frame in connection.outbox if frame] == [5]
