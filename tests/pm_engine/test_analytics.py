"""Events reach a real ClickHouse server once each, whatever happens on the way."""

import json
import os
import re
import shutil
from contextlib import asynccontextmanager
from pathlib import Path
from random import Random
from urllib.parse import quote

import attrs
import pytest
import trio

from pm_engine import Buy, Sell
from pm_engine.adapters.clickhouse import client, table
from pm_engine.adapters.store.folder import reading
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.engine.effects import Batch
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.cash import CashEntry, CashKind
from pm_engine.engine.records.feeds import PassedOver
from pm_engine.engine.records.stored import Prune
from pm_engine.outbox import analytics
from pm_engine.outbox.analytics import clickhouse_address, ship_events
from tests.kit.clickhouse import BINARY, PASSWORD, USER, Server, relaying_to
from tests.kit.stage import Stage
from tests.kit.store import commit_with_upkeep

NOW = 1_800_000_000.25  # 2027-01-15 08:00:00 UTC
TABLE = "pm_engine_events"
FAULTS = ["lost reply", "lost request", "half lands", "error in a 200", "error in a header", "bad gateway"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    if not BINARY:
        (pytest.fail if os.environ.get("PM_ENGINE_NEEDS_PROGRAMS") else pytest.skip)("install clickhouse-server")
    server = Server(tmp_path_factory.mktemp("clickhouse"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture
def server(running):
    running.ask(f"DROP TABLE IF EXISTS {TABLE}")
    return running


@pytest.fixture
def relay(server):
    with relaying_to(server) as relay:
        yield relay


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    brisk = {
        "PAUSE_SECONDS": 0.01,
        "LONGEST_PAUSE_SECONDS": 0.04,
        "CATCH_UP_PAUSE_SECONDS": 0,
        "BATCH_BYTES": 1000,
        "LAST_TRY_SECONDS": 60,
    }
    for name, value in brisk.items():
        monkeypatch.setattr(analytics, name, value)
    monkeypatch.setattr(table, "PAGE_ROWS", 4)
    monkeypatch.delenv("CLICKHOUSE_USER", raising=False)
    monkeypatch.delenv("CLICKHOUSE_PASSWORD", raising=False)


def settings(folder, url, name=TABLE):
    tables = {"analytics": {"clickhouse_url": url, "table": name}}
    return SettingsFile(folder / "pm-engine.toml", parse_settings(tables))


def publish(file, news, at=NOW, mode="paper", rows=()):
    with open_store(file.data_dir, mode) as store:
        commit_with_upkeep(store, Batch(list(rows), list(news), at))


def alerts(numbers):
    return [Alert("test", str(number), NOW) for number in numbers]


def landed(server, name=TABLE, final=""):
    """The numbers of the alerts in the table."""
    if server.ask(f"EXISTS TABLE {name}") == [["0"]]:
        return []
    return sorted(
        int(text) for (text,) in server.ask(f"SELECT visitParamExtractString(body, 'text') FROM {name} {final}")
    )


def warnings(log):
    return [line for line in log if "not reaching" in line]


async def eventually(holds):
    with trio.fail_after(60):
        while not holds():
            await trio.sleep(0.01)


@asynccontextmanager
async def shipping(file):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ship_events, file)
        yield
        nursery.cancel_scope.cancel()


async def start_and_stop(file):
    async with shipping(file):
        pass


async def test_a_fill_that_was_passed_over_arrives_with_its_strategy_and_market(server, tmp_path):
    publish(file := settings(tmp_path, server.url), [PassedOver("copier", "0xab", "0xa", "Yes", "too thin", NOW)])
    await start_and_stop(file)
    assert server.ask(f"SELECT kind, strategy, market_id FROM {TABLE}") == [["passedover", "copier", "0xa"]]


async def test_the_queries_in_the_manual_agree_with_the_ledger(server, tmp_path):
    stage = Stage(fee_rate=0.05)
    stage.do(Buy(stage.yes(), price=0.42, shares=20))
    stage.do(Sell(stage.yes(), price=0.40, shares=10))
    stage.do(Buy(stage.yes(), price=0.42, shares=1))
    deposit = CashEntry(id=1, kind=CashKind.DEPOSIT, cash=130_000_000, at=NOW)
    reward = CashEntry(id=2, kind=CashKind.REWARD, cash=30_000_000, at=NOW)
    entries = [deposit, reward, attrs.evolve(deposit, cash=100_000_000)]
    for mode in ("paper", "live"):
        publish(file := settings(tmp_path / mode, server.url), stage.published + entries, mode=mode)
        await start_and_stop(file)

    manual = (Path(__file__).parents[2] / "docs/analytics.md").read_text()
    profits, cash, refusals = map(server.ask, re.findall(r"```sql\n(.*?)```", manual, re.DOTALL))
    account = stage.state.ledger.account
    assert account.fees > 0 > account.realized
    assert [(*row[:2], *map(float, row[2:])) for row in profits] == [
        (mode, "puppet", 2, 12.4, account.fees / 1e6, account.realized / 1e6) for mode in ("live", "paper")
    ]
    assert cash == [[mode, *row] for mode in ("live", "paper") for row in (["deposit", "100"], ["reward", "30"])]
    assert sorted(refusals) == [["2027-01-15", mode, "puppet", "too_small", "1"] for mode in ("live", "paper")]
    assert {name for name, *_ in server.ask(f"DESCRIBE TABLE {TABLE}")} <= set(re.findall(r"`(\w+)`", manual))


async def test_a_row_holds_the_stored_event_and_its_text_stays_text(server, tmp_path):
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=10, reason="'); DROP TABLE x; --\n\t\\ \" \0 \u2028 °C 🌡"))
    publish(file := settings(tmp_path, server.url), stage.published)
    await start_and_stop(file)

    rows = [json.loads(line) for (line,) in server.ask(f"SELECT * FROM {TABLE} ORDER BY seq FORMAT JSONEachRow")]
    with reading(file.data_dir) as connection:
        stored = [tuple(row) for row in connection.execute("select seq, kind, body from outbox order by seq")]
    assert [(int(row["seq"]), row["kind"], row["body"]) for row in rows] == stored
    fill = next(row for row in rows if row["kind"] == "fill")
    assert (fill["time"], int(fill["micros"])) == ("2027-01-15 08:00:00", 1_800_000_000_250_000)
    assert (fill["market_id"], fill["side"], int(fill["price"])) == (stage.event.markets[0].id, "BUY", 420_000)


async def test_it_catches_up_after_an_outage_and_says_so_once(server, tmp_path, log):
    publish(file := settings(tmp_path, server.url), alerts(range(30)))
    async with shipping(file):
        await eventually(lambda: len(landed(server)) == 30)
        server.kill()
        try:
            publish(file, alerts(range(30, 90)))
            await eventually(lambda: warnings(log))
            await trio.sleep(0.3)  # several more tries
        finally:
            server.start()
        await eventually(lambda: len(landed(server)) >= 90)

    assert landed(server) == list(range(90))
    assert log[1:] == [warnings(log)[0], "Events are reaching ClickHouse again"]


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_spoilt_insert_loses_nothing_and_repeats_nothing(fault, server, relay, tmp_path, log):
    publish(file := settings(tmp_path, relay.url), alerts(range(50)))
    relay.faults += [None, fault]
    async with shipping(file):
        await eventually(lambda: len(landed(server)) >= 50)

    assert (landed(server), len(warnings(log))) == (list(range(50)), 1)


async def test_a_request_that_lands_after_its_repeat_is_seen_once(server, relay, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "DEADLINE_SECONDS", 0.5)
    publish(file := settings(tmp_path, relay.url), alerts(range(5)))
    relay.faults.append("silence")
    async with shipping(file):
        await eventually(lambda: landed(server))
    server.ask(relay.held[0])

    assert len(landed(server)) > 5
    assert landed(server, final="FINAL") == list(range(5))


async def test_a_stop_sends_the_last_events(server, tmp_path, monkeypatch):
    monkeypatch.setattr(analytics, "PAUSE_SECONDS", 3600)
    publish(file := settings(tmp_path, server.url), alerts([0]))
    async with shipping(file):
        await eventually(lambda: landed(server))
        publish(file, alerts([1]))

    assert landed(server) == [0, 1]


async def test_a_stop_does_not_wait_for_a_silent_server(server, relay, tmp_path, monkeypatch, log):
    monkeypatch.setattr(analytics, "LAST_TRY_SECONDS", 0.05)
    publish(file := settings(tmp_path, relay.url), alerts([0]))
    relay.faults.append("silence")
    async with shipping(file):
        await eventually(lambda: relay.held)

    assert (landed(server), warnings(log)) == ([], [])  # the request was not left to time out


@pytest.mark.parametrize("loss", ["DROP", "TRUNCATE"])
async def test_a_table_that_lost_its_rows_is_filled_again(loss, server, tmp_path):
    publish(file := settings(tmp_path, server.url), alerts(range(5)))
    async with shipping(file):
        await eventually(lambda: landed(server))
        server.ask(f"{loss} TABLE {TABLE}")
        publish(file, alerts([5]))
        await eventually(lambda: 5 in landed(server))

    assert landed(server) == list(range(6))


async def test_a_store_keeps_its_id_when_it_is_pruned_and_moved_and_another_has_its_own(server, tmp_path):
    first, moved, other = (settings(tmp_path / name, server.url) for name in ("first", "moved", "other"))
    publish(first, alerts(range(10)))
    await start_and_stop(first)
    publish(first, alerts([10]), at=NOW + 2, rows=[Prune(NOW + 1)])
    shutil.move(first.data_dir, moved.data_dir)
    publish(other, alerts([11, 12]))
    for file in (moved, other, moved):
        await start_and_stop(file)

    assert landed(server) == list(range(13))
    assert server.ask(f"SELECT count() AS events FROM {TABLE} GROUP BY store ORDER BY events") == [["2"], ["11"]]


async def test_a_store_that_is_restored_from_a_backup_goes_on_sending(server, tmp_path):
    file, restored = (settings(tmp_path / name, server.url) for name in ("first", "restored"))
    publish(file, alerts(range(5)))
    shutil.copytree(file.data_dir, restored.data_dir)
    publish(file, alerts(range(5, 20)), NOW + 1)
    await start_and_stop(file)
    for numbers in (range(20, 23), range(23, 50)):
        publish(restored, alerts(numbers), NOW + 2)
        await start_and_stop(restored)

    assert landed(server) == landed(server, final="FINAL") == list(range(50))


@pytest.mark.parametrize("seed", range(3))
async def test_each_event_lands_once_through_any_run_of_faults_and_restarts(seed, server, relay, tmp_path):
    random, file, count = Random(seed), settings(tmp_path, relay.url), 0
    relay.faults += random.choices([*FAULTS, None, None], k=12)
    for step in range(8):
        publish(file, alerts(range(count, count := count + random.randrange(1, 40))), NOW + step)
        await start_and_stop(file)
    relay.faults.clear()
    await start_and_stop(file)

    assert landed(server) == list(range(count))


@pytest.mark.parametrize("place", ["environment", "userinfo", "query"])
@pytest.mark.parametrize("password", [PASSWORD, "wr0ng"])
async def test_the_login_is_used_and_never_logged(place, password, server, tmp_path, monkeypatch, log):
    url = {
        "environment": server.url.replace("//", "//overruled:overruled@"),
        "userinfo": server.url.replace("//", f"//{USER}:{quote(password, safe='')}@"),
        "query": f"{server.url}/?user={USER}&password={quote(password, safe='')}",
    }[place]
    if place == "environment":
        monkeypatch.setenv("CLICKHOUSE_USER", USER)
        monkeypatch.setenv("CLICKHOUSE_PASSWORD", password)
    publish(file := settings(tmp_path, url), alerts([0]))
    await start_and_stop(file)

    assert landed(server) == ([0] if password == PASSWORD else [])
    assert ("Check CLICKHOUSE_USER" in log[-1]) == (password != PASSWORD)
    assert not re.search(f"{USER}|s3cret|wr0ng|overruled", str(log))


async def test_a_login_in_an_error_is_hidden(relay, tmp_path, monkeypatch, log):
    monkeypatch.setenv("CLICKHOUSE_USER", USER)
    monkeypatch.setenv("CLICKHOUSE_PASSWORD", PASSWORD)
    publish(file := settings(tmp_path, relay.url), alerts([0]))
    relay.faults.append("names the login")
    await start_and_stop(file)

    assert "*** with ***: Not enough privileges" in warnings(log)[0]


async def test_a_missing_database_is_named_and_waited_for(server, tmp_path, log):
    publish(file := settings(tmp_path, server.url, "later.order"), alerts([0]))
    async with shipping(file):
        await eventually(lambda: warnings(log))
        server.ask("CREATE DATABASE later")
        await eventually(lambda: landed(server, "later.`order`"))

    assert "Database later" in warnings(log)[0]


@pytest.mark.parametrize(
    "url",
    [
        "http://localhost:s3cret/x@127.0.0.1",
        "http://localhost:12/s3cret@127.0.0.1",
        "http://127.0.0.1:99999",
        "http:///",
    ],
)
async def test_a_malformed_url_is_refused_unrepeated_and_never_stops_the_engine(url, tmp_path, log):
    publish(file := settings(tmp_path, url), [])
    with pytest.raises(RefusedError, match=r"analytics\.clickhouse_url is not a usable URL"):
        clickhouse_address(file)
    await start_and_stop(file)

    assert "is not a usable URL" in log[0]
    assert "s3cret" not in str(log)
