"""Reads our orders and trades from the venue, again and again, whatever the user feed has said."""

import math
from contextlib import suppress

import trio

from engine.errors import VenueError
from engine.orders.order import Order
from engine.orders.reports import Traded, Unread
from engine.ports import Store, Wallet
from lifecycle.runtime import Runtime
from lifecycle.user_feed import UserFeed

EVERY, WHEN_URGENT = 10, 2.5
LOOK_EVERY = 0.25
GOOD_FOR = 45  # seconds after a sweep for which entries are allowed
WITNESS_DEADLINE = 3


class Sweeper:
    def __init__(self, runtime: Runtime, wallet: Wallet, store: Store, feed: UserFeed) -> None:
        self._runtime, self._desk = runtime, runtime.core.desk
        self._wallet, self._store, self._feed = wallet, store, feed
        self._one_at_a_time = trio.Lock()
        self._began = -math.inf

    async def keep_sweeping(self) -> None:
        while True:
            await trio.sleep(LOOK_EVERY)
            now, pause = self._runtime.now(), WHEN_URGENT if self._desk.sweep.urgent else EVERY
            if now - self._began >= pause or self._began < self._feed.up_since <= now:
                try:
                    await self.sweep()
                except VenueError as error:
                    self._runtime.trouble("sweep_failed", "Could not check our orders with the venue", error)
                    await trio.sleep(max(error.retry_after, WHEN_URGENT))

    async def sweep(self) -> None:
        """Orders are read before trades, so that an order which has left the first is found in the second."""
        runtime, desk = self._runtime, self._desk
        async with self._one_at_a_time:
            began = self._began = runtime.now()
            listing = await self._wallet.open_orders()
            venue_began = began + self._wallet.clock_offset
            reports = await self._wallet.trades(*desk.sweep.trades_wanted(venue_began, began))
            trades = [*desk.tracker.strays, *(report for report in reports if isinstance(report, Traded))]
            desk.tracker.strays.clear()
            named = {row.order_id for row in listing} | {trade.order_id for trade in trades}
            if strangers := sorted(order_id for order_id in named if not desk.tracker.known(order_id)):
                await runtime.stored()
                runtime.core.recall(await self._store.orders(strangers), runtime.now())
            desk.report([report for report in reports if not isinstance(report, Traded)], runtime.now())
            missing = desk.sweep.take(listing, trades, began, venue_began, runtime.now())
            desk.read_succeeded(began, runtime.now())
            whole = not any(isinstance(report, Unread) for report in reports)
            desk.gate.account_known_until = began + GOOD_FOR if whole and self._feed.up_since <= began else -math.inf
            runtime.pump()
            if whole:
                await self._judge(missing, began)

    async def _judge(self, missing: list[Order], began: float) -> None:
        """A witness that cannot be reached is reported as such: `judge` knows which of them it needs."""
        sweep, delays, balances = self._desk.sweep, {}, {}

        async def read_delay(market_id: str) -> None:
            with suppress(VenueError):
                delays[market_id] = await self._wallet.delay_of(market_id)

        async def read_balances(token_ids: list[str]) -> None:
            with suppress(VenueError):
                balances.update(await self._wallet.chain_balances(token_ids))

        with trio.move_on_after(WITNESS_DEADLINE):
            async with trio.open_nursery() as nursery:
                for market_id in sorted({order.market_id for order in missing if sweep.needs_delay(order)}):
                    nursery.start_soon(read_delay, market_id)
                nursery.start_soon(read_balances, sorted({order.token_id for order in missing}))
        for order in missing:
            sweep.judge(order, delays.get(order.market_id), balances.get(order.token_id), began, self._runtime.now())
        self._runtime.pump()
