"""Finds the records in JSON, inside whatever a recorder or a script has wrapped them in.

What an enclosing object says of the token, the market and the time passes down to the records within it.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import msgspec

from pm_engine.adapters.polymarket.archives.catalogue import holds_gamma_rows, is_gamma_row
from pm_engine.adapters.polymarket.archives.cells import Kind, snake_case
from pm_engine.adapters.polymarket.archives.columns import CHANGE_LISTS, NAMES, Layout, ReadingOptions, layouts_of
from pm_engine.adapters.polymarket.archives.files import Input, NotMarketDataError, malformed
from pm_engine.adapters.polymarket.archives.json_text import WORDS, decode, json_values
from pm_engine.adapters.polymarket.archives.messages import BATCH_MESSAGES, Message
from pm_engine.adapters.polymarket.archives.naming import PAIR_OF, REAL_TOKEN_ID
from pm_engine.adapters.polymarket.archives.records import FieldError, Record, RecordReader, read_record
from pm_engine.adapters.polymarket.archives.shortcut import SKIPPING_KEYS, Shortcuts, Wrapping
from pm_engine.adapters.polymarket.frames import LevelChange

GAMMA_ROWS = "Gamma rows among the data, which are read only if their file is also given to --markets"
CONNECTION_NOTES = "outgoing messages and connection notes"
OUTGOING = ("send", "sent", "out", "open", "close", "error")
_NAMING = ("token", "market", "slug")
_INHERITED = ("kind", "time", "received", *_NAMING, "outcome")
_VAGUE_TIMES = ("date", "time", "datetime", "date_time")  # on an enclosing object, these may be only labels
_OF_OWN_ORDERS = {"maker_orders", "taker_order_id", "size_matched"}
_NOT_FROM_THE_FEED = (Kind.PRICE, Kind.TRADE)
_SLUG = re.compile(r"[a-z0-9]+(-[a-z0-9]+)+|0x[0-9a-f]{62,64}")
_NOTHING = Record()
_Changes = list[LevelChange]


@attrs.frozen
class _Shape:
    """What follows from an object's keys."""

    layouts: Sequence[Layout]  # of the records that it may be
    envelope: Layout  # the fields that it passes down
    changes: str | None  # the key of its list of changes
    contents: Sequence[str]  # the keys that may hold frames
    may_be_other: bool  # whether it has a key of something that is skipped


class Unwrapper:
    """Gives the messages in the JSON values of one file."""

    def __init__(self, records: RecordReader, options: ReadingOptions, skipped: Counter[str]) -> None:
        self._records = records
        self._options = options
        self._skipped = skipped
        self._shape = functools.lru_cache(256)(self._new_shape)
        self._found: list[Message] = []
        self._understood = False  # whether anything in the present value was

    def read_file(self, source: Input) -> Iterator[list[Message]]:
        shortcuts = Shortcuts(self._path)
        run: list[Message] = []  # of the last lines, which shortcuts read
        for line, value in json_values(source, shortcuts.readers):
            if type(value) is Message:
                run.append(value)
                if len(run) == BATCH_MESSAGES:
                    yield run
                    run = []
                continue
            yield run
            run = []
            try:
                messages = self.messages_in(value)
            except RecursionError:
                raise malformed(source.name, f"line {line}", "too deep a JSON value") from None
            except ValueError as error:
                raise malformed(source.name, f"line {line}", error) from None
            if messages is None:
                raise malformed(source.name, f"line {line}", _not_market_data(value), NotMarketDataError)
            if messages:
                shortcuts.learn(value, messages[0])
                yield messages
        yield run

    def messages_in(self, value: Any, outer: Record = _NOTHING) -> list[Message] | None:
        """None if nothing in the value is understood. A bad record raises ValueError."""
        self._found = []
        self._understood = False
        self._walk(value, outer)
        return self._found if self._understood else None

    def _path(self, value: Any) -> list[Wrapping] | None:
        """The objects around the changes or levels of a value that was read. None unless it is one plain frame."""
        if type(value) is not dict or is_gamma_row(value):
            return None
        shape = self._shape(tuple(value))
        if shape.changes:
            return [Wrapping(value, shape.envelope.columns, shape.changes)]
        if not shape.contents and type(value.get("bids")) is list and type(value.get("asks")) is list:
            return [Wrapping(value, shape.envelope.columns, "bids")]
        if len(shape.contents) != 1:
            return None
        inner = value[key := shape.contents[0]]
        path = self._path(decode(inner) if type(inner) is str and inner.startswith("{") else inner)
        return path and [Wrapping(value, shape.envelope.columns, key), *path]

    def _walk(self, value: Any, outer: Record) -> None:
        if type(value) is dict:
            self._object(value, outer)
        elif type(value) is list:
            if len(value) == 2 and _is_time(value[0]):  # a time, and a price or a frame
                self._object({"t": value[0], "data" if _may_be_frames(value[1]) else "p": value[1]}, outer)
                return
            self._understood |= not value
            for item in value:
                self._walk(item, outer)
        elif type(value) is str:
            if value.lstrip().startswith(("{", "[")):
                self._walk(_decoded(value), outer)
            elif value.strip() in (*WORDS, ""):
                self._skip("PINGs and PONGs")

    def _object(self, value: dict[str, Any], outer: Record) -> None:
        shape = self._shape(tuple(value))
        if shape.may_be_other and (reason := _why_skipped(value)):
            self._skip(reason)
            return
        if shape.changes:
            self._changes(value[shape.changes], _inheriting(_read(shape.envelope, value), outer))
            return
        for key in shape.contents:
            if _may_be_frames(value[key]):
                self._enclosed([("", value[key])], value, shape, outer)
                return
        if not any([self._record(value, layout, outer) for layout in shape.layouts]):  # noqa: C419 (each must be read)
            if holds_gamma_rows(value):
                self._skip(GAMMA_ROWS)
            else:
                self._understood |= any(value[key] is None for key in shape.contents)
                self._enclosed([each for each in value.items() if type(each[1]) in (dict, list)], value, shape, outer)

    def _enclosed(self, parts: Sequence[tuple[str, Any]], value: dict[str, Any], shape: _Shape, outer: Record) -> None:
        """Walks the parts of an object. A part's key may name its token, its market or its outcome."""
        own = _inheriting(_read(shape.envelope, value), outer)
        own.received = own.received or own.time
        understood = self._understood
        self._understood = False
        for key, part in parts:
            if part or not key or REAL_TOKEN_ID.fullmatch(key):
                self._walk(part, _named_by(key, own) if key else own)
        if not self._understood and isinstance(own.kind, str):
            self._skip(f"{own.kind[:40]!r} frames")
        self._understood |= understood

    def _record(self, value: dict[str, Any], layout: Layout, outer: Record) -> bool:
        """Takes the object as a record, and returns whether it is one."""
        column = layout.columns.get("kind")
        kind = column.read(stated) if column and type(stated := value[column.name]) is str else None
        is_known = isinstance(kind, Kind) or (kind is None and isinstance(outer.kind, Kind) and bool(layout.cells))
        if not is_known:
            label = kind or outer.kind
            named = (
                self._options.token
                or outer.token
                or outer.slug
                or outer.market
                or not layout.columns.keys().isdisjoint(_NAMING)
            )
            if (kind and layout.kind_is_the_venues) or not layout.has_figures or (label and not named):
                return False
        record = _read(layout, value)
        own_times = record.time, record.received
        _inheriting(record, outer)
        if not isinstance(record.kind, Kind):
            record.kind = kind
        if any(own_times) and (record.kind if is_known else layout.kind) in _NOT_FROM_THE_FEED:
            record.time, record.received = own_times  # the enclosing time is only when the list was fetched
        try:
            message = self._records.message(record, layout)
        except FieldError as error:
            raise ValueError(error.told(layout, list(value.values()), "key")) from None
        self._understood = True
        if message:
            self._found.append(message)
        return True

    def _changes(self, items: Any, frame: Record) -> None:
        """One message of all the changes in a frame."""
        try:
            changes = msgspec.convert(items, _Changes, strict=False)
        except ValueError:
            if type(items) is not list or not all(type(item) is dict for item in items):
                raise ValueError("its changes are not a list of objects") from None
            changes = [self._odd_change(item, frame) for item in items]
        if not (at := frame.received or frame.time):
            raise ValueError("it has neither a timestamp nor a receive time")
        self._understood = True
        if changes:
            self._found.append(Message(at, frame.time or 0, bool(frame.received), frame.market or "", changes))

    def _odd_change(self, item: dict[str, Any], frame: Record) -> LevelChange:
        """A change that is not spelled as the venue spells it today."""
        layout = self._shape(tuple(item)).layouts[0]
        try:
            return self._records.change(_inheriting(_read(layout, item), frame))
        except FieldError as error:
            raise ValueError(error.told(layout, list(item.values()), "key")) from None

    def _skip(self, reason: str) -> None:
        self._skipped[reason] += 1
        self._understood = True

    def _new_shape(self, keys: tuple[str, ...]) -> _Shape:
        layouts = layouts_of(keys, self._options)
        spelled = {snake_case(key): key for key in keys}
        passed = {field: column for field, column in layouts[0].columns.items() if field in _INHERITED}
        if "time" in passed and snake_case(passed["time"].name) in _VAGUE_TIMES:
            passed["time"] = attrs.evolve(passed["time"], read=functools.partial(_or_none, passed["time"].read))
        named = self._options.columns.get("frame")
        return _Shape(
            layouts,
            Layout(passed, None),
            next((spelled[name] for name in CHANGE_LISTS if name in spelled), None),
            [spelled[name] for name in (snake_case(named or ""), *NAMES["frame"]) if name and name in spelled],
            not {*SKIPPING_KEYS, "assets_ids", "id", "conditionId", *_OF_OWN_ORDERS}.isdisjoint(keys),
        )


def _read(layout: Layout, value: dict[str, Any]) -> Record:
    values = list(value.values())
    try:
        return read_record(layout, values)
    except FieldError as error:
        raise ValueError(error.told(layout, values, "key")) from None


def _inheriting(record: Record, outer: Record) -> Record:
    """The record, with what it lacks taken from the object around it."""
    if outer is not _NOTHING:
        record.kind = record.kind or outer.kind
        record.time = record.time or outer.time
        record.received = record.received or outer.received
        record.market = record.market or outer.market
        record.slug = record.slug or outer.slug
        if not record.token:
            record.token = outer.token
            record.outcome = record.outcome or outer.outcome
    return record


def _named_by(key: str, outer: Record) -> Record:
    if REAL_TOKEN_ID.fullmatch(key):
        return msgspec.structs.replace(outer, token=key)
    if key.lower() in PAIR_OF:
        return msgspec.structs.replace(outer, outcome=key, token=None)
    return msgspec.structs.replace(outer, slug=key) if _SLUG.fullmatch(key) else outer


def _why_skipped(value: dict[str, Any]) -> str | None:
    if value.get("dir") in OUTGOING:
        return CONNECTION_NOTES
    if "topic" in value and "payload" in value and value["topic"] not in ("market", "clob_market"):
        return "RTDS frames"
    if not _OF_OWN_ORDERS.isdisjoint(value):
        return "frames about an account's own orders"
    if "event_type" in value or "winning_asset_id" in value:
        return None
    if "assets_ids" in value and "question" not in value:
        return CONNECTION_NOTES
    return GAMMA_ROWS if is_gamma_row(value) else None


def _may_be_frames(value: Any) -> bool:
    if type(value) is str:
        return value.lstrip().startswith(("{", "[")) or value.strip() in WORDS
    return type(value) in (dict, list)


def _decoded(text: str) -> Any:
    try:
        return decode(text)
    except ValueError as error:
        raise ValueError(f"the text {text[:40]!r}... is not JSON ({error})") from None


def _is_time(value: Any) -> bool:
    return type(value) in (int, float) and 1e9 <= value < 1e19


def _or_none(read: Any, value: Any) -> Any:
    try:
        return read(value)
    except ValueError:
        return None


def _not_market_data(value: Any) -> str:
    while isinstance(value, list):
        value = value[0]
    if not isinstance(value, dict):
        return f"{str(value)[:60]!r} is not market data. Correct or remove it"
    return (
        f"nothing under the keys {', '.join(key[:30] for key in list(value)[:12]) or '(none)'} is market data. "
        "Name a key, as in --column price=KEY or --column frame=KEY, or else remove this value"
    )
