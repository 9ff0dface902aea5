import math
from contextlib import nullcontext

import trio

from pm_engine import Buy
from pm_engine.adapters.operator.stream import Stream
from pm_engine.engine.events import Committed, DiscoveryEnded
from pm_engine.lifecycle.market_connection import MarketConnection
from tests.kit.stage import Stage
from tests.soak.census import BYTES, TASKS
from tests.soak.month import Month, leaks, too_rare
from tests.soak.services import SMALL_CACHES
from tests.soak.storage import STORE_BYTES


def test_nothing_grows_as_markets_list_trade_and_pay_out(tmp_path):
    """With workers, so that both sides of their pipes are counted. `test_windows.py` counts an engine with none."""
    days = 15  # a worker's sizes rise and fall over five days
    censuses, totals = Month(days=days, hours=0, shards=2, record=True).run(tmp_path)

    assert leaks(censuses) == {}
    assert too_rare(totals, days) == []
    assert all(census["instances of Book"] >= 8 for census in censuses)  # the walk does reach into the shards
    assert all(census["AlertQueue.streaks"] for census in censuses)  # and into the alerts


def test_planted_leaks_are_found_and_named(tmp_path, monkeypatch):
    async def linger(connection, reconnector, run=MarketConnection.run):
        await run(connection, reconnector)
        await trio.sleep_forever()

    monkeypatch.setattr("pm_engine.engine.portfolio.ledger.REMEMBER_FINISHED_SECONDS", math.inf)
    monkeypatch.setattr("pm_engine.lifecycle.market_feed.TOKENS_A_SOCKET", 8)
    monkeypatch.setattr(MarketConnection, "run", linger)
    monkeypatch.setattr(Stream, "_held_by", lambda stream, device: nullcontext(stream._devices.add(device)))
    monkeypatch.setitem(SMALL_CACHES, "pm_engine.adapters.operator.quote_log.MOST_MARKETS", 1000)
    monkeypatch.setattr("tests.soak.month.KEEP_DAYS", 100)
    monkeypatch.setattr("tests.soak.month.MOST_BYTES_A_DAY", 1000)
    censuses, _ = Month(paper=True, days=9, hours=0).run(tmp_path)

    found = leaks(censuses).keys()
    assert found >= {"Ledger._finished", "instances of Order", TASKS, BYTES}
    assert found >= {"Stream._devices", "QuoteLog._changes", "rows of outbox, alert", "rows of notes", STORE_BYTES}


def test_an_event_released_before_its_last_commit_leaves_nothing_in_its_shard():
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    core = stage.core
    ledger = stage.state.ledger
    [position] = ledger.positions.values()

    ledger.dispose(position, position.shares, 0, "it lost", stage.now)
    core.receive(DiscoveryEnded([]), stage.now)
    core.receive(Committed(core.next_commit(stage.now)), stage.now)

    assert (stage.state.universe.listings, stage.state.shard.staked) == ({}, set())
