"""What comes before an engine writes to a store: the checks that it is the right one, and a backup if it is old."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.adapters.store.backup import replace_backup
from pm_engine.adapters.store.folder import database_in, reading_as_stored, stamp
from pm_engine.adapters.store.migrations import FORMAT, format_of, reads_as_current
from pm_engine.engine.errors import DiskFullError, RefusedError

SPARE_BYTES = 16 * 2**20
COPIES_TO_REWRITE = 3  # times the store's size: the backup, the WAL of the migration, and room for rows that grow


def prepare_to_open(folder: Path, mode: str, wallet: str | None) -> Path | None:
    """Checks the store without changing it. If it must be migrated, this backs it up and returns the backup's path."""
    path = database_in(folder)
    with reading_as_stored(folder) as stored:
        if stored is None:
            return None
        _check_stamps(stored, path, mode, wallet)
        if (old_format := format_of(stored)) == FORMAT:
            return None
        _check_room(stored, path)
    backup = folder / "backups" / f"format-{old_format}.db"
    try:
        replace_backup(folder, backup)
    except OSError as error:
        raise_if_disk_fault(error, backup)
        raise RefusedError(
            f"{path} must be backed up before it is migrated, but {backup} cannot be written: {error.strerror}. "
            "The store is unchanged."
        ) from None
    from loguru import logger  # only here, since a backtest has no other use for it, and it is slow to import

    logger.info("Migrating the store from format {} to {}. The old one is kept in {}", old_format, FORMAT, backup)
    return backup


@contextmanager
def refusing_failed_migration(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, ValueError) as error:
        raise_if_disk_fault(error, path)
        raise RefusedError(
            f"{path} could not be migrated: {error}. Nothing in it was lost. Check the disk, and start again."
        ) from None


def check_store(folder: Path, mode: str, wallet: str | None) -> None:
    """Refuses a store that `open_store` would, for its format, mode or wallet. An engine may be using it."""
    with reading_as_stored(folder) as stored:
        if stored:
            _check_stamps(stored, database_in(folder), mode, wallet)


def _check_stamps(stored: sqlite3.Connection, path: Path, mode: str, wallet: str | None) -> None:
    if (own_mode := stamp(stored, "mode")) and own_mode != mode:
        raise RefusedError(
            f'{path} holds {own_mode} trading, but the settings say mode = "{mode}". '
            "The two never share a store: set another data_dir."
        )
    # Another wallet would not hold this store's shares, and they would be written off.
    if wallet and (own_wallet := stamp(stored, "wallet")) and own_wallet.lower() != wallet.lower():
        raise RefusedError(f"{path} belongs to wallet {own_wallet}, not {wallet}. Set another data_dir.")


def _check_room(stored: sqlite3.Connection, path: Path) -> None:
    (size,) = stored.execute("select page_count * page_size from pragma_page_count, pragma_page_size").fetchone()
    needed = size * (1 if reads_as_current(stored) else COPIES_TO_REWRITE) + SPARE_BYTES
    if (free := shutil.disk_usage(path.parent).free) < needed:
        raise DiskFullError(
            f"{path} must be backed up and migrated, which needs {needed / 1e6:,.0f} MB, and its disk has "
            f"{free / 1e6:,.0f} MB free. Make room, and start again. The store is unchanged."
        )
