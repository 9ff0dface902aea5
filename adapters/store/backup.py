"""Copies the store as of one commit, in the format that it has. The engine goes on writing meanwhile."""

import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import attrs

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.adapters.store.folder import database_in, reading_as_stored
from pm_engine.adapters.store.migrations import format_of
from pm_engine.engine.errors import RefusedError

PAGES_A_STEP = 1024  # each step is flushed: one large flush at the end would keep the engine's commits waiting
RESTORED = "the store was restored from a backup, and shares bought since then count against no limit"
DRAIN_IF_LIVE = """insert into halts select 'Drain', 1, ?, ? from meta where key = 'mode' and value = '"live"'
    on conflict (kind) do update set active = 1, at = excluded.at,
    cause = case when active then cause || '; and ' || excluded.cause else excluded.cause end"""

RESTORED_CAUSE_IF_LIVE = """insert or replace into halt_causes
    select 'Drain', 'restored', 1, ?, ? from meta where key = 'mode' and value = '"live"' """
FIRST_FORMAT_WITH_CAUSES = 4
FIRST_FORMAT_WITH_PACKS = 5


@attrs.frozen
class Contents:
    orders: int
    open_positions: int
    size: int


def back_up(folder: Path, destination: Path) -> Contents:
    """Writes a verified copy of the store. It gets its name only once it is complete and flushed to disk."""
    try:
        _check_destination(folder, destination)
        with tempfile.TemporaryDirectory(".partial", ".pm-engine-backup-", destination.parent) as scratch:
            copy = database_in(Path(scratch))
            contents = _write_verified(folder, copy)
            _give_name(copy, destination)
        _flush(destination.parent)
    except OSError as error:
        raise_if_disk_fault(error, destination)
        raise RefusedError(f"{destination} cannot be written: {error.strerror}. Name another file.") from None
    return contents


def replace_backup(folder: Path, destination: Path) -> None:
    """Writes a verified copy over an earlier one, or what a killed attempt left. The caller holds the lock."""
    scratch = destination.with_suffix(".partial")
    destination.parent.mkdir(mode=0o700, exist_ok=True)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(mode=0o700)
    try:
        _write_verified(folder, copy := database_in(scratch))
        copy.replace(destination)
    finally:
        shutil.rmtree(scratch)
    _flush(destination.parent)
    _flush(destination.parent.parent)


def _give_name(copy: Path, destination: Path) -> None:
    """Moves the copy to its destination. Unlike a plain rename, this fails if the name has been taken meanwhile."""
    try:
        os.link(copy, destination)
    except OSError:  # FAT and some network mounts have no hard links. There, an empty file reserves the name
        destination.touch(0o600, exist_ok=False)
        try:
            copy.replace(destination)
        except OSError:
            destination.unlink()
            raise


def _write_verified(folder: Path, copy: Path) -> Contents:
    copy.touch(0o600)
    _copy(folder, copy)
    contents = _verify(folder, copy)
    _flush(copy)
    return contents


def _check_destination(folder: Path, destination: Path) -> None:
    if not database_in(folder).exists():
        raise RefusedError(f"{folder} holds no store to back up. Run the engine first, or check --config.")
    if os.path.lexists(destination):
        raise RefusedError(f"{destination} exists, and a backup never overwrites. Name a new file.")
    if destination.parent.resolve() == folder.resolve():  # it could be taken for a part of the store
        raise RefusedError(f"{destination} is in the store's own folder. Name a file outside it.")
    destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)


def _copy(folder: Path, copy: Path) -> None:
    """Copies the store. A live store's copy has Drain set, since it will lack whatever is bought after it was made."""
    with reading_as_stored(folder) as store, closing(sqlite3.connect(copy, isolation_level=None)) as target:
        if store is None:
            raise RefusedError(f"{database_in(folder)} is empty. Run the engine first.")
        try:
            store.backup(target, pages=PAGES_A_STEP, progress=lambda *_: _flush(copy))
            target.execute("pragma journal_mode = delete")  # one file, which can be read from a read-only disk
            target.execute(DRAIN_IF_LIVE, [RESTORED, time.time()])
            if format_of(target) >= FIRST_FORMAT_WITH_CAUSES:
                target.execute(RESTORED_CAUSE_IF_LIVE, [RESTORED, time.time()])
        except sqlite3.Error as error:
            raise_if_disk_fault(error, copy)
            raise RefusedError(f"the store could not be copied: {error}. Check the disks, and try again.") from None


def _verify(folder: Path, copy: Path) -> Contents:
    counts = "select (select count(*) from orders), (select count(*) from positions where closed_at is null)"
    with closing(sqlite3.connect(copy)) as connection:
        try:
            (verdict,) = connection.execute("pragma integrity_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            orders, open_positions = connection.execute(counts).fetchone()
            if format_of(connection) >= FIRST_FORMAT_WITH_PACKS:
                orders += connection.execute("select count(*) from packed_orders").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise_if_disk_fault(error, copy)
            raise RefusedError(
                f"the copy of {database_in(folder)} is damaged ({error}), and was not kept. "
                "If another try fails too, so is the store: restore an earlier backup."
            ) from None
    return Contents(orders, open_positions, copy.stat().st_size)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
