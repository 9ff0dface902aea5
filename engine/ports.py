"""What the engine needs from the outside. Each is implemented under `adapters/`."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeAlias

import attrs

from pm_engine.engine.effects import Batch, VenueRequest
from pm_engine.engine.events import MarketEvent, PricesRead, SocketRead
from pm_engine.engine.records.chain import Activity, ChainCall, Fate, SignedTransaction, WalletMoves
from pm_engine.engine.records.feed import BestQuotes, BookSnapshot, Print
from pm_engine.engine.records.feeds import PriceSeries, WalletFill
from pm_engine.engine.records.health import HealthSnapshot, Ladder
from pm_engine.engine.records.instructions import (
    Act,
    Adopt,
    AdoptionOffer,
    Instruction,
    NamedOutcome,
    OrderPreview,
    PlaceOrder,
)
from pm_engine.engine.records.ledger import IndexedHolding
from pm_engine.engine.records.market_view import ListedMarket
from pm_engine.engine.records.markets import Event, Exchange, Game, Market, Verdict
from pm_engine.engine.records.orders import OrderSpec
from pm_engine.engine.records.rates import RateTier
from pm_engine.engine.records.reports import ListedOrder, Report
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.records.strategies import StrategyState
from pm_engine.engine.records.wallet import IndexedTrade, Outside


@attrs.frozen
class CatalogReading:
    """One whole reading of the listings."""

    events: Sequence[Event]
    filtered_out: int = 0  # events that the filters on slugs and series dropped
    unreadable: Sequence[str] = ()  # a description of each row that was lost
    unreadable_events: Collection[str] = ()  # the ids among them: lost, but not gone


class Catalog(Protocol):
    async def open_events(self) -> CatalogReading:
        """Every open event of the universe, and some that fail its filters on figures. An incomplete pass raises."""

    async def events_by_id(self, event_ids: Sequence[str]) -> CatalogReading:
        """These events, open or closed."""

    async def events_with(self, market_ids: Sequence[str]) -> CatalogReading:
        """The open events that hold these markets, whatever the universe says."""

    async def events_named(self, key: str) -> CatalogReading:
        """The open events with this slug, or with a market of this slug or token id, whatever the universe says."""

    async def events_of_markets(self, market_ids: Sequence[str]) -> tuple[CatalogReading, set[str]]:
        """Those of their events that belong to the universe, and the markets that need no second look."""

    async def questions(self, market_ids: Sequence[str]) -> dict[str, str]:
        """Of those of these markets that are open, in the universe or not."""


class Oracle(Protocol):
    async def verdicts(self, market_ids: Sequence[str]) -> dict[str, Verdict]:
        """How far the result of each of up to 20 v2 markets has come. It may leave some out."""


class PastPrices(Protocol):
    async def __call__(self, token_id: str, start: int, end: int, now: int) -> list[tuple[int, float]]:
        """The venue's record of a token's midpoint in that span: at most a few thousand times and prices."""


class MarketSocket(Protocol):
    async def subscribe(self, token_ids: Sequence[str]) -> None: ...

    async def unsubscribe(self, token_ids: Sequence[str]) -> None: ...

    async def ping(self) -> None: ...

    async def receive(self) -> SocketRead: ...


class MarketData(Protocol):
    def connect(self) -> AbstractAsyncContextManager[MarketSocket]: ...

    async def books(self, token_ids: Sequence[str]) -> list[BookSnapshot]: ...


@attrs.define
class TradesRead:
    prints: list[Print] = attrs.Factory(list)
    fills: list[WalletFill] = attrs.Factory(list)  # those of followed wallets that are new
    dropped: int = 0  # rows of followed wallets that were garbage


class TradeSocket(Protocol):
    async def ping(self) -> None: ...

    async def receive(self) -> TradesRead: ...


class TradeStream(Protocol):
    def connect(self) -> AbstractAsyncContextManager[TradeSocket]: ...


class FillFilter(Protocol):
    """Stands between both sources of wallets' fills and the core, and lets each fill through once."""

    def follow(self, wallets: frozenset[str]) -> None:
        """From now on, the fills of these wallets. Those that it has let through before may come again."""


@attrs.frozen
class FillsReading:
    fills: Sequence[WalletFill]  # those that are new, oldest first
    complete_to: float  # every fill of the wallet from the time asked for until this one has now come
    whole: bool  # False if more are left than one reading takes
    dropped: int  # rows that were garbage


class FillIndex(Protocol):
    async def fills(self, wallet: str, since: float) -> FillsReading: ...


@attrs.frozen
class ValuesDropped:
    """A feed sent values that were garbage, or were not what had been asked for."""

    count: int


@attrs.frozen
class PriceRefused:
    series: PriceSeries
    problem: str  # with its fix, and safe to log


PriceNews: TypeAlias = PricesRead | PriceRefused | ValuesDropped


class PriceSocket(Protocol):
    async def receive(self) -> list[PriceNews]: ...


class PriceStream(Protocol):
    def connect(self, wanted: Collection[PriceSeries]) -> AbstractAsyncContextManager[PriceSocket]:
        """A socket that is signed in and subscribed."""


class ScoreSocket(Protocol):
    @property
    def heard_at(self) -> float:
        """When it last showed any life, on Trio's clock."""

    async def receive(self) -> list[Game | ValuesDropped]: ...


class ScoreStream(Protocol):
    def connect(self) -> AbstractAsyncContextManager[ScoreSocket]: ...


class Signer(Protocol):
    def sign(self, order_spec: OrderSpec, market: Market) -> str:
        """The id by which the venue will know the order."""


WhyNotSend: TypeAlias = Callable[[], str | None]  # what bars a request now, if anything does


class Venue(Protocol):
    def send(self, request: VenueRequest, why_not_send: WhyNotSend | None = None) -> Awaitable[Sequence[Report]]:
        """The request may leave during the call, so await the result. A submit with no clear answer is reported so.

        If it must first wait, as for a connection, `why_not_send` is asked just before it is written.
        """


class LiveVenue(Venue, Protocol):
    def prepare_orders(self) -> None:
        """Do for the orders that are signed but not yet stored whatever `send` would otherwise have to."""

    async def keep_warm(self) -> None:
        """Keep connections open for orders and cancels, until cancelled."""

    async def keep_alive(self, *, beat: bool) -> Sequence[Report]:
        """Try the order connection, and keep the clock set. With `beat`, also feed the dead-man switch."""


class UserSocket(Protocol):
    async def ping(self) -> None: ...

    async def receive(self) -> Sequence[Report]: ...


class Wallet(Protocol):
    """A live account. Each reading is whole, or it raises."""

    @property
    def clock_offset(self) -> float:
        """The venue's time less ours, as of the last reading."""

    @property
    def key_replaced_at(self) -> float:
        """When the venue last gave another API key, which may not see the orders of the one before."""

    @property
    def key_is_exclusive(self) -> bool:
        """Whether the API key is one that only engines use. A key that was supplied may be the owner's too."""

    def listen(self) -> AbstractAsyncContextManager[UserSocket]: ...

    async def open_orders(self) -> Sequence[ListedOrder]: ...

    async def trades(self, since: float, also: Sequence[str]) -> Sequence[Report]:
        """Every part of the wallet's trades since that venue time, and of those with these ids, or `Unread`."""

    async def may_open_positions(self) -> bool:
        """Whether the venue says that both this region and this account may."""

    async def rate_tier(self) -> RateTier: ...

    async def unapproved_exchanges(self) -> Collection[Exchange]:
        """Those on which the wallet cannot sell, for want of an approval."""

    async def delay_of(self, market: Market) -> float: ...

    async def indexed_holdings(self) -> Sequence[IndexedHolding]:
        """All but shares that have lost, from an index that may lag. So balances must be read from the chain."""

    async def chain_balances(self, token_ids: Sequence[str]) -> dict[str, int]: ...

    async def node_time(self) -> float:
        """The time of the latest block that the RPC node has."""

    async def payouts(self, market: Market) -> tuple[float, float] | None:
        """From the chain. None until the market is resolved."""

    async def venue_balance(self, token_id: str | None) -> int:
        """None asks for cash."""

    async def sales(self, market_id: str, token_id: str, since: float) -> Sequence[tuple[int, int]]:
        """The price and shares of the wallet's sales, by whomever, from the same index."""

    async def indexed_trades(self, since: float) -> Sequence[IndexedTrade]:
        """All of the wallet's from that time of the venue's on, oldest first. Unlike `trades`, under any API key."""


class Redemptions(Protocol):
    """What is known of redemptions, whoever sends them."""

    async def left_to_venue(self, market: Market) -> bool:
        """Whether the wallet is set up to rely on the venue's auto-redeem, and not to send transactions."""

    async def receipts(self, market: Market, transactions: Sequence[str], owed: int, held_for: float) -> dict[str, int]:
        """The cash that each of these transactions, and of any others, brought the wallet for the market's shares.

        It looks no further once `owed` is paid, nor further back than `held_for` seconds.
        """


class Transactions(Protocol):
    """Sends the wallet's own transactions, each in two steps, so that it can be stored before it is sent."""

    @property
    def batches(self) -> bool:
        """Whether one transaction can hold several calls, which then all run or all fail. An EOA's cannot."""

    async def obstacle(self, calls: Sequence[ChainCall]) -> str:
        """What the wallet lacks to make these calls, and the fix. Empty if nothing."""

    async def sign(self, calls: Sequence[ChainCall], earlier: Sequence[SignedTransaction]) -> SignedTransaction:
        """Sign, and send nothing. It takes the nonce of the `earlier` ones if there are any, and else the next.

        With no calls, the transaction only uses up its nonce.
        """

    async def send(self, signed: SignedTransaction) -> str:
        """Send those very bytes, which is safe to repeat. Returns a reference that may help `fate`, or "".

        An error proves nothing: it may still run.
        """

    async def fate(self, signed: Sequence[SignedTransaction], references: Sequence[str]) -> Fate:
        """What became of all those that were signed under one nonce. It needs no reference to find out."""

    async def moves(self, transaction: str) -> WalletMoves | None:
        """Of any transaction, by its hash. None while there is no receipt. One that was reverted moved nothing."""

    async def activity(self, since: float) -> Sequence[Activity]:
        """All from that time on, oldest first, from an index that may lag."""


class Store(Protocol):
    async def commit(self, batch: Batch, meanwhile: Callable[[], None] | None = None) -> None:
        """Return once the whole batch is on disk. `meanwhile` is given if orders wait, to run while the disk works."""

    @property
    def needs_upkeep(self) -> bool:
        """Whether old records wait to be packed or pruned. Only a commit makes it true."""

    async def upkeep(self) -> None:
        """One short step of that work."""

    async def strategy_states(self, event_ids: Sequence[str]) -> list[StrategyState]: ...

    async def events_awaiting_results(self) -> list[str]:
        """The events in which a strategy has forecast a market whose result is not stored, in order of id."""

    async def act_of(self, request_id: str) -> Act | None: ...

    async def orders(self, order_ids: Sequence[str]) -> Recovered:
        """Those of these orders that are ours, with their fills and events."""


class Recorder(Protocol):
    @property
    def unresolved(self) -> Iterable[str]:
        """The recorded events whose results are still to be recorded."""

    async def run(self, until: Callable[[], Awaitable[None]]) -> None: ...

    def record(self, event: MarketEvent, now: float) -> None:
        """Called before the core takes the event. It never waits and never fails."""


class Pipe(Protocol):
    """Between the engine and a shard in another process. It ends when the other side has gone."""

    async def send(self, message: object) -> None: ...

    def __aiter__(self) -> AsyncIterator[Any]: ...


class Control(Protocol):
    """How the operator reaches a running engine."""

    async def act(self, instruction: Instruction | Adopt, who: str) -> Act:
        """Returns once the act is stored. On paper, an adoption raises `RefusedError`."""

    async def offers(self, asked: Adopt) -> list[AdoptionOffer]:
        """What that act would adopt. It raises as `act` does, and `VenueError` if the wallet cannot be read."""

    async def outcomes(self, name: str, *, held: bool) -> list[NamedOutcome]:
        """Those that the name could mean, of all that are held or else open. It may ask the venue, and raise."""

    async def preview(self, asked: PlaceOrder) -> OrderPreview:
        """What that act would place. Raises `RefusedError` for an unknown token, and `VenueError` if none can tell."""

    def outside(self) -> Outside: ...

    def health(self) -> HealthSnapshot: ...

    def quotes(self, token_ids: Iterable[str]) -> dict[str, BestQuotes]: ...

    def ladders(self, event_ids: Iterable[str]) -> list[Ladder]:
        """Those of these events that are followed."""

    def events(self, strategy: str | None = None) -> list[Event]:
        """All that are followed, or those that one strategy follows."""

    def now(self) -> float: ...

    def market(self, market_id: str) -> ListedMarket | None:
        """None unless it is listed. It may be named by a token's id."""

    async def books(self, listed: ListedMarket) -> Mapping[str, BookSnapshot]:
        """Copies of those of its books that are trusted, by token."""

    def first_tokens(self, most: int) -> list[str]:
        """The first outcome's token of each of so many open markets. Those with our money in them come first."""

    async def past_prices(self, token_id: str, start: int, end: int) -> list[tuple[int, float]]:
        """As `PastPrices`. It raises `VenueError`."""
