"""The metrics of a core that the test drives, over loopback."""

import socket
from contextlib import asynccontextmanager

import attrs
import httpx
import pytest
import trio
from prometheus_client.parser import text_string_to_metric_families

from pm_engine import Buy, Quotes, Skip
from pm_engine.adapters.metrics import server
from pm_engine.app import metrics
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.engine.events import AlertRaised, Counted, DeliveryTried, DiscoveryEnded
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.cash import CashKind
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.measures import Count
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.troubles import InputStatus
from tests.kit.stage import Stage


class Scraped(Stage):
    changes = {}

    def health(self):
        return attrs.evolve(self.core.snapshot.health(self.now), **self.changes)

    @asynccontextmanager
    async def serving(self, folder, listen="127.0.0.1:0"):
        settings = parse_settings({"data_dir": ".", "operator": {"metrics_listen": listen}})
        self._url_file = folder / "metrics-url"
        async with trio.open_nursery() as nursery, httpx.AsyncClient(trust_env=False, verify=False) as self._http:
            nursery.start_soon(metrics.serve_metrics, SettingsFile(folder / "pm-engine.toml", settings), self)
            yield
            nursery.cancel_scope.cancel()

    async def url(self):
        with trio.fail_after(60):
            while not self._url_file.exists():
                await trio.sleep(0.01)
        return httpx.URL(self._url_file.read_text())

    async def get(self, path):
        return await self._http.get((await self.url()).join(path), timeout=60)

    async def dial(self):
        return await trio.open_tcp_stream("127.0.0.1", (await self.url()).port)

    async def samples(self):
        families = text_string_to_metric_families((await self.get("/metrics")).text)
        samples = (sample for family in families for sample in family.samples)
        return {" ".join([s.name.removeprefix("pm_engine_"), *s.labels.values()]): s.value for s in samples}


@pytest.fixture
def engine():
    return Scraped()


async def test_the_metrics_follow_the_money_the_funnel_and_the_halts(engine, tmp_path):
    engine.do(Buy(engine.yes(), price=0.42, shares=10))
    engine.do(Buy(engine.yes(), price=0.42, shares=5000))
    engine.state.order_manager.halt(HaltKind.DRAIN, "a test", engine.now)
    for seconds in (0.003, 0.005, 60):
        engine.state.timings.to_reply.add(seconds)
    down = {"user": engine.now - 90, "wallets rtds": engine.now - 70, "wallets index": engine.now - 50}
    engine.changes = {"feeds_down": down, "counts": {"sweep_failed": 2, "resyncs_gap": 3}}
    engine.changes |= {"income": {CashKind.MAKER_REBATE: 1_500_000}, "estimated_rewards": 250_000}
    expected = {
        "book_resyncs_total gap": 3,
        "info paper": 1,
        "income_dollars maker_rebate": 1.5,
        "estimated_rewards_dollars": 0.25,
        "exposure_dollars": 4.2,
        "strategy_exposure_dollars puppet": 4.2,
        "unrealized_profit_dollars": -0.2,
        "limit_dollars max_total": 5000,
        "positions": 1,
        "intents_total": 2,
        "orders_total": 1,
        "refusals_total max_order": 1,
        "halt Drain": 1,
        "halt PnlKillSwitch": 0,
        "feed_down_seconds user": 90,
        "feed_down_seconds market": 0,
        "feed_down_seconds wallets": 70,
        "feed_down_seconds price": 0,
        "failures_total sweep": 2,
        "venue_reply_seconds_bucket 0.002": 0,
        "venue_reply_seconds_bucket 0.005": 2,
        "venue_reply_seconds_bucket 10.0": 2,
        "venue_reply_seconds_count": 3,
    }
    async with engine.serving(tmp_path):
        samples = await engine.samples()
    assert {name: samples[name] for name in expected} == expected


async def test_the_metrics_show_the_quotes_that_rest_and_wait(engine, tmp_path):
    engine.do(Quotes(engine.yes().market, Buy(engine.yes(), price=0.30, shares=10)))
    engine.state.order_manager.order_queue.budgets["orders"].hold(engine.now + 10)
    engine.do(Quotes(engine.yes().market, *(Buy(engine.yes(), price=price, shares=10) for price in (0.3, 0.2, 0.1))))
    async with engine.serving(tmp_path):
        samples = await engine.samples()
    names = "quotes_wanted", "quotes_resting", "quotes_waiting", "quote_wait_seconds", "order_rate_limit"
    assert [samples[name] for name in names] == [3, 1, 2, 3, 40]


async def test_the_metrics_show_troubles_gaps_discovery_inputs_and_failed_alerts(engine, tmp_path):
    engine.core.receive(AlertRaised(AlertCode.ALERTS_UNDELIVERED, "text", "webhook"), engine.now)
    engine.core.receive(DeliveryTried("webhook", delivered=False), engine.now)
    engine.core.receive(Counted(Count.MARKET_SOCKETS_LOST), engine.now)
    engine.core.receive(Counted(Count.DISCOVERY_PASSES), engine.now)
    engine.core.receive(DiscoveryEnded(None), engine.now - 7)
    news = InputStatus(strategy="puppet", name="news", kind="stream", value_at=engine.now - 9, down_since=engine.now)
    engine.changes = {"inputs": [news]}
    expected = {
        "troubles alerts_undelivered": 1,
        "troubles exit_blocked": 0,
        "alert_delivery_failures_total webhook": 1,
        "evidence_gaps_total market": 1,
        "evidence_gaps_total rtds": 0,
        "discovery_age_seconds": 7,
        "discovery_passes_total": 1,
        "input_age_seconds news puppet": 9,
        "input_down news puppet": 1,
    }
    async with engine.serving(tmp_path):
        samples = await engine.samples()
    assert {name: samples.get(name) for name in expected} == expected


async def test_no_skip_reason_or_new_counter_makes_a_series(engine, tmp_path):
    async with engine.serving(tmp_path):
        before = await engine.samples()
        for number in range(30):
            engine.ask(Skip(engine.yes(), f'reason "{number}"'))
            engine.state.counts[f"count {number}"] += 1
        engine.do(Buy(engine.yes(), price=0.42, shares=10))
        after = await engine.samples()
    assert (after.keys(), after["skips_total"]) == (before.keys(), 30)


@pytest.mark.parametrize(
    ("changes", "status", "text"),
    [
        ({}, 200, "ready"),
        ({"feeds_down": {"rtds": 0}}, 200, "ready"),
        ({"phase": Phase.DRAINING}, 503, "draining"),
        ({"warm": False}, 503, "warming up"),
        ({"feeds_down": {"market": 0}}, 503, "market feed"),
        ({"account_known": False}, 503, "our orders"),
    ],
)
async def test_readiness_gives_its_reason_and_health_needs_none(changes, status, text, engine, tmp_path):
    engine.changes = changes
    async with engine.serving(tmp_path):
        ready, healthy = await engine.get("/readyz"), await engine.get("/healthz?probe")
    assert (ready.status_code, text in ready.text, healthy.status_code) == (status, True, 200)


async def test_idle_clients_hold_up_neither_a_scrape_nor_the_stop(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(server, "DEADLINE_SECONDS", 3600)
    async with engine.serving(tmp_path):
        idle = [await engine.dial() for _ in range(server.MOST_CLIENTS + 1)]
        await idle[-1].send_all(b"GET /metr")
        assert await idle[0].receive_some() == b""
        assert (await engine.get("/metrics")).status_code == 200
    for stream in idle:
        await stream.aclose()


@pytest.mark.parametrize(
    ("sent", "start", "end"),
    [
        (b"HEAD /healthz HTTP/1.0\r\n\r\n", b"HTTP/1.1 200", b"\r\n\r\n"),
        (b"GET / HTTP/1.0\r\n\r\n", b"HTTP/1.1 404", b"/readyz.\n"),
        (b"POST /metrics HTTP/1.0\r\n\r\n", b"HTTP/1.1 405", b"GET.\n"),
        (b"hello\r\n\r\n", b"", b""),
        (b"", b"", b""),
    ],
)
async def test_other_requests_do_no_harm(sent, start, end, engine, tmp_path, log):
    async with engine.serving(tmp_path), await engine.dial() as stream:
        await stream.send_all(sent)
        await stream.send_eof()
        answer = b"".join([chunk async for chunk in stream])
        assert (answer[:12], answer.endswith(end)) == (start, True)
        assert (await engine.get("/healthz")).status_code == 200
    assert len(log) == 1


async def test_a_fault_in_the_metrics_is_a_500_and_no_more(engine, tmp_path):
    engine.changes = {"limits": None}
    async with engine.serving(tmp_path):
        assert [(await engine.get(path)).status_code for path in ("/metrics", "/healthz")] == [500, 200]


def test_exactly_the_ports_that_exist_are_accepted():
    for port in (0, 9999, 59999, 64999, 65499, 65529, 65535):
        parse_settings({"operator": {"metrics_listen": f"[::1]:{port}"}})
    for port in (65536, 65540, 65600, 66000, 99999):
        with pytest.raises(ValueError, match="metrics_listen"):
            parse_settings({"operator": {"metrics_listen": f"[::1]:{port}"}})


async def test_a_port_that_is_taken_is_logged_once_and_used_when_it_is_free(engine, tmp_path, log, monkeypatch):
    monkeypatch.setattr(metrics, "TRY_AGAIN_AFTER", 0.01)
    (tmp_path / "metrics-url").write_text("of an earlier run")
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        async with engine.serving(tmp_path, f"127.0.0.1:{squatter.getsockname()[1]}"):
            while not log:
                await trio.sleep(0.05)
            squatter.close()
            assert (await engine.get("/healthz")).status_code == 200
    assert [line.split()[0] for line in log] == ["No", "Metrics"]
    assert "Trading goes on" in log[0]
