"""The real command on the simulator, watched by a real Prometheus and by both kinds of alert."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.formats.fixtures import Project
from tests.kit.process import run, simulator, started, until
from tests.monitoring.receiver import HOOK, LOGGED_OUT, TOKEN

ROOT = Path(__file__).parents[2]
OPS = ROOT / "ops/prometheus"
REST = """
[operator]
listen = "127.0.0.1:0"
metrics_listen = "127.0.0.1:0"

[[strategy]]
use = "dip"
budget = 50
"""


@pytest.fixture(scope="module")
def venue(tmp_path_factory):
    with simulator("--events", 1, cwd=tmp_path_factory.mktemp("sim")) as settings:
        yield settings


@pytest.fixture
def http():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def alerting(tmp_path, venue, bot, hook):
    """The options of a command that sends alerts."""
    table = f'[alerts]\ntelegram_chat = "42"\ntelegram_url = "{bot.url}"\nwebhook = true\n'
    (tmp_path / "pm-engine.toml").write_text(venue + table + REST)
    return {"cwd": tmp_path, "env": os.environ | {"TELEGRAM_BOT_TOKEN": TOKEN, "ALERT_WEBHOOK_URL": hook.url + HOOK}}


@contextmanager
def prometheus(folder, target):
    """With the shipped settings, but for the address and the pace."""
    config = (OPS / "prometheus.yml").read_text().replace("127.0.0.1:31340", target).replace("15s", "250ms")
    (folder / "prometheus.yml").write_text(config.replace("rules.yml", str(OPS / "rules.yml")))
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", "--web.listen-address=127.0.0.1:0"]
    log = folder / "prometheus.log"
    with log.open("w") as output, subprocess.Popen(["prometheus", *options], cwd=folder, stderr=output) as process:
        try:
            until(lambda: "Server is ready" in log.read_text() or process.poll() is not None)
            yield "http://" + re.search(r'"Listening on" address=(\S+)', log.read_text())[1] + "/api/v1"
        finally:
            process.kill()


@pytest.mark.usefixtures("prometheus_installed")
def test_promtool_accepts_the_rules_and_each_fires_when_it_should():
    for command in ("check config prometheus.yml", "test rules rules_test.yml"):
        result = subprocess.run(["promtool", *command.split()], cwd=OPS, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
    tested = re.findall(r"- alertname: (\w+)", (OPS / "rules_test.yml").read_text())
    assert tested == re.findall(r"alert: (\w+)", (OPS / "rules.yml").read_text())


@pytest.mark.usefixtures("prometheus_installed")
def test_prometheus_scrapes_every_metric_that_the_rules_grafana_and_the_manual_name(tmp_path, venue, http):
    def query(expression):
        answer = http.get(f"{api}/query", params={"query": expression}).json()
        assert answer["status"] == "success", (expression, answer)
        return answer["data"]["result"]

    (tmp_path / "pm-engine.toml").write_text(venue + REST)
    dashboard = (ROOT / "ops/grafana/pm-engine.json").read_text()
    with started("run", cwd=tmp_path) as engine:
        engine.shows("Metrics are at")
        url = (tmp_path / "data/metrics-url").read_text()
        with prometheus(tmp_path, instance := url.removeprefix("http://")) as api:
            until(lambda: http.get(f"{url}/readyz").is_success)
            until(lambda: query("rate(pm_engine_frames_total[1m]) > 0"))
            until(lambda: query("rate(pm_engine_hook_seconds_sum[1m])"))
            scraped = set(http.get(f"{api}/label/__name__/values").json()["data"])
            assert set(re.findall(r"pm_engine_\w+", dashboard + (OPS / "rules.yml").read_text())) <= scraped

            for panel in json.loads(dashboard)["panels"]:
                for target in panel["targets"]:
                    expression = target["expr"].replace("$instance", instance).replace("$__rate_interval", "1m")
                    assert query(expression.removesuffix(" > 0")), expression
            for rule in http.get(f"{api}/rules").json()["data"]["groups"][0]["rules"]:
                assert query(re.sub(r" (==|>=|[<>]) [\d.]+$", "", rule["query"])), rule["name"]
        page = http.get(f"{url}/metrics").text

    lint = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True, text=True, check=False)
    assert lint.returncode == 0, lint.stderr
    served = set(re.findall(r"# TYPE pm_engine_(\w+)", page))
    listed = set(re.findall(r"`pm_engine_(\w+)`", (ROOT / "docs/reference/metrics.md").read_text()))
    assert {name for name in served if not name.startswith("process_")} <= listed <= served


def test_a_halt_gets_out_while_running_just_before_a_stop_and_after_a_kill(alerting, bot, hook, http):
    bot.answer(LOGGED_OUT)
    with started("run", **alerting) as killed:
        killed.shows("phase running")
        killed.signal(signal.SIGUSR1)
        until(lambda: "do not reach Telegram: HTTP 400: Logged out" in hook.shown)
        killed.shows("Alerts are not reaching Telegram")
        page = http.get((alerting["cwd"] / "data/metrics-url").read_text() + "/metrics").text
        assert re.search(r'failures_total{task="alerts"} [1-9]', page)
        assert re.search(r'alert_delivery_failures_total{destination="telegram"} [1-9]', page)
    assert "do not reach Telegram" in Project(alerting["cwd"], {}).run("status")
    bot.recover()
    with started("run", **alerting) as engine:
        until(lambda: "Drain is set: signal USR1 asked" in bot.shown)
        engine.shows("phase running")
        engine.signal(signal.SIGUSR2)
        engine.shows("halt Drain lifted")
        engine.signal(signal.SIGTERM)
        assert engine.exit_code() == 0
    assert ("Drain is lifted" in bot.shown, hook.alerts[-1]["code"]) == (True, "halt_lifted")
    assert "do not reach" not in bot.shown
    assert "s3cret" not in killed.output + engine.output


def test_doctor_sends_a_test_message_and_gives_the_fix(alerting, bot, hook):
    hook.answer((404, HOOK))
    result = run("doctor", **alerting)
    assert [line for line in result.stdout.splitlines() if line[6:12] == "alerts"] == [
        "ok    alerts       Telegram took a test message",
        "FAIL  alerts       the webhook took no test message: HTTP 404. Check ALERT_WEBHOOK_URL.",
    ]
    assert (result.returncode, bot.taken[0]["disable_notification"]) == (1, False)


def test_a_run_without_its_token_is_refused_before_it_makes_a_store(alerting):
    del alerting["env"]["TELEGRAM_BOT_TOKEN"]
    result = run("run", **alerting)
    assert (result.returncode, "TELEGRAM_BOT_TOKEN is not set" in result.stderr) == (78, True)
    assert not (alerting["cwd"] / "data").exists()
