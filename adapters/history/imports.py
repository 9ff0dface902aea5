"""Adds an imported tape to a history: whole, or not at all."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.adapters.history import codec
from pm_engine.adapters.history.sanity import check_market_event
from pm_engine.adapters.history.tape import FINISHED, Label, Tape, TapeWriter, tapes_in
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import SocketRead, TimedEvent
from pm_engine.engine.records.coarse import Detail

BLOCK_BYTES = 2**20
PARTIAL = "import.partial"  # the next import writes over what a killed one left
# Consecutive imports may overlap by a sixtieth of the shorter one, within these bounds.
LEAST_OVERLAP_SECONDS = 5
MOST_OVERLAP_SECONDS = 60


def imported_sources(folder: Path) -> dict[str, str]:
    """The name of the tape that holds each file, by its sha256."""
    return {source.sha256: tape.path.name for tape in tapes_in(folder) for source in tape.label.sources}


def write_import(folder: Path, label: Label, end: float, market_events: Iterable[TimedEvent]) -> Path:
    stamp = f"{datetime.fromtimestamp(label.start, UTC):%Y%m%dT%H%M%SZ}"
    path = folder / f"{stamp}-import-{label.sources[0].sha256[:12]}{FINISHED}"
    partial = folder / PARTIAL
    try:
        with import_lock(folder):
            refuse_overlap(tapes_in(folder), label, end)
            try:
                with partial.open("wb") as file:
                    _write(TapeWriter(file, label), _checked(market_events, label))
                partial.rename(path)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise_if_disk_fault(error, folder)
        raise RefusedError(f"{folder} cannot be written: {error.strerror}. Nothing was imported.") from None
    return path


@contextmanager
def import_lock(folder: Path) -> Iterator[None]:
    """Locks the folder against other imports, so that each sees the tapes of those before it."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
        os.fsync(handle)
    finally:
        os.close(handle)


def refuse_overlap(tapes: Iterable[Tape], label: Label, end: float) -> None:
    """Refuses an import that holds a market at the same time and in the same detail as one of these tapes.

    Prices and trades may overlap, since a replay drops those that two tapes both hold.
    """
    exclusive = {(market_id, detail) for market_id, detail in label.details.items() if detail >= Detail.QUOTES}
    for tape in tapes:
        shared = sorted(market_id for market_id, _ in exclusive.intersection(tape.label.details.items()))
        overlap = min(end, tape.end) - max(label.start, tape.label.start)
        shorter = min(end - label.start, tape.end - tape.label.start)
        allowed = min(max(LEAST_OVERLAP_SECONDS, shorter / 60), MOST_OVERLAP_SECONDS, shorter / 2)
        if shared and overlap >= allowed:
            raise RefusedError(
                f"{tape.path} already covers market {shared[0]} for {overlap:,.1f} s of this time. "
                "Delete that tape and import all the files together, or use another --history."
            )


def _checked(market_events: Iterable[TimedEvent], label: Label) -> Iterator[TimedEvent]:
    """Passes the market events on, and refuses any that a reader of the tape would call corrupt."""
    reached = label.start
    longest_silence = label.longest_silence
    for at, market_event in market_events:
        if at - reached > longest_silence:
            raise RefusedError(
                f"The data jumps from {datetime.fromtimestamp(reached, UTC):%F} to {datetime.fromtimestamp(at, UTC):%F}"
                f", over {longest_silence // 86_400:,} days. "
                "Correct the wrong time, or import each period by itself."
            )
        try:
            if type(market_event) is not SocketRead:
                check_market_event(market_event, at)
        except ValueError as error:
            raise RefusedError(
                f"The data cannot be imported: {error}. Correct or remove that market's lines."
            ) from None
        reached = at
        yield at, market_event


def _write(tape: TapeWriter, market_events: Iterable[TimedEvent]) -> None:
    block = []
    size = 0
    frames = 0
    at = 0.0
    for at, market_event in market_events:
        block.append(codec.encode(at, market_event))
        size += len(block[-1])
        frames += market_event.frames if isinstance(market_event, SocketRead) else 0
        if size >= BLOCK_BYTES:
            tape.append(block, at, frames)
            block = []
            size = 0
            frames = 0
    if block:
        tape.append(block, at, frames)
    tape.finish()
