"""The life of an engine, and every task in it.

Each phase's nursery opens inside the last. So a shutdown first ends the tasks of Running, and Draining still has the
feeds, the sender and the writer with which to cancel our orders and hear that they have ended.
"""

from collections.abc import AsyncIterable, Awaitable, Callable
from functools import cached_property
from random import Random
from typing import Literal

import attrs
import trio

from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import HoldingsUnread, PhaseEntered, VenueFailed
from pm_engine.engine.jobs import CheckHoldings
from pm_engine.engine.ports import (
    Catalog,
    LiveVenue,
    Oracle,
    PastPrices,
    PriceStream,
    ScoreStream,
    Store,
    TradeStream,
    Venue,
)
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.phases import Phase
from pm_engine.lifecycle.closures import ClosureWatcher
from pm_engine.lifecycle.discovery import FIRST_PASS_SECONDS, Discovery
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.heartbeat import send_heartbeats
from pm_engine.lifecycle.inputs import fetch_inputs
from pm_engine.lifecycle.job_runner import JobRunner
from pm_engine.lifecycle.log_lines import log_summary_hourly
from pm_engine.lifecycle.monitors import watch_feeds
from pm_engine.lifecycle.new_markets import look_up_new_markets
from pm_engine.lifecycle.on_demand import look_up_on_demand
from pm_engine.lifecycle.price_feed import follow_prices
from pm_engine.lifecycle.reconciliation import (
    keep_checking_cash,
    keep_checking_permissions,
    keep_explaining_cash,
    keep_reconciling_orders,
    read_past_trades,
    still_resting,
)
from pm_engine.lifecycle.reconnect import Reconnector
from pm_engine.lifecycle.recording import recording
from pm_engine.lifecycle.redemption import keep_redeeming
from pm_engine.lifecycle.score_feed import follow_scores
from pm_engine.lifecycle.sender import send_requests
from pm_engine.lifecycle.strategy_log import log_strategies
from pm_engine.lifecycle.stream_thread import SourceReader, read_in_thread
from pm_engine.lifecycle.trade_feed import TradeFollower
from pm_engine.lifecycle.transactions import keep_transacting
from pm_engine.lifecycle.upkeep import keep_store_small
from pm_engine.lifecycle.user_feed import follow_user_feed
from pm_engine.lifecycle.wallet_feed import WalletSources, follow_wallets
from pm_engine.lifecycle.writer import write_commits

Transition = Literal["done", "shut down"]

NEXT_PHASE: dict[Phase, dict[Transition, Phase]] = {
    Phase.STARTING: {"done": Phase.BOOTSTRAPPING, "shut down": Phase.STOPPED},
    Phase.BOOTSTRAPPING: {"done": Phase.RUNNING, "shut down": Phase.DRAINING},
    Phase.RUNNING: {"shut down": Phase.DRAINING},
    Phase.DRAINING: {"done": Phase.STOPPED},
}
RECONCILE_RETRY_SECONDS = 2
HOLDINGS_EVERY_SECONDS, HOLDINGS_IN_DOUBT_SECONDS = 30, 3


@attrs.frozen(kw_only=True)
class LiveAccount:
    jobs: JobRunner
    venue: LiveVenue
    heartbeat: bool


@attrs.frozen(kw_only=True)
class FeedPorts:
    """Each is None if its URL is not set."""

    trades: TradeStream | None
    wallets: WalletSources
    prices: PriceStream | None
    scores: ScoreStream | None


@attrs.frozen(kw_only=True)
class Ports:
    catalog: Catalog
    oracle: Oracle | None
    follow_books: Callable[[Reconnector], Awaitable[None]]  # here, or in the workers of a shard pool
    feeds: FeedPorts
    venue: Venue | None  # None if the driver serves its own paper orders
    reconcile: Callable[[], Awaitable[None]]  # learns what became of the last run's orders
    account: LiveAccount | None  # None on paper
    store: Store
    past_prices: PastPrices | None = None  # for the dashboard
    read_source: SourceReader = read_in_thread  # runs the generator of a `Stream`


@attrs.frozen(kw_only=True)
class Deadlines:
    """In seconds."""

    reconcile: float
    holdings: float
    drain: float


@attrs.define
class Lifecycle:
    driver: Driver
    ports: Ports
    deadlines: Deadlines
    refresh_seconds: float
    random: Random
    _until_shutdown: trio.CancelScope = attrs.field(init=False, factory=trio.CancelScope)

    @cached_property
    def discovery(self) -> Discovery:
        return Discovery(self.driver, self.ports.catalog, self.ports.oracle, self.ports.store, self.refresh_seconds)

    async def run(self, shutdowns: AsyncIterable[object]) -> bool:
        """Run until asked to shut down. A second request ends it at once. False means that orders may be left."""
        driver, account, finished = self.driver, self.ports.account, False
        driver.submit(PhaseEntered(Phase.STARTING))
        async with recording(driver.recorder), trio.open_nursery() as starting:
            starting.start_soon(write_commits, driver, self.ports.store, account.venue if account else None)
            # The strategy driver. Hooks run only while Running, but the other phases need its timers too.
            starting.start_soon(driver.run_hooks_and_timers)
            starting.start_soon(self._await_shutdown, shutdowns, starting.cancel_scope)
            await driver.stored()
            drained = self._until_shutdown.cancel_called or await self._bootstrap()
            await driver.stored()
            finished = drained
            starting.cancel_scope.cancel()
        return finished

    async def _bootstrap(self) -> bool:
        driver, ports, account = self.driver, self.ports, self.ports.account
        discovery = self.discovery
        closures, reconnector = ClosureWatcher(discovery, ports.store), Reconnector(driver, self.random)
        self._advance("done")
        async with trio.open_nursery() as bootstrapping:
            bootstrapping.start_soon(ports.follow_books, reconnector)
            if ports.venue:
                bootstrapping.start_soon(send_requests, driver, ports.venue)
            if account:
                bootstrapping.start_soon(account.venue.keep_warm)
                bootstrapping.start_soon(follow_user_feed, driver, account.jobs.wallet, reconnector)
                bootstrapping.start_soon(keep_checking_permissions, account.jobs)
            with self._until_shutdown:
                await self._reconcile_at_start()
                if account:
                    bootstrapping.start_soon(keep_reconciling_orders, account.jobs)
                    bootstrapping.start_soon(read_past_trades, account.jobs)
                    bootstrapping.start_soon(keep_checking_cash, account.jobs)
                    bootstrapping.start_soon(keep_explaining_cash, account.jobs)
                    bootstrapping.start_soon(keep_transacting, account.jobs)
                    bootstrapping.start_soon(send_heartbeats, driver, account.venue, account.heartbeat)
                await self._discover_at_start(discovery, closures)
                await trio.lowlevel.checkpoint()  # a shutdown that has just come must not be overtaken
                await self._trade(discovery, closures, reconnector)
            drained = await self._drain()
            bootstrapping.cancel_scope.cancel()
        self._advance("done")
        return drained

    async def _trade(self, discovery: Discovery, closures: ClosureWatcher, reconnector: Reconnector) -> None:
        """Only a shutdown ends it."""
        driver, ports = self.driver, self.ports
        async with trio.open_nursery() as running:
            self._advance("done")
            running.start_soon(discovery.keep_discovering)
            running.start_soon(look_up_new_markets, discovery)
            running.start_soon(look_up_on_demand, discovery)
            running.start_soon(closures.keep_watching)
            running.start_soon(fetch_inputs, driver, ports.read_source)
            trades = TradeFollower(driver, ports.feeds.trades)
            running.start_soon(trades.keep_following, reconnector)
            running.start_soon(follow_wallets, driver, ports.feeds.wallets, trades)
            running.start_soon(follow_prices, driver, ports.feeds.prices, reconnector)
            running.start_soon(follow_scores, driver, ports.feeds.scores, reconnector)
            if ports.account:
                running.start_soon(self._keep_reconciling_holdings, ports.account.jobs)
                running.start_soon(keep_redeeming, ports.account.jobs)
            running.start_soon(watch_feeds, driver, trades.configured)
            running.start_soon(log_strategies, driver.snapshot)
            running.start_soon(log_summary_hourly, driver.snapshot)
            running.start_soon(keep_store_small, ports.store, driver.until)

    async def _drain(self) -> bool:
        """A trade or a transaction that is slow to settle is no failure: the next start hears how it went."""
        snapshot, account = self.driver.snapshot, self.ports.account
        with trio.move_on_after(self.deadlines.drain):
            await self.driver.until(lambda: snapshot.at_rest)
        left = snapshot.orders_in_flight()
        if left and account:
            left = await still_resting(account.jobs.wallet, left)
        if left:
            text = (
                f"The shutdown ran out of time with {len(left)} orders open, which may still fill. "
                "Cancel them on Polymarket, or start the engine again."
            )
            self.driver.alert(AlertCode.DRAIN_DEADLINE, text)
        return not left

    async def _reconcile_at_start(self) -> None:
        """Nothing trades until one reading succeeds."""
        while True:
            error, pause = VenueError(f"no answer within {self.deadlines.reconcile:g} s"), 0.0
            with trio.move_on_after(self.deadlines.reconcile):
                try:
                    await self.ports.reconcile()
                    break
                except VenueError as raised:
                    error, pause = raised, max(raised.retry_after, RECONCILE_RETRY_SECONDS)
            what = "Nothing trades until our orders can be checked with the venue"
            self.driver.submit(VenueFailed(AlertCode.RECONCILE_FAILED, what, error))
            await trio.sleep(pause)
        self.driver.clear(AlertCode.RECONCILE_FAILED)
        await self.driver.stored()

    async def _discover_at_start(self, discovery: Discovery, closures: ClosureWatcher) -> None:
        """One try. Positions need their stops whether or not the listings can be read."""
        with trio.move_on_after(FIRST_PASS_SECONDS) as deadline:
            await discovery.run_pass()
            await closures.check()
        if deadline.cancelled_caught:
            text = (
                f"Reading the list of markets took more than {FIRST_PASS_SECONDS} s. "
                "The engine starts without it, and keeps trying."
            )
            self.driver.alert(AlertCode.DISCOVERY_FAILED, text)

    async def _keep_reconciling_holdings(self, jobs: JobRunner) -> None:
        """A chain that cannot be read holds up no exit, so a failure is only reported."""
        in_doubt = False
        while True:
            with trio.move_on_after(self.deadlines.holdings) as deadline:
                try:
                    await jobs.run(CheckHoldings(thorough=not in_doubt))
                    self.driver.clear(AlertCode.HOLDINGS_UNCHECKED)
                except VenueError as error:
                    self.driver.submit(HoldingsUnread(str(error)))
            if deadline.cancelled_caught:
                self.driver.submit(HoldingsUnread(f"no answer within {self.deadlines.holdings:g} s"))
            in_doubt = self.driver.snapshot.holdings_in_doubt
            await trio.sleep(HOLDINGS_IN_DOUBT_SECONDS if in_doubt else HOLDINGS_EVERY_SECONDS)

    async def _await_shutdown(self, shutdowns: AsyncIterable[object], everything: trio.CancelScope) -> None:
        async for _ in shutdowns:
            if self._until_shutdown.cancel_called:
                everything.cancel()
            else:
                self._until_shutdown.cancel()
                self._advance("shut down")

    def _advance(self, transition: Transition) -> None:
        self.driver.submit(PhaseEntered(NEXT_PHASE[self.driver.snapshot.phase][transition]))
