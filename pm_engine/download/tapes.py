"""Makes the history's coarse tapes from the cache.

A tape holds the events whose data starts on one day, each of them whole. Its name holds a digest of what went into it.
So when an event gains a result or a longer period, its day's tape gets a new name, is made anew, and replaces the old.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

import attrs
import msgspec

from pm_engine.adapters.history.tape import FINISHED
from pm_engine.adapters.polymarket.past.listings import PastEvent, row_for_history
from pm_engine.adapters.polymarket.past.prices import PricePoint
from pm_engine.adapters.polymarket.past.trades import Trade
from pm_engine.commands.importing import import_data
from pm_engine.download.cache import Cache, Kind
from pm_engine.download.spans import Span
from pm_engine.download.venue import life_of
from pm_engine.engine.errors import RefusedError

ROWS_A_LINE = 5000
DECODERS: dict[Kind, msgspec.json.Decoder[Any]] = {
    "prices": msgspec.json.Decoder(list[PricePoint]),
    "trades": msgspec.json.Decoder(list[Trade]),
}

Contents: TypeAlias = Sequence[tuple[PastEvent, Span]]


@attrs.define
class TapeChanges:
    made: int = 0
    deleted: int = 0
    failures: list[str] = attrs.Factory(list)


def update_tapes(cache: Cache, progress: Callable[[float], None]) -> TapeChanges:
    """A day whose data cannot be imported does not hold up the others.

    An old tape goes only when all the new ones are there. Should a kill leave both, a backtest plays their data once.
    """
    wanted = _wanted_tapes(cache)
    new = [name for name in wanted if not (cache.history / name).exists()]
    changes = TapeChanges()
    for done, name in enumerate(new, 1):
        try:
            changes.made += _make(cache, name, wanted[name])
        except RefusedError as error:
            changes.failures.append(f"the tape {name}: {error}")
        progress(done / len(new))
    if not changes.failures:
        for name in cache.coarse_tapes() - wanted.keys():
            cache.delete_tape(name)
            changes.deleted += 1
    return changes


def _wanted_tapes(cache: Cache) -> dict[str, Contents]:
    days = defaultdict(list)
    digests = defaultdict[str, Any](hashlib.sha256)
    for _, event in sorted(cache.events.items()):
        for period in cache.periods(event.id):
            markets = event.markets_during(*period)
            lives = [life_of(market, period) for market in markets]
            pieces = [
                cache.filled(market.id, kind, life)
                for market, life in zip(markets, lives, strict=True)
                for kind in DECODERS
            ]
            if any(pieces):
                day = f"{datetime.fromtimestamp(min(lives)[0], UTC):%Y%m%d}"
                days[day].append((event, period))
                digests[day].update(msgspec.json.encode((event, lives, pieces)))
    return {f"{day}-download-{digests[day].hexdigest()[:12]}{FINISHED}": days[day] for day in sorted(days)}


def _make(cache: Cache, name: str, contents: Contents) -> bool:
    with cache.scratch_folder() as folder:
        data = folder / "Polymarket's prices and trades.jsonl"
        listings = folder / "listings.jsonl"
        with data.open("wb") as data_file, listings.open("wb") as listings_file:
            for event, period in contents:
                listings_file.write(row_for_history(event, cache.row_of(event.id), period[1]) + b"\n")
                data_file.writelines(_lines(cache, event, period))
        if tape := import_data([data], folder, markets=[listings]).tape:
            cache.add_tape(name, tape)
        return bool(tape)


def _lines(cache: Cache, event: PastEvent, period: Span) -> Iterator[bytes]:
    """The event's data in the shapes in which the venue gave it."""
    for market in event.markets_during(*period):
        start, end = life = life_of(market, period)
        for kind, decoder in DECODERS.items():
            for stored in cache.stored_rows(market.id, kind, life):
                rows = [row for row in decoder.decode(stored) if start <= row.known_at < end]
                about = {"token_id": market.token_id} if kind == "prices" else {"type": "trade"}
                for first in range(0, len(rows), ROWS_A_LINE):
                    yield msgspec.json.encode({**about, "data": rows[first : first + ROWS_A_LINE]}) + b"\n"
