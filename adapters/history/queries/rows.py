"""What queries return. Times are UTC, prices are dollars a share, and sizes are shares."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple, get_args, get_type_hints

from pm_engine.engine.amounts import micros

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Trade(NamedTuple):
    """One trade on the venue."""

    at: datetime  # when it was made, by the venue's clock
    received_at: datetime  # when it was recorded
    side: str  # the taker's side: "BUY" or "SELL"
    price: float  # dollars a share
    size: float  # the shares that were traded
    mirrored: bool  # whether it was a trade of the other outcome: a buy of No at 0.30 is a sale of Yes at 0.70


class Quote(NamedTuple):
    """The best prices and sizes. An empty side is None, and so are both sides of an untrusted book."""

    at: datetime  # when it was received
    bid: float | None  # the best bid
    ask: float | None  # the best ask
    bid_size: float | None  # the shares at the best bid
    ask_size: float | None  # the shares at the best ask
    trusted: bool  # whether the book was known to be up to date
    detail: str | None  # "books", or the kind of coarse data from which it was made. None if it is not trusted


class BookLevel(NamedTuple):
    """One level of a book, as it stood at one time."""

    at: datetime  # the time that was asked about
    side: str  # "bid" or "ask"
    level: int  # its place on its side, where 1 is the best
    price: float  # dollars a share
    size: float  # the shares at that price
    detail: str  # "books", or the kind of coarse data from which it was made


class OutcomeName(NamedTuple):
    """Which outcome a row is about, in a query of several."""

    event: str  # the event's slug, or its id if it has none
    market: str  # the market's slug, or its id if it has none
    outcome: str  # its name, such as "Yes"
    token_id: str  # the venue's id of its shares


class Candle(NamedTuple):
    """The prices of one period."""

    at: datetime  # when the period begins
    open: float  # the first price
    high: float  # the highest price
    low: float  # the lowest price
    close: float  # the last price
    volume: float  # the shares that were traded
    trades: int  # the number of trades


class Gap(NamedTuple):
    """A period for which some or all books are missing."""

    start: datetime  # when they were lost
    end: datetime  # when the last of them was back
    books: int | None  # how many were missing, or None for all of them
    cause: str  # why, in words
    example: str = ""  # one of the outcomes that it hit


class MarketSeen(NamedTuple):
    """A market that the history holds."""

    id: str  # its condition id
    slug: str  # its name in links and in queries
    question: str  # its full question
    outcomes: tuple[str, str]  # the names of its two outcomes
    token_ids: tuple[str, str]  # their tokens, in the same order
    first_data: datetime | None  # the time of its first data, or None if it was only listed
    last_data: datetime | None  # the time of its last data, or None if it was only listed


def columns_of(shape: type) -> dict[str, type]:
    """The type of each field of a row, leaving aside that some may be None."""
    return {name: next(iter(get_args(kind)), kind) for name, kind in get_type_hints(shape).items()}


def time_of_micros(count: int) -> datetime:
    return EPOCH + timedelta(microseconds=count)


def time_of(seconds: float) -> datetime:
    """The time, rounded to the microseconds in which ranges are compared, so that it is exact as a range's edge."""
    return time_of_micros(micros(seconds))
