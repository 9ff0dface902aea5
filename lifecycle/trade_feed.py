"""RTDS, a second source of public trades for the stops, and the first of followed wallets' fills.

It carries the whole venue's trades, so its one socket is open only while there is a stop or a followed wallet.
"""

import math

import trio

from pm_engine.engine.events import RtdsRead, WalletsRead
from pm_engine.engine.ports import TradeStream
from pm_engine.engine.records.feed import Print
from pm_engine.lifecycle.declared_feeds import count_dropped
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.reconnect import Reconnector, keep_pinging

RTDS_PING_SECONDS = 5
NO_TRADE_SECONDS = 10  # on the whole venue; it is known to stall while still answering
LINGER_SECONDS = 60  # after the last stop or followed wallet, as another often follows


class TradeFollower:
    def __init__(self, driver: Driver, stream: TradeStream | None) -> None:
        self.configured = stream is not None
        self.for_wallets = False  # the wallets' task sets it, and wakes the driver's waiters
        self.up_since = math.inf  # when the present socket brought its first trade, on Trio's clock
        self.heard_at = -math.inf
        self._driver = driver
        self._stream = stream
        self._stop_seen_at = -math.inf
        self._serves_stops = False

    async def keep_following(self, reconnector: Reconnector) -> None:
        while self._stream:
            await self._driver.until(self._is_wanted)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(reconnector.keep_connected, "The RTDS socket", self._listen)
                while self._is_wanted():
                    await trio.sleep(LINGER_SECONDS)
                nursery.cancel_scope.cancel()

    def _is_wanted(self) -> bool:
        return self.for_wallets or self._driver.snapshot.has_stops

    async def _listen(self) -> str:
        assert self._stream
        try:
            async with self._stream.connect() as socket, trio.open_nursery() as nursery:
                nursery.start_soon(keep_pinging, socket.ping, RTDS_PING_SECONDS)
                nursery.cancel_scope.relative_deadline = NO_TRADE_SECONDS
                while True:
                    read = await socket.receive()
                    if read.prints:
                        nursery.cancel_scope.relative_deadline = NO_TRADE_SECONDS
                        self._take_prints(read.prints)
                    if read.fills:
                        self._driver.submit(WalletsRead(read.fills))
                    count_dropped(self._driver, read.dropped)
        finally:
            self.up_since = math.inf
            self._tell_stops(None)
        return f"no trade for {NO_TRADE_SECONDS} s"

    def _take_prints(self, prints: list[Print]) -> None:
        """With no stop to use them, they would only fill the recording."""
        snapshot = self._driver.snapshot
        self.heard_at = now = trio.current_time()
        self.up_since = min(self.up_since, now)
        if snapshot.has_stops:
            self._stop_seen_at = now
        if now - self._stop_seen_at <= LINGER_SECONDS or not self.for_wallets:
            self._tell_stops([trade for trade in prints if snapshot.follows(trade.token_id)])
        elif self._serves_stops:
            self._tell_stops(None)

    def _tell_stops(self, prints: list[Print] | None) -> None:
        self._serves_stops = prints is not None
        self._driver.submit(RtdsRead(prints))
