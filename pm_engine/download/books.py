"""Fetches full books from the public archive, and makes a tape of each hour."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeAlias

import attrs

from pm_engine.adapters.history.listings import open_markets
from pm_engine.adapters.history.tape import tapes_in
from pm_engine.adapters.polymarket.archives.filtering import ImportFilter
from pm_engine.adapters.polymarket.archives.parquet import row_groups_to_read
from pm_engine.adapters.polymarket.past.archive import HOUR, Archive, Era, RemoteFile
from pm_engine.adapters.polymarket.past.listings import PastEvent, row_for_history
from pm_engine.commands.importing import import_data
from pm_engine.download.cache import Cache
from pm_engine.download.spans import Span, missing
from pm_engine.download.venue import life_of
from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.engine.records.coarse import Detail
from pm_engine.formatting.times import text_of

SAMPLED_HOURS = 6  # from which the size of all is estimated
SEAM_SECONDS = 60  # beside another's tape, this little is not worth an hour's file
MOST_FAILURES_IN_A_ROW = 2  # of hours; then the archive is taken to be down

Wanted: TypeAlias = dict[Span, dict[str, PastEvent]]  # for each part of an hour, the markets that lack it, with events


@attrs.frozen
class HourWork:
    """What the history lacks of one hour, and the eras that may be asked for it."""

    hour: int
    eras: Sequence[Era]
    wanted: Wanted


def plan_hours(
    cache: Cache, events: Sequence[PastEvent], period: Span, eras: Mapping[int, Sequence[Era]]
) -> list[HourWork]:
    """`eras` are by hour. What a recording or an import holds is left out, so that no trade counts twice."""
    elsewhere = _held_elsewhere(cache, period)
    hours: dict[int, Wanted] = defaultdict(lambda: defaultdict(dict))
    for event in events:
        for market in event.markets_during(*period):
            opened, closed = life_of(market, period)
            whole_hours = max(opened - opened % HOUR, period[0]), min(closed + -closed % HOUR, period[1])
            held = [*cache.held(market.id, "books", whole_hours), *elsewhere[market.id]]
            for lacking in missing(whole_hours, held):
                for hour, span in by_hour(lacking):
                    if eras.get(hour):
                        hours[hour][span][market.id] = event
    return [HourWork(hour, eras[hour], hours[hour]) for hour in sorted(hours)]


def by_hour(span: Span) -> Iterator[tuple[int, Span]]:
    """Each hour that the span touches, and its part of the span."""
    start, end = span
    return ((hour, (max(start, hour), min(end, hour + HOUR))) for hour in range(start - start % HOUR, end, HOUR))


def _held_elsewhere(cache: Cache, period: Span) -> dict[str, list[Span]]:
    """By market, the spans of the recordings and the imported books that touch the period."""
    held = defaultdict(list)
    for tape in tapes_in(cache.history):
        span = int(tape.label.start) - SEAM_SECONDS, math.ceil(tape.end) + SEAM_SECONDS
        if span[0] < period[1] and span[1] > period[0] and tape.path.name not in cache.book_tapes:
            imported = (market_id for market_id, detail in tape.label.details.items() if detail >= Detail.CHANGES)
            for market_id in open_markets(tape) if tape.label.kind == "recorded" else imported:
                held[market_id].append(span)
    return held


@attrs.define
class BookFetcher:
    archive: Archive
    cache: Cache
    fetched: int = 0  # hours
    absent: list[int] = attrs.Factory(list)  # the hours that the archive lacks
    failures: list[str] = attrs.Factory(list)
    over_allowance: bool = False
    _sampled: dict[int, tuple[Era, list[RemoteFile]] | None] = attrs.Factory(dict)

    async def estimate_bytes(self, plan: Sequence[HourWork]) -> int:
        """From the footers of a few hours, evenly spread. It is exact if there are no more hours than those."""
        sample = plan[:: math.ceil(len(plan) / SAMPLED_HOURS)]
        for work in sample:
            self._sampled[work.hour] = await self._open(work)
        sizes = [_size(found[1]) for found in self._sampled.values() if found]
        return sum(sizes) + sum(sizes) // (len(sizes) or 1) * (len(plan) - len(sample))

    async def fetch(self, plan: Sequence[HourWork], allowed_bytes: float, progress: Callable[[float], None]) -> None:
        """It stops before an hour that would pass the allowance. An hour that fails is left for the next download."""
        failures_in_a_row = 0
        for done, work in enumerate(plan):
            try:
                if not (found := self._sampled.pop(work.hour, None) or await self._open(work)):
                    self.absent.append(work.hour)
                    continue
                allowed_bytes -= _size(found[1])
                if allowed_bytes < 0:
                    self.over_allowance = True
                    return
                await self._fetch_hour(work, *found, lambda share, done=done: progress((done + share) / len(plan)))
            except (VenueError, RefusedError) as error:
                self.failures.append(f"the books of {text_of(work.hour)}: {error}")
                failures_in_a_row += 1
                if failures_in_a_row == MOST_FAILURES_IN_A_ROW:
                    return
            else:
                self.fetched += 1
                failures_in_a_row = 0

    async def _open(self, work: HourWork) -> tuple[Era, list[RemoteFile]] | None:
        markets = {market_id: event for each in work.wanted.values() for market_id, event in each.items()}
        wanted = ImportFilter(ids=tuple(markets))
        tags = {event.tags for event in markets.values()}
        for era in work.eras:
            if files := await self.archive.open_hour(
                era, work.hour, tags, lambda meta: row_groups_to_read(meta, wanted)
            ):
                return era, files
        return None

    async def _fetch_hour(
        self, work: HourWork, era: Era, files: Sequence[RemoteFile], progress: Callable[..., None]
    ) -> None:
        received = 0

        def count(size: int) -> None:
            nonlocal received
            received += size
            progress(received / _size(files))

        # A tape keeps the names of its sources, so these give it the author and the licence.
        name = f"{datetime.fromtimestamp(work.hour, UTC):%Y-%m-%dT%H} by {era.author}, {era.licence.name}"
        with self.cache.scratch_folder() as folder:
            paths = [folder / f"{name}, file {number}.parquet" for number in range(1, len(files) + 1)]
            for file, path in zip(files, paths, strict=True):
                await self.archive.fetch(file, path, count)
            for span, markets in work.wanted.items():
                self.cache.add_books(markets, span, self._import(paths, markets, span))

    def _import(self, paths: Sequence[Path], markets: Mapping[str, PastEvent], span: Span) -> Path | None:
        """A result that comes after the span is left to the event's coarse tape, which a later download can renew."""
        folder = paths[0].parent
        events = {event.id: event for event in markets.values()}
        rows = (row_for_history(event, self.cache.row_of(event.id), span[1], span[1]) for event in events.values())
        (listings := folder / "listings.jsonl").write_bytes(b"\n".join(rows))
        wanted = ImportFilter(ids=tuple(markets), start=span[0], end=span[1])
        return import_data(paths, folder, markets=[listings], wanted=wanted).tape


def _size(files: Sequence[RemoteFile]) -> int:
    return sum(file.needed_bytes for file in files)
