"""A quote is a bid or an offer that rests on a book. These are the terms in which a maker's quotes are compared."""

from typing import NamedTuple

import attrs

from pm_engine.engine.amounts import MICRO
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import OrderSpec, Side

NOT_WANTED = "the quote is no longer wanted"  # a reason to cancel


class Bid(NamedTuple):
    """An order as the bid that it amounts to. A market is one book: to offer Yes at p is to bid for No at 1 - p."""

    outcome: int  # 0 or 1: its index in the market's tokens. This names a *side of the market*
    price: int

    @classmethod
    def of(cls, market: Market, token_id: str, side: str, price: int) -> "Bid":
        own = cls(market.token_ids.index(token_id), price)
        return own if side == Side.BUY else own.counterpart

    @property
    def counterpart(self) -> "Bid":
        """The lowest bid for the other outcome that trades with this one."""
        return Bid(1 - self.outcome, MICRO - self.price)

    def meets(self, other: "Bid") -> bool:
        return self.outcome != other.outcome and self.price + other.price >= MICRO


def bid_of(order_spec: OrderSpec, market: Market) -> Bid:
    return Bid.of(market, order_spec.token_id, order_spec.side, order_spec.price)


@attrs.frozen
class QuoteCounts:
    """How well the venue's book keeps up with the post-only orders that strategies want there."""

    wanted: int = 0
    resting: int = 0  # at the venue, though perhaps still at an earlier price
    waiting: int = 0  # to be placed or moved
    oldest_wait: float = 0  # seconds
