"""Fetches the prices and trades that the cache lacks."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing

import attrs
import trio

from pm_engine.adapters.polymarket.data_api import DataApi
from pm_engine.adapters.polymarket.past.listings import PastEvent, PastMarket
from pm_engine.adapters.polymarket.past.prices import LONGEST_WINDOW_SECONDS, count_points, read_prices
from pm_engine.adapters.polymarket.past.trades import MARKETS_A_WALK, Trade, read_trades
from pm_engine.download.cache import Cache, Kind
from pm_engine.download.spans import Span, missing
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.markets import full_condition_id

WORKERS = 8
MOST_FAILURES_IN_A_ROW = 8  # of events; then the venue is taken to be down


@attrs.frozen
class EventWork:
    """What the cache lacks of one event."""

    event: PastEvent
    prices: list[tuple[PastMarket, Span]]
    trades: list[tuple[list[str], Span]]  # markets that lack the same span share their requests

    @property
    def steps(self) -> int:
        return len(self.prices) + len(self.trades)

    @property
    def least_requests(self) -> int:
        windows = sum(math.ceil((end - start) / LONGEST_WINDOW_SECONDS) for _, (start, end) in self.prices)
        return windows + len(self.trades)

    def points(self, now: int) -> int:
        return sum(count_points(*span, now) for _, span in self.prices)


def plan_event(cache: Cache, event: PastEvent, period: Span) -> EventWork:
    def lacking(market: PastMarket, kind: Kind, wanted: Span) -> list[Span]:
        return missing(wanted, cache.held(market.id, kind, wanted))

    markets = event.markets_during(*period)
    prices = [(market, span) for market in markets for span in lacking(market, "prices", life_of(market, period))]
    lives = [life_of(market, period) for market in markets]
    whole = min(start for start, _ in lives), max(end for _, end in lives)
    by_span = defaultdict(list)
    for market, life in zip(markets, lives, strict=True):
        if lacking(market, "trades", life):
            for span in lacking(market, "trades", whole):
                by_span[span].append(market.id)
    trades = [
        (market_ids[first : first + MARKETS_A_WALK], span)
        for span, market_ids in by_span.items()
        for first in range(0, len(market_ids), MARKETS_A_WALK)
    ]
    return EventWork(event, prices, trades)


def life_of(market: PastMarket, period: Span) -> Span:
    """The part of the period in which the market was open."""
    return max(market.opened_at, period[0]), min(market.closed_at, period[1])


@attrs.define
class VenueFetcher:
    api: DataApi
    cache: Cache
    now: Callable[[], float]
    points: int = 0
    trades: int = 0
    completed: int = 0  # events
    failures: list[str] = attrs.Factory(list)
    _failures_in_a_row: int = 0

    async def fetch(self, plan: Sequence[EventWork], period: Span, progress: Callable[[float], None]) -> None:
        """An event that fails is left for the next download, and the others go on."""
        steps = sum(work.steps for work in plan)
        done = 0

        def step() -> None:
            nonlocal done
            done += 1
            progress(done / steps)

        waiting = iter(plan)
        try:
            async with trio.open_nursery() as nursery:
                for _ in range(WORKERS):
                    nursery.start_soon(self._work, waiting, period, step)
        except BaseExceptionGroup as group:  # a full disk or Ctrl-C, which the command knows by its own type
            raise group.exceptions[0] from None

    async def _work(self, waiting: Iterator[EventWork], period: Span, step: Callable[[], None]) -> None:
        while self._failures_in_a_row < MOST_FAILURES_IN_A_ROW and (work := next(waiting, None)):
            try:
                await self._fetch_event(work, step)
            except VenueError as error:
                self.failures.append(f"{work.event.slug or work.event.id}: {error}")
                self._failures_in_a_row += 1
            else:
                self.cache.add_period(work.event.id, period)
                self.completed += 1
                self._failures_in_a_row = 0

    async def _fetch_event(self, work: EventWork, step: Callable[[], None]) -> None:
        for market, span in work.prices:
            points = await read_prices(self.api, market.token_id, *span, int(self.now()))
            self.cache.add_rows("prices", span, {market.id: points})
            self.points += len(points)
            step()
        for market_ids, span in work.trades:
            async with aclosing(read_trades(self.api, market_ids, *span)) as parts:
                async for start, end, trades in parts:
                    self.cache.add_rows("trades", (start, end), _by_market(market_ids, trades))
                    self.trades += len(trades)
            step()


def _by_market(market_ids: Sequence[str], trades: Sequence[Trade]) -> dict[str, list[Trade]]:
    found: dict[str, list[Trade]] = {market_id: [] for market_id in market_ids}
    for trade in trades:
        if (own := found.get(full_condition_id(trade.condition_id))) is None:
            raise VenueError("GET /trades: a trade is of a market that was not asked for")
        own.append(trade)
    return found
