"""Spreads a shard's markets over sockets, and keeps every book true."""

import math
from contextlib import suppress

import attrs
import trio
from loguru import logger

from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import BooksLost, Counted, RestBooks
from pm_engine.engine.ports import MarketData
from pm_engine.engine.records.feed import BookFault
from pm_engine.engine.records.measures import Count
from pm_engine.engine.shards import ShardFeed
from pm_engine.engine.util.throttle import Throttle
from pm_engine.lifecycle.market_connection import MarketConnection
from pm_engine.lifecycle.reconnect import Reconnector
from pm_engine.lifecycle.scheduler import ShardDriver

TOKENS_A_SOCKET = 200  # past 500 the venue has been seen to drop snapshots
CHECK_EVERY_SECONDS = 0.2  # while a book is untrusted
AUDIT_EVERY_SECONDS = 3
SOCKET_LAG_SECONDS = 2  # for the socket to catch up with what REST has shown
WARN_OF_RESYNCS_SECONDS, WARN_OF_AUDITS_SECONDS = 10, 60


async def follow_books(driver: ShardDriver, feed: ShardFeed, market_data: MarketData, reconnector: Reconnector) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_audit_quiet_books, driver, feed, market_data)
        nursery.start_soon(_read_books_for_stops, driver, feed, market_data)
        connections = _Connections(driver, feed, market_data, reconnector, nursery)
        while True:
            connections.check(driver.now())
            await trio.sleep(CHECK_EVERY_SECONDS)
            await _until_check_due(driver, feed, connections.due)


async def _until_check_due(driver: ShardDriver, feed: ShardFeed, due: float) -> None:
    """Trio's clock stands still while the machine is suspended, so the shard's last tick is compared too."""
    with trio.move_on_after(max(due - driver.now(), 0)):
        await driver.until(lambda: feed.needs_check(due), after_reads=True)


@attrs.define
class _Connections:
    _driver: ShardDriver
    _feed: ShardFeed
    _market_data: MarketData
    _reconnector: Reconnector
    _nursery: trio.Nursery
    _all: list[MarketConnection] = attrs.Factory(list)
    _by_pair: dict[tuple[str, str], MarketConnection] = attrs.Factory(dict)
    _warnings: Throttle = attrs.Factory(lambda: Throttle(WARN_OF_RESYNCS_SECONDS))

    @property
    def due(self) -> float:
        return min((connection.due for connection in self._all), default=math.inf)

    def check(self, now: float) -> None:
        self._assign()
        self._resync(now)
        for connection in self._all:
            connection.check(now)

    def _assign(self) -> None:
        """Every change names both tokens of its market, so the two always share a socket."""
        for pair, wanted in self._feed.take_subscriptions().items():
            if wanted:
                if pair not in self._by_pair:
                    self._by_pair[pair] = self._one_with_room()
                self._by_pair[pair].subscribe(pair)
            elif connection := self._by_pair.pop(pair, None):
                connection.unsubscribe(pair)
                self._driver.submit(BooksLost(pair, BookFault.UNSUBSCRIBED))
                if not connection.tokens:
                    connection.close()
                    self._all.remove(connection)

    def _one_with_room(self) -> MarketConnection:
        for connection in self._all:
            if len(connection.tokens) < TOKENS_A_SOCKET:
                return connection
        self._all.append(connection := MarketConnection(self._driver, self._feed, self._market_data))
        self._nursery.start_soon(connection.run, self._reconnector)
        return connection

    def _resync(self, now: float) -> None:
        resyncs, events = self._feed.due_resyncs(now)
        labels: dict[BookFault, list[str]] = {}
        for resync in resyncs:
            labels.setdefault(resync.fault, []).append(resync.label)
            connection = self._by_pair[resync.pair]
            if resync.reconnect:
                connection.disconnect("a book keeps freezing")
            connection.subscribe([resync.token_id])
        for fault, (first, *others) in labels.items():
            if self._warnings.allows(fault, now):
                more = f" and {len(others)} more" if others else ""
                logger.warning("Asking again for the book of {}{} ({})", first, more, fault)
        self._driver.submit(*events)


async def _audit_quiet_books(driver: ShardDriver, feed: ShardFeed, market_data: MarketData) -> None:
    warnings = Throttle(WARN_OF_AUDITS_SECONDS)
    while True:
        await trio.sleep(AUDIT_EVERY_SECONDS)
        read_at = driver.now()
        quiet, events = feed.audit(read_at)
        if events:
            driver.submit(*events)
        if not quiet:
            continue
        try:
            snapshots = await market_data.books(quiet)
        except VenueError as error:
            driver.submit(Counted(Count.BOOK_CHECK_FAILURES))
            if warnings.allows(None, read_at):
                logger.warning("Could not check {} quiet books against REST ({})", len(quiet), error)
            await trio.sleep(error.retry_after)
        else:
            await trio.sleep(SOCKET_LAG_SECONDS)
            driver.submit(*feed.compare_with_rest(snapshots, read_at))


async def _read_books_for_stops(driver: ShardDriver, feed: ShardFeed, market_data: MarketData) -> None:
    while True:
        await driver.until(lambda: feed.has_untrusted_books)
        with trio.move_on_after(AUDIT_EVERY_SECONDS), suppress(VenueError):
            if books := await market_data.books(feed.tokens_of_blind_stops()):
                driver.submit(RestBooks(books))
        await trio.sleep(AUDIT_EVERY_SECONDS)
