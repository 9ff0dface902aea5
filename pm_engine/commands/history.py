"""Prints or writes the answers to queries on a history."""

import sys
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from pm_engine.adapters.history.queries.rows import columns_of
from pm_engine.formatting.display import counted, printable, table
from pm_engine.formatting.tables import write_table
from pm_engine.formatting.times import text_of
from pm_engine.history import Candle, Coverage, Gap, History, Query, Quote, Trade

ROWS_PRINTED = 100
LATEST_SHOWN = 20
SHAPES = {"trades": Trade, "quotes": Quote, "candles": Candle}


def show_coverage(history: History, as_json: bool) -> None:
    covered = history.coverage()
    if as_json:
        _print_json({**msgspec.to_builtins(covered), "gaps": _objects(covered.gaps)})
    else:
        print(*_describe(covered, history.folder), sep="\n")


def show_markets(history: History, as_json: bool) -> None:
    markets = history.markets()
    if as_json:
        _print_json(_objects(markets))
    else:
        rows = [
            (_second(m.first_data), _second(m.last_data), m.slug or m.id, " / ".join(m.outcomes), m.question)
            for m in markets
        ]
        _print_table(("first data", "last data", "market", "outcomes", "question"), rows, "No markets.")


def show_gaps(history: History, as_json: bool) -> None:
    gaps = history.gaps()
    if as_json:
        _print_json(_objects(gaps))
    else:
        rows = [(_second(g.start), _lasted(g), g.books or "all", g.cause, g.example) for g in gaps]
        _print_table(("from", "lasted", "books", "cause", "such as"), rows, "No gaps.")


def show_rows(
    query: Query[Any], shape: type, limit: int | None, cursor: str | None, out: Path | None, as_json: bool
) -> None:
    """Prints one page of a query, or writes it to `out`. A file takes the whole range unless a limit is given."""
    columns = columns_of(shape)
    page = None if out and limit is None else query.page(ROWS_PRINTED if limit is None else limit, cursor)
    next_cursor = page and page.next_cursor
    if out:
        count = write_table(out, columns, page.rows if page else query.after(cursor))
        if as_json:
            _print_json({"file": str(out), "written": count, "next_cursor": next_cursor})
        else:
            print(f"Wrote {counted(count, 'row')} to {out}")
    elif page and as_json:
        _print_json({"rows": _objects(page.rows), "next_cursor": next_cursor})
    elif page:
        _print_table(list(columns), [[_cell(value) for value in row] for row in page.rows], "Nothing in that range.")
    if next_cursor and not as_json:
        print(f"There is more. Go on with --cursor {next_cursor}", file=sys.stderr)


def _describe(covered: Coverage, folder: Path) -> Iterator[str]:
    if not covered.spans:
        yield f"{folder} holds no tapes yet. `pm-engine record` or `import` adds some."
        return
    tapes = counted(sum(span.tapes for span in covered.spans), "tape")
    yield f"{folder}: {counted(covered.frames, 'frame')} on {tapes}, {_size(covered.size)}"
    if covered.coarse:
        kinds = ", ".join(f"{kind} for {counted(count, 'market')}" for kind, count in covered.coarse.items())
        yield f"Some tapes are coarse. The finest data on those is {kinds}"
    spans = [
        (
            _second(span.start),
            _second(span.end),
            f"{span.frames:,}",
            _size(span.size),
            " and ".join(span.kinds) + (", still recording or cut off" if span.unfinished else ""),
        )
        for span in covered.spans
    ]
    yield from _section("Spans", ("from", "to", "frames", "size", "kind"), spans)
    gaps = [(_second(gap.start), _lasted(gap), gap.cause) for gap in covered.gaps]
    yield from _section("Gaps between them", ("from", "lasted", "cause"), gaps)
    yield from _section("Sources", ("sha256", "file"), [(each.sha256[:12], each.name) for each in covered.sources])
    if covered.assumed:
        yield _title("Assumed", len(covered.assumed))
        yield from (f"  {printable(assumption)}" for assumption in covered.assumed[-LATEST_SHOWN:])
    yield "\n`pm-engine history markets` and `pm-engine history gaps` look inside the tapes."


def _section(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    if rows:
        yield _title(title, len(rows))
        yield from table(headings, rows[-LATEST_SHOWN:])


def _title(title: str, rows: int) -> str:
    return f"\n{title}" + (f": the latest {LATEST_SHOWN} of {rows:,}; --json has all" if rows > LATEST_SHOWN else "")


def _print_table(headings: Sequence[str], rows: Sequence[Sequence[object]], if_empty: str) -> None:
    print("\n".join(table(headings, rows)) if rows else if_empty)


def _print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode())


def _objects(rows: Sequence[Any]) -> list[dict[str, object]]:
    return [row._asdict() for row in rows]


def _cell(value: object) -> str:
    match value:
        case datetime():
            return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.6f}".rstrip("0").rstrip(".")
    return "-" if value is None else str(value)


def _second(time: datetime | None) -> str:
    return text_of(time.timestamp()) if time else "-"


def _lasted(gap: Gap) -> str:
    seconds = (gap.end - gap.start).total_seconds()
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.3f} s"


def _size(size: int) -> str:
    for unit, unit_bytes in (("GB", 10**9), ("MB", 10**6)):
        if size >= unit_bytes:
            return f"{size / unit_bytes:,.1f} {unit}"
    return f"{size / 1000:.1f} kB"
