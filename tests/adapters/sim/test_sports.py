import json
import os
from pathlib import Path

import jsonschema
import pytest
import trio
from polymarket.models.gamma.event import Event
from polymarket.models.sports_events import parse_sports_event

from tests.adapters.sim.client import NOW, events_of
from tests.adapters.sim.trading import deaf_socket


async def heard(socket, seconds=1):
    """The game frames of the next seconds. Pings are answered."""
    frames = []
    with trio.move_on_after(seconds):
        while True:
            if (text := await socket.connection.get_message()) == "ping":
                await socket.connection.send_message("pong")
            else:
                frames.append(json.loads(text))
    return frames


async def played(me, **terms):
    game = me.world.list_game(**terms)
    async with me.socket("/ws/sports") as socket:
        await heard(socket)
        game.start()
        game.set_score(2, 1, period="P2", elapsed="04:10")
        game.finish()
        return game, await heard(socket, 100)


async def test_each_frame_is_the_whole_state_and_the_final_one_comes_once(me, autojump_clock):
    game, frames = await played(me)
    async with me.socket("/ws/sports") as latecomer:
        assert await heard(latecomer, 100) == []

    states = [parse_sports_event(frame).payload for frame in frames]
    assert [(each.game_id, each.score, each.period, each.live, each.ended) for each in states] == [
        (game.id, "0-0", "P1", True, False),
        (game.id, "2-1", "P2", True, False),
        (game.id, "2-1", "FT", False, True),
    ]
    assert states[-1].finished_at.timestamp() == NOW + 1
    with pytest.raises(ValueError, match="has ended"):
        game.set_score(3, 1)


async def test_cricket_has_a_string_id_and_the_nfl_puts_the_away_score_first(me, autojump_clock):
    cricket, frames = await played(me, league="cricket")
    assert {(frame["metadataGameId"], "gameId" in frame) for frame in frames} == {(cricket.id, False)}
    assert ("gameId" in cricket.market.event, cricket.market.event["eventMetadata"]) == (False, {"gameId": cricket.id})

    _, frames = await played(me, league="nfl")
    assert frames[-1]["score"] == "1-2"


async def test_frames_differ_from_the_spec_only_as_the_sdk_does(me, autojump_clock):
    if not (folder := os.environ.get("PM_ENGINE_SPECS")):
        pytest.skip("set PM_ENGINE_SPECS to a folder of the venue's OpenAPI and AsyncAPI files")
    schema = json.loads((Path(folder) / "asyncapi-sports.json").read_text())["components"]["schemas"]["SportResult"]
    _, frames = await played(me)

    errors = {error.message for frame in frames for error in jsonschema.Draft7Validator(schema).iter_errors(frame)}
    assert errors == {"'slug' is a required property"}
    unlisted = {name for frame in frames for name in frame} - schema["properties"].keys()
    assert unlisted == {"gameId", "leagueAbbreviation", "homeTeam", "awayTeam", "status", "finishedTimestamp"}


async def test_gamma_follows_the_game(me, autojump_clock):
    game = me.world.list_game("Lions", "Bears", starts_in=90)
    me.world.list_game("Owls", "Hares")
    assert events_of(me.world, live=True) == []

    game.set_score(1, 0)

    (row,) = events_of(me.world, game_id=game.id)
    assert (
        events_of(me.world, live=True) == events_of(me.world, start_time_max=row["startTime"], ended=False)[1:] == [row]
    )
    event = Event.parse_response(row)
    assert (event.sports.game_id, event.sports.score) == (game.id, "1-0")
    assert [(team.name, team.ordering) for team in event.sports.teams] == [("Lions", "home"), ("Bears", "away")]
    terms = event.markets[0].sports
    assert (terms.game_id, terms.sports_market_type) == (str(game.id), "moneyline")
    assert terms.game_start_time.timestamp() == NOW + 90

    game.finish()
    assert [each["id"] for each in events_of(me.world, ended=True)] == [row["id"]]


async def test_orders_outlive_an_early_start_and_end_at_the_official_one(me, autojump_clock):
    game = me.world.list_game(starts_in=60)
    await me.place("BUY", 0.4, 10, token=game.market.yes)
    game.start()
    await trio.sleep(59)
    assert len(me.wallet.open_orders) == 1

    await trio.sleep(1)
    assert [order.status for order in me.wallet.orders] == ["CANCELED"]


async def test_a_game_is_listed_only_once(me, autojump_clock):
    me.world.list_game()
    with pytest.raises(ValueError, match="listed already"):
        me.world.list_game()


async def test_a_frame_can_be_lost(me, autojump_clock):
    me.faults.score(skip=2).drop()
    _, frames = await played(me)

    assert [frame["ended"] for frame in frames] == [False, False]


@pytest.mark.parametrize(
    ("keep_alive", "received"),
    [
        ("text", [(5, "ping"), (10, "ping"), (15, 1008)]),
        ("protocol", [(15, "PING"), (30, "PING"), (45, "PING"), (45, 1008)]),
        ("null", [(second, "null") for second in range(15, 100, 15)]),
    ],
)
async def test_it_keeps_itself_alive_in_three_ways(me, autojump_clock, keep_alive, received):
    me.faults.sports_keep_alive = keep_alive

    assert await deaf_socket(me, "/ws/sports") == received
