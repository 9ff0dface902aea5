"""dist/pm-engine, with nothing on the PATH."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import attrs
import certifi
import httpx
import pyarrow.parquet
import pytest
import trio

from pm_engine.commands.sim import venue_table
from pm_engine.history import History
from pm_engine.sim import scripted, serve
from tests.kit.live import WALLETS
from tests.kit.network import Authority, port_of, tls_address
from tests.kit.process import Background
from tests.kit.rig import PRIVATE_KEY

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
LEFT_OUT = {"antigravity", "distutils", "ensurepip", "idlelib", "lib2to3", "test", "tkinter", "turtle", "turtledemo"}
IMPORTER = """
import importlib.util, pkgutil, statistics, sys, xml.dom.minidom, unittest.mock, zoneinfo
import attrs, httpx
import beside
import pm_engine.testing

zoneinfo.reset_tzpath([])
zoneinfo.ZoneInfo("Europe/London"), "é".encode("cp1252"), httpx.Client()
for package in map(importlib.import_module, ["pm_engine"]):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
missing = [name for name in beside.STANDARD if not importlib.util.find_spec(name)]
sys.exit(f"missing {missing} under {sys.modules['__main__'].__spec__.name}")
"""


class Machine:
    def __init__(self, binary, folder, cache):
        self.binary, self.folder = binary, folder
        self.env = {"PATH": str(folder / "nothing"), "XDG_CACHE_HOME": str(cache), "TMPDIR": str(folder)}

    @contextmanager
    def started(self, *arguments):
        command = [self.binary, *map(str, arguments)]
        with subprocess.Popen(command, cwd=self.folder, env=self.env, start_new_session=True, **PIPES) as process:
            background = Background(process)
            try:
                yield background
            finally:
                process.kill()
                background.exit_code()

    def run(self, *arguments, code=0):
        with self.started(*arguments) as command:
            assert command.exit_code() == code, command.output
        return command.output


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def machine(binary, tmp_path, cache):
    return Machine(binary, tmp_path, cache)


def test_first_runs_share_one_copy_and_clear_away_a_broken_one(machine, cache):
    (cache / "pm-engine/partial/leftover").mkdir(parents=True)
    with machine.started("--help") as one, machine.started("--help") as other:
        assert (one.exit_code(), other.exit_code()) == (0, 0)
    [copy] = (cache / "pm-engine").iterdir()
    assert not (copy / "leftover").exists()


def test_a_cache_that_cannot_be_used_or_a_cut_file_is_refused(machine, tmp_path):
    (cut := tmp_path / "cut").write_bytes(machine.binary.read_bytes()[:1_000_000])
    cut.chmod(0o755)
    assert "cannot unpack" in Machine(cut, tmp_path, tmp_path).run("--help", code=78)
    assert [path.name for path in (tmp_path / "pm-engine").iterdir()] == ["partial"]

    machine.env["XDG_CACHE_HOME"] = str(cut)
    assert "Set XDG_CACHE_HOME" in machine.run("--help", code=78)
    del machine.env["XDG_CACHE_HOME"]
    assert "HOME is not set" in machine.run("--help", code=78)


def test_a_strategy_may_import_the_standard_library_all_of_ours_and_its_neighbour(machine, offline):
    machine.run("init")
    offline(machine.folder)
    standard = [name for name in sorted(sys.stdlib_module_names - LEFT_OUT) if find_spec(name) and name[0] != "_"]
    (machine.folder / "beside.py").write_text(f"STANDARD = {standard}")
    (machine.folder / "starter.py").write_text(IMPORTER)
    assert "SystemExit: missing [] under pm_engine.__main__" in machine.run("run", code=78)


def test_it_serves_its_page_leaves_nothing_when_killed_and_hears_each_signal_once(machine, offline):
    machine.run("init")
    offline(machine.folder)
    with machine.started("run") as engine:
        engine.shows(" fill ")
        assert int((machine.folder / "data/lock").read_text()) == engine.process.pid
        page = httpx.get((machine.folder / "data/operator-url").read_text().strip(), trust_env=False)
        assert (page.status_code, "<html" in page.text) == (200, True)
        assert "plotly.js" in httpx.get(page.url.join("plotly.js"), trust_env=False, timeout=60).text[:100]

    with machine.started("run") as engine:
        engine.shows("phase running")
        os.killpg(engine.process.pid, signal.SIGHUP)  # to the whole group, as a terminal does
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            os.killpg(engine.process.pid, number)
            engine.shows(number.name.removeprefix("SIG"))
        os.killpg(engine.process.pid, signal.SIGINT)
        assert engine.exit_code() == 0
    assert (engine.output.count("USR1"), engine.output.count("USR2")) == (1, 1)
    assert sorted(path.name for path in machine.folder.iterdir() if path.is_dir()) == ["data"]


def test_it_reloads_restarts_and_shows_what_each_parameter_means(machine, offline):
    machine.run("init")
    offline(machine.folder)
    settings = machine.folder / "pm-engine.toml"
    with machine.started("run") as engine:
        engine.shows("phase running")
        settings.write_text(settings.read_text().replace("max_order = 25", "max_order = 20"))
        assert "Reloaded the limits" in machine.run("reload")
        settings.write_text(f'{settings.read_text()}\n[[strategy]]\nuse = "dip"')
        assert "starter" in machine.run("restart")

        url, token = ((machine.folder / "data" / name).read_text().strip() for name in ("operator-url", "token"))
        login = {"Authorization": f"Bearer {token}"}
        view = httpx.get(f"{url}/api/local/settings", headers=login, trust_env=False, timeout=60).json()
    meanings = {setting["id"]: setting["meaning"] for setting in view["settings"]}
    assert meanings["starter/params/cash"] == "dollars for each buy"
    assert meanings["dip/params/limit"]


def test_it_starts_its_own_shards(machine, offline):
    machine.run("init")
    offline(machine.folder)
    settings = machine.folder / "pm-engine.toml"
    settings.write_text(f"shards = 2\n{settings.read_text()}")
    with machine.started("run") as engine:
        engine.shows(" fill ")
        tasks = Path(f"/proc/{engine.process.pid}/task")
        assert sum(len(each.read_text().split()) for each in tasks.glob("*/children")) == 2
        engine.process.terminate()
        assert engine.exit_code() == 0


def test_it_records_sweeps_and_reports_a_built_in(machine):
    machine.run("demo", "--for", 3, "--history", "history")
    (machine.folder / "pm-engine.toml").write_text('[[strategy]]\nuse = "harvester"')
    trials = json.loads(machine.run("sweep", "--param", "cash=5,10", "--holdout", 0, "--jobs", 1, "--json"))["trials"]
    assert [trial["fitted"]["fills"] > 0 for trial in trials] == [True, True]

    machine.run("report")
    assert "<html" in (machine.folder / "report.html").read_text()
    assert "pip install" in machine.run("sweep", "--param", "cash=5..10", "--tries", 2, code=78)

    machine.run("backtest", "--save", "saved")
    machine.run("export", "fills.parquet", "--store", "saved")
    assert "fill" in pyarrow.parquet.read_table(machine.folder / "fills.parquet")["kind"].to_pylist()


def test_it_imports_parquet(machine):
    times = pyarrow.array([1_780_000_000_000], pyarrow.timestamp("ms", "UTC"))
    row = {"event_type": ["book"], "asset_id": ["11"], "bids": ['[["0.4","10"]]'], "asks": ['[["0.5","20"]]']}
    pyarrow.parquet.write_table(pyarrow.table({**row, "timestamp_received": times}), machine.folder / "books.parquet")
    machine.run("import", "books.parquet", "--history", "history")
    [quote, *_] = History(machine.folder / "history").quotes("11")
    assert (quote.bid, quote.ask) == (0.4, 0.5)


async def test_it_signs_and_sends_transactions(machine, nursery):
    world = scripted(now=time.time())
    address = await nursery.start(serve, world)
    world.wallet(WALLETS.eoa).set_approved(False)
    (machine.folder / "pm-engine.toml").write_text(f'mode = "live"\n{venue_table(address)}')
    machine.env["POLYMARKET_PRIVATE_KEY"] = PRIVATE_KEY
    assert "Granted." in await trio.to_thread.run_sync(machine.run, "approve", "--yes")


async def test_it_verifies_certificates_by_its_own_bundle_or_by_ssl_cert_file(machine, nursery, cache):
    authority = Authority(machine.folder)
    plain = await nursery.start(serve, scripted(now=time.time()))
    secure = tls_address(await authority.serve(nursery, port_of(plain)))

    async def doctor(address, code):
        """It reads the listings over HTTP, and then a book from the market's WebSocket."""
        (machine.folder / "pm-engine.toml").write_text(f'strategy = [{{ use = "dip" }}]\n{venue_table(address)}')
        return await trio.to_thread.run_sync(lambda: machine.run("doctor", code=code))

    for key in ("gamma_url", "market_ws_url"):
        assert "certificate is not trusted" in await doctor(attrs.evolve(plain, **{key: getattr(secure, key)}), 1)

    machine.env["SSL_CERT_FILE"] = authority.file
    await doctor(secure, 0)

    del machine.env["SSL_CERT_FILE"]
    [bundle] = map(trio.Path, cache.glob("pm-engine/*/_internal/certifi/cacert.pem"))
    shipped = await bundle.read_text()
    assert shipped == certifi.contents()
    await bundle.write_text(shipped + await trio.Path(authority.file).read_text())  # to show that it is the one in use
    try:
        await doctor(secure, 0)
    finally:
        await bundle.write_text(shipped)
