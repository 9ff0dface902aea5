"""Follows the prices that strategies declare, all on one socket."""

import math

import trio

from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import FeedChecked, PricesRead
from pm_engine.engine.ports import PriceRefused, PriceStream
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.feeds import PriceSeries
from pm_engine.engine.records.health import Feed, Outage
from pm_engine.engine.strategy import PriceFeed
from pm_engine.lifecycle.declared_feeds import (
    CHECK_SECONDS,
    count_dropped,
    keep_alerting_unconfigured,
    outage_if_silent,
    while_declared,
)
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.reconnect import Reconnector

QUIET_SECONDS = 15  # a series has a point each second, and a new socket's snapshot fills the gap
NEVER_HEARD_SECONDS = 300  # before a socket that serves other series is given up for one that it never served


async def follow_prices(driver: Driver, stream: PriceStream | None, reconnector: Reconnector) -> None:
    async def follow(feeds: list[PriceFeed]) -> None:
        if not stream:
            await keep_alerting_unconfigured(driver, Feed.PRICE, "venue.price_ws_url")
        follower = _PriceFollower(driver, stream, {feed.series for feed in feeds})
        async with trio.open_nursery() as nursery:
            nursery.start_soon(reconnector.keep_connected, "The price socket", follower.listen)
            await follower.keep_reporting()

    await while_declared(driver, Feed.PRICE, PriceFeed, follow)


class _PriceFollower:
    """A series counts as heard only when a point is newer than its last: a stalled source still has a snapshot."""

    def __init__(self, driver: Driver, stream: PriceStream, wanted: set[PriceSeries]) -> None:
        self._driver = driver
        self._stream = stream
        self._heard_at = dict.fromkeys(sorted(wanted), trio.current_time())
        self._latest = dict.fromkeys(wanted, -math.inf)  # the time of each series' newest point
        self._refused: set[PriceSeries] = set()  # these have had an alert that says why
        self._failure = ""  # of the last socket, until one brings a price

    async def listen(self) -> str:
        try:
            return await self._listen()
        except* VenueError as group:
            self._failure = str(group.exceptions[0])
            raise

    async def keep_reporting(self) -> None:
        while True:
            await trio.sleep(CHECK_SECONDS)
            cause = f"The socket is down: {self._failure}." if self._failure else "Check that the venue has this coin."
            outages = []
            for series, heard_at in self._heard_at.items():
                if series in self._refused:
                    outages.append(Outage(part=str(series)))
                else:
                    text = f"No price of {series} has come for {{}}, so its reading is stale or missing. {cause}"
                    outages += outage_if_silent(heard_at, QUIET_SECONDS, text, str(series))
            self._driver.submit(FeedChecked(Feed.PRICE, outages))

    async def _listen(self) -> str:
        async with self._stream.connect(self._heard_at.keys()) as socket, trio.open_nursery() as nursery:
            self._failure = ""

            async def receive() -> None:
                while True:
                    for news in await socket.receive():
                        if isinstance(news, PricesRead):
                            self._take(news)
                        elif isinstance(news, PriceRefused):
                            self._refuse(news)
                        else:
                            count_dropped(self._driver, news.count)

            nursery.start_soon(receive)
            cause = await self._until_quiet()
            nursery.cancel_scope.cancel()
        return cause

    def _take(self, prices: PricesRead) -> None:
        self._driver.submit(prices)
        if (at := prices.points[-1].at) > self._latest[prices.series]:
            self._latest[prices.series] = at
            self._heard_at[prices.series] = trio.current_time()
            self._refused.discard(prices.series)

    def _refuse(self, refused: PriceRefused) -> None:
        self._refused.add(refused.series)
        text = f"The price of {refused.series} is not available: {refused.problem}."
        self._driver.alert(AlertCode.FEED_REFUSED, text, f"price {refused.series}")

    async def _until_quiet(self) -> str:
        """Returns why this socket should be given up."""
        opened_at = trio.current_time()
        while True:
            await trio.sleep(CHECK_SECONDS)
            now = trio.current_time()
            unheard = {series for series, heard_at in self._heard_at.items() if heard_at < opened_at}
            useless = len(unheard) == len(self._heard_at) and not unheard <= self._refused
            for series, heard_at in self._heard_at.items():
                patience = NEVER_HEARD_SECONDS if series in unheard and not useless else QUIET_SECONDS
                if now - max(heard_at, opened_at) >= patience:
                    return f"no price of {series} for {patience} s"
