"""Reads the trades of markets. The venue gives them newest first, and takes no bounds on their time."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Annotated, Literal

import msgspec

from pm_engine.adapters.polymarket.data_api import ROWS_A_PAGE, DataApi, IndexPage, TokenId
from pm_engine.adapters.polymarket.past.pages import pages
from pm_engine.engine.errors import VenueError

MARKETS_A_WALK = 20


class Trade(msgspec.Struct, frozen=True):
    """A taker's fill. Who traded is not kept."""

    condition_id: str
    token_id: TokenId
    side: Literal["BUY", "SELL"]
    price: Annotated[float, msgspec.Meta(ge=0, le=1)]
    size: Annotated[float, msgspec.Meta(ge=0, le=1e12)]
    timestamp: Annotated[int, msgspec.Meta(ge=0, le=2**40)]

    @property
    def known_at(self) -> int:
        return self.timestamp


async def read_trades(
    api: DataApi, market_ids: Sequence[str], start: int, end: int
) -> AsyncGenerator[tuple[int, int, list[Trade]], None]:
    """The span in parts, the latest first. Each has its start, its end and all of its trades, oldest first."""
    # With makers' rows too, every trade would count twice.
    query = {"condition_id": ",".join(market_ids), "taker_only": "true", "limit": ROWS_A_PAGE}
    held: list[Trade] = []  # newest first
    async with aclosing(pages(api, "/v2/trades", IndexPage[Trade], query)) as walk:
        async for page in walk:
            times = [trade.timestamp for trade in held + page]
            if times != sorted(times, reverse=True):
                raise VenueError("GET /trades: the trades are not newest first")
            held += [trade for trade in page if start <= trade.timestamp < end]
            oldest = page[-1].timestamp if page else end
            if oldest < start:
                break
            # The next page may hold more of this page's last second.
            if (since := oldest + 1) < end and len(held) >= ROWS_A_PAGE // 2:
                yield since, end, [trade for trade in reversed(held) if trade.timestamp >= since]
                held = [trade for trade in held if trade.timestamp < since]
                end = since
    yield start, end, held[::-1]
