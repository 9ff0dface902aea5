"""One market socket, connected again for as long as it has tokens."""

import math
from collections.abc import Iterable

import trio

from pm_engine.engine.events import BooksLost, Counted
from pm_engine.engine.ports import MarketData, MarketSocket
from pm_engine.engine.records.feed import BookFault
from pm_engine.engine.records.measures import Count
from pm_engine.engine.shards import ShardFeed
from pm_engine.lifecycle.reconnect import PING_SECONDS, SILENCE_SECONDS, Reconnector
from pm_engine.lifecycle.scheduler import ShardDriver
from pm_engine.lifecycle.wait_queue import WaitQueue

NO_BOOK_TIMEOUT_SECONDS = 15  # with PONGs perhaps, but not one trusted book


class MarketConnection:
    def __init__(self, driver: ShardDriver, feed: ShardFeed, market_data: MarketData) -> None:
        self.tokens: dict[str, None] = {}
        self._driver, self._feed, self._market_data = driver, feed, market_data
        self._lifetime = trio.CancelScope()
        self._connected: trio.CancelScope | None = None
        self._disconnect_cause = ""
        self._had_socket = False  # the last attempt to connect succeeded
        self._sender = WaitQueue()
        self._to_subscribe: dict[str, None] = {}  # afresh, if they are subscribed already
        self._to_unsubscribe = self._ping_due = False
        self._heard_at = self._pinged_at = 0.0
        self._no_book_since = math.inf

    @property
    def due(self) -> float:
        """When `check` next has something to do, as long as every book is trusted."""
        if not self._connected:
            return math.inf
        return min(self._heard_at + SILENCE_SECONDS, self._pinged_at + PING_SECONDS)

    def subscribe(self, token_ids: Iterable[str]) -> None:
        """Get these tokens a snapshot. Subscribing brings it in order with the changes, which REST cannot."""
        wanted = dict.fromkeys(token_ids)
        self.tokens |= wanted
        if self._connected:
            self._to_subscribe |= wanted
            self._driver.submit(BooksLost(list(wanted), BookFault.NO_SNAPSHOT))
            self._sender.wake_ready()

    def unsubscribe(self, token_ids: Iterable[str]) -> None:
        for token_id in token_ids:
            del self.tokens[token_id]
            self._to_subscribe.pop(token_id, None)
        self._to_unsubscribe = True
        self._sender.wake_ready()

    def disconnect(self, cause: str) -> None:
        """It connects again."""
        if self._connected:
            self._disconnect_cause = cause
            self._connected.cancel()

    def close(self) -> None:
        self._lifetime.cancel()

    def check(self, now: float) -> None:
        if not self._connected:
            return
        self._no_book_since = math.inf if self._feed.any_trusted(self.tokens) else min(self._no_book_since, now)
        if now >= self._heard_at + SILENCE_SECONDS:
            self.disconnect(f"silent for {SILENCE_SECONDS} s")
        elif now >= self._no_book_since + NO_BOOK_TIMEOUT_SECONDS:
            self.disconnect(f"no book for {NO_BOOK_TIMEOUT_SECONDS} s")
        elif now >= self._pinged_at + PING_SECONDS:
            self._pinged_at, self._ping_due = now, True
            self._sender.wake_ready()

    async def run(self, reconnector: Reconnector) -> None:
        with self._lifetime:
            await reconnector.keep_connected("A market socket", self._connect)

    async def _connect(self) -> str:
        if self._had_socket:  # counted only now, as one that a shutdown closes is not lost
            self._had_socket = False
            self._driver.submit(Counted(Count.MARKET_SOCKETS_LOST))
        async with self._market_data.connect() as socket:
            self._had_socket = True
            try:
                async with trio.open_nursery() as nursery:
                    self._connected = nursery.cancel_scope
                    self._heard_at = self._no_book_since = self._pinged_at = self._driver.now()
                    self.subscribe(self.tokens)
                    nursery.start_soon(self._send, socket)
                    await self._receive(socket)
            finally:
                self._connected = None
                self._driver.submit(BooksLost(list(self.tokens), BookFault.DISCONNECTED))
        return self._disconnect_cause

    async def _receive(self, socket: MarketSocket) -> None:
        while True:
            self._heard_at = self._driver.submit_read(await socket.receive(), self._feed)

    async def _send(self, socket: MarketSocket) -> None:
        subscribed: dict[str, None] = {}
        while True:
            await self._sender.until(lambda: self._to_subscribe or self._to_unsubscribe or self._ping_due)
            wanted, self._to_subscribe, self._to_unsubscribe = self._to_subscribe, {}, False
            # The venue refuses a second subscription to a token, so a fresh one starts by leaving.
            if leaving := [token for token in subscribed if token in wanted or token not in self.tokens]:
                subscribed = {token: None for token in subscribed if token in self.tokens}
                await socket.unsubscribe(leaving)
            if wanted:
                subscribed |= wanted
                await socket.subscribe(list(wanted))
            if self._ping_due:
                self._ping_due = False
                await socket.ping()
