"""Reads most lines of a recording in one typed decode, which takes half the time of finding the frame in each.

Nearly all of a recording is frames of changes, each wrapped in the same way. Once such a line has been read the slow
way, a decoder is made for lines with exactly the same keys. Any line that it refuses is read the slow way too.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import attrs
import msgspec

from pm_engine.adapters.polymarket.archives.columns import Column
from pm_engine.adapters.polymarket.archives.messages import Message
from pm_engine.adapters.polymarket.frames import LevelChange

SKIPPING_KEYS = ("dir", "topic")  # whose values decide whether a line is skipped
_FIELDS = ("time", "received", "market")


@attrs.frozen
class Wrapping:
    """One of the objects around a list of changes."""

    value: Mapping[str, Any]
    columns: Mapping[str, Column]  # the fields that it passes down
    inner_key: str


def shortcut_for(wrappings: Sequence[Wrapping]) -> Callable[[str], Message | None] | None:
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


def _struct(wrapping: Wrapping, inner_type: Any) -> Any:
    names = {column.name: field for field, column in wrapping.columns.items() if field in _FIELDS}
    types: dict[str, Any] = dict.fromkeys(wrapping.value, str | float | bool | None)
    types |= dict.fromkeys(names, str | int | float)
    types |= {key: Literal[str(wrapping.value[key])] for key in SKIPPING_KEYS if key in wrapping.value}
    types[wrapping.inner_key] = inner_type
    names[wrapping.inner_key] = "inner"
    names = {key: names.get(key, f"unused_{place}") for place, key in enumerate(types)}
    fields = [(names[key], kind, msgspec.field(name=key)) for key, kind in types.items()]
    return msgspec.defstruct("Wrapping", fields, forbid_unknown_fields=True, gc=False)
