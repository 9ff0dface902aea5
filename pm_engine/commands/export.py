"""Exports every change to the ledger's money, or strategies' notes, as CSV or Parquet."""

from pathlib import Path

from pm_engine.adapters.store import notes
from pm_engine.adapters.store.folder import reading
from pm_engine.adapters.store.ledger_rows import COLUMNS, ledger_rows
from pm_engine.formatting.tables import write_table


def export_ledger(store: Path, out: Path) -> int:
    with reading(store) as connection:
        return write_table(out, COLUMNS, ledger_rows(connection) if connection else ())


def export_notes(store: Path, out: Path) -> int:
    with reading(store) as connection:
        return write_table(out, notes.COLUMNS, notes.note_rows(connection) if connection else ())
