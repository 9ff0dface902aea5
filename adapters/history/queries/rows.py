"""What queries return. Times are UTC, prices are dollars a share, and sizes are shares."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple, get_args, get_type_hints

from pm_engine.engine.amounts import micros

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Trade(NamedTuple):
    at: datetime  # by the venue's clock
    received_at: datetime
    side: str  # the taker's
    price: float
    size: float
    mirrored: bool  # it was printed on the other outcome


class Quote(NamedTuple):
    """The best prices and sizes. An empty side is None, and so are both sides of an untrusted book."""

    at: datetime  # when it was received
    bid: float | None
    ask: float | None
    bid_size: float | None
    ask_size: float | None
    trusted: bool
    detail: str | None  # "books", or the kind of coarse data from which it was made. None if it is not trusted


class BookLevel(NamedTuple):
    at: datetime  # the time that was asked about
    side: str  # "bid" or "ask"
    level: int  # 1 is the best
    price: float
    size: float
    detail: str  # as in a quote


class OutcomeName(NamedTuple):
    """Which outcome a row is about, in a query of several."""

    event: str  # its slug, or its id if it has none
    market: str  # likewise
    outcome: str
    token_id: str


class Candle(NamedTuple):
    at: datetime  # when it opens
    open: float
    high: float
    low: float
    close: float
    volume: float
    trades: int


class Gap(NamedTuple):
    start: datetime
    end: datetime
    books: int | None  # None for all of them
    cause: str
    example: str = ""  # one of the outcomes that it hit


class MarketSeen(NamedTuple):
    id: str
    slug: str
    question: str
    outcomes: tuple[str, str]
    token_ids: tuple[str, str]
    first_data: datetime | None  # None if it was only listed
    last_data: datetime | None


def columns_of(shape: type) -> dict[str, type]:
    """The type of each field of a row, leaving aside that some may be None."""
    return {name: next(iter(get_args(kind)), kind) for name, kind in get_type_hints(shape).items()}


def time_of_micros(count: int) -> datetime:
    return EPOCH + timedelta(microseconds=count)


def time_of(seconds: float) -> datetime:
    """The time, rounded to the microseconds in which ranges are compared, so that it is exact as a range's edge."""
    return time_of_micros(micros(seconds))
