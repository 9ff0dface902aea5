"""The operator's way in, for signals, commands and the API alike."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

import attrs
import trio

from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.engine.events import BooksAsked
from pm_engine.engine.ports import PastPrices
from pm_engine.engine.records.feed import BestQuotes, BookSnapshot
from pm_engine.engine.records.health import HealthSnapshot, Ladder
from pm_engine.engine.records.instructions import (
    Act,
    Adopt,
    AdoptionOffer,
    CancelOrders,
    ExitPosition,
    Instruction,
    NamedOutcome,
    OrderPreview,
    PlaceOrder,
    Resolve,
)
from pm_engine.engine.records.market_view import ListedMarket
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.wallet import Outside
from pm_engine.lifecycle.adoption import adopt, adoption_offers
from pm_engine.lifecycle.discovery import Discovery
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.job_runner import JobRunner
from pm_engine.lifecycle.operator_orders import OperatorOrders
from pm_engine.lifecycle.phases import LiveAccount
from pm_engine.lifecycle.reconciliation import reconcile_account

ASK_VENUE_SECONDS = 20
ASK_SHARD_SECONDS = 2


@attrs.frozen
class OperatorControl:
    driver: Driver
    account: LiveAccount | None
    discovery: Discovery
    idle_strategies: Sequence[str] = ()  # those of the settings, if the engine runs without them
    _one_request_at_a_time: trio.Lock = attrs.field(init=False, factory=trio.Lock)
    read_past_prices: PastPrices | None = None
    _asking_for_books: trio.Lock = attrs.field(factory=trio.Lock, init=False)

    async def act(self, instruction: Instruction | Adopt, who: str) -> Act:
        if isinstance(instruction, Adopt):
            act = await adopt(self._jobs, instruction, self._strategies, who)
        elif isinstance(instruction, PlaceOrder):
            await self._orders.ready(instruction)
            act = await self._orders.with_result(await self._perform_once(instruction, who), instruction)
        elif isinstance(instruction, CancelOrders):
            act = await self._orders.with_result(self.driver.perform(instruction, who), instruction)
        elif isinstance(instruction, ExitPosition) and instruction.request_id:
            act = await self._perform_once(instruction, who)
        else:
            if isinstance(instruction, Resolve) and self.account:
                # The operator's word counts only if the venue still cannot say.
                with trio.move_on_after(ASK_VENUE_SECONDS), suppress(VenueError):
                    await reconcile_account(self._jobs)
            act = self.driver.perform(instruction, who)
        await self.driver.stored()
        return act

    async def offers(self, asked: Adopt) -> list[AdoptionOffer]:
        return await adoption_offers(self._jobs, asked, self._strategies)

    async def outcomes(self, name: str, *, held: bool) -> list[NamedOutcome]:
        return await self._orders.find(name, held=held)

    async def preview(self, asked: PlaceOrder) -> OrderPreview:
        return await self._orders.preview(asked)

    def outside(self) -> Outside:
        return self.driver.snapshot.outside

    def health(self) -> HealthSnapshot:
        return self.driver.snapshot.health(self.driver.now())

    def quotes(self, token_ids: Iterable[str]) -> dict[str, BestQuotes]:
        return {token_id: self.driver.snapshot.quote(token_id) for token_id in token_ids}

    def ladders(self, event_ids: Iterable[str]) -> list[Ladder]:
        events = filter(None, map(self.driver.snapshot.event, event_ids))
        return [Ladder(event, self.quotes(t for m in event.markets for t in m.token_ids)) for event in events]

    def events(self, strategy: str | None = None) -> list[Event]:
        snapshot = self.driver.snapshot
        return snapshot.events_of(strategy) if strategy else snapshot.followed_events()

    def now(self) -> float:
        return self.driver.now()

    def market(self, market_id: str) -> ListedMarket | None:
        return self.driver.snapshot.market(market_id)

    async def books(self, listed: ListedMarket) -> Mapping[str, BookSnapshot]:
        snapshot = self.driver.snapshot
        with trio.move_on_after(ASK_SHARD_SECONDS):
            async with self._asking_for_books:  # the core holds one answer
                self.driver.submit(BooksAsked(listed.event.id, listed.market.token_ids))
                await self.driver.until(lambda: snapshot.asked_books is not None)
                return snapshot.asked_books or {}
        return {}

    def first_tokens(self, most: int) -> list[str]:
        return [market.token_ids[0] for market in islice(self.driver.snapshot.open_markets(), most)]

    async def past_prices(self, token_id: str, start: int, end: int) -> list[tuple[int, float]]:
        if self.read_past_prices is None:
            raise VenueError("venue.data_url is not set")
        return await self.read_past_prices(token_id, start, end, int(self.now()))

    async def _perform_once(self, asked: PlaceOrder | ExitPosition, who: str) -> Act:
        """A request that has been stored, in this run or an earlier one, gets the act that it had then."""
        async with self._one_request_at_a_time:
            await self.driver.stored()
            if (earlier := await self.discovery.store.act_of(asked.request_id)) is None:
                return self.driver.perform(asked, who)
        if earlier.what != asked.describe():
            raise RefusedError(
                f"the id {asked.request_id} is taken by another request: {earlier.what}. Give this one a new id"
            )
        return attrs.evolve(
            earlier, result=f"This request had been made already, and is not repeated. {earlier.result}"
        )

    @property
    def _orders(self) -> OperatorOrders:
        return OperatorOrders(self.discovery, live=self.account is not None)

    @property
    def _jobs(self) -> JobRunner:
        if self.account is None:
            raise RefusedError("paper trading has no wallet to adopt shares from")
        return self.account.jobs

    @property
    def _strategies(self) -> Sequence[str]:
        return [spec.name for spec in self.driver.snapshot.strategies] or self.idle_strategies
