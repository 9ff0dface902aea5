"""Runs `pm-engine run` against the stand-in."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kit.processes import ENGINE, BenchmarkError, running, wait_until
from kit.stand_in import StandIn

OPERATOR = {"listen": "127.0.0.1:0", "metrics_listen": "127.0.0.1:0"}
WATCH = {"use": "watch.py"}


def write_settings(folder: Path, **settings: object) -> None:
    lines = [f"{key} = {_toml(value)}\n" for key, value in ({"operator": OPERATOR} | settings).items()]
    (folder / "pm-engine.toml").write_text("".join(lines))


@contextmanager
def following(
    venue: StandIn, command: list[str], folder: Path, *, patience: float = 60, **options: Any
) -> Iterator[subprocess.Popen[str]]:
    """Runs a client of the stand-in, and yields once it has subscribed to every book. `options` are `running`'s."""
    with running(command, folder, **options) as process:
        try:
            wait_until(lambda: venue.is_followed() or process.poll() is not None, "every subscription", patience)
            if process.poll() is not None:
                raise BenchmarkError(f"{' '.join(command)} ended with status {process.returncode}.")
            yield process
        finally:
            for route in sorted(venue.unserved):
                print(f"The stand-in was asked for {route}, which it lacks.", file=sys.stderr)


@contextmanager
def on_paper(
    venue: StandIn, folder: Path, strategy: str, settings: Mapping[str, object], **options: Any
) -> Iterator[subprocess.Popen[str]]:
    """Serves the venue to an engine that runs the strategy with this source. `options` are those of `following`."""
    with venue.serving():
        (folder / WATCH["use"]).write_text(strategy)
        write_settings(folder, **{"venue": venue.urls(), "strategy": [WATCH], **settings})
        with following(venue, [*ENGINE, "run"], folder, **options) as engine:
            yield engine


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
