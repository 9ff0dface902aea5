"""Lists what programs can use of pm-engine: commands, options, metrics, and the fields of its JSON.

It uses only what the manual describes, and imports nothing from the tests, so that it also runs on a past release:

    PYTHONPATH=CHECKOUT python tests/formats/interface.py STORE_ARCHIVE HISTORY_ARCHIVE > interface.txt
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import click
import httpx
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from pm_engine.cli import app

FREE_PORTS = '[operator]\nlisten = "127.0.0.1:0"\nmetrics_listen = "127.0.0.1:0"\n'
ID = re.compile(r"\d{6}|0x")  # in a key that is data, and no field's name
TALLIES = (".counts", ".funnel", ".deepest_queues")  # which keys they have depends on the moment
LATER_URLS = re.compile(r"(?m)^(price_ws|sports_ws|archive)_url = .*")  # which the settings of 0.1.0 lack
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "text"}
PATIENCE_SECONDS = 60
SWEPT = """
import attrs, keeper

@attrs.define
class Swept(keeper.Keeper):
    cash: float = 5
"""


def commands(command=app, path="pm-engine"):
    yield path
    for option in command.params:
        if isinstance(option, click.Option):
            for name in option.opts:
                yield f"{path} {name}" if option.is_flag else f"{path} {name} VALUE"
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def fields(path, value):
    """The path of each field, and its type where it has a value."""
    yield path
    if path.endswith(TALLIES):
        return
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from fields(f"{path}.{'ID' if ID.search(key) else key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from fields(f"{path}[]", inner)
    elif value is not None:
        yield f"{path}: {JSON_TYPES[type(value)]}"


def metrics(url):
    for family in text_string_to_metric_families(httpx.get(url, trust_env=False).text):
        yield f"metric {family.name}: {family.type}"
        for sample in family.samples:
            yield f"metric {sample.name}"
            yield from (f"metric {sample.name}{{{label}}}" for label in sample.labels)


def streamed(api, cursor):
    """The stream's events, up to its first pulse."""
    with api.stream("GET", "stream", headers={"Last-Event-ID": str(cursor)}) as stream:
        for line in stream.iter_lines():
            name, _, value = line.partition(": ")
            if name == "event":
                event = value
            elif name == "data":
                yield from fields(f"stream {event}", json.loads(value))
                if event == "pulse":
                    return


def answers(api):
    seed = api.get("seed").json()
    yield from fields("GET /seed", seed)
    yield from streamed(api, seed["cursor"])
    yield from fields("GET /curve", api.get("curve?since=0").json())
    events = api.get("events").json()
    yield from fields("GET /events", events)
    yield from fields("GET /ladders", api.get("ladders", params={"event": [each["id"] for each in events]}).json())
    order_id = seed["records"]["order"][0]["id"]
    yield from fields("GET /explain", api.get("explain", params={"subject": order_id}).json())
    for act in (
        {"act": "halt"},
        {"act": "resume", "halt": "Drain"},
        {"act": "exit", "position": "all"},
        {"act": "redeem", "with_outside": True},
        {"act": "resolve", "order_id": order_id, "outcome": "gone"},
        {"act": "no such act"},
    ):
        reply = api.post("acts", json=act | {"who": "ada"})
        yield from fields(f"POST /acts {act['act']} {reply.status_code}", reply.json())


def printed(folder, *arguments):
    with chdir(folder):
        result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def history_answers(archive, folder):
    shutil.unpack_archive(archive, folder)
    (folder / "swept.py").write_text(SWEPT)
    (folder / "pm-engine.toml").write_text('[[strategy]]\nuse = "swept.py:Swept"')
    for command in ("history", "history gaps"):
        yield from fields(f"{command} --json", printed(folder, *command.split()))
    yield from fields("sweep --json", printed(folder, "sweep", "--param", "cash=5,10", "--jobs", "1"))
    market = printed(folder, "history", "markets")[0]["slug"]
    for rows in ("trades", "quotes", "candles"):
        yield from fields(f"history {rows} --json", printed(folder, "history", rows, market, "--limit", "1"))


@contextmanager
def started(folder, *arguments, ready):
    """Yields what the command has printed by the time that it prints `ready`."""
    log = folder / f"{arguments[0]}.log"
    command = [sys.executable, "-m", "pm_engine", *arguments]
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while ready not in log.read_text():
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield log.read_text()
        finally:
            process.kill()


@contextmanager
def engine_on(archive, folder):
    """Runs an engine on a store of a past release. Yields a function that lists what it shows at that moment."""
    shutil.unpack_archive(archive, folder)
    with started(folder, "sim", "--port", "0", "--events", "1", ready="tags = ") as venue:
        settings = folder / "pm-engine.toml"
        settings.write_text(f"{settings.read_text()}\n{LATER_URLS.sub('', venue)}{FREE_PORTS}")
        with started(folder, "run", ready="phase running"):
            api_url, metrics_url, token = (
                (folder / "data" / name).read_text().strip() for name in ("operator-url", "metrics-url", "token")
            )
            login = {"Authorization": f"Bearer {token}"}
            base = httpx.URL(api_url).join("/api/local/")
            with httpx.Client(base_url=base, headers=login, trust_env=False, timeout=PATIENCE_SECONDS) as api:
                markets = set(fields("markets --json", printed(folder, "markets")))
                yield lambda: {*markets, *answers(api), *metrics(httpx.URL(metrics_url).join("/metrics"))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, engine_on(sys.argv[1], Path(scratch, "store")) as shown:
        time.sleep(2)  # for the books
        print(*sorted({*commands(), *shown(), *history_answers(sys.argv[2], Path(scratch, "history"))}), sep="\n")
