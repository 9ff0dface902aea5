import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest
import trio

from pm_engine import Buy, Sell
from pm_engine.adapters.store.folder import database_in, engine_runs_in, reading, stored_wallet
from pm_engine.adapters.store.sqlite import WAL_KEPT_BYTES, open_store
from pm_engine.adapters.store.status import read_status
from pm_engine.adapters.store.thread import StoreThread
from pm_engine.adapters.store.threaded import ThreadedStore
from pm_engine.engine.effects import Batch
from pm_engine.engine.errors import RefusedError, StoreError
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.halts import Halt, HaltKind
from pm_engine.engine.records.orders import Order, Signal
from pm_engine.engine.records.stored import Prune
from pm_engine.engine.util.structs import replace
from tests.kit.public_venue import PublicVenue
from tests.kit.rig import BuyOnce, Rig
from tests.kit.stage import Stage


def run_sql(folder, sql):
    with closing(sqlite3.connect(database_in(folder), isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def test_one_engine_to_a_store(tmp_path):
    with open_store(tmp_path, "paper"):
        assert engine_runs_in(tmp_path)
        with pytest.raises(RefusedError, match=r"another engine \(process \d+\)"), open_store(tmp_path, "paper"):
            pass
    assert not engine_runs_in(tmp_path)


def test_the_mode_belongs_to_the_store(tmp_path):
    with open_store(tmp_path, "paper"):
        pass
    with pytest.raises(RefusedError, match="holds paper trading"), open_store(tmp_path, "live"):
        pass
    assert read_status(tmp_path, "live", 0)["mode"] == "paper"


def test_the_wallet_belongs_to_the_store(tmp_path):
    assert stored_wallet(tmp_path) is None
    with open_store(tmp_path, "live"):
        assert stored_wallet(tmp_path) is None
    for same in ("0xaa", "0xAA", None):
        with open_store(tmp_path, "live", same):
            pass
    with pytest.raises(RefusedError, match="belongs to wallet 0xaa, not 0xbb"), open_store(tmp_path, "live", "0xbb"):
        pass
    assert stored_wallet(tmp_path) == "0xaa"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: run_sql(folder, "pragma user_version = 99"), "has format 99"),
        (lambda folder: run_sql(folder, "pragma application_id = 7"), "not a pm-engine store"),
        (lambda folder: database_in(folder).write_bytes(b"a letter to a friend" * 99), "cannot be opened"),
    ],
)
def test_a_store_that_cannot_be_read_is_refused_and_left_as_it_was(tmp_path, spoil, message):
    with open_store(tmp_path, "paper"):
        pass
    spoil(tmp_path)
    before = database_in(tmp_path).read_bytes()
    with pytest.raises(RefusedError, match=message), open_store(tmp_path, "paper"):
        pass
    with pytest.raises(RefusedError, match=message):
        read_status(tmp_path, "paper", 0)
    assert database_in(tmp_path).read_bytes() == before


async def test_a_batch_is_stored_whole_or_not_at_all_and_holds_one_stop_to_an_outcome(tmp_path):
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    stage.do(Sell(stage.yes(), price=0.9, role="stop_exit"))
    signal, stop = ([news for news in stage.published if type(news) is kind][-1] for kind in (Signal, Order))
    twins = [replace(signal, signal_id="twin"), replace(stop, signal_id="twin", id="twin")]
    halt, alert = Halt(HaltKind.DRAIN, True, "a test", 0), Alert("code", "text", 0)

    with open_store(tmp_path, "paper") as store:
        threaded = ThreadedStore(store, StoreThread())
        await threaded.commit(Batch([stage.event, signal, stop, alert], [alert]))
        with pytest.raises(StoreError, match="UNIQUE"):
            await threaded.commit(Batch([halt, *twins], [halt]))
        recovered = store.recover()

    assert (recovered.orders, recovered.events, recovered.halts) == ([stop], [stage.event], [])
    assert run_sql(tmp_path, "select seq, kind from outbox") == [(1, "alert")]


def test_a_commit_that_begins_by_reading_waits_for_a_lock_that_another_connection_holds(tmp_path):
    with (
        open_store(tmp_path, "paper") as store,
        closing(sqlite3.connect(database_in(tmp_path), isolation_level=None, check_same_thread=False)) as other,
    ):
        other.execute("begin immediate")
        (release := threading.Timer(0.1, other.rollback)).start()
        try:
            store.commit(Batch([Prune(before=0)], [Alert("code", "text", 0)]))
        finally:
            release.join()
    assert run_sql(tmp_path, "select kind from outbox") == [("alert",)]


def test_the_log_that_a_long_reader_let_grow_shrinks_again(tmp_path):
    log = tmp_path / "pm-engine.db-wal"
    with open_store(tmp_path, "paper", durable=False) as store:
        with reading(tmp_path):
            for _ in range(5):
                store.commit(Batch([], [Alert("code", "x" * (WAL_KEPT_BYTES // 4), 0)]))
        grown = log.stat().st_size
        for _ in range(2):  # one to copy the log into the file, and one to start it afresh
            store.commit(Batch([], [Alert("code", "text", 0)]))
        assert log.stat().st_size <= WAL_KEPT_BYTES < grown


async def test_ids_lead_from_a_position_back_to_the_revision_that_was_seen(autojump_clock, nursery, tmp_path):
    async with Rig(tmp_path, PublicVenue(nursery)).engine(BuyOnce()) as rig:
        await trio.sleep(5)

    assert rig.query("""
        select positions.shares, fills.price, orders.state, signals.seen_ask, signals.revision > 0, events.id
        from positions join fills on position_id = positions.id join orders on order_id = orders.id
        join signals on signals.signal_id = orders.signal_id join events on events.id = signals.event_id
    """) == [(10_000_000, 420_000, "FILLED", 420_000, 1, "a")]
    told = [json.loads(body) for body in rig.query("select body from outbox where kind = 'fill' order by seq")]
    assert [fill["settlement"] for fill in told] == ["MATCHED", "CONFIRMED"]


def test_status_before_any_run_is_empty_and_creates_nothing(tmp_path):
    status = read_status(tmp_path / "data", "paper", 5_000_000)
    assert (status["phase"], status["cash"], status["orders"], list(tmp_path.iterdir())) == ("stopped", "5", [], [])


def test_making_a_store_does_not_load_pandas_nor_keep_a_strategy_from_it(tmp_path):
    code = """if True:
        import pathlib, sys
        from pm_engine.adapters.store.sqlite import open_store
        with open_store(pathlib.Path(sys.argv[1]), "paper"):
            print(sorted({"numpy", "pandas"} & sys.modules.keys()))
        import numpy
    """
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout == "[]\n"
