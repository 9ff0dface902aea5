import json
import math
from statistics import NormalDist

import pytest
import trio
from polymarket.models.gamma.event import Event

from pm_engine.sim import updown_world
from tests.adapters.sim.client import NOW, Follower, events_of, flatten, query
from tests.adapters.sim.trading import start, units


def window(world, index=0, coin="btc"):
    slug = f"{coin}-updown-5m-{int(NOW) + 300 * index}"
    return next(market for market in world.markets if market.row["slug"] == slug)


async def client(nursery, **options):
    return await start(nursery, world=updown_world(now=NOW, ahead=900, **options))


def test_windows_are_listed_a_day_ahead_among_a_few_dead_ones():
    world = updown_world(now=NOW + 10, coins=["btc", "eth"])
    soonest = {"series_id": 10684, "order": "endDate", "ascending": "true"}

    assert len(world.markets) == 2 * (3 + 289)
    assert [row["endDate"] < "2027-01-15" for row in events_of(world, **soonest)[:4]] == [True, True, True, False]
    rows = events_of(world, end_date_min="2027-01-15T08:00:10Z", end_date_max="2027-01-15T08:10:00Z", **soonest)
    assert [row["slug"] for row in rows] == ["btc-updown-5m-1800000000", "btc-updown-5m-1800000300"]
    assert world.gamma.events(query(version="v1"))["events"] == []

    event = Event.parse_response(rows[0])
    (market,) = rows[0]["markets"]
    assert (event.title, event.series[0].slug) == (
        "Bitcoin Up or Down - January 15, 3:00AM-3:05AM ET",
        "btc-up-or-down-5m",
    )
    assert (json.loads(market["outcomes"]), market["eventStartTime"]) == (["Up", "Down"], "2027-01-15T08:00:00Z")
    assert (market["cryptoMarketConfig"]["twapLookbackSeconds"], market["feeSchedule"]["rate"]) == (60, 0.05)

    announced = [message["slug"] for message in world.advance(NOW + 300)]
    assert announced == [f"{coin}-updown-5m-{int(NOW) + 86_700}" for coin in ("btc", "eth")]


def test_a_window_resolves_by_the_twap_and_only_then_shows_its_prices():
    world = updown_world(now=NOW, ahead=600)
    winners = set()
    for index in range(12):
        world.advance(NOW + 300 * index)
        opening = world.prices.twap("btc")
        world.advance(NOW + 300 * (index + 1))
        closing = world.prices.twap("btc")
        market = window(world, index)
        assert (market.closed, "eventMetadata" in market.event) == (False, False)

        twin = updown_world(now=NOW, ahead=600)
        twin.advance(world.now + 90)
        resolved = window(twin, index)
        assert resolved.event["eventMetadata"] == {"priceToBeat": opening, "finalPrice": closing}
        assert resolved.payouts == ((10**6, 0) if closing >= opening else (0, 10**6))
        winners.add(resolved.payouts)
    assert len(winners) == 2


async def test_makers_quote_only_while_someone_watches(nursery, autojump_clock):
    me = await client(nursery)
    market = window(me.world)
    follower = Follower()
    await me.http.get("/gamma/events/keyset", params={"version": "v2"})
    assert not market.market.book.has_orders

    async with me.socket("/ws/market") as socket:
        await socket.say(type="market", assets_ids=[market.yes, market.no])
        await trio.sleep(50)
        follower.follow(await socket.events_so_far())
    await trio.sleep(2)

    assert follower.changes_checked > 100
    assert not any(each.market.book.has_orders for each in me.world.markets)
    assert len((await me.read("/book", token_id=market.yes))["asks"]) == 3


async def test_a_taker_with_the_price_finds_an_edge_a_few_times_a_window(nursery, autojump_clock):
    me = await client(nursery)
    deviation = 0.5 / math.sqrt(365 * 86_400)
    edges = []
    await trio.sleep(0.5)
    for index in range(6):
        to_beat = me.world.prices.twap("btc")
        await me.place("BUY", 0.01, 5, token=window(me.world, index).yes)  # which keeps the makers there
        for left in range(300, 60, -1):
            spot = me.world.prices.spot("btc")
            chance = 1 - NormalDist(spot, spot * deviation * math.sqrt(left - 40)).cdf(to_beat)
            for token, fair in (window(me.world, index).yes, chance), (window(me.world, index).no, 1 - chance):
                if asks := me.world.book(token)["asks"]:
                    ask = float(asks[-1]["price"])
                    edges.append(fair - ask - 0.05 * ask * (1 - ask))
            await trio.sleep(1)
        await trio.sleep(60)

    assert 1 <= sum(edge > 0 for edge in edges) / 6 <= 10
    assert sum(edges) / len(edges) < -0.01


@pytest.mark.parametrize("version", ["v1", "v2"])
async def test_a_taker_waits_150_ms_and_its_winnings_are_redeemed(nursery, autojump_clock, version):
    me = await client(nursery, version=version)
    market = window(me.world, 1)
    assert (await me.read(f"/clob-markets/{market.condition_id}"))["itode"]
    assert (await me.place("BUY", 0.2, 10, token=market.yes))["status"] == "live"
    assert me.world.now == NOW

    replies = [await me.place("BUY", 0.51, 10, "FAK", token=token) for token in (market.yes, market.no)]

    assert [(reply["status"], reply["takingAmount"]) for reply in replies] == [("matched", "10")] * 2
    assert me.world.now - NOW == pytest.approx(0.3, abs=1e-3)
    await me.call("DELETE", "/cancel-all")
    await trio.sleep(700)
    before = me.wallet.cash
    me.wallet.redeem(market)
    assert me.wallet.cash - before == units(10)


async def test_a_held_taker_is_checked_again_and_cannot_be_cancelled(nursery, autojump_clock):
    me = await client(nursery)
    market = window(me.world, 1)

    async def meanwhile():
        await trio.sleep(0.1)
        assert (await me.cancel(me.wallet.orders[0].id)).json()["canceled"] == []
        me.wallet.set_cash(1)

    nursery.start_soon(meanwhile)
    batch = [me.submission("BUY", 0.51, 10, "FAK", token=market.yes), me.submission("BUY", 0.2, 10, token=market.yes)]
    taker, maker = (await me.call("POST", "/orders", batch)).json()

    assert ("not enough balance" in taker["errorMsg"], maker["status"]) == (True, "live")


def test_old_windows_are_forgotten_unless_a_wallet_used_them():
    world = updown_world(now=NOW, ahead=600, keep=600)
    used = window(world, 1)
    world.wallet("0x" + "ab" * 20).set_shares(used.yes, 5)

    frames = flatten(world.advance(NOW + 86_400))

    assert len(world.markets) < 12
    assert used.event["id"] in [row["id"] for row in events_of(world, closed=True)]
    assert {message["event_type"] for message in frames} == {"new_market", "market_resolved"}


@pytest.mark.parametrize("options", [{"window": 90}, {"coins": ["gold"]}, {"quote_seconds": 0}, {"ahead": -1}])
def test_bad_terms_are_refused(options):
    with pytest.raises(ValueError, match=r"minutes|no coin|zero"):
        updown_world(now=NOW, **options)
