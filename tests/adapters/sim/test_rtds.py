import json
from contextlib import asynccontextmanager
from operator import itemgetter

import pytest
import trio
from trio_websocket import ConnectionClosed

from pm_engine.adapters.sim.rtds import RtdsConnection
from pm_engine.sim import LEADERS, Script, captured
from tests.adapters.sim.client import NOW
from tests.adapters.sim.trading import start

LEADER = LEADERS[0]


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


async def payloads(rtds, *fields):
    return [tuple(frame["payload"][name] for name in fields) for frame in await rtds.events_so_far() if frame]


async def history(me, **filters):
    return await me.read("/data-api/v2/activity", user=LEADER, type="TRADE", sort_direction="ASC", **filters)


async def test_trades_has_a_takers_average_and_each_maker_in_its_own_terms(nursery, autojump_clock):
    me = await start(nursery, Script(fee_rate=0.05))
    me.wallet.rest(me.no, "BUY", 0.6, 10)
    me.outsider.rest(me.yes, "SELL", 0.5, 10)
    async with activity(me, "trades") as rtds:
        me.world.leader(LEADER).take(me.yes, "BUY", 0.5, 20)
        await trio.sleep(2)
        taker, maker, outsider = [frame["payload"] for frame in await rtds.events_so_far()]

    terms = itemgetter("proxyWallet", "asset", "side", "price", "size")
    assert (terms(taker), taker["fee"]) == ((LEADER, me.yes, "BUY", 0.45, 20), 0.245)
    assert terms(maker) == (me.signer.address(), me.no, "BUY", 0.6, 10)
    assert terms(outsider)[1:] == (me.yes, "SELL", 0.5, 10)
    (row,) = (await history(me))["data"]
    assert (row["price"], row["size"], row["usdc_size"]) == (0.45, 20, 9.245)
    assert (row["transaction_hash"], row["timestamp"]) == (taker["transactionHash"], taker["timestamp"])


async def test_a_leader_trades_in_one_call_and_leaves_the_book_alone(me, autojump_clock):
    me.outsider.rest(me.yes, "SELL", 0.3, 100)
    leader = me.world.leader(LEADER)
    async with activity(me, "trades") as everyone, activity(me, "orders_matched") as takers:
        leader.buy(me.yes, price=0.4, shares=3, maker=True, orders=2)
        leader.sell(me.yes, price=0.5, shares=10)
        await trio.sleep(2)
        fields = "proxyWallet", "side", "size", "transactionHash"
        first, second, sale = [row for row in await payloads(everyone, *fields) if row[0] == LEADER]
        assert [row for row in await payloads(takers, *fields) if row[0] == LEADER] == [sale]

    assert first == second
    assert (first[1:3], sale[1:3]) == (("BUY", 3), ("SELL", 10))
    assert (leader.shares[me.yes], leader.cash) == (0, 10_002_600_000)
    assert me.world.book(me.yes)["asks"] == [{"price": "0.3", "size": "100"}]


@pytest.mark.parametrize("terms", [{"price": 1}, {"shares": 0}, {"orders": 2}, {"maker": True, "orders": 0}])
async def test_a_leaders_impossible_trade_is_refused(me, terms):
    with pytest.raises(ValueError, match="order"):
        me.world.leader(LEADER).buy(me.yes, **{"price": 0.5, "shares": 5} | terms)


async def test_a_failed_trade_is_never_reported_and_a_lost_one_is_in_the_data_api(me, autojump_clock):
    me.faults.trade().fail()
    me.faults.fill(LEADER).drop()
    async with activity(me, "orders_matched") as rtds:
        for shares in 5, 6, 7:
            me.world.leader(LEADER).buy(me.yes, price=0.5, shares=shares)
        await trio.sleep(2)
        assert await payloads(rtds, "size") == [(7,)]

    assert [row["size"] for row in (await history(me))["data"]] == [6, 7]


async def test_the_data_api_lags_caches_and_pages_from_a_start(me, autojump_clock):
    me.faults.data_api_lag = 3
    for shares in 5, 6, 7:
        me.world.leader(LEADER).buy(me.yes, price=0.5, shares=shares)
        await trio.sleep(1)
    assert (await history(me))["data"] == []
    await trio.sleep(14)
    assert (await history(me))["data"] == []

    page = await history(me, start=int(NOW) + 3, limit=1)
    following = await history(me, start=int(NOW) + 3, cursor=page["pagination"]["next_cursor"])
    assert [row["size"] for row in page["data"] + following["data"]] == [6, 7]
    await trio.sleep(1)
    assert len((await history(me))["data"]) == 3


@pytest.mark.parametrize(("name", "rows"), [("market_slug", 2), ("event_slug", 2), ("proxyWallet", 0)])
async def test_only_a_filter_by_slug_passes_anything(nursery, autojump_clock, name, rows):
    me = await start(nursery, Script(), Script())
    first, second = me.world.markets
    value = {"market_slug": first.row["slug"], "event_slug": first.event["slug"], "proxyWallet": LEADER}[name]
    async with me.socket("/ws/rtds") as rtds:
        wanted = {"topic": "activity", "type": "trades", "filters": json.dumps({name: value})}
        await rtds.say(action="subscribe", subscriptions=[wanted])
        for market in first, second:
            me.world.leader(LEADER).buy(market.yes, price=0.5, shares=5)
        await trio.sleep(2)

        assert await payloads(rtds, "asset") == [(first.yes,)] * rows


async def test_empty_frames_come_among_the_rows(me, autojump_clock):
    async with activity(me, "trades") as rtds:
        for _ in range(30):
            trade(me)

        assert (await rtds.events_so_far()).count("") == 1
