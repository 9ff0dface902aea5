"""The store's formats, each as one step from the format before. See docs/formats.md.

A new store goes through every step too, so it has the same schema as a migrated one. A released step never changes.
"""

import atexit
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

from pm_engine.adapters.store.migrations import (
    format_1,
    format_2,
    format_3,
    format_4,
    format_5,
    format_6,
    format_7,
    format_8,
    format_9,
    format_10,
    format_11,
    format_12,
    format_13,
    format_14,
    format_15,
    format_16,
    format_17,
)
from pm_engine.engine.errors import RefusedError


class MigrationStep(Protocol):
    """A module that makes one format. It uses stored names alone, and so nothing from the codec or the engine."""

    def changes_reads(self, connection: sqlite3.Connection) -> bool:
        """Whether any query could answer differently after `apply`. It must be quick, as every `status` asks."""

    def apply(self, connection: sqlite3.Connection) -> None:
        """Changes the previous format into this one. It runs inside a transaction, which it must not end."""


STEPS: list[MigrationStep] = [
    format_1,
    format_2,
    format_3,
    format_4,
    format_5,
    format_6,
    format_7,
    format_8,
    format_9,
    format_10,
    format_11,
    format_12,
    format_13,
    format_14,
    format_15,
    format_16,
    format_17,
]
FORMAT = len(STEPS)


def format_of(connection: sqlite3.Connection) -> int:
    """The store's format number, or 0 for an empty file."""
    return int(connection.execute("pragma user_version").fetchone()[0])


def checked_format(connection: sqlite3.Connection, path: Path) -> int:
    """The store's format number. It refuses a file that this release cannot read."""
    application, tables = connection.execute(
        "select *, (select count(*) from sqlite_master where tbl_name != '_sqlite_migrations') "
        "from pragma_application_id"
    ).fetchone()
    if application != format_1.APPLICATION_ID and tables:
        raise RefusedError(f"{path} is not a pm-engine store. Move it away, or set another data_dir.")
    if (version := format_of(connection)) > FORMAT:
        raise RefusedError(f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade pm-engine.")
    return version


def reads_as_current(connection: sqlite3.Connection) -> bool:
    """Whether every query answers now as it would after a migration."""
    return not any(step.changes_reads(connection) for step in STEPS[format_of(connection) :])


def migrate(connection: sqlite3.Connection) -> None:
    """Applies every pending step in one transaction, so that a kill leaves the old format or the current one."""
    if format_of(connection) == FORMAT:
        return
    # It is imported here, as that is slow and `status` seldom needs it. It would also load these, for 80 MB, unasked.
    with _as_if_not_installed("numpy", "pandas"):
        from sqlite_utils import Database, Migrations

    def apply(number: int, _: Any) -> None:
        STEPS[number - 1].apply(connection)
        connection.execute(f"pragma user_version = {number}")

    migrations = Migrations("pm-engine")
    for number in range(1, FORMAT + 1):
        migrations(name=f"format_{number}", transactional=False)(partial(apply, number))  # type: ignore[type-var]
    database = Database(connection, execute_plugins=False, recursive_triggers=False)
    with connection:
        connection.execute("begin immediate")
        migrations.apply(database)


def copy_blank_if_empty(connection: sqlite3.Connection) -> None:
    """Fills an empty file with a copy of a new store. That is quicker than the steps, for a process that makes many."""
    if connection.execute("pragma page_count").fetchone()[0] == 0:
        _blank_store().backup(connection)
        made_at = str(datetime.now(UTC))  # which is also the store's identity
        connection.execute("update _sqlite_migrations set applied_at = ?", [made_at])


@cache
def _blank_store() -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
    atexit.register(connection.close)
    migrate(connection)
    return connection


@contextmanager
def _as_if_not_installed(*packages: str) -> Iterator[None]:
    """Meanwhile an import of one of these fails, unless it was imported before."""
    hidden: dict[str, Any] = {name: None for name in packages if name not in sys.modules}
    sys.modules.update(hidden)
    try:
        yield
    finally:
        for name in hidden:
            sys.modules.pop(name, None)
