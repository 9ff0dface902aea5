import pytest
import trio

from pm_engine import feeds
from pm_engine.engine.events import GameRead
from tests.kit.feeds import Listener, feed_alerts, refuse_dials, submitted

HOCKEY = {"tags": ["nhl"]}


@pytest.mark.parametrize("keep_alive", ["text", "protocol", "null"])
async def test_a_listed_games_scores_are_heard_after_any_kind_of_keep_alive(autojump_clock, rig, keep_alive):
    rig.faults.sports_keep_alive = keep_alive
    game = rig.world.list_game()
    unlisted = rig.world.list_game("Prairie Bison", "Coast Otters", league="nfl")
    async with rig.running(listener := Listener(game=feeds.scores()), universe=HOCKEY):
        reads = submitted(rig, GameRead)
        await trio.sleep(200)
        game.set_score(1, 0, period="P2")
        unlisted.set_score(7, 0)
        game.finish()
        await trio.sleep(1)

        states = [(each.id, each.score, each.period, each.live, each.ended) for each in listener.heard["game"][-2:]]
        assert states == [(str(game.id), "1-0", "P2", True, False), (str(game.id), "1-0", "FT", False, True)]
        assert (len(reads), rig.controls.health().counts.get("reconnects"), feed_alerts(rig)) == (2, None, {})


async def test_a_silent_socket_is_replaced(autojump_clock, rig):
    game = rig.world.list_game()
    async with rig.running(listener := Listener(game=feeds.scores()), universe=HOCKEY):
        await trio.sleep(10)
        rig.faults.silence_sockets("sports", pongs=False)
        await trio.sleep(70)
        game.set_score(2, 0)
        await trio.sleep(1)
        assert (listener.heard["game"][-1].score, feed_alerts(rig)) == ("2-0", {})


async def test_a_socket_that_stays_down_is_alerted(autojump_clock, rig):
    refuse_dials(rig, "sports")
    async with rig.running(Listener(game=feeds.scores())):
        await trio.sleep(70)
        assert feed_alerts(rig)["scores"][0] == "feed_down"
        assert list(rig.controls.health().feeds_down) == ["scores"]


async def test_a_feed_that_has_no_url_is_alerted(autojump_clock, rig):
    del rig.settings["venue"]["sports_ws_url"]
    async with rig.running(Listener(game=feeds.scores())):
        await trio.sleep(1)
        assert "venue.sports_ws_url is not set" in feed_alerts(rig)["scores"][1]
        assert list(rig.controls.health().feeds_down) == ["scores"]
