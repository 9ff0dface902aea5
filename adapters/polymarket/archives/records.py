"""Makes a message of one record: a row of a table, or an object in JSON."""

import re
from collections import Counter
from pathlib import PurePath
from typing import Any

import msgspec

from pm_engine.adapters.polymarket.archives.cells import SECOND, Kind, read_levels, read_texts, read_tokens
from pm_engine.adapters.polymarket.archives.columns import LISTS, NAMEABLE, TEXTS, Layout
from pm_engine.adapters.polymarket.archives.messages import Message
from pm_engine.adapters.polymarket.archives.naming import PAIR_OF, Naming, TokenName, spelled
from pm_engine.adapters.polymarket.frames import LevelChange
from pm_engine.engine.records.feed import (
    Announcement,
    BookSnapshot,
    Bulletin,
    PriceSample,
    Print,
    QuoteSample,
    Resolution,
    TickChange,
)
from pm_engine.engine.records.markets import Market

SIDES = ("BUY", "SELL")
PAYOUTS = "payouts at the end of a price series"
WALLET_ACTS = {"REDEEM", "SPLIT", "MERGE", "CONVERSION", "REWARD", "MAKER_REBATE", "TAKER_REBATE", "YIELD"}
_SECONDARY = (Kind.PRICE, Kind.QUOTE, Kind.TRADE)
_CHANGE = Kind.CHANGE  # a name is quicker to look up, and most records are changes
_CELL_TYPES = {str, int, float, bytes, type(None)}
_IN_FILE_NAMES = {Kind.TRADE: "trade|fills", Kind.CHANGE: "(?<!ex)change|delta"}
_CALLED = {"bid": "best bid", "ask": "best ask", "tokens": "market's tokens", "market": "market's id"}


class Record(msgspec.Struct, gc=False):
    """The fields of `columns.NAMES`, as `cells` reads them. None is a field that is missing or empty."""

    kind: Kind | str | None = None
    time: int | None = None
    received: int | None = None
    token: str | None = None
    market: str | None = None
    price: float | None = None
    size: float | None = None
    side: str | None = None
    bid: float | None = None
    ask: float | None = None
    bids: Any = None
    asks: Any = None
    tick: float | None = None
    old_tick: float | None = None
    slug: str | None = None
    outcome: str | None = None
    bid_size: float | None = None
    ask_size: float | None = None
    epoch: str | None = None
    seq: int | None = None
    width: float | None = None  # seconds from `time`, somewhere within which the price was seen
    lag: float | None = None  # milliseconds from `time` to the receive time
    tokens: Any = None
    winner: str | None = None
    outcomes: Any = None
    question: str | None = None
    index: int | None = None
    transaction: str | None = None


class FieldError(ValueError):
    """A field is missing, or its value is bad. Only the reader of the file knows what the user calls it."""

    def __init__(self, field: str, problem: str = "") -> None:
        super().__init__(f"its {field} {problem or 'is missing'}")
        self.field = field
        self.problem = problem

    def told(self, layout: Layout, values: Any, noun: str) -> str:
        """`values` are the record's, in the order of its names. `noun` is column or key."""
        fields = ("token", "slug", "market") if self.field == "token" else (self.field,)
        if not (column := next((layout.columns[field] for field in fields if field in layout.columns), None)):
            hint = f". Name it with --column {self.field}=NAME" if self.field in NAMEABLE else ""
            if self.field == "token":
                hint += ", or give the file's one token with --token"
            return f"no {noun} gives the {_CALLED.get(self.field, self.field)}{hint}"
        if not self.problem:
            hint = ". To read another, give --column time=NAME" if self.field == "time" else ""
            return f"the {noun} {column.name[:60]} is empty{hint}"
        shown = repr(values[column.place])
        return f"the {noun} {column.name[:60]} is {shown[:90]}{'...' * (len(shown) > 90)}, which {self.problem}"


class RecordReader:
    """Reads the records of one file, in its order. A bad one raises ValueError."""

    def __init__(self, file_name: str, naming: Naming, name: str, skipped: Counter[str]) -> None:
        said = [kind for kind, words in _IN_FILE_NAMES.items() if re.search(words, PurePath(file_name).name.lower())]
        self._named_kind = said[0] if len(said) == 1 else None
        self._naming = naming
        self._name = name  # the token or the market of records that name neither
        self._skipped = skipped
        self._last_point: tuple[str, int, float] | None = None  # of a price series: its token, end and width

    def message(self, record: Record, layout: Layout) -> Message | None:
        """None for a record that says nothing of use."""
        if record.lag is not None and record.time:
            record.received = record.time + max(0, round(record.lag * 1000))
        kind = record.kind
        if kind is not _CHANGE or record.price is None:
            kind = self._kind(record, layout)
        if kind is None:
            return None
        if not (at := record.received or record.time):
            raise FieldError("time" if "time" in layout.columns or "received" not in layout.columns else "received")
        message = Message(at, record.time or 0, bool(record.received), "", mirrored=record.lag is not None)
        if kind is _CHANGE:
            message.changes = [self.change(record)]
        else:
            if (bulletin := self._bulletin(kind, record, layout, at)) is None:
                return None
            message.bulletin = bulletin
            message.secondary = kind in _SECONDARY or isinstance(bulletin, PriceSample)
            message.old_tick = record.old_tick if kind is Kind.TICK else None
            if kind is Kind.TRADE and record.time and isinstance(bulletin, Print):
                message.transaction = record.transaction or ""
            if kind is Kind.PRICE and record.time and record.width:
                message.at = max(at, record.time + round(record.width * SECOND))
        message.market_id = record.market or ""
        return message

    def change(self, record: Record) -> LevelChange:
        token_id = record.token
        if not token_id or record.slug or record.outcome:
            token_id = self._token(record)
        price = record.price
        if not price or price == 1:
            raise FieldError("price", "" if price is None else "is not a price between 0 and 1")
        if record.size is None:
            raise FieldError("size")
        side: Any = record.side
        if side not in SIDES:
            raise FieldError("side", side and "is not BUY or SELL")
        return LevelChange(
            token_id, price, record.size, side, record.bid, record.ask, record.epoch or "", record.seq or 0
        )

    def _kind(self, record: Record, layout: Layout) -> Kind | None:
        kind = record.kind
        if isinstance(kind, str) and kind.upper() in WALLET_ACTS:
            self._skipped["a wallet's acts that are no trades"] += 1
            return None
        if not isinstance(kind, Kind):
            kind = self._unstated_kind(kind, layout)
        # Some recorders keep only the best prices of a book or a change.
        lacks_levels = kind is Kind.BOOK and "bids" not in layout.columns
        lacks_price = kind is Kind.CHANGE and (record.price, record.size, record.side) == (None, None, None)
        if (lacks_levels or lacks_price) and (record.bid is not None or record.ask is not None):
            return Kind.QUOTE
        return kind

    def _unstated_kind(self, text: str | None, layout: Layout) -> Kind:
        """The kind of a record whose own is missing, or is this unknown text."""
        if layout.kind and not layout.kind_is_the_venues:
            return layout.kind
        if "kind" in layout.columns or "bids" in layout.columns:
            known = ", ".join(each.value for each in Kind)
            raise FieldError("kind", f"is not one of {known}. To ignore it, give --column kind=" if text else "")
        if not self._named_kind:
            raise ValueError(
                "a price, a size and a side could be a trade or a change of a level. "
                "Say which, with --kind trade or --kind change"
            )
        return self._named_kind

    def _bulletin(self, kind: Kind, record: Record, layout: Layout, at: int) -> Bulletin | None:
        match kind:
            case Kind.BOOK:
                bids, asks = (_listed(record, side, layout, read_levels) for side in ("bids", "asks"))
                return BookSnapshot(self._token(record), bids, asks, record.tick, record.epoch or "", record.seq or 0)
            case Kind.TRADE | Kind.FEED_TRADE:
                return self._trade(kind, record, at)
            case Kind.QUOTE:
                return self._quote(record, layout)
            case Kind.PRICE:
                return self._price(record, layout, at)
            case Kind.TICK:
                if record.tick is None:
                    raise FieldError("tick")
                return TickChange(self._token(record), record.tick)
            case Kind.RESOLVED:
                return Resolution(list(_listed(record, "tokens", layout, read_tokens)), record.winner)
            case _:
                return self._announcement(record)

    def _trade(self, kind: Kind, record: Record, at: int) -> Bulletin | None:
        if record.price is None:
            raise FieldError("price")
        if record.price in (0, 1):
            self._skipped["trades at a price of 0 or 1"] += 1
            return None
        token_id = self._token(record)
        if record.side in SIDES and (record.size or kind is Kind.FEED_TRADE):  # the channel may leave out the size
            return Print(token_id, record.side, record.price, record.size or 0, (record.time or at) / SECOND)
        if record.side and record.side not in SIDES and record.side.lower() not in PAIR_OF:
            raise FieldError("side", "is not BUY or SELL")
        return PriceSample(token_id, record.price, traded=True)

    def _quote(self, record: Record, layout: Layout) -> Bulletin:
        for field in ("bid", "ask"):
            if field not in layout.columns:
                raise FieldError(field)
        bid = None if record.bid in (0, 1) else record.bid
        ask = None if record.ask in (0, 1) else record.ask
        return QuoteSample(self._token(record), bid, ask, record.bid_size or None, record.ask_size or None)

    def _price(self, record: Record, layout: Layout, at: int) -> Bulletin | None:
        if record.price is None:
            if "price" not in layout.columns:
                raise FieldError("price")
            self._skipped["empty prices"] += 1
            return None
        token_id = self._token(record)
        before = self._last_point
        if record.width is not None:
            self._last_point = token_id, (record.time or at) + round(record.width * SECOND), record.width
        if record.price in (0, 1) or (record.width == 0 and _is_payout(token_id, record, before)):
            self._skipped[PAYOUTS] += 1
            return None
        return PriceSample(token_id, record.price)

    def _announcement(self, record: Record) -> Bulletin:
        if not record.market or len(record.market) > 100:
            raise FieldError("market", "is too long for an id" if record.market else "")
        try:
            token_ids, names = (msgspec.convert(each, tuple[str, str]) for each in _pairs_of(record))
        except ValueError:  # the engine itself needs only the id
            return Announcement(record.market)
        self._naming.announced[record.market] = Market(
            id=record.market,
            question=record.question or record.slug or record.market,
            slug=record.slug or "",
            token_ids=token_ids,
            outcome_names=names,
        )
        return Announcement(record.market)

    def _token(self, record: Record) -> str:
        """The record's token. If that had to be looked up, the record is given its market too."""
        outcome = record.outcome or (record.side if record.side and record.side.lower() in PAIR_OF else "")
        if token_id := record.token or (self._name if self._name.isdecimal() and not outcome else ""):
            if (record.slug or outcome) and token_id not in self._naming.names:
                name = TokenName(record.slug or "", record.question or "", spelled(outcome), record.index)
                self._naming.names[token_id] = name
            return token_id
        if not (market_name := record.slug or record.market or self._name):
            raise FieldError("token")
        token_id, record.market = self._naming.token_of(market_name, outcome)
        return token_id


def _is_payout(token_id: str, record: Record, before: tuple[str, int, float] | None) -> bool:
    """Whether a point of no width is the payout. A series' last real price has no width either, and comes before it.

    The payout may be any fraction. It is put at the end of the last bucket, or of the period that was asked for.
    """
    if record.price == 0.5:
        return True
    if before is None:
        return False
    last_token_id, last_end, last_width = before
    return last_token_id == token_id and (last_width == 0 or last_end == record.time)


def _pairs_of(record: Record) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return read_tokens(record.tokens), read_texts(record.outcomes)


def _listed(record: Record, field: str, layout: Layout, read: Any) -> Any:
    if field not in layout.columns:
        raise FieldError(field)
    try:
        return read(getattr(record, field) or [])
    except ValueError as error:
        raise FieldError(field, str(error)) from None


def read_record(layout: Layout, values: Any) -> Record:
    """`values` are in the order of the names that the layout was made from."""
    record = Record(**layout.fixed) if layout.fixed else Record()  # type: ignore[arg-type]
    for column in layout.cells:
        value = values[column.place]
        if type(value) not in _CELL_TYPES and column.field not in LISTS:
            if column.field in TEXTS:
                continue  # the same name is used for something else
            value = repr(value)
        try:
            setattr(record, column.field, column.read(value))
        except ValueError as error:
            raise FieldError(column.field, str(error)) from None
    return record
