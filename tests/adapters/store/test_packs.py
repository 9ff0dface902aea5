"""A maker's unfilled orders take little room, and read the same whether or not they have been packed."""

import itertools
import sqlite3
from contextlib import closing
from random import Random

import pytest
import trio

from pm_engine.adapters.store import notifications, packing, timeline
from pm_engine.adapters.store.backup import back_up
from pm_engine.adapters.store.digest import read_digest
from pm_engine.adapters.store.folder import database_in, reading
from pm_engine.adapters.store.ledger_rows import ledger_rows
from pm_engine.adapters.store.outbox import Outbox
from pm_engine.adapters.store.overview import Overview
from pm_engine.adapters.store.results import read_results
from pm_engine.adapters.store.sqlite import SqliteStore, open_store
from pm_engine.adapters.store.status import read_status
from pm_engine.commands.explain import explanation_of
from pm_engine.engine.effects import Batch
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.reports import OrderTraded, TradeStatus
from pm_engine.engine.records.stored import Prune
from pm_engine.engine.util.structs import replace
from tests.kit.maker import Requoter, open_rig, requotes
from tests.kit.store import commit_with_upkeep


def query(folder, sql):
    with reading(folder) as connection:
        return [row[0] if len(row) == 1 else tuple(row) for row in connection.execute(sql)]


def tidy(folder, mode="paper"):
    with open_store(folder, mode) as store:
        store.recover()
        commit_with_upkeep(store, Batch())


def commit_all(store, batches):
    """In commits of 20 orders, which is quicker than one for each."""
    batches = iter(batches)
    while some := list(itertools.islice(batches, 20)):
        rows, news = [row for each in some for row in each.rows], [news for each in some for news in each.published]
        commit_with_upkeep(store, Batch(rows, news, some[-1].at))


def all_that_readers_say(folder, order_ids, copy):
    overview, outbox = Overview(folder), Outbox(folder)
    stored = outbox.after(0, 2**30)
    subjects = [*order_ids[::7], order_ids[0][:3], *query(folder, "select slug from markets")]
    subjects += query(folder, "select id from positions")
    with reading(folder) as connection:
        report = read_results(connection), timeline.period(connection), list(timeline.downtimes(connection))
        export, link = (
            list(ledger_rows(connection)),
            [notifications.market_of(connection, "order", each) for each in order_ids[:3]],
        )
    cursor, seed = overview.seed()
    return {
        "explain": [explanation_of(folder, subject) for subject in subjects],
        "status": read_status(folder, "live", 0),
        "report": report,
        "export": export,
        "digest": read_digest(folder),
        "the outbox": stored,
        "the outbox from its middle": outbox.after(100, 20_000),
        "marks held": [outbox.first_held([(entry.seq, entry.micros)]) for entry in stored[::50]],
        "the dashboard": (cursor, {kind: bytes(records) for kind, records in seed.items()}),
        "its stream": overview.after(f"{outbox.identity()[0]}-{stored[-400].seq}-{stored[-400].micros}"),
        "the market of an alert": link,
        "orders in a backup": back_up(folder, copy).orders,
    }


async def test_every_reader_says_the_same_after_packing_and_a_late_fill_is_still_booked(
    autojump_clock, nursery, tmp_path, monkeypatch
):
    rig = await open_rig(tmp_path, nursery, markets=11)
    with monkeypatch.context() as patch:
        patch.setattr(SqliteStore, "needs_upkeep", False)
        async with rig.engine(Requoter()):
            await trio.sleep(5.5)
            rig.outsider.take(rig.yes_id, "SELL", 0.1, 105)
            await trio.sleep(13)
        await trio.sleep(30)  # after a kill
        async with rig.engine():
            await trio.sleep(5)
    data = rig.file.data_dir
    order_ids = query(data, "select id from orders order by rowid")
    before = all_that_readers_say(data, order_ids, tmp_path / "before.db")
    assert before["export"]
    assert before["its stream"]

    tidy(data, "live")

    assert query(data, "select count(*) from packed_orders") == [64]
    assert all_that_readers_say(data, order_ids, tmp_path / "after.db") == before

    (late_id,) = query(data, "select id from packed_orders order by number limit 1")
    _, story = explanation_of(data, late_id)
    async with rig.engine():
        await trio.sleep(5)
        trade = OrderTraded(
            order_id=late_id, trade_id="late", legs=[(100_000, 5_000_000)], maker=True, settlement=TradeStatus.CONFIRMED
        )
        rig.state.order_manager.report([trade], rig.controls.driver.now())
        await trio.sleep(15)
    _, later = explanation_of(data, late_id)
    assert later[: len(story) - 1] == story[:-1]
    assert "5 filled at 0.1 as maker" in later[len(story) - 1]
    assert Outbox(data).after(0, 2**30)[: len(before["the outbox"])] == before["the outbox"]
    numbered = "select rowid, id from orders union all select number, id from packed_orders order by 1"
    assert [order_id for _, order_id in query(data, numbered)] == order_ids
    assert query(data, "pragma foreign_key_check") == []
    assert query(data, "select count(*) from packed_orders") == [64]  # the engine has packed the others again


def test_an_unfilled_order_adds_under_1000_bytes_even_with_hundreds_of_markets(tmp_path):
    def size():
        return query(tmp_path, "select page_count * page_size from pragma_page_count, pragma_page_size")[0]

    batches = requotes(markets=300, start=1_900_000_000)
    with open_store(tmp_path, "paper", durable=False) as store:
        commit_all(store, itertools.islice(batches, 320))
        before = size()
        commit_all(store, itertools.islice(batches, 960))
        assert size() - before < 960 * 1000
    assert len(Outbox(tmp_path).after(0, 2**30)) == 6 * (320 + 960)  # nothing is deleted by default


async def test_with_retention_a_backlog_is_pruned_faster_than_600_orders_a_second(autojump_clock, nursery, tmp_path):
    """On the mock clock, so this holds the engine's pace between steps and not the disk's."""
    rig = await open_rig(tmp_path, nursery, markets=1)
    with open_store(tmp_path / "data", "live", durable=False) as store:
        commit_all(store, itertools.islice(requotes(markets=3), 600))
    async with rig.engine(retention={"days": 1}):
        while (
            left := sum(rig.query("select count(*) from orders union all select count(*) from packed_orders"))
        ) == 600:
            await trio.sleep(0.1)
        await trio.sleep(left / 600)
        for table in ("orders", "signals", "packs", "packed_orders", "packed_entries", "outbox where at < 10"):
            assert rig.query(f"select count(*) from {table}") == [0]


@pytest.mark.parametrize("seed", range(3))
def test_in_any_course_of_packing_unpacking_and_pruning_only_old_unfilled_orders_go(seed, tmp_path):
    random, batches, made, filled, cutoff = Random(seed), requotes(markets=3, seed=seed), {}, set(), 0
    with open_store(tmp_path, "paper", durable=False) as store:
        for now in range(10, 130, 10):
            for batch in itertools.islice(batches, random.choice([1, 70, 140])):
                # Some rested for long, so orders do not end in the order in which they began.
                order = replace(batch.published[-1], updated_at=now + random.choice([0] * 30 + [25]))
                store.commit(Batch([*batch.rows[:-1], order], [*batch.published[:-1], order], order.updated_at))
                made[order.id] = order
            for order in store.load(random.sample(sorted(made), random.randint(0, 1)), []).orders:
                made[order.id] = late = replace(order, filled=5)
                store.commit(Batch([late], [late], now))
                filled.add(order.id)
            cutoff = max(cutoff, now + random.choice([-100, -100, -15, 5]))
            commit_with_upkeep(store, Batch([Prune(cutoff)]))

            kept = {order.id: order for order in store.load(list(made), []).orders}
            assert kept.items() <= made.items()
            assert kept.keys() >= filled | {order.id for order in made.values() if order.updated_at >= cutoff}
        commit_with_upkeep(store, Batch([Prune(1000)]))
        assert {order.id for order in store.load(list(made), []).orders} == filled


def test_orders_whose_entries_were_deleted_by_hand_are_not_packed_and_so_not_lost(tmp_path):
    with open_store(tmp_path, "paper", durable=False) as store:
        for batch in itertools.islice(requotes(markets=1), packing.LEFT_UNPACKED + packing.ORDERS_A_PACK + 2):
            store.commit(batch)
    with closing(sqlite3.connect(database_in(tmp_path))) as connection, connection:
        connection.execute("delete from outbox where seq <= 8")
    digest = read_digest(tmp_path)
    tidy(tmp_path)
    assert (query(tmp_path, "select min(number) from packed_orders"), read_digest(tmp_path)) == ([3], digest)

    with closing(sqlite3.connect(database_in(tmp_path))) as connection, connection:
        connection.execute("update packs set entries = substr(entries, 1, 100)")
    with pytest.raises(RefusedError, match="pack 1 is damaged"):
        read_digest(tmp_path)
