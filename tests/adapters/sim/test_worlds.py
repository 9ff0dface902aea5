"""The leaders' world and the sports world, and what all generated worlds have in common."""

import json
import tomllib
from collections import Counter
from itertools import pairwise

import httpx
import pytest
import trio
from polymarket.models.gamma.event import Event

from pm_engine.sim import LEADERS, leaders_world, rewards_world, sports_world, updown_world
from tests.adapters.sim.client import NOW, Follower, events_of
from tests.adapters.sim.trading import start
from tests.kit.process import run, simulator


@pytest.mark.parametrize("make", [leaders_world, rewards_world, sports_world, updown_world])
def test_a_seed_gives_the_same_frames_whatever_the_step(make):
    def frames(seed, step):
        world = make(seed, now=NOW)
        return [frame for second in range(step, 401, step) for frame in world.advance(NOW + second)]

    assert frames(1, 1) == frames(1, 100) != frames(2, 100)


@pytest.mark.parametrize("make", [leaders_world, rewards_world, sports_world])
def test_books_follow_from_their_frames_and_the_sdk_reads_every_row(make):
    world = make(now=NOW)
    follower = Follower()
    follower.follow(world.watch([token for market in world.markets for token in (market.yes, market.no)]))

    follower.follow(world.advance(NOW + 200))

    assert follower.changes_checked > 500
    assert sum(len(Event.parse_response(row).markets) for row in events_of(world)) == len(world.markets)


@pytest.mark.parametrize("seed", range(1, 4))
def test_leaders_trade_at_once_and_often_in_every_way(seed):
    world = leaders_world(seed, now=NOW)
    world.advance(NOW + 600)

    trades = [(trade, address.lower()) for address in LEADERS for trade in world.leader(address).trades]
    times = sorted(trade.stages[0].at - NOW for trade, _ in trades)
    assert times[0] + world.faults.settlement_lag < 5
    assert max(later - earlier for earlier, later in pairwise(times)) < 15
    assert "FAILED" not in {trade.status for trade, _ in trades}
    fills = [(fill, fill.order is trade.taker) for trade, wallet in trades for fill in trade.fills_of(wallet)]
    assert len({(fill.order.side, as_taker) for fill, as_taker in fills}) == 4
    assert any(fill.order.side == "BUY" and fill.order.size < 5_000_000 for fill, _ in fills)
    tags = {fill.order.asset.listing.event["tags"][0]["slug"] for fill, _ in fills}
    assert tags == {"weather", "politics", "economy", "pop-culture"}
    assert [row["tags"][0]["slug"] for row in events_of(world, liquidity_max=100)] == ["pop-culture"]


async def test_prices_move_before_each_score_and_the_winner_is_paid(nursery, autojump_clock):
    me = await start(nursery, world=sports_world(now=NOW))
    me.faults.sports_keep_alive = "protocol"
    game = me.world.games[0]
    midpoints = {}

    async def watch_prices():
        while True:
            midpoints[round(me.world.now - NOW, 1)] = game.market.market.book.midpoint
            await trio.sleep(0.1)

    nursery.start_soon(watch_prices)
    frames = []
    async with me.socket("/ws/sports") as socket:
        with trio.move_on_after(420):
            while True:
                frame = json.loads(await socket.connection.get_message())
                frames.append((round(me.world.now - NOW, 1), frame))

    finals = Counter(frame.get("gameId") or frame["metadataGameId"] for _, frame in frames if frame["ended"])
    assert finals == {each.id: 1 for each in me.world.games}
    own = [(at, frame["score"]) for at, frame in frames if frame.get("gameId") == game.id]
    assert own[0] == (60, "0-0")
    at, score = next(each for each in own if each[1] != "0-0")
    jump = midpoints[round(at - 0.5, 1)] - midpoints[round(at - 3.5, 1)]
    assert (jump if score == "1-0" else -jump) > 80_000
    for each in me.world.games:
        assert each.market.payouts == ((10**6, 0) if each.score[0] > each.score[1] else (0, 10**6))


async def test_takers_hit_a_resting_bid_before_the_game(nursery, autojump_clock):
    me = await start(nursery, world=sports_world(now=NOW))
    best = float((await me.read("/book", token_id=me.yes))["bids"][-1]["price"])

    await me.place("BUY", round(best + 0.01, 2), 5)
    await trio.sleep(55)

    assert me.wallet.shares[me.yes] == 5_000_000


@pytest.mark.parametrize(
    ("name", "slug_part"),
    [
        ("updown", "btc-updown-5m-"),
        ("leaders", "highest-temperature"),
        ("sports", "nhl-"),
        ("rewards", "will-proposal-"),
    ],
)
def test_the_command_serves_each_world_under_the_tag_that_it_prints(tmp_path, name, slug_part):
    with simulator("--world", name, cwd=tmp_path) as printed:
        (tag,) = json.loads(printed.rpartition("tags = ")[2])
        url = tomllib.loads(printed)["venue"]["gamma_url"] + "/events/keyset"
        page = httpx.get(url, params={"version": "v2", "tag_slug": tag}, trust_env=False).json()

    assert any(slug_part in row["slug"] for row in page["events"])
    assert (LEADERS[0] in printed) == (name == "leaders")


def test_the_command_takes_files_or_a_world_but_not_both(tmp_path):
    result = run("sim", "--port", 0, "--world", "sports", "frames.json", cwd=tmp_path)

    assert (result.returncode != 0, "either FILES or --world" in result.stderr) == (True, True)
