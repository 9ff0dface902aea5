"""The routes behind the view of one market.

Its price over time has two sources, and neither adds to the store. The venue's own history, of one midpoint a minute at
best, reaches back before this run and outlasts the market. `QuoteLog` has the latest bids and asks, to the second.
"""

import math
from collections.abc import Mapping

import attrs
import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pm_engine.adapters.operator.routes import as_json
from pm_engine.adapters.operator.site import ApiContext
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.engine.records.market_view import ListedMarket

BOOK_LEVELS = 50  # on each side
DEFAULT_SPAN_SECONDS = 86_400
LONGEST_SPAN_SECONDS = 90 * 86_400
REUSE_PRICES_SECONDS = 30
MOST_PRICES_KEPT = 16  # of the venue's answers


@attrs.frozen
class _Asked:
    """The market and the span of time that a request names. The span ends now, or when the market closed."""

    listed: ListedMarket
    start: int
    end: int


class MarketRoutes:
    def __init__(self, site: ApiContext) -> None:
        self._site = site
        self._prices: dict[tuple[str, int], tuple[float, object]] = {}  # by token and span, with when each was read
        self._asking_venue = trio.Lock()

    def all(self) -> list[Route]:
        return [
            Route("/market", self.market),
            Route("/market/activity", self.activity),
            Route("/market/prices", self.prices),
        ]

    async def market(self, request: Request) -> Response:
        listed = (await self._read(request)).listed
        books = await self._site.control.books(listed)
        return as_json(_describe(listed, [books.get(token_id) for token_id in listed.market.token_ids]))

    async def activity(self, request: Request) -> Response:
        asked = await self._read(request)
        records = await self._site.off_loop(self._site.markets.activity, asked.listed, asked.start)
        quotes = self._site.quote_log.view(asked.listed.market.token_ids[0])
        return as_json({"start": asked.start, "end": asked.end, "quotes": quotes, **records})

    async def prices(self, request: Request) -> Response:
        """However many pages are open, the venue gets one request at a time, and few of them."""
        asked = await self._read(request)
        key = token_id, _ = asked.listed.market.token_ids[0], asked.end - asked.start
        async with self._asking_venue:
            read_at, answer = self._prices.get(key, (-math.inf, None))
            if trio.current_time() - read_at >= REUSE_PRICES_SECONDS:
                try:
                    answer = {"prices": await self._site.control.past_prices(token_id, asked.start, asked.end)}
                except VenueError as error:
                    answer = {"prices": [], "trouble": str(error)}
                self._prices.pop(key, None)
                self._prices = dict([*self._prices.items(), (key, (trio.current_time(), answer))][-MOST_PRICES_KEPT:])
        return as_json(answer)

    async def _read(self, request: Request) -> _Asked:
        seconds = request.query_params.get("seconds", str(DEFAULT_SPAN_SECONDS))
        if not (seconds.isdecimal() and len(seconds) < 10 and 0 < int(seconds) <= LONGEST_SPAN_SECONDS):
            raise HTTPException(400, f"seconds must be a whole number from 1 to {LONGEST_SPAN_SECONDS}")
        control, name = self._site.control, request.query_params.get("id", "")
        listed, end = control.market(name), control.now()
        is_open = listed and not listed.market.closed
        if not is_open and (stored := await self._site.off_loop(self._site.markets.find, name)):
            seen, seen_at = stored
            listed = control.market(seen.market.id) or seen
            if seen.market.closed:
                end = seen_at
        if not listed:
            raise HTTPException(404, "no market with this id has been listed here")
        return _Asked(listed, math.ceil(end) - int(seconds), math.ceil(end))


def _describe(listed: ListedMarket, books: list[BookSnapshot | None]) -> dict[str, object]:
    event, market = listed.event, listed.market
    ranks = {} if market.closed or not listed.followers else event.ranks()
    outcomes = [
        {
            "token_id": token_id,
            "name": name,
            "book": book and {"bids": _best(book.bids, -1), "asks": _best(book.asks, 1)},
        }
        for token_id, name, book in zip(market.token_ids, market.outcome_names, books, strict=True)
    ]
    return {
        **{name: getattr(market, name) for name in ("id", "question", "slug", "rules", "state", "closed", "payouts")},
        **{name: getattr(market, name) for name in ("min_size", "volume_24h", "liquidity", "rewards")},
        "tick": books[0].tick if books[0] else market.tick,
        "fee_rate": market.fees.rate,
        "ends_at": market.ends_at and market.ends_at.timestamp(),
        "has_listing": bool(event.markets),
        "event": {"id": event.id, "title": event.title, "slug": event.slug},
        "rank": ranks.get(market.id),
        "ranked": len(ranks),
        "why_unranked": event.why_unranked(),
        "followers": listed.followers,
        "outcomes": outcomes,
    }


def _best(levels: Mapping[float, float], direction: int) -> list[tuple[float, float]]:
    return sorted(levels.items())[::direction][:BOOK_LEVELS]
