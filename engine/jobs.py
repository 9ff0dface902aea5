"""Jobs: the core's work that takes several readings of the account, such as a reconciliation or a redemption.

A task starts a job with `Core.start`. The job then asks one query at a time, and the task answers it, or gives the
`VenueError` that it met. The job makes every decision, so a test can drive it with no network and no Trio.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Generic, TypeVar

import attrs

from pm_engine.engine.records.chain import Activity, ChainCall, Fate, SignedTransaction, WalletMoves
from pm_engine.engine.records.ledger import IndexedHolding
from pm_engine.engine.records.markets import Event, Exchange, Market
from pm_engine.engine.records.rates import RateTier
from pm_engine.engine.records.reports import ListedOrder, Report
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.records.strategies import StrategyState
from pm_engine.engine.records.wallet import IndexedTrade, WalletReading

T = TypeVar("T")


class Job(Generic[T]):
    """A job whose result is a `T`."""


@attrs.frozen
class ReconcileOrders(Job[None]):
    """Read our orders and trades, book what is new, and judge the orders that are missing."""


@attrs.frozen
class ReadCash(Job[None]):
    """Take the wallet's cash as it is. The orders must have been reconciled just before."""


@attrs.frozen
class CheckCash(Job[bool]):
    """Take the wallet's cash, once any change in it is known not to be a fill. Its result is whether it could."""


@attrs.frozen
class ExplainCash(Job[None]):
    """Book new income, and enter a difference in cash that has lasted."""


@attrs.frozen
class ReadPastTrades(Job[None]):
    """Look for another store's trades from before this store's time."""


@attrs.frozen
class CheckHoldings(Job[None]):
    thorough: bool  # whether the shares that are in no position are read too


@attrs.frozen
class CheckPayouts(Job[None]):
    """Look at the closed markets that are due, book what has been paid, and queue redemptions."""


@attrs.frozen
class AdvanceTransactions(Job[None]):
    """Book the wallet's transactions that have run, and sign and send what is due."""

    batches: bool  # whether one transaction can hold several calls


@attrs.frozen
class CheckPermissions(Job[None]):
    """Read whether the wallet may sell its shares, and open positions."""


@attrs.frozen
class ReadWallet(Job[WalletReading]):
    """Read all that an adoption needs."""


@attrs.frozen
class Finished(Generic[T]):
    result: T


class JobQuery(Generic[T]):
    """A question whose answer is a `T`. Most are a method of a port, which says what they mean."""


@attrs.frozen
class Within(JobQuery[T]):
    """The inner query, which fails with a `VenueError` if it takes longer."""

    seconds: float
    query: JobQuery[T]


@attrs.frozen
class AwaitCommit(JobQuery[None]):
    """Answered once all that has been decided is on disk."""


@attrs.frozen
class AwaitReconcile(JobQuery[None]):
    """Answered after a `ReconcileOrders` job of its own. Those take turns."""


@attrs.frozen
class LoadOrders(JobQuery[Recovered]):
    order_ids: Sequence[str]


@attrs.frozen
class LoadStates(JobQuery[Sequence[StrategyState]]):
    event_ids: Sequence[str]


@attrs.frozen
class OpenOrders:
    orders: Sequence[ListedOrder]
    clock_offset: float  # seconds: the venue's time less ours


@attrs.frozen
class GetOpenOrders(JobQuery[OpenOrders]):
    pass


@attrs.frozen
class GetTrades(JobQuery[Sequence[Report]]):
    since: float  # by the venue's clock
    also: Sequence[str] = ()  # the ids of older trades


@attrs.frozen
class AbsenceEvidence:
    """What could not be read in time is left out."""

    delays: Mapping[str, float]  # by market
    balances: Mapping[str, int]  # by token, from the chain
    key_replaced_at: float


@attrs.frozen
class GetAbsenceEvidence(JobQuery[AbsenceEvidence]):
    """What it takes to judge missing orders. It never fails."""

    markets: Sequence[Market]
    token_ids: Sequence[str]


@attrs.frozen
class GetVenueBalance(JobQuery[int]):
    token_id: str | None  # None asks for cash


@attrs.frozen
class GetChainBalances(JobQuery[dict[str, int]]):
    token_ids: Sequence[str]


@attrs.frozen
class GetNodeTime(JobQuery[float]):
    pass


@attrs.frozen
class GetIndexedHoldings(JobQuery[Sequence[IndexedHolding]]):
    pass


@attrs.frozen
class GetActivity(JobQuery[Sequence[Activity]]):
    since: float


@attrs.frozen
class GetIndexedTrades(JobQuery[Sequence[IndexedTrade]]):
    since: float


@attrs.frozen
class GetSales(JobQuery[Sequence[tuple[int, int]]]):
    market_id: str
    token_id: str
    since: float


@attrs.frozen
class GetPayouts(JobQuery[tuple[float, float] | None]):
    market: Market


@attrs.frozen
class GetReceipts(JobQuery[Mapping[str, int]]):
    market: Market
    transactions: Sequence[str]
    owed: int
    held_for_seconds: float


@attrs.frozen
class GetObstacle(JobQuery[str]):
    calls: Sequence[ChainCall]


@attrs.frozen
class GetLeftToVenue(JobQuery[bool]):
    market: Market


@attrs.frozen
class SignCalls(JobQuery[SignedTransaction]):
    calls: Sequence[ChainCall]
    earlier: Sequence[SignedTransaction]


@attrs.frozen
class SendTransaction(JobQuery[str]):
    signed: SignedTransaction


@attrs.frozen
class GetFate(JobQuery[Fate]):
    signed: Sequence[SignedTransaction]
    references: Sequence[str]


@attrs.frozen
class GetMoves(JobQuery[WalletMoves | None]):
    transaction: str


@attrs.frozen
class GetUnapprovedExchanges(JobQuery[Collection[Exchange]]):
    pass


@attrs.frozen
class GetMayOpenPositions(JobQuery[bool]):
    pass


@attrs.frozen
class GetRateTier(JobQuery[RateTier]):
    pass


@attrs.frozen
class GetQuestions(JobQuery[Mapping[str, str]]):
    market_ids: Sequence[str]


@attrs.frozen
class GetEvents(JobQuery[Sequence[Event]]):
    event_ids: Sequence[str]
