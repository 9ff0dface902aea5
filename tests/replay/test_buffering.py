"""A backtest's store holds what it would if each commit were written by itself."""

import sqlite3
from contextlib import closing

import pytest

from pm_engine.adapters.store import buffered
from pm_engine.adapters.store.outbox import Outbox
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.engine.effects import Batch
from tests.kit.store import commit_with_upkeep
from tests.kit.tapes import backtest, listed, random_walk, write_tape

TABLES = ("fills", "positions", "disposals", "samples", "markouts", "strategy_states", "stops", "meta")


def contents(folder):
    with closing(sqlite3.connect(folder / "pm-engine.db")) as connection:
        tables = {table: connection.execute(f"select * from {table}").fetchall() for table in TABLES}
    return tables, Outbox(folder).after(0, 2**30)


@pytest.mark.parametrize("strategy", ["quoter", "patient"])
def test_the_store_is_the_same_however_many_commits_are_written_together(tmp_path, monkeypatch, strategy):
    write_tape(tmp_path, [(0, listed(3)), *random_walk(1, 0, 50)])
    write_tape(tmp_path, [(3000, listed(3)), *random_walk(2, 3000, 3020)], "after a restart")
    together = backtest(tmp_path, strategy, save=tmp_path / "together")
    monkeypatch.setattr(buffered.BufferedStore, "commit", lambda self, batch: commit_with_upkeep(self._store, batch))
    alone = backtest(tmp_path, strategy, save=tmp_path / "alone")

    assert together == alone
    assert together["fills"] > 3
    assert contents(tmp_path / "together") == contents(tmp_path / "alone")


def test_a_copied_store_has_the_schema_of_a_built_one_and_an_identity_of_its_own(tmp_path):
    schemas, identities = [], set()
    for number, durable in enumerate((True, False, False)):
        with open_store(folder := tmp_path / str(number), "backtest", durable=durable) as store:
            store.commit(Batch())
        with closing(sqlite3.connect(folder / "pm-engine.db")) as connection:
            pragmas = ("user_version", "application_id", "journal_mode", "auto_vacuum", "page_size")
            settings = [connection.execute(f"pragma {name}").fetchone() for name in pragmas]
            schemas.append((settings, connection.execute("select sql from sqlite_master").fetchall()))
        identities.add(Outbox(folder).identity())
    assert schemas[0] == schemas[1] == schemas[2]
    assert len(identities) == 3
