"""Reads one value of a file, which may be text or a number. An empty one gives None.

A bad one raises ValueError, with words that follow "the column x is 'y', which".
"""

import functools
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from enum import Enum
from typing import Annotated, Any, TypeAlias, cast

import msgspec

from pm_engine.adapters.polymarket.archives.json_text import decode
from pm_engine.adapters.polymarket.frames import Level, PriceField, SizeField
from pm_engine.engine.records.markets import full_condition_id

Cell: TypeAlias = str | float | bytes | None

SECOND = 1_000_000  # times are whole microseconds, so that a window's edge is exact
EARLIEST_MICROSECONDS = 10**9 * SECOND
LATEST_MICROSECONDS = 4 * 10**9 * SECOND
BINARY_ID_BYTES = 32
TICKS = (0.01, 0.001, 0.0001)
# The prices on each tick's grid. Nearly all prices are on one, and to look them up is quicker than to round them.
PRICES_ON = {tick: frozenset(step / round(1 / tick) for step in range(round(1 / tick))) for tick in TICKS}
_START_OF_1970 = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_EMPTY = {"", "null", "none", "n/a", "#n/a", "<na>", "\\n"}
_EPOCH = re.compile(r"(\d{10}|\d{13}|\d{16}|\d{19})(?:[.,](\d*))?")
_DATE_AND_CLOCK = re.compile(r"(.*?)(?:,?[ Tt](\d\d:.*))?", re.DOTALL)
_DATE_SPELLINGS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
)
_ZONE_NAME = re.compile(r"\s*(UTC|GMT)$|z$", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_TOKEN_ID = re.compile(r"[\w-]+")
_Pair: TypeAlias = tuple[PriceField, SizeField]
_Levels: TypeAlias = Annotated[list[Level | _Pair], msgspec.Meta(max_length=20_000)]


class _Side(msgspec.Struct, array_like=True, gc=False):
    """msgspec studies a struct's type once, and any other type at each conversion."""

    levels: _Levels


_decode_levels = msgspec.json.Decoder(_Levels, strict=False).decode


class Kind(Enum):
    """What a record says. The value is what the user calls it."""

    BOOK = "book"
    CHANGE = "change"
    TRADE = "trade"  # from a list of past trades
    FEED_TRADE = "last_trade_price"  # from the market channel
    QUOTE = "quote"
    PRICE = "price"
    TICK = "tick_size_change"
    RESOLVED = "market_resolved"
    NEW_MARKET = "new_market"


_KINDS = {kind.value: kind for kind in Kind} | {
    name: kind
    for kind, names in {
        Kind.BOOK: "book_snapshot snapshot orderbook order_book agg_orderbook",
        Kind.CHANGE: "price_change price_changes delta",
        Kind.TRADE: "trades",
        Kind.FEED_TRADE: "last_trade",
        Kind.QUOTE: "best_bid_ask bbo top_of_book",
        Kind.PRICE: "mid midpoint",
    }.items()
    for name in names.split()
}
_SIDES = {
    "buy": "BUY",
    "bid": "BUY",
    "bids": "BUY",
    "b": "BUY",
    "sell": "SELL",
    "ask": "SELL",
    "asks": "SELL",
    "s": "SELL",
}


def snake_case(name: str) -> str:
    """One spelling for `Asset ID`, `assetId` and `asset_id`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)).strip("_").lower()


def read_transaction(cell: Cell) -> str | None:
    """A transaction's hash. None for anything else, such as a placeholder that many trades share."""
    if isinstance(cell, bytes) and len(cell) == BINARY_ID_BYTES:
        return f"0x{cell.hex()}"
    text = (read_text(cell) or "").lower()
    return text if re.fullmatch("0x(?!0+$)[0-9a-f]{64}", text) else None


def read_text(cell: Cell) -> str | None:
    if cell is None:
        return None
    try:
        text = cell.decode() if isinstance(cell, bytes) else str(cell)
        text.encode()
    except UnicodeError:
        raise ValueError("is not UTF-8 text") from None
    return None if (text := text.strip()).lower() in _EMPTY else text


def read_kind(cell: Cell) -> Kind | str | None:
    """A kind that is not known stays text."""
    return (text := read_text(cell)) and _KINDS.get(snake_case(text), text)


def read_side(cell: Cell) -> str | None:
    """BUY or SELL. Other text stays, as some files put the outcome here."""
    return (text := read_text(cell)) and _SIDES.get(text.lower(), text)


def read_token(cell: Cell) -> str | None:
    if isinstance(cell, bytes) and len(cell) == BINARY_ID_BYTES:
        return str(int.from_bytes(cell))
    if (text := read_text(cell)) and not _TOKEN_ID.fullmatch(text):
        raise ValueError("is not a token's id in all its digits")
    return text


def read_market(cell: Cell) -> str | None:
    if isinstance(cell, bytes) and len(cell) in (BINARY_ID_BYTES - 1, BINARY_ID_BYTES):
        cell = "0x" + cell.hex()
    return (text := read_text(cell)) and full_condition_id(text.lower() if text.startswith(("0x", "0X")) else text)


def read_price(cell: Cell) -> float | None:
    """0 and 1 pass, since they stand for an empty side or a payout."""
    return _read_number(cell, 0, 1, "a price from 0 to 1")


def read_size(cell: Cell) -> float | None:
    return _read_number(cell, 0, 1e12, "a number of shares")


def read_tick(cell: Cell) -> float | None:
    return _read_number(cell, 0.0001, 0.1, "a tick from 0.0001 to 0.1")


def read_duration(cell: Cell) -> float | None:
    return _read_number(cell, -1e10, 1e10, "a length of time")


def read_count(cell: Cell) -> int | None:
    """A sequence number or an index. The venue's form of these is unconfirmed, so one that is unreadable is None."""
    text = (read_text(cell) or "").removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 19 else None


def _read_number(cell: Cell, least: float, most: float, what: str) -> float | None:
    """It is rounded to millionths, as the venue's are, which also mends a figure that was kept as a short float."""
    try:
        number = float(cell)  # type: ignore[arg-type]
    except (ValueError, TypeError, OverflowError):
        if (text := read_text(cell)) is None:
            return None
        number = _with_marks("".join(text.strip("$").split()), what)
    if not least <= (number := round(number, 6)) <= most:
        raise ValueError(f"is not {what}")
    return number


def plain_number(text: str, decimal_mark: str) -> str:
    """The text of a number without the marks between its thousands, and with a decimal point."""
    text = text.strip()
    if decimal_mark == ",":
        text = text.translate({ord("."): ",", ord(","): "."})
    return text.replace(",", "") if _GROUPED.fullmatch(text) else text


def _with_marks(text: str, what: str) -> float:
    """A number with a decimal comma, or with commas between its thousands."""
    if _GROUPED.fullmatch(text):
        if text.count(",") == 1 and "." not in text:
            raise ValueError("could have a decimal comma or one between thousands. Save it with neither")
        text = text.replace(",", "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"is not {what}") from None


def read_time(cell: Cell, zone: tzinfo | None = None) -> int | None:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, told apart by size; or ISO 8601.

    `zone` is that of a time which states none.
    """
    if type(cell) is str and len(cell) == 13 and cell.isdecimal():  # the venue's own form
        time = int(cell) * 1000
    elif type(cell) is float and 1e9 <= cell < 1e10:  # as Python's clock gives it
        time = round(cell * SECOND)
    elif type(cell) in (int, str) and len(digits := str(cell)) in (10, 13, 16, 19) and digits.isdecimal():
        time = int(digits.ljust(16, "0")[:16])
    elif (spelled := _spelled_time(cell, zone)) is None:
        return None
    else:
        time = spelled
    if not EARLIEST_MICROSECONDS <= time < LATEST_MICROSECONDS:
        raise ValueError("is outside the years 2001 to 2096")
    return time


def read_iso_times(cells: Iterable[Any]) -> list[int] | None:
    """What `read_time` gives for each, but quicker. None unless all are possible times in ISO 8601 with a zone."""
    try:
        times = [(moment - _START_OF_1970) // _MICROSECOND for moment in map(datetime.fromisoformat, cells)]
    except (ValueError, TypeError):
        return None
    return times if times and min(times) >= EARLIEST_MICROSECONDS and max(times) < LATEST_MICROSECONDS else None


@functools.lru_cache(maxsize=256, typed=True)  # it is slow, and neighbouring rows often share a time
def _spelled_time(cell: Cell, zone: tzinfo | None) -> int | None:
    if (text := read_text(cell)) is None:
        return None
    if number := _EPOCH.fullmatch(text):
        return int((number[1] + (number[2] or "")).ljust(16, "0")[:16])
    if isinstance(cell, float) and 1e18 <= cell < 1e19:
        return int(cell) // 1000
    return (_read_date(text, zone) - _START_OF_1970) // _MICROSECOND


def _read_date(text: str, zone: tzinfo | None) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _respelled_date(text)
    if moment.tzinfo:
        return moment
    if not zone:
        raise ValueError("has no zone, such as Z. Give one, as in --timezone UTC")
    moment = moment.replace(tzinfo=zone)
    if zone is not UTC and moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise ValueError(f"falls in the hour when the clocks change in {zone}")
    return moment


def _respelled_date(text: str) -> datetime:
    date, clock = _DATE_AND_CLOCK.fullmatch(text).groups("00:00")  # type: ignore[union-attr]
    clock = _ZONE_NAME.sub("Z", clock).replace(" ", "")
    for spelling in _DATE_SPELLINGS:
        with suppress(ValueError):
            return datetime.fromisoformat(f"{datetime.strptime(date, spelling):%F}T{clock}")  # noqa: DTZ007
    if re.match(r"\d\d?[/-]\d\d?[/-]\d", date):
        raise ValueError("could have its day or its month first. Write it as 2026-07-03T14:30:00Z")
    raise ValueError("is neither a time since 1970, in all its digits, nor one such as 2026-07-03T14:30:00Z")


def read_levels(value: Any) -> dict[float, float]:
    """One side of a book: objects with a price and a size, pairs, or sizes by price. It may be JSON text."""
    try:
        if isinstance(value, str | bytes):
            levels = _decode_levels(value)
        else:
            levels = msgspec.convert([value], _Side, strict=False).levels
    except (ValueError, RecursionError):
        return _odd_levels(value)
    with suppress(AttributeError):  # unless there are pairs among them
        sizes = {level.price: level.size for level in cast("list[Level]", levels) if level.size}
        if PRICES_ON[TICKS[-1]].issuperset(sizes):
            return sizes
    pairs = [(level.price, level.size) if isinstance(level, Level) else level for level in levels]
    return {_in_millionths(price): size for price, size in pairs if size}


@functools.lru_cache(maxsize=2**14)  # rounding is slow, and a book has many levels
def _in_millionths(price: float) -> float:
    return round(price, 6)


def _odd_levels(value: Any) -> dict[float, float]:
    try:
        levels = _unquoted(value) or []
        pairs = levels.items() if isinstance(levels, dict) else map(_pair, levels)
        sizes = {read_price(price): read_size(size) for price, size in pairs}
        return msgspec.convert({price: size for price, size in sizes.items() if size != 0}, dict[PriceField, SizeField])
    except (ValueError, TypeError, LookupError, RecursionError):
        raise ValueError("is not a list of levels, each with a price between 0 and 1 and a size") from None


def _pair(level: Any) -> Any:
    return (level["price"], level["size"]) if isinstance(level, dict) else level


def read_tokens(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(read_token, _read_list(value))))


def read_texts(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(read_text, _read_list(value))))


def _read_list(value: Any) -> list[Any]:
    try:
        return msgspec.convert(_unquoted(value) or [], list[Any])
    except (ValueError, RecursionError):
        raise ValueError("is not a list") from None


def _unquoted(value: Any) -> Any:
    """A list that is given as text, in JSON or as Python prints it."""
    if not isinstance(value, str | bytes):
        return value
    return (text := read_text(value)) and decode(text if '"' in text else text.replace("'", '"'))
