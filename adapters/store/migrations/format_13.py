"""Format 13: the key `vitals` gains `quotes`, which counts those that are wanted, rest and wait. No row changes."""

import sqlite3


def changes_reads(connection: sqlite3.Connection) -> bool:
    return False


def apply(connection: sqlite3.Connection) -> None:
    """The number alone changes, so that a release that does not know the field refuses the store."""
