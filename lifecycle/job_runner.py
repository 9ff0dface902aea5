"""Runs the core's jobs, and answers their queries from the wallet, the chain, the listings and the store."""

from contextlib import suppress
from typing import Any, TypeVar

import attrs
import trio

from pm_engine.engine.errors import VenueError
from pm_engine.engine.jobs import (
    AbsenceEvidence,
    AwaitCommit,
    AwaitReconcile,
    GetAbsenceEvidence,
    GetActivity,
    GetChainBalances,
    GetEvents,
    GetFate,
    GetIndexedHoldings,
    GetIndexedTrades,
    GetLeftToVenue,
    GetMayOpenPositions,
    GetMoves,
    GetNodeTime,
    GetObstacle,
    GetOpenOrders,
    GetPayouts,
    GetQuestions,
    GetRateTier,
    GetReceipts,
    GetSales,
    GetTrades,
    GetUnapprovedExchanges,
    GetVenueBalance,
    Job,
    JobQuery,
    LoadOrders,
    LoadStates,
    OpenOrders,
    ReconcileOrders,
    SendTransaction,
    SignCalls,
    Within,
)
from pm_engine.engine.ports import Catalog, Redemptions, Store, Transactions, Wallet
from pm_engine.engine.records.markets import Market
from pm_engine.lifecycle.driver import Driver

T = TypeVar("T")

EVIDENCE_DEADLINE_SECONDS = 3


@attrs.frozen
class JobRunner:
    driver: Driver
    wallet: Wallet
    redemptions: Redemptions
    transactions: Transactions
    catalog: Catalog
    store: Store
    _reconciling: trio.Lock = attrs.field(init=False, factory=trio.Lock)

    async def run(self, job: Job[T]) -> T:
        return await self.driver.run_job(job, self._answer)

    async def reconcile_orders(self) -> None:
        """One at a time, so that an older reading is never taken in after a newer one."""
        async with self._reconciling:
            await self.run(ReconcileOrders())

    async def _answer(self, query: JobQuery[Any]) -> object:
        wallet, redemptions = self.wallet, self.redemptions
        match query:
            case Within(seconds, inner):
                with trio.move_on_after(seconds):
                    return await self._answer(inner)
                raise VenueError(f"no result came within {seconds:g} s")
            case AwaitCommit():
                await self.driver.stored()
                return None
            case AwaitReconcile():
                await self.reconcile_orders()
                return None
            case LoadOrders(order_ids):
                return await self.store.orders(order_ids)
            case LoadStates(event_ids):
                return await self.store.strategy_states(event_ids)
            case GetOpenOrders():
                return OpenOrders(await wallet.open_orders(), wallet.clock_offset)
            case GetTrades(since, also):
                return await wallet.trades(since, also)
            case GetAbsenceEvidence():
                return await self._absence_evidence(query)
            case GetVenueBalance(token_id):
                return await wallet.venue_balance(token_id)
            case GetChainBalances(token_ids):
                return await wallet.chain_balances(token_ids)
            case GetNodeTime():
                return await wallet.node_time()
            case GetIndexedHoldings():
                return await wallet.indexed_holdings()
            case GetActivity(since):
                return await self.transactions.activity(since)
            case GetIndexedTrades(since):
                return await wallet.indexed_trades(since)
            case GetSales(market_id, token_id, since):
                return await wallet.sales(market_id, token_id, since)
            case GetPayouts(market):
                return await wallet.payouts(market)
            case GetUnapprovedExchanges():
                return await wallet.unapproved_exchanges()
            case GetRateTier():
                return await wallet.rate_tier()
            case GetMayOpenPositions():
                return await wallet.may_open_positions()
            case GetReceipts(market, transactions, owed, held_for_seconds):
                return await redemptions.receipts(market, transactions, owed, held_for_seconds)
            case GetLeftToVenue(market):
                return await redemptions.left_to_venue(market)
            case GetObstacle(calls):
                return await self.transactions.obstacle(calls)
            case SignCalls(calls, earlier):
                return await self.transactions.sign(calls, earlier)
            case SendTransaction(signed):
                return await self.transactions.send(signed)
            case GetFate(signed, references):
                return await self.transactions.fate(signed, references)
            case GetMoves(transaction):
                return await self.transactions.moves(transaction)
            case GetQuestions(market_ids):
                return await self.catalog.questions(market_ids)
            case GetEvents(event_ids):
                return (await self.catalog.events_by_id(event_ids)).events
        raise TypeError(f"nothing answers {query}")

    async def _absence_evidence(self, query: GetAbsenceEvidence) -> AbsenceEvidence:
        delays: dict[str, float] = {}
        balances: dict[str, int] = {}

        async def read_delay(market: Market) -> None:
            with suppress(VenueError):
                delays[market.id] = await self.wallet.delay_of(market)

        async def read_balances() -> None:
            with suppress(VenueError):
                balances.update(await self.wallet.chain_balances(query.token_ids))

        with trio.move_on_after(EVIDENCE_DEADLINE_SECONDS):
            async with trio.open_nursery() as nursery:
                for market in query.markets:
                    nursery.start_soon(read_delay, market)
                nursery.start_soon(read_balances)
        return AbsenceEvidence(delays, balances, self.wallet.key_replaced_at)
