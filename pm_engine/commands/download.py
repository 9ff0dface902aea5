"""Downloads listings, results, prices, trades and books into the history, and tells the user what it does."""

import importlib.util
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

import attrs
import click
import httpx

from pm_engine.adapters.polymarket.connections import check_network_variables
from pm_engine.adapters.polymarket.data_api import DataApi
from pm_engine.adapters.polymarket.gamma import Gamma
from pm_engine.adapters.polymarket.past import archive, listings, pages
from pm_engine.adapters.polymarket.past.archive import Archive, Era, eras_of
from pm_engine.adapters.polymarket.past.listings import Listings, PastEvent
from pm_engine.adapters.polymarket.past.paced_http import WINDOW_SECONDS, PacedHttp
from pm_engine.download.books import BookFetcher, HourWork, by_hour, plan_hours
from pm_engine.download.cache import Cache, open_cache
from pm_engine.download.request import Request
from pm_engine.download.tapes import update_tapes
from pm_engine.download.venue import EventWork, VenueFetcher, plan_event
from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.formatting.display import counted, printable
from pm_engine.formatting.progress import showing_progress
from pm_engine.formatting.times import text_of

UNASKED_BOOK_BYTES = 500 * 10**6
BYTES_A_POINT = 64  # of the venue's JSON
LISTINGS_A_LINE = 2000  # of progress
MOST_NAMED = 5  # problems that are shown before the rest are counted


async def download(
    request: Request, transport: httpx.AsyncBaseTransport | None = None, now: Callable[[], float] = time.time
) -> int:
    """Returns the exit code, which is 1 if a part could not be fetched."""
    check_network_variables()
    if request.books and not _reads_parquet():
        raise RefusedError("--books needs an extra: pip install '.[parquet]' in your clone of pm-engine.")
    async with AsyncExitStack() as stack:

        async def client(requests_a_window: int) -> PacedHttp:
            return await stack.enter_async_context(aclosing(PacedHttp(transport, requests_a_window)))

        gamma = Gamma(await client(listings.REQUESTS_A_WINDOW), request.gamma_url, request.selection.universe)
        api = DataApi(await client(pages.REQUESTS_A_WINDOW), request.data_url)
        source = Archive(await client(archive.REQUESTS_A_WINDOW), request.archive_url or "")
        events = await _list_events(request, found := Listings(gamma, api, _say_listed))
        with open_cache(request.history, dry_run=request.dry_run) as cache:
            run = _Download(request, cache, VenueFetcher(api, cache, now), BookFetcher(source, cache))
            complete = await run.carry_out(events, found)
    if complete and not request.dry_run:
        _say(f"{request.history} is up to date, and takes {_size(_disk_bytes(request.history))}")
    return 0 if complete else 1


async def _list_events(request: Request, found: Listings) -> list[PastEvent]:
    start, end = map(text_of, request.period)
    _say(f"Listing the events from {start} to {end}")
    try:
        events = await request.selection.events(found, request.period, _say)
    except VenueError as error:
        raise VenueError(f"the listings are incomplete, so nothing was downloaded ({error})") from None
    _say_some("Left out, as its row cannot be read:", list(found.unreadable))
    if found.overdue_error:
        _say(f"Events that closed weeks after their listed end may be missing ({found.overdue_error})")
    if not events:
        raise RefusedError(
            f"No event of {request.selection} was open from {start} to {end}. Check the names and times."
        )
    markets = [market for event in events for market in event.markets_during(*request.period)]
    resolved = sum(market.resolved for market in markets)
    _say(f"Found {counted(len(events), 'event')} with {counted(len(markets), 'market')}, {resolved:,} of them resolved")
    return events


@attrs.define
class _Download:
    request: Request
    cache: Cache
    venue: VenueFetcher
    books: BookFetcher

    async def carry_out(self, events: Sequence[PastEvent], found: Listings) -> bool:
        """Returns whether nothing failed. All sizes are said, and the one question asked, before much is fetched."""
        request = self.request
        plan = [plan_event(self.cache, event, request.period) for event in events]
        self._say_size(plan)
        hours, allowed_bytes = await self._choose_books(events)
        if request.dry_run:
            _say_some("Could not read", self.books.failures)
            _say("Nothing was downloaded, as this is a dry run")
            return not self.books.failures
        await self._keep_listings(events, found)
        with showing_progress("Prices and trades") as progress:
            await self.venue.fetch(plan, request.period, progress)
        if self.venue.points or self.venue.trades:
            _say(f"Fetched {counted(self.venue.points, 'price')} and {counted(self.venue.trades, 'trade')}")
        with showing_progress("Tapes") as progress:
            tapes = update_tapes(self.cache, progress)
        if tapes.made:
            _say(f"Wrote {counted(tapes.made, 'tape')}" + (f", in place of {tapes.deleted:,}" if tapes.deleted else ""))
        await self._fetch_books(hours, allowed_bytes)
        return self._conclude(len(plan), self.venue.failures + tapes.failures + self.books.failures)

    def _say_size(self, plan: Sequence[EventWork]) -> None:
        if not (requests := sum(work.least_requests for work in plan)):
            _say("Prices and trades: all are here already")
            return
        points = sum(work.points(int(self.venue.now())) for work in plan)
        minutes = requests / pages.REQUESTS_A_WINDOW * WINDOW_SECONDS / 60
        wait = f", which take {minutes:,.0f} min at the rate limit" if minutes >= 1 else ""
        _say(
            f"Prices and trades: up to {counted(points, 'price')} ({_size(points * BYTES_A_POINT)}) and every trade, "
            f"in at least {counted(requests, 'request')}{wait}"
        )

    async def _choose_books(self, events: Sequence[PastEvent]) -> tuple[list[HourWork], float]:
        """The hours to fetch, and how many bytes they may take."""
        request = self.request
        if request.books is False or not (eras := self._usable_eras()):
            return [], 0
        if not (plan := plan_hours(self.cache, events, request.period, eras)):
            _say("Books: the history has them already")
            return [], 0
        for author, licence in dict.fromkeys((era.author, era.licence) for work in plan for era in work.eras):
            use = "Credit the author if you pass them on" if licence.commercial else "Not for commercial use"
            _say(f"Books: recorded by {author}, and licensed under {licence.name} ({licence.url}). {use}")
        try:
            size = await self.books.estimate_bytes(plan)
        except VenueError as error:
            self.books.failures.append(f"the archive of books: {error}")
            return [], 0
        _say(f"Books: about {_size(size)} for {counted(len(plan), 'hour')}")
        if request.books or request.yes:
            return plan, math.inf
        if size <= UNASKED_BOOK_BYTES:
            return plan, 2 * UNASKED_BOOK_BYTES  # in case the estimate is far too low
        if not request.dry_run and sys.stdin.isatty() and click.confirm("Fetch them?"):
            return plan, math.inf
        _say(f"Books: left out, as they are over {_size(UNASKED_BOOK_BYTES)}. --books fetches them")
        return [], 0

    def _usable_eras(self) -> Mapping[int, Sequence[Era]]:
        """By hour. It says why any hour has none."""
        request = self.request
        usable = {}
        reasons = Counter[str]()
        for hour, _ in by_hour(request.period):
            eras = eras_of(hour)
            if allowed := [era for era in eras if era.licence.commercial or request.non_commercial]:
                usable[hour] = allowed
            elif eras:
                reasons[
                    f"{eras[0].author} licenses them under {eras[0].licence.name} ({eras[0].licence.url}), which "
                    "forbids commercial use. If yours is not, add --non-commercial"
                ] += 1
            else:
                reasons["the public archive does not cover them"] += 1
        if usable and not request.archive_url:
            reasons["another venue is named, but no archive. Set venue.archive_url or --archive-url"] = len(usable)
            usable = {}
        if usable and not _reads_parquet():
            reasons["they need an extra: pip install '.[parquet]' in your clone of pm-engine"] = len(usable)
            usable = {}
        for reason, hours in reasons.items():
            _say(f"Books: left out for {counted(hours, 'hour')}, as {reason}")
        return usable

    async def _keep_listings(self, events: Sequence[PastEvent], found: Listings) -> None:
        """Every event in the cache that lacks a result is looked up again, whatever this download selects."""
        known = dict(self.cache.events)
        lacking = [key for key, event in known.items() if not event.resolved and key not in found.events]
        try:
            await found.with_ids(lacking)
        except VenueError as error:
            self.venue.failures.append(f"the results of earlier downloads: {error}")
        for event_id in {event.id for event in events} | (known.keys() & found.events.keys()):
            self.cache.keep_event(found.events[event_id], found.rows[event_id])
        now_resolved = {market.id for key in known for market in self.cache.events[key].markets if market.resolved}
        was_open = {market.id for event in known.values() for market in event.markets if not market.resolved}
        if results := len(now_resolved & was_open):
            _say(f"Added the results of {counted(results, 'market')} from earlier downloads")

    async def _fetch_books(self, hours: Sequence[HourWork], allowed_bytes: float) -> None:
        books = self.books
        with showing_progress("Books") as progress:
            await books.fetch(hours, allowed_bytes, progress)
        if books.fetched:
            _say(f"Fetched the books of {counted(books.fetched, 'hour')}")
        if books.absent:
            _say(f"The archive lacks {counted(len(books.absent), 'hour')}, the first at {text_of(books.absent[0])}")
        if books.over_allowance:
            _say(f"Books: stopped short of {_size(allowed_bytes)}, far over the estimate. --books fetches the rest")

    def _conclude(self, events: int, failures: Sequence[str]) -> bool:
        _say_some("Could not add", failures)
        if left := events - self.venue.completed:
            _say(f"{self.request.history} lacks this period for {left:,} of {counted(events, 'event')}")
        if failures:
            _say("Run the same command again to fetch only what is missing")
        return not failures


def _say_listed(rows: int) -> None:
    if not rows % LISTINGS_A_LINE:
        print(f"Listings: {rows:,} read", file=sys.stderr)


def _reads_parquet() -> bool:
    return bool(importlib.util.find_spec("pyarrow"))


def _disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _size(size: float) -> str:
    if size >= 10**9:
        return f"{size / 10**9:,.1f} GB"
    return f"{size / 10**6:.0f} MB" if size >= 10**6 else f"{size / 1000:.0f} kB"


def _say(line: str) -> None:
    print(printable(line), flush=True)


def _say_some(heading: str, problems: Sequence[str]) -> None:
    for problem in problems[:MOST_NAMED]:
        print(heading, printable(problem), file=sys.stderr)
    if len(problems) > MOST_NAMED:
        print(f"And {len(problems) - MOST_NAMED:,} more", file=sys.stderr)
