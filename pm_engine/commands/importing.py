"""Imports market data that was recorded elsewhere, as one tape."""

import hashlib
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import attrs

from pm_engine.adapters.history.condense import Condenser
from pm_engine.adapters.history.imports import imported_sources, write_import
from pm_engine.adapters.history.tape import CoarseMarket, Label, Source
from pm_engine.adapters.polymarket.archives.cells import SECOND, Kind
from pm_engine.adapters.polymarket.archives.columns import NAMEABLE, ReadingOptions
from pm_engine.adapters.polymarket.archives.composing import Composer, Silence, silence_of, window_end
from pm_engine.adapters.polymarket.archives.files import Input, Inputs, Rows
from pm_engine.adapters.polymarket.archives.filtering import ImportFilter
from pm_engine.adapters.polymarket.archives.gathering import Gatherer, gathering
from pm_engine.adapters.polymarket.archives.plan import ImportPlan, some_of
from pm_engine.adapters.polymarket.archives.reading import Reader
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.coarse import Detail
from pm_engine.formatting.display import counted, printable
from pm_engine.formatting.times import seconds_of, text_of

EVERYTHING = ImportFilter()
AS_THEY_ARE = ReadingOptions()
_COARSE_DATA = {
    Detail.PRICES: "prices",
    Detail.TRADES: "trades",
    Detail.QUOTES: "best bids and asks",
    Detail.CHANGES: "changes with no snapshot",
}


@attrs.frozen(kw_only=True)
class Imported:
    """What an import did. With no `tape`, every input was in the history already, or nothing of it was wanted."""

    known: Sequence[str]  # a line for each input that was passed over
    skipped: Mapping[str, int]  # by what they are
    had_gamma_rows: bool = False
    tape: Path | None = None
    messages: int = 0
    market_ids: Sequence[str] = ()
    coarse: Sequence[CoarseMarket] = ()
    start: float = math.nan
    end: float = math.nan
    assumed: Sequence[str] = ()

    def lines(self) -> list[str]:
        lines = list(self.known)
        if self.tape:
            lines.append(
                f"Imported {counted(self.messages, 'message')} of {counted(len(self.market_ids), 'market')}, "
                f"from {text_of(self.start)} to {text_of(self.end)}"
            )
            lines.append(f"Wrote {self.tape} ({self.tape.stat().st_size:,} bytes)")
        else:
            hint = " To import a file afresh, delete its tape first." if self.known else ""
            lines.append(f"Nothing was added.{hint}")
        for detail, count in sorted(Counter(each.detail for each in self.coarse).items()):
            lines.append(
                f"Coarse: only {_COARSE_DATA[detail]} for {counted(count, 'market')}, so books are made at replay"
            )
        lines += _about_skipped(self.skipped)
        if self.assumed:
            lines += ["Assumed:", *(f"  - {each}" for each in self.assumed)]
        return [printable(line) for line in lines]


def import_data(
    inputs: Sequence[Path | Rows],
    folder: Path,
    *,
    markets: Sequence[Path | Rows] = (),
    wanted: ImportFilter = EVERYTHING,
    options: ReadingOptions = AS_THEY_ARE,
    until: float | None = None,
    progress: Callable[[int], None] | None = None,
) -> Imported:
    """Adds what the history in `folder` lacks of the inputs, whole or not at all. Bad input raises RefusedError.

    `markets` hold Gamma rows. `until` is a time up to which the data is known to be complete, though its last message
    is earlier: no market is paid out later than both. `progress` is told now and then how many messages are read.
    """
    skipped: Counter[str] = Counter()
    with Inputs(skipped) as opened:
        files = opened.files_in(inputs)
        reader = Reader(files, opened.files_in(markets), wanted, options, skipped)
        new, known = _new_sources(files, reader, options, folder)
        with gathering(reader, skipped) as gatherer:
            sources = [source for file, source in new.items() if gatherer.read(file, progress)]
            gatherer.finish()
            done = Imported(known=known, skipped=skipped, had_gamma_rows=bool(reader.listings.events))
            return _write(gatherer, reader, sources, folder, until, done) if gatherer.survey.messages else done


def import_files(
    paths: Sequence[Path],
    markets: Sequence[Path],
    folder: Path,
    wanted: ImportFilter = EVERYTHING,
    options: ReadingOptions = AS_THEY_ARE,
) -> list[str]:
    """The command: returns the lines that say what was done, and refuses files that give nothing."""
    progress = _show_progress if sys.stderr.isatty() else None
    imported = import_data(paths, folder, markets=markets, wanted=wanted, options=options, progress=progress)
    if not (imported.tape or imported.known):
        names = some_of([str(path) for path in paths])
        cause = f"No market data is in {names}" if wanted == EVERYTHING else f"Nothing in {names} passes the filter"
        if wanted == EVERYTHING and imported.had_gamma_rows:
            cause += ". Gamma rows only describe markets, so give them with a file of frames, trades or prices"
        raise RefusedError(". ".join([cause, *_about_skipped(imported.skipped)[:5]]) + ".")
    return imported.lines()


def filter_of(
    tags: Sequence[str], slug_parts: Sequence[str], ids: Sequence[str], start: str | None, end: str | None
) -> ImportFilter:
    return ImportFilter(
        tags=tuple(tags),
        slug_parts=tuple(slug_parts),
        ids=tuple(ids),
        start=-math.inf if start is None else seconds_of(start, "--start"),
        end=math.inf if end is None else seconds_of(end, "--end"),
    )


def options_of(columns: Sequence[str], kind: str | None, token: str | None, timezone: str | None) -> ReadingOptions:
    named = {}
    for text in columns:
        field, equals, name = text.partition("=")
        if not equals or (field := field.strip().lower()) not in NAMEABLE:
            raise RefusedError(f"--column {text} is not FIELD=NAME. The fields are {', '.join(NAMEABLE)}.")
        named[field] = name.strip()
    try:
        zone = timezone and (UTC if timezone.upper() in ("UTC", "Z") else ZoneInfo(timezone))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise RefusedError(f"--timezone {timezone} is not a zone, such as UTC or America/New_York.") from None
    return ReadingOptions(
        columns=named, kind=Kind(kind) if kind else None, token=(token or "").strip(), zone=zone or None
    )


def _new_sources(
    files: Sequence[Input], reader: Reader, options: ReadingOptions, folder: Path
) -> tuple[dict[Input, Source], list[str]]:
    """The files that the history lacks, and a line for each other one.

    A file is known by its content, together with the filter and all that was said of how to read it.
    """
    known = {sha256: f"is already in {tape}" for sha256, tape in imported_sources(folder).items()}
    selected = reader.selection.fingerprint
    new = {}
    lines = []
    for file in files:
        content = file.sha256()
        whole = _joined(content, attrs.evolve(options, token=reader.token_name(file)).fingerprint)
        filtered = _joined(whole, selected)
        if where := known.get(filtered) or known.get(whole) or known.get(content):
            lines.append(f"{file.name} {where}")
        else:
            new[file] = Source(Path(file.name).name.encode(errors="replace").decode(), filtered)
            known[filtered] = f"is the same as {file.name}"
    return new, lines


def _joined(sha256: str, more: str) -> str:
    return hashlib.sha256(f"{sha256} {more}".encode()).hexdigest() if more else sha256


def _write(
    gatherer: Gatherer, reader: Reader, sources: Sequence[Source], folder: Path, until: float | None, done: Imported
) -> Imported:
    survey = gatherer.survey
    catalogue = reader.listings.catalogue(survey.tokens)
    last_moment = None if until is None else round(until * SECOND) - 1
    plan = ImportPlan(survey, catalogue, reader.naming, gatherer.spool.sorted, last_moment)
    has_books = Detail.BOOKS in plan.details.values()
    gaps = survey.heard.silences(reader.selection.left_out) if has_books else []
    silences = [silence_of(plan, *gap) for gap in gaps]
    start, last = (window_end(at) / SECOND for at in survey.span)
    label = Label(
        kind="imported",
        start=start,
        sources=tuple(sources),
        market_ids=tuple(sorted(plan.markets)),
        coarse=tuple(CoarseMarket(*each) for each in sorted(plan.details.items()) if each[1] is not Detail.BOOKS),
        assumed=(*reader.assumed, *_about_times(gatherer), *plan.assumed, *_about_silences(silences)),
    )
    market_events = Condenser().entries(Composer(plan, silences).entries(gatherer.spool.sorted()))
    return attrs.evolve(
        done,
        tape=write_import(folder, label, window_end(plan.end) / SECOND, market_events),
        messages=survey.messages,
        market_ids=label.market_ids,
        coarse=label.coarse,
        start=start,
        end=last,
        assumed=label.assumed,
    )


def _show_progress(messages: int) -> None:
    print(f"Read {messages:,} messages", end="\r", file=sys.stderr)


def _about_skipped(skipped: Mapping[str, int]) -> list[str]:
    return [f"Skipped {what}: {count:,}" for what, count in skipped.items()]


def _about_times(gatherer: Gatherer) -> Iterator[str]:
    if unreceived := gatherer.survey.unreceived:
        yield f"No receive time, so the venue's time stands in, with no delay: {counted(unreceived, 'message')}"
    if held_back := gatherer.timing.held_back:
        yield f"The receive time steps back, so the file's order holds: {counted(held_back, 'message')}"


def _about_silences(silences: Sequence[Silence]) -> Iterator[str]:
    for lost, verdict in (
        (True, "Silent, then fresh snapshots, so the connection was lost"),
        (False, "Silent, with no snapshots after, so the books stood still"),
    ):
        found = [each for each in silences if bool(each.lost) is lost]
        spans = [f"{text_of(each.since / SECOND)} to {text_of(each.until / SECOND)}" for each in found]
        if spans:
            yield f"{verdict}: {some_of(spans)}"
