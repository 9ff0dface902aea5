"""Keeps what was fetched, in an SQLite file inside the history. Each change is whole, or not made at all."""

import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
import zstandard

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.adapters.polymarket.past.listings import PastEvent
from pm_engine.adapters.polymarket.past.prices import PricePoint
from pm_engine.adapters.polymarket.past.trades import Trade
from pm_engine.download.spans import Span, joined
from pm_engine.engine.errors import CorruptHistoryError, RefusedError

FOLDER = "download"
FILE = "cache.sqlite"
FORMAT = 1
# A piece is all that there is of one kind for one market in one span, which may be nothing. The rows of prices and
# trades are in it, as compressed JSON. Those of books are in the tape that it names.
SCHEMA = f"""
    begin;
    create table events (id text primary key, summary blob not null, row blob not null);
    create table periods (event_id text not null, since integer not null, until integer not null,
        primary key (event_id, since, until)) without rowid;
    create table pieces (market_id text not null, kind text not null, since integer not null, until integer not null,
        tape text, rows blob);
    create index pieces_by_market on pieces (market_id, kind, since);
    create index pieces_by_tape on pieces (tape) where tape is not null;
    create table tapes (name text primary key);
    pragma user_version = {FORMAT};
    commit;
"""

Kind: TypeAlias = Literal["prices", "trades", "books"]


class Cache:
    def __init__(self, db: sqlite3.Connection, history: Path) -> None:
        self.history = history
        self._scratch = history / FOLDER / "scratch"  # for files on their way into the history
        self._db = db
        shutil.rmtree(self._scratch, ignore_errors=True)  # what a killed download left
        if not (found := db.execute("pragma user_version").fetchone()[0]):
            db.executescript(SCHEMA)
        elif found > FORMAT:
            raise CorruptHistoryError(
                f"{history / FOLDER} has format {found}, and this release reads up to {FORMAT}. Upgrade pm-engine."
            )
        self.events = {
            event_id: msgspec.json.decode(summary, type=PastEvent)
            for event_id, summary in db.execute("select id, summary from events")
        }
        # A tape that was deleted, or never arrived, is fetched again.
        named = {name for (name,) in db.execute("select distinct tape from pieces where tape is not null")}
        self.book_tapes = {name for name in named if (history / name).exists()}
        with db:
            db.executemany("delete from pieces where tape = ?", zip(named - self.book_tapes))

    def keep_event(self, event: PastEvent, row: bytes) -> None:
        """A later row is taken only if its markets differ. It never takes a result back, as a stale reply might."""
        before = self.events.get(event.id)
        resolved = {market.id for market in event.markets if market.resolved}
        if before and (before == event or any(each.resolved and each.id not in resolved for each in before.markets)):
            return
        with self._db:
            self._db.execute("replace into events values (?, ?, ?)", (event.id, msgspec.json.encode(event), row))
        self.events[event.id] = event

    def row_of(self, event_id: str) -> bytes:
        return bytes(self._db.execute("select row from events where id = ?", (event_id,)).fetchone()[0])

    def add_period(self, event_id: str, period: Span) -> None:
        """Notes that the prices and trades of all of the event's markets are here for this time."""
        with self._db:
            self._db.execute("replace into periods values (?, ?, ?)", (event_id, *period))

    def periods(self, event_id: str) -> list[Span]:
        return joined(self._db.execute("select since, until from periods where event_id = ?", (event_id,)))

    def held(self, market_id: str, kind: Kind, during: Span) -> list[Span]:
        return [(since, until) for since, until in self._pieces("since, until", market_id, kind, during)]

    def add_rows(self, kind: Kind, span: Span, rows: Mapping[str, Sequence[PricePoint | Trade]]) -> None:
        """`rows` are by market."""
        packed = {key: zstandard.compress(msgspec.json.encode(own)) if own else None for key, own in rows.items()}
        with self._db:
            pieces = ((market_id, kind, *span, data) for market_id, data in packed.items())
            self._db.executemany("insert into pieces values (?, ?, ?, ?, null, ?)", pieces)

    def add_books(self, market_ids: Iterable[str], span: Span, tape: Path | None) -> None:
        """Moves a tape into the history. None stands for a span in which the archive has nothing of these markets."""
        with self._db:
            pieces = ((market_id, *span, tape and tape.name) for market_id in market_ids)
            self._db.executemany("insert into pieces values (?, 'books', ?, ?, ?, null)", pieces)
        if tape:
            tape.rename(self.history / tape.name)

    def stored_rows(self, market_id: str, kind: Kind, during: Span) -> Iterator[bytes]:
        """The JSON array of each piece that touches the span, oldest first."""
        return (zstandard.decompress(rows) for (rows,) in self._pieces("rows", market_id, kind, during) if rows)

    def filled(self, market_id: str, kind: Kind, during: Span) -> list[Span]:
        """The spans of the pieces that `stored_rows` would give."""
        pieces = self._pieces("since, until, length(rows)", market_id, kind, during)
        return [(since, until) for since, until, size in pieces if size]

    def coarse_tapes(self) -> set[str]:
        """The names of the coarse tapes that were made from this cache. No other tape is ever deleted."""
        return {name for (name,) in self._db.execute("select name from tapes")}

    def add_tape(self, name: str, made: Path) -> None:
        with self._db:
            self._db.execute("replace into tapes values (?)", (name,))
        made.rename(self.history / name)

    def delete_tape(self, name: str) -> None:
        (self.history / name).unlink(missing_ok=True)
        with self._db:
            self._db.execute("delete from tapes where name = ?", (name,))

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        """An empty folder on the history's disk."""
        self._scratch.mkdir()
        try:
            yield self._scratch
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _pieces(self, columns: str, market_id: str, kind: Kind, during: Span) -> sqlite3.Cursor:
        query = (
            f"select {columns} from pieces where market_id = ? and kind = ? and until > ? and since < ? order by since"
        )
        return self._db.execute(query, (market_id, kind, *during))


@contextmanager
def open_cache(history: Path, *, dry_run: bool = False) -> Iterator[Cache]:
    """The history's cache, locked against other downloads. A dry run creates none."""
    path = history / FOLDER / FILE
    try:
        with ExitStack() as stack:
            if on_disk := path.exists() or not dry_run:
                stack.enter_context(_locked(path.parent))
            db = stack.enter_context(closing(sqlite3.connect(path if on_disk else ":memory:")))
            db.executescript("pragma journal_mode = wal; pragma synchronous = normal")
            yield Cache(db, history)
    except OSError as error:
        raise_if_disk_fault(error, history)
        raise RefusedError(f"{history} cannot be written: {error.strerror}. Name another with --history.") from None
    except sqlite3.OperationalError as error:
        raise_if_disk_fault(error, path)
        raise RefusedError(f"{path} cannot be used: {error}.") from None
    except (sqlite3.DatabaseError, zstandard.ZstdError, msgspec.DecodeError) as error:
        raise CorruptHistoryError(
            f"{path} is corrupt: {error}. Restore it, or move it away; the tapes do not need it."
        ) from None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RefusedError(f"Another download into {folder.parent} is running. Wait for it to end.") from None
        yield
    finally:
        os.close(handle)
