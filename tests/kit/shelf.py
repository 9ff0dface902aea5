"""Histories of several tapes, for queries to read. Times are in seconds from T0."""

import json
from datetime import timedelta
from random import Random

import attrs

from pm_engine.adapters.history.codec import encode
from pm_engine.adapters.history.tape import Label, TapeWriter
from pm_engine.engine.events import BooksLost, EventListed, SocketRead
from pm_engine.engine.records.feed import BookFault, BookSnapshot
from pm_engine.engine.records.markets import Event, Market
from pm_engine.testing import START
from tests.kit.payloads import book, change

T0 = START.timestamp()


def at(seconds):
    return START + timedelta(seconds=seconds)


def offset(time):
    return (time - START).total_seconds()


def market(name, **fields):
    own = {"id": f"0x{name}", "slug": f"will-{name}", "question": f"Will {name}?"}
    return Market(**own | {"token_ids": (f"yes-{name}", f"no-{name}")} | fields)


def listed(*markets, event="weather"):
    return EventListed(Event(id=event, slug=event, markets=markets or (market("rain"), market("snow"))))


def read(*frames):
    return SocketRead(len(frames), [], [json.dumps(frame).encode() for frame in frames])


def trade(token, price, size=10, side="BUY", at=None):
    stamp = {} if at is None else {"timestamp": str(round((T0 + at) * 1000))}
    return {"event_type": "last_trade_price", "asset_id": token, "side": side, "price": price, "size": size, **stamp}


def put(folder, name, entries, kind="imported", finished=True, **label):
    path = folder / f"{name}.{'tape' if finished else 'open'}"
    with path.open("wb") as file:
        writer = TapeWriter(file, Label(kind=kind, start=T0 + entries[0][0], **label))
        for start in range(0, len(entries), 20):
            block = entries[start : start + 20]
            frames = sum(entry.frames for _, entry in block if isinstance(entry, SocketRead))
            writer.append([encode(T0 + time, entry) for time, entry in block], T0 + block[-1][0], frames)
        if finished:
            writer.finish()
    return path


def damage(path):
    data = bytearray(path.read_bytes())
    data[-40] ^= 0xFF  # in the last block of entries
    path.write_bytes(data)


@attrs.define
class Made:
    """What a random history holds for `yes-rain`, worked out the plain way."""

    paths: list = attrs.Factory(list)
    trades: list = attrs.Factory(list)  # venue time, side, price, size
    quotes: list = attrs.Factory(list)  # time, then the quote


def random_history(folder, seed, kind, tapes=5, steps=60):
    """Prints come late and out of order, many entries share a time, and the book is lost now and then."""
    rng, made, now, sides, shown = Random(seed), Made(), 0, None, (None, None, None, None, False)
    for number in range(tapes):
        now += 1
        entries, label = [(now, listed())], {"market_ids": ("0xrain", "0xsnow")}
        if kind == "recorded":
            entries.append((now, SocketRead(0, [BookSnapshot("yes-rain", *map(dict, sides))] if sides else [])))
            label = {"keyframe": 2, "continues": f"t{number - 1}" if number else ""}
        for _ in range(steps):
            now, roll, size = now + rng.choice((0, 0, 0.25, 7, 70)), rng.random(), rng.randint(1, 99)
            if roll < 0.03:
                sides, entry = None, BooksLost(["yes-rain", "no-rain"], BookFault.DISCONNECTED)
            elif roll < (0.05 if sides else 0.3):
                sides = {0.4: size}, {0.6: size}
                entry = read(book("yes-rain", *sides))
            elif roll < 0.65:
                side, size = rng.randrange(2), rng.choice((0, size))
                price = (rng.randint(38, 42) + 20 * side) / 100
                entry = read(change("yes-rain", ("BUY", "SELL")[side], price, size), trade("yes-snow", 0.9))
                if sides:
                    sides[side][price] = size
                    sides = tuple({p: s for p, s in levels.items() if s} for levels in sides)
            else:
                cents, venue_time = rng.randint(1, 99), now - rng.choice((0, 0, -2, 7, 400))
                made.trades.append((venue_time, "BUY", cents / 100, size))
                mirror = trade("no-rain", (100 - cents) / 100, size, "SELL", venue_time)
                entry = read(rng.choice((trade("yes-rain", cents / 100, size, "BUY", venue_time), mirror)))
            entries.append((now, entry))
            bids, asks = sides or ({}, {})
            bid, ask = max(bids, default=None), min(asks, default=None)
            if (top := (bid, ask, bids.get(bid), asks.get(ask), bool(sides))) != shown:
                made.quotes.append((now, *(shown := top), "books" if sides else None))
        made.paths.append(put(folder, f"t{number}", entries, kind, **label))
    made.trades.sort(key=lambda row: row[0])
    return made
