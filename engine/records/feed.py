"""What the market channel can say. Prices and sizes are floats, read from decimal text."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Protocol, Self, TypeAlias

import attrs

from pm_engine.engine.records.coarse import CoarseBook


class Change(Protocol):
    """A price level's new size. Most traffic is these, so it is a protocol that the decoder's own objects meet."""

    token_id: str
    price: float
    size: float
    best_bid: float | None  # as the venue states them: 0 and 1 for an empty side
    best_ask: float | None
    epoch: str  # empty when the feed is unsequenced
    seq: int

    @property
    def side(self) -> str:
        """BUY for a bid, SELL for an ask."""


class Bulletin:
    """Any message of the market channel other than a `Change`."""

    __slots__ = ()


@attrs.define
class BookSnapshot(Bulletin):
    token_id: str
    bids: dict[float, float]
    asks: dict[float, float]
    tick: float | None = None
    epoch: str = ""
    seq: int = 0

    def copy(self) -> Self:
        """A book takes over the levels of its snapshot and changes them, so two books cannot share one."""
        return attrs.evolve(self, bids=dict(self.bids), asks=dict(self.asks))


@attrs.define
class CoarseSnapshot(BookSnapshot):
    """A book that a replay has made from coarse data. It is never stored."""

    coarse: CoarseBook = attrs.field(kw_only=True)


# One level as both of a market's books show it: the token bid for, the size, then price and sequence number in each
DeepRow: TypeAlias = tuple[str, float, float, int, float, int]


@attrs.define
class DeepChanges(Bulletin):
    """Changes that an import has found to be in sequence and behind the best price, so they need no checks."""

    rows: list[DeepRow]


@attrs.define
class Print(Bulletin):
    """A public trade, reported once, from the taker's side."""

    token_id: str
    side: str
    price: float
    size: float
    at: float = attrs.field(default=0, eq=False)  # by the venue's clock, if it says


@attrs.define
class PriceSample(Bulletin):
    """A point of a price series. Only an import holds these."""

    token_id: str
    price: float  # the midpoint, which may lie between two ticks
    traded: bool = False  # whether it is a trade's price instead, which may have been the bid or the ask


@attrs.define
class QuoteSample(Bulletin):
    """The best prices, with no book. Only an import holds these. None is an empty side, or a size that is not known."""

    token_id: str
    bid: float | None
    ask: float | None
    bid_size: float | None = None
    ask_size: float | None = None


@attrs.define
class TickChange(Bulletin):
    token_id: str
    tick: float


@attrs.define
class Resolution(Bulletin):
    token_ids: Sequence[str]
    winner: str | None


@attrs.define
class Announcement(Bulletin):
    """A market was listed somewhere on the venue."""

    market_id: str


@attrs.define
class Unreadable(Bulletin):
    """A frame that was not understood, and the books that may have missed something because of it."""

    cause: str
    excerpt: str
    token_ids: Sequence[str] = ()


Fact: TypeAlias = Change | Bulletin
Payload: TypeAlias = bytes | bytearray | memoryview

BestQuotes: TypeAlias = tuple[float | None, float | None, float | None, float | None]  # bid, ask, their sizes
NO_QUOTE: BestQuotes = (None, None, None, None)


class BookFault(StrEnum):
    """Why only a fresh snapshot can restore a book."""

    UNFOLLOWED = "not followed"
    NO_SNAPSHOT = "no snapshot came"
    NO_PRICE_YET = "no price yet"  # only in a replay of coarse data, where that is no outage
    DISCONNECTED = "disconnected"
    UNSUBSCRIBED = "unsubscribed"  # only a recording needs it: its run had let go of the book
    GAP = "an update was missed"
    UNREADABLE = "an update was unreadable"
    INCONSISTENT = "crossed, or at odds with the stated best prices"
    FROZEN = "frozen: REST shows other prices"
    UNVERIFIED = "silent, and REST cannot vouch for it"
