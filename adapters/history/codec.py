"""Encodes market events as MessagePack. A socket read is stored as its raw frames or, if it has none, as its facts."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, TypeAlias, cast

import attrs
import msgspec

from pm_engine.adapters.history.condition_ids import with_full_ids
from pm_engine.adapters.history.layouts import BULLETINS, FACTS, FRAMES, MARKET_EVENTS
from pm_engine.adapters.history.sanity import HIGHEST_PRICE, LARGEST_SIZE, LOWEST_PRICE, check_bulletin
from pm_engine.engine.events import EventListed, MarketEvent, SocketRead, TimedEvent
from pm_engine.engine.records.feed import Announcement, Bulletin, DeepChanges, Fact, Payload
from pm_engine.engine.records.markets import Event, full_condition_id

ReadFrames: TypeAlias = Callable[[Iterable[Payload]], list[Fact]]

_Price = Annotated[float, msgspec.Meta(ge=LOWEST_PRICE, le=HIGHEST_PRICE)]
_Size = Annotated[float, msgspec.Meta(ge=0, le=LARGEST_SIZE)]
_DeepRow: TypeAlias = tuple[str, _Size, _Price, int, _Price, int]


class StoredChange(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    token_id: str
    price: _Price
    size: _Size
    side: Literal["BUY", "SELL"]
    best_bid: float | None = None
    best_ask: float | None = None
    epoch: str = ""
    seq: int = 0


class _StoredBulletin(msgspec.Struct, gc=False, rename={"kind": "k", "body": "b"}):
    kind: int
    body: msgspec.Raw


_encode = msgspec.msgpack.Encoder().encode
_NUMBERED = {
    layout.record_type: (number, layout) for each in (MARKET_EVENTS, BULLETINS) for number, layout in each.items()
}
_decode_block = msgspec.msgpack.Decoder(list[tuple[float, int, msgspec.Raw]]).decode
_decode_frames = msgspec.msgpack.Decoder(list[bytes]).decode
_decode_facts = msgspec.msgpack.Decoder(tuple[int, list[_DeepRow], list[list[StoredChange] | _StoredBulletin]]).decode


def encode(at: float, market_event: MarketEvent) -> bytes:
    if not isinstance(market_event, SocketRead):
        return _encode((at, *_dump(market_event)))
    if market_event.payloads:
        return _encode((at, FRAMES, market_event.payloads))
    first, *rest = market_event.facts or [DeepChanges([])]
    deep, facts = (first.rows, rest) if isinstance(first, DeepChanges) else ([], market_event.facts)
    return _encode((at, FACTS, (market_event.frames, deep, list(_runs(facts)))))


def join(encoded: Sequence[bytes]) -> bytes:
    return _encode([msgspec.Raw(each) for each in encoded])


def decode(block: bytes, read_frames: ReadFrames) -> Iterator[TimedEvent]:
    """The market events of one batch. A malformed batch raises ValueError or KeyError."""
    for at, kind, body in _decode_block(block):
        if kind == FRAMES:
            payloads = _decode_frames(body)
            yield at, SocketRead(len(payloads), read_frames(payloads), payloads)
        elif kind == FACTS:
            frames, deep, runs = _decode_facts(body)
            facts: list[Fact] = [DeepChanges(deep)] if deep else []
            for run in runs:
                if isinstance(run, list):
                    facts += run
                else:
                    facts.append(_load_bulletin(run))
            yield at, SocketRead(frames, facts)
        else:
            yield at, _load_event(kind, body)


def decode_listings(block: bytes) -> Iterator[Event | None]:
    """The events that one batch lists, and None for each socket read. Nothing else is decoded, so it is quick."""
    listing = _NUMBERED[EventListed][0]
    for _, kind, body in _decode_block(block):
        if kind == listing:
            yield cast(EventListed, _load_event(kind, body)).event
        elif kind in (FRAMES, FACTS):
            yield None


def _dump(record: object) -> tuple[int, Any]:
    number, layout = _NUMBERED[type(record)]
    return number, layout.dump(record)


def _load_event(kind: int, body: msgspec.Raw) -> MarketEvent:
    market_event: MarketEvent = MARKET_EVENTS[kind].from_msgpack(body)
    if isinstance(market_event, EventListed):
        return attrs.evolve(market_event, event=with_full_ids(market_event.event))
    return market_event


def _load_bulletin(stored: _StoredBulletin) -> Bulletin:
    bulletin: Bulletin = BULLETINS[stored.kind].from_msgpack(stored.body)
    check_bulletin(bulletin)
    if isinstance(bulletin, Announcement):
        return Announcement(full_condition_id(bulletin.market_id))
    return bulletin


def _runs(facts: Iterable[Fact]) -> Iterator[object]:
    """Groups consecutive changes into lists, which msgspec decodes with no Python code for each change."""
    for bulletins, run in itertools.groupby(facts, lambda fact: isinstance(fact, Bulletin)):
        if bulletins:
            yield from (_StoredBulletin(number, msgspec.Raw(_encode(body))) for number, body in map(_dump, run))
        else:
            yield [
                StoredChange(c.token_id, c.price, c.size, c.side, c.best_bid, c.best_ask, c.epoch, c.seq)
                for c in cast(Iterable[StoredChange], run)
            ]
