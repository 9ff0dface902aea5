"""Follows the state of listed games, while a strategy declares the feed."""

import trio

from pm_engine.engine.events import FeedChecked, GameRead
from pm_engine.engine.ports import ScoreSocket, ScoreStream, ValuesDropped
from pm_engine.engine.records.health import Feed
from pm_engine.engine.strategy import ScoreFeed
from pm_engine.lifecycle.declared_feeds import (
    CHECK_SECONDS,
    count_dropped,
    keep_alerting_unconfigured,
    outage_if_silent,
    while_declared,
)
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.reconnect import Reconnector

SILENCE_SECONDS = 35  # the venue shows life at least every 15
DOWN_TEXT = "The sports socket has been silent for {}. Scores are stale, and a game may start or end unheard."


async def follow_scores(driver: Driver, stream: ScoreStream | None, reconnector: Reconnector) -> None:
    async def follow(_: list[ScoreFeed]) -> None:
        if not stream:
            await keep_alerting_unconfigured(driver, Feed.SCORES, "venue.sports_ws_url")
        follower = _ScoreFollower(driver, stream)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(reconnector.keep_connected, "The sports socket", follower.listen)
            while True:
                await trio.sleep(CHECK_SECONDS)
                driver.submit(FeedChecked(Feed.SCORES, outage_if_silent(follower.heard_at, SILENCE_SECONDS, DOWN_TEXT)))

    await while_declared(driver, Feed.SCORES, ScoreFeed, follow)


class _ScoreFollower:
    def __init__(self, driver: Driver, stream: ScoreStream) -> None:
        self.heard_at = trio.current_time()
        self._driver = driver
        self._stream = stream

    async def listen(self) -> str:
        async with self._stream.connect() as socket, trio.open_nursery() as nursery:
            nursery.start_soon(self._receive, socket)
            opened_at = trio.current_time()
            while trio.current_time() - max(self.heard_at, opened_at) < SILENCE_SECONDS:
                await trio.sleep(CHECK_SECONDS)
                self.heard_at = max(self.heard_at, socket.heard_at)
            nursery.cancel_scope.cancel()
        return f"silent for {SILENCE_SECONDS} s"

    async def _receive(self, socket: ScoreSocket) -> None:
        driver = self._driver
        while True:
            for news in await socket.receive():
                if isinstance(news, ValuesDropped):
                    count_dropped(driver, news.count)
                elif driver.snapshot.lists_game(news.id):
                    driver.submit(GameRead(news))
