"""What the engine needs from the outside. Each is implemented under `adapters/`."""

from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import attrs

from engine.journal import Batch
from engine.ledger.records import Fill
from engine.markets.facts import Fact, Snapshot
from engine.markets.listing import Event, Market
from engine.orders.order import Order, Ticket
from engine.orders.outgoing import Request
from engine.orders.reports import Report
from engine.records import StrategyState


@attrs.frozen
class Found:
    """One whole reading of the listings."""

    events: Sequence[Event]
    filtered_out: int = 0  # events that the slug filter dropped
    unreadable: Sequence[str] = ()  # a description of each row that was lost
    unreadable_events: Collection[str] = ()  # the ids among them: lost, but not gone


class Catalog(Protocol):
    async def open_events(self) -> Found:
        """Every open event of the universe. A pass that cannot be completed raises."""

    async def events_by_id(self, event_ids: Sequence[str]) -> Found:
        """These events, open or closed."""


class MarketSocket(Protocol):
    async def subscribe(self, token_ids: Sequence[str]) -> None: ...

    async def unsubscribe(self, token_ids: Sequence[str]) -> None: ...

    async def ping(self) -> None: ...

    async def receive(self) -> tuple[int, list[Fact]]:
        """One read from the network: how many frames it held, and what they said."""


class MarketData(Protocol):
    def connect(self) -> AbstractAsyncContextManager[MarketSocket]: ...

    async def books(self, token_ids: Sequence[str]) -> list[Snapshot]: ...


class Signer(Protocol):
    def sign(self, ticket: Ticket, market: Market) -> str:
        """The id by which the venue will know the order."""


class Venue(Protocol):
    async def reconcile(self, orders: Sequence[Order], unsettled: Sequence[Fill]) -> Sequence[Report]:
        """What became of the orders and fills that the last run left unfinished."""

    async def send(self, request: Request) -> Sequence[Report]: ...


class Store(Protocol):
    async def commit(self, batch: Batch) -> None:
        """Return once the whole batch is on disk."""

    async def strategy_states(self, event_ids: Sequence[str]) -> list[StrategyState]: ...
