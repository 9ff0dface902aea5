"""Reads most lines of a recording in one typed decode, which takes half the time of finding the frame in each.

Nearly all of a recording is frames of changes, each wrapped in the same way. Once such a line has been read the slow
way, a decoder is made for lines with exactly the same keys. Any line that it refuses is read the slow way too.

Books are few but long. Their decoder only gives the levels their type, and the rest is read the slow way.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import attrs
import msgspec

from pm_engine.adapters.polymarket.archives.columns import Column
from pm_engine.adapters.polymarket.archives.messages import Message
from pm_engine.adapters.polymarket.frames import Level, LevelChange
from pm_engine.engine.records.feed import BookSnapshot

SKIPPING_KEYS = ("dir", "topic")  # whose values decide whether a line is skipped
MOST_SHAPES = 3  # of changes in one file, and of books, since a line that none reads is offered to all
_FIELDS = ("time", "received", "market")


@attrs.frozen
class Wrapping:
    """One of the objects around a list of changes, or around the levels of a book."""

    value: Mapping[str, Any]
    columns: Mapping[str, Column]  # the fields that it passes down
    inner_key: str


class Shortcuts:
    """The quick readers that one file's lines have taught. Each gives None for a line that it cannot read."""

    def __init__(self, path_of: Callable[[Any], Sequence[Wrapping] | None]) -> None:
        self.readers: list[Callable[[str], Any]] = []
        self._path_of = path_of
        self._of_changes: set[object] = set()  # the keys of the lines that have been learnt
        self._of_books: set[object] = set()

    def learn(self, value: Any, message: Message) -> None:
        """`value` is that of a line which was read the slow way, and `message` the first that it gave."""
        if message.changes:
            if (path := self._new_path(value, self._of_changes)) and (reader := _changes_reader(path)):
                self.readers.insert(len(self._of_changes) - 1, reader)  # before those of books, which are fewer
        elif type(message.bulletin) is BookSnapshot and (path := self._new_path(value, self._of_books)):
            self.readers.append(_book_reader(path))

    def _new_path(self, value: Any, learnt: set[object]) -> Sequence[Wrapping] | None:
        if len(learnt) == MOST_SHAPES or not (path := self._path_of(value)):
            return None
        if (keys := tuple(tuple(each.value) for each in path)) in learnt:
            return None
        learnt.add(keys)
        return path


def _changes_reader(wrappings: Sequence[Wrapping]) -> Callable[[str], Message | None] | None:
    """The reader of lines like this one, whose objects are given from the outermost. None if they are too intricate."""
    *envelopes, frame = wrappings
    if envelopes[1:] or "time" not in frame.columns:
        return None
    frame_type = _struct(frame, list[LevelChange])
    read_time = frame.columns["time"].read
    read_market = frame.columns["market"].read if "market" in frame.columns else None
    envelope = envelopes[0] if envelopes else None
    if envelope and (not read_market and "market" in envelope.columns):
        return None
    # The receive time is the frame's own, or else the envelope's, for which its other time may stand.
    holder = frame if "received" in frame.columns or not envelope else envelope
    field = "time" if holder is envelope and "received" not in holder.columns else "received"
    read_received = holder.columns[field].read if field in holder.columns else None
    is_text = bool(envelope and isinstance(envelope.value[envelope.inner_key], str))
    decode_frame = msgspec.json.Decoder(frame_type, strict=False).decode
    outer_type = _struct(envelope, str if is_text else frame_type) if envelope else frame_type
    decode = msgspec.json.Decoder(outer_type, strict=False).decode
    in_frame = holder is frame

    def read(line: str) -> Message | None:
        try:
            outer = inner = decode(line)
            if envelope:
                inner = decode_frame(outer.inner) if is_text else outer.inner
            sent = read_time(inner.time)
            received = read_received(getattr(inner if in_frame else outer, field)) if read_received else 0
            market_id = read_market(inner.market) if read_market else ""
        except (ValueError, RecursionError):
            return None
        if sent is None or received is None or market_id is None or not inner.inner:
            return None
        return Message(received or sent, sent, received > 0, market_id, inner.inner)

    return read


def _book_reader(wrappings: Sequence[Wrapping]) -> Callable[[str], dict[str, Any] | None]:
    """The decoder of lines like this one, which holds a book. It gives None for any other line."""
    decode = _book_decoder(wrappings)

    def read(line: str) -> dict[str, Any] | None:
        try:
            return decode(line)
        except (ValueError, RecursionError):
            return None

    return read


def _book_decoder(wrappings: Sequence[Wrapping]) -> Callable[[Any], dict[str, Any]]:
    outer, *inner = wrappings
    types: dict[str, Any] = dict.fromkeys(outer.value, Any)
    if kind := outer.columns.get("kind"):  # in a frame of another kind, the same keys may be no book
        stated = outer.value[kind.name]
        types[kind.name] = Literal[stated] if isinstance(stated, str) else None
    if inner:
        types[outer.inner_key] = str if isinstance(outer.value[outer.inner_key], str) else msgspec.Raw
        decode_inner = _book_decoder(inner)
    else:
        types["bids"] = types["asks"] = list[Level]
    decode = msgspec.json.Decoder(_exactly(types, {}), strict=False).decode

    def decode_object(text: Any) -> dict[str, Any]:
        value = dict(zip(types, msgspec.structs.astuple(decode(text)), strict=True))
        if inner:
            value[outer.inner_key] = decode_inner(value[outer.inner_key])
        return value

    return decode_object


def _struct(wrapping: Wrapping, inner_type: Any) -> Any:
    names = {column.name: field for field, column in wrapping.columns.items() if field in _FIELDS}
    types: dict[str, Any] = dict.fromkeys(wrapping.value, str | float | bool | None)
    types |= dict.fromkeys(names, str | int | float)
    types |= {key: Literal[str(wrapping.value[key])] for key in SKIPPING_KEYS if key in wrapping.value}
    types[wrapping.inner_key] = inner_type
    names[wrapping.inner_key] = "inner"
    return _exactly(types, names)


def _exactly(types: Mapping[str, Any], names: Mapping[str, str]) -> Any:
    """The type of an object with these keys and no others. `names` are the attributes of those that are used."""
    names = {key: names.get(key, f"unused_{place}") for place, key in enumerate(types)}
    fields = [(names[key], kind, msgspec.field(name=key)) for key, kind in types.items()]
    return msgspec.defstruct("Wrapping", fields, forbid_unknown_fields=True, gc=False)
