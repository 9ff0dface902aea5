"""What strategies log with the standard library."""

import json
import re

import pytest

from pm_engine.formatting.times import text_of
from tests.kit.process import run, simulator, started
from tests.kit.tapes import T0, books, listed, write_tape

TALKER = """
import logging

import attrs
import httpx
from aside import speak

from pm_engine import Input, Strategy

{setup}
log = logging.getLogger(__name__)


def fetch():
    logging.getLogger("httpx").setLevel(logging.INFO)
    httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200))).get("http://127.0.0.1/?key=" + "hunter2")
    log.info("fetched")


@attrs.define
class Talker(Strategy):
    size: int = 1
    inputs = dict(any=Input(fetch, every=600))

    def select(self, events):
        log.info("selected")
        return events

    def on_tick(self, ctx):
        if ctx.state.setdefault("said", ctx.now) != ctx.now:
            return
        logging.info("by the root %s", "<red>{{x}}\\nERROR forged\\x1b[2J\\ud800")
        log.debug("too fine")
        log.warning("%d", "no number")
        speak()
        try:
            secret = "hunter" + "2"
            raise ValueError("bad\\x1b" + secret[:0])
        except ValueError:
            log.exception("it broke")
        for number in range(1000):
            log.info("again %d", number)
        log.info("all said")
"""
ASIDE = "import logging\n\ndef speak():\n    logging.getLogger('own').warning('from a file beside it')\n"
SETUPS = [
    "",
    "logging.basicConfig(level=logging.DEBUG, force=True)",
    "logging.getLogger(__name__).addHandler(logging.StreamHandler())",
]
STRATEGY = '[operator]\nlisten = "127.0.0.1:0"\nmetrics_listen = "127.0.0.1:0"\n[[strategy]]\nuse = "talker.py"\n'


def write_project(folder, setup, settings=""):
    (folder / "talker.py").write_text(TALKER.format(setup=setup))
    (folder / "aside.py").write_text(ASIDE)
    (folder / "pm-engine.toml").write_text(settings + STRATEGY)


def log_of_a_run(folder, setup, *options, top=""):
    with simulator("--events", 1, cwd=folder) as venue:
        write_project(folder, setup, top + venue)
        with started("run", *options, cwd=folder) as engine:
            engine.shows("all said")
            engine.shows("fetched")
    return engine.output


def assert_tells_all_once(log):
    for text in ("by the root", "from a file beside it", "could not be formatted", "logs too often", "again 199"):
        assert log.count(text) == 1, text
    assert "selected" in log
    for text in ("hunter2", "too fine", "again 999", "\x1b", "\nERROR forged"):
        assert text not in log


def test_a_run_logs_a_strategys_lines_once_and_none_of_its_libraries(tmp_path):
    log = log_of_a_run(tmp_path, SETUPS[1])
    assert_tells_all_once(log)
    assert re.search(r"\d INFO    talker.py:\d+  by the root <red>\{x}\\nERROR forged", log)
    assert re.search(r"ERROR   talker.py:\d+  it broke\n  Traceback .*\n  ValueError: bad\\x1b\n", log, re.DOTALL)


def test_a_workers_lines_are_json_too(tmp_path):
    log = log_of_a_run(tmp_path, SETUPS[1], "--json-logs", top="shards = 2\n")
    assert_tells_all_once(log)
    lines = [line for line in map(json.loads, log.split("\n")[:-1]) if line.get("kind") == "strategy"]
    (broke,) = [line for line in lines if "traceback" in line]
    assert (broke["level"], broke["message"]) == ("ERROR", f"{broke['place']}  it broke")
    assert "ValueError" in broke["traceback"]


@pytest.fixture
def with_history(tmp_path):
    write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.22)), (60, books(0.2, 0.22))])
    return tmp_path


@pytest.mark.parametrize("setup", SETUPS)
def test_a_backtest_shows_them_on_standard_error_with_the_historys_time(with_history, setup):
    write_project(with_history, setup)
    result = run("backtest", "--json", cwd=with_history)
    assert not json.loads(result.stdout)["failure"]
    assert_tells_all_once(result.stderr)
    assert result.stderr.startswith(text_of(T0).replace("T", " ")[:18])


def test_a_strategys_own_log_file_gets_every_line(with_history):
    write_project(with_history, "logging.basicConfig(filename='own.log')")
    run("backtest", cwd=with_history)
    assert "again 999" in (with_history / "own.log").read_text()


def test_a_sweep_is_quiet(with_history):
    write_project(with_history, SETUPS[1])
    result = run("sweep", "-p", "size=1", "--jobs", 1, "--holdout", 0, cwd=with_history)
    assert (result.returncode, "beside it" in result.stderr + result.stdout) == (0, False)
