"""`reload` and `restart`, with a real process and no supervisor."""

import signal
import socket
import sqlite3
from contextlib import closing

import httpx
import pytest

from pm_engine.adapters.operator.access import API, token_in, url_file_in
from pm_engine.adapters.operator.client import ask_for_run_state, ask_to_restart
from tests.kit.process import run, simulator, started

BUYS_ONE = """
from pm_engine import Buy, Strategy
import helper

print("loaded", helper.VERSION)

class Mine(Strategy):
    scope = "portfolio"

    def on_tick(self, ctx):
        if not any(outcome.held or outcome.orders for outcome in ctx.outcomes):
            yield from [Buy(o, price=o.ask, shares=10) for o in ctx.outcomes if o.ask and 0.3 < o.ask < 0.95][:1]
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "mine.py").write_text(BUYS_ONE)
    (tmp_path / "helper.py").write_text("VERSION = 1")
    with simulator("--events", 1, cwd=tmp_path) as venue:
        ports = 'listen = "127.0.0.1:0"\nmetrics_listen = "127.0.0.1:0"'
        (tmp_path / "pm-engine.toml").write_text(f'{venue}\n[operator]\n{ports}\n[[strategy]]\nuse = "mine.py"\n')
        yield tmp_path


def as_link(data, route, **body):
    url, headers = f"{url_file_in(data).read_text()}{API}/{route}", {"Authorization": f"Bearer {token_in(data)}"}
    return httpx.post(url, json={"who": "a link", **body}, headers=headers, timeout=60, trust_env=False).json()


def test_a_restart_is_checked_first_and_keeps_the_process_its_port_and_its_limit(project):
    config, data = project / "pm-engine.toml", project / "data"
    good = config.read_text()
    with started("run", "--position-limit", 3, cwd=project) as engine, socket.create_server(("127.0.0.1", 0)) as taken:
        engine.shows(" fill ")
        url, first_run = url_file_in(data).read_text(), ask_for_run_state(data)
        assert first_run.positions_left == 2

        for text, cause in [
            (f'mode = "live"\n{good}', "mode differs"),
            (f'{good}name = "other"', "belong to mine"),
            (good.replace(':0"', f':{taken.getsockname()[1]}"', 1), "operator.listen"),
        ]:
            config.write_text(text)
            assert cause in ask_to_restart(data, "ada", None).result
        config.write_text(good)
        assert "may not raise" in as_link(data, "restart", position_limit=3)["result"]
        (project / "helper.py").write_text("VERSION = = 2")
        refused = run("restart", cwd=project)
        assert (refused.returncode, "helper.py, line 1" in refused.stderr) == (78, True)
        assert (ask_for_run_state(data), "phase draining" in engine.output) == (first_run, False)

        (project / "helper.py").write_text('VERSION = "second"')
        config.write_text(f"{good}[risk]\nmax_order = 7\n[paper]\nlatency_ms = 5")
        assert run("reload", cwd=project).stdout == "Reloaded the limits. The changes to paper wait for a restart.\n"
        done = run("restart", cwd=project)
        assert (done.returncode, done.stdout.splitlines()[-1]) == (
            0,
            "The engine is back, and runs mine. It sets Drain after 2 new positions.",
        )
        engine.shows("loaded second")
        assert (url_file_in(data).read_text(), int((data / "lock").read_text())) == (url, engine.process.pid)
        engine.signal(signal.SIGTERM)
        assert engine.exit_code() == 0
    with closing(sqlite3.connect(data / "pm-engine.db")) as store:
        acts = store.execute("select what, done from acts order by rowid").fetchall()
    assert acts[-4:] == [("restart", 0), ("reload", 1), ("restart", 1), ("finish the restart", 1)]
