import os
import sys
from pathlib import Path

import pytest
import trio
from hypothesis import settings
from loguru import logger

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("repeatable")
logger.remove()

pytest.register_assert_rewrite("tests.kit")

LOOPBACK = {"127.0.0.1", "::1", "localhost"}


def refuse_other_hosts(event, args):
    """No test may look up or dial anything but this machine."""
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host is not None and host not in LOOPBACK:
        pytest.fail(f"a test reached for {host}; only loopback is allowed")


sys.addaudithook(refuse_other_hosts)


@pytest.fixture(scope="session")
def captures():
    """The folder of real venue payloads, which the project does not ship."""
    if not (folder := os.environ.get("PM_ENGINE_CAPTURES")):
        pytest.skip("set PM_ENGINE_CAPTURES to a folder of real venue payloads")
    return Path(folder)


@pytest.fixture(autouse=True)
def repeatable_scheduling(monkeypatch):
    """Trio shuffles its tasks. With the shuffle seeded, a mock-clock test takes the same course every time."""
    monkeypatch.setattr(trio._core._run, "_ALLOW_DETERMINISTIC_SCHEDULING", True)
    trio._core._run._r.seed(0)


@pytest.fixture
def log():
    """The text of each line that the engine logs."""
    lines = []
    sink = logger.add(lambda message: lines.append(message.record["message"]))
    yield lines
    logger.remove(sink)
