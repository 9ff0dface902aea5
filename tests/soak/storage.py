"""Measures what an engine keeps on disk and holds open.

The store keeps some records for good, so its file must grow. Those are held to a budget for each day, and all others
must stop growing once retention deletes them.
"""

import threading
from collections import Counter
from pathlib import Path

STORE_BYTES = "bytes of store"
MOST_BYTES_A_DAY = 500_000
TABLES_KEPT = {
    *("events", "markets", "skips", "strategy_states"),  # a few rows for each event
    *("fills", "positions", "disposals", "markouts", "stops", "operations", "redemptions", "acts"),
    *("samples", "strategy_samples"),  # the profit curves
}
KINDS_KEPT = {"act", "halt", "fill", "disposal", "position", "operation", "redemption"}  # in the outbox
FILLED = "select signal_id from orders where filled"
ROWS_TO_BE_DELETED = {
    "orders": "not filled",
    "signals": f"signal_id not in ({FILLED})",
    "outbox": f"kind not in {tuple(KINDS_KEPT)} and ifnull(signal_id, '') not in ({FILLED})",
}


def measure_storage(rig):
    measures = Counter(threads=threading.active_count())
    measures[STORE_BYTES] = store_bytes(rig)
    measures["open files"] = len(list(Path("/proc/self/fd").iterdir()))
    measures["files"] = sum(path.is_file() for path in rig.folder.rglob("*"))
    for table in set(rig.query("select name from sqlite_schema where type = 'table'")) - TABLES_KEPT:
        rows = f"select count(*) from {table} where {ROWS_TO_BE_DELETED.get(table, 'true')}"
        measures[f"rows of {table}"] = rig.query(rows)[0]
    for kind, rows in rig.query(
        f"select kind, count(*) from outbox where {ROWS_TO_BE_DELETED['outbox']} group by kind"
    ):
        measures[f"rows of outbox, {kind}"] = rows
    return measures


def store_bytes(rig):
    return rig.query("select page_count * page_size from pragma_page_count, pragma_page_size")[0]
