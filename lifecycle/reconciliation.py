"""The tasks that reconcile the ledger with a live account. Each says when one of the core's jobs runs."""

from contextlib import suppress

import trio

from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import VenueFailed
from pm_engine.engine.jobs import CheckCash, CheckPermissions, ExplainCash, ReadCash, ReadPastTrades
from pm_engine.engine.ports import Wallet
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.orders import Order
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.job_runner import JobRunner

FEED_WAIT_SECONDS = 5
ORDERS_EVERY_SECONDS, ORDERS_IN_DOUBT_SECONDS = 10, 2.5
LEAST_GAP_SECONDS = 1
PAST_TRADES_RETRY_SECONDS = 10
CASH_EVERY_SECONDS = PERMISSIONS_EVERY_SECONDS = 30
LAST_CHECK_SECONDS = 3


async def reconcile_account(jobs: JobRunner) -> None:
    """One whole reading of our orders, and then of the cash."""
    with trio.move_on_after(FEED_WAIT_SECONDS):  # a reading made with the feed up leaves no gap after it
        await jobs.driver.until(lambda: jobs.driver.snapshot.user_feed_tried)
    await jobs.reconcile_orders()
    await jobs.run(ReadCash())


async def keep_reconciling_orders(jobs: JobRunner) -> None:
    while True:
        await _until_reconcile_due(jobs.driver)
        try:
            await jobs.reconcile_orders()
            jobs.driver.clear(AlertCode.SWEEP_FAILED)
        except VenueError as error:
            jobs.driver.submit(VenueFailed(AlertCode.SWEEP_FAILED, "Could not check our orders with the venue", error))
            await trio.sleep(max(error.retry_after, ORDERS_IN_DOUBT_SECONDS))


async def read_past_trades(jobs: JobRunner) -> None:
    """A new store does this once."""
    while jobs.driver.snapshot.past_trades_unread:
        try:
            await jobs.run(ReadPastTrades())
        except VenueError as error:
            what = "Nothing is bought until the wallet's earlier trades can be read, unless you run `pm-engine resume`"
            jobs.driver.submit(VenueFailed(AlertCode.HISTORY_UNREAD, what, error))
            await trio.sleep(max(error.retry_after, PAST_TRADES_RETRY_SECONDS))


async def keep_checking_cash(jobs: JobRunner) -> None:
    while True:
        await trio.sleep(CASH_EVERY_SECONDS)
        try:
            await jobs.run(CheckCash())
            jobs.driver.clear(AlertCode.CASH_UNREAD)
        except VenueError as error:
            jobs.driver.submit(VenueFailed(AlertCode.CASH_UNREAD, "Could not read the wallet's cash", error))


async def keep_explaining_cash(jobs: JobRunner) -> None:
    """Apart from `keep_checking_cash`, so that a slow index never holds up a deposit."""
    while True:
        await trio.sleep(CASH_EVERY_SECONDS)
        try:
            await jobs.run(ExplainCash())
            jobs.driver.clear(AlertCode.INCOME_UNREAD)
        except VenueError as error:
            what = "Could not look for income, or for why the wallet's cash has changed"
            jobs.driver.submit(VenueFailed(AlertCode.INCOME_UNREAD, what, error))
            await trio.sleep(error.retry_after)


async def keep_checking_permissions(jobs: JobRunner) -> None:
    while True:
        await jobs.run(CheckPermissions())
        await trio.sleep(PERMISSIONS_EVERY_SECONDS)


async def still_resting(wallet: Wallet, orders: list[Order]) -> list[Order]:
    """Those of these orders that may yet fill: a last look, for a shutdown that has run out of time.

    They must be as they stood before it, as one that is accepted meanwhile may be missing from the listing.
    """
    with trio.move_on_after(LAST_CHECK_SECONDS), suppress(VenueError):
        listed = {row.order_id for row in await wallet.open_orders()}
        return [order for order in orders if order.id in listed or not (order.rested or order.ending)]
    return orders


async def _until_reconcile_due(driver: Driver) -> None:
    """At once after a gap in the user feed or a hint of another store, and sooner than usual while in doubt."""
    snapshot = driver.snapshot
    for _ in range(round(ORDERS_EVERY_SECONDS / ORDERS_IN_DOUBT_SECONDS)):
        with trio.move_on_after(ORDERS_IN_DOUBT_SECONDS) as waiting:
            await driver.until(lambda: snapshot.reconcile_wanted)
        if snapshot.hints_at_other_store:  # a busy second engine must not use up the rate limit for reads
            gap_left = snapshot.reconcile_began_at + LEAST_GAP_SECONDS - driver.now()
            await trio.sleep(min(max(gap_left, 0), LEAST_GAP_SECONDS))
        if not waiting.cancelled_caught or snapshot.orders_in_doubt:
            return
