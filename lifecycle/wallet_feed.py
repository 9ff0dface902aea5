"""Follows other wallets' fills. RTDS brings them at once, and the Data API is read for those that it missed."""

import math

import attrs
import trio
from loguru import logger

from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import FeedChecked, WalletsRead
from pm_engine.engine.ports import FillFilter, FillIndex
from pm_engine.engine.records.health import Feed
from pm_engine.engine.strategy import WalletFeed
from pm_engine.engine.util.backoff import backoff_seconds
from pm_engine.lifecycle.declared_feeds import (
    CHECK_SECONDS,
    count_dropped,
    keep_alerting_unconfigured,
    outage_if_silent,
    while_declared,
)
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.trade_feed import NO_TRADE_SECONDS, TradeFollower

POLL_SECONDS = 15
QUICK_POLL_SECONDS = 2
INDEX_PATIENCE_SECONDS = 45  # without a whole round. One of 100 wallets takes 10 s or more
QUICK_AFTER_RECONNECT_SECONDS = 8  # by then the index has the last fills of the gap
OVERLAP_SECONDS = 300  # the most that is read again of one wallet while another holds the core's time back
RTDS_DOWN_TEXT = (
    "The venue's feed of all trades (RTDS) has been silent for {}. "
    "Followed wallets' fills come seconds late, or not at all."
)
INDEX_DOWN_TEXT = (
    "The Data API could not be read in full for {}. "
    "Until it is, strategies do not hear of followed wallets' fills that the live feed missed."
)


@attrs.frozen
class WalletSources:
    filter: FillFilter
    index: FillIndex | None


async def follow_wallets(driver: Driver, sources: WalletSources, trades: TradeFollower) -> None:
    async def follow(feeds: list[WalletFeed]) -> None:
        if not (sources.index or trades.configured):
            await keep_alerting_unconfigured(driver, Feed.WALLETS, "venue.rtds_url or venue.data_url")
        wallets = frozenset(address for feed in feeds for address in feed.addresses)
        sources.filter.follow(wallets)
        trades.for_wallets = True
        driver.wake_waiters()
        try:
            await _poll_and_watch(driver, sources.index, trades, wallets)
        finally:
            trades.for_wallets = False
            sources.filter.follow(frozenset())

    await while_declared(driver, Feed.WALLETS, WalletFeed, follow)


async def _poll_and_watch(
    driver: Driver, index: FillIndex | None, trades: TradeFollower, wallets: frozenset[str]
) -> None:
    began = trio.current_time()
    poller = _Poller(driver, index, trades, wallets) if index else None
    async with trio.open_nursery() as nursery:
        if poller:
            nursery.start_soon(poller.keep_polling)
        while True:
            await trio.sleep(CHECK_SECONDS)
            outages = []
            if trades.configured:
                outages += outage_if_silent(max(trades.heard_at, began), NO_TRADE_SECONDS, RTDS_DOWN_TEXT, "rtds")
            if poller:
                outages += outage_if_silent(poller.read_at, INDEX_PATIENCE_SECONDS, INDEX_DOWN_TEXT, "index")
            driver.submit(FeedChecked(Feed.WALLETS, outages))


class _Poller:
    def __init__(self, driver: Driver, index: FillIndex, trades: TradeFollower, wallets: frozenset[str]) -> None:
        self.read_at = trio.current_time()  # when a round last ended without a failure
        self._driver = driver
        self._index = index
        self._trades = trades
        self._resume_at = dict.fromkeys(sorted(wallets), -math.inf)
        self._behind = False  # whether a wallet had more fills than one reading takes

    async def keep_polling(self) -> None:
        failures = 0
        while True:
            began = trio.current_time()
            if error := await self._read_round():
                failures += 1
                logger.warning("Followed wallets' fills could not be read ({}); trying again", error)
                await trio.sleep(max(backoff_seconds(QUICK_POLL_SECONDS, POLL_SECONDS, failures), error.retry_after))
                continue
            failures = 0
            self.read_at = trio.current_time()
            await trio.sleep(QUICK_POLL_SECONDS)
            while not self._is_due(began):
                await trio.sleep(1)

    def _is_due(self, last_began: float) -> bool:
        """Rounds are quick while RTDS is down, which makes `up_since` infinite, and until one has covered its gap."""
        has_gap = last_began < self._trades.up_since + QUICK_AFTER_RECONNECT_SECONDS
        return self._behind or has_gap or trio.current_time() - last_began >= POLL_SECONDS

    async def _read_round(self) -> VenueError | None:
        """Read each wallet once. One that fails holds up no other, unless the venue asks for a pause."""
        driver = self._driver
        complete_to = math.inf
        failure = None
        self._behind = False
        for wallet, resume_at in self._resume_at.items():
            try:
                reading = await self._index.fills(wallet, max(driver.snapshot.wallets_since, resume_at))
            except VenueError as error:
                if error.retry_after:
                    return error
                failure = error
                continue
            if reading.fills:
                driver.submit(WalletsRead(reading.fills))
            count_dropped(driver, reading.dropped)
            self._resume_at[wallet] = reading.complete_to - (OVERLAP_SECONDS if reading.whole else 0)
            self._behind |= not reading.whole
            complete_to = min(complete_to, reading.complete_to)
        if not failure:
            driver.submit(WalletsRead([], complete_to))
        return failure
