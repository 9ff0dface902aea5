import gc
import os
from pathlib import Path

import pytest
import trio
from hypothesis import settings
from loguru import logger

from pm_engine.sim import World
from tests.guarded import sitecustomize as guarded

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("repeatable")
logger.remove()

pytest.register_assert_rewrite("tests.kit")

guarded.allow_only_loopback(pytest.fail)

# The engine obeys these, and so would the processes that tests start.
for variable in list(os.environ):
    if variable.lower().endswith("_proxy") or variable in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        del os.environ[variable]


@pytest.fixture(scope="session", autouse=True)
def guarded_children():
    """Not at import, or pytest's own workers would count as children."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(guarded.__file__).parent), prepend=os.pathsep)
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # a user's pytest has none of ours, and starts sooner
        yield


@pytest.fixture(scope="session")
def captures():
    """The folder of real venue payloads, which the project does not ship."""
    if not (folder := os.environ.get("PM_ENGINE_CAPTURES")):
        pytest.skip("set PM_ENGINE_CAPTURES to a folder of real venue payloads")
    return Path(folder)


@pytest.fixture(scope="session")
def inputs():
    """The folder of small files cut from what people publish, which the project does not ship."""
    if not (folder := os.environ.get("PM_ENGINE_INPUTS")):
        pytest.skip("set PM_ENGINE_INPUTS to a folder of sample files to import")
    return Path(folder)


@pytest.fixture(autouse=True)
def repeatable_scheduling(monkeypatch):
    """Trio shuffles its tasks. With the shuffle seeded, a mock-clock test takes the same course every time."""
    monkeypatch.setattr(trio._core._run, "_ALLOW_DETERMINISTIC_SCHEDULING", True)
    trio._core._run._r.seed(0)


@pytest.fixture(autouse=True)
def strict_simulator(monkeypatch):
    """A parameter or field that the venue does not know fails the test, even if the client swallows the refusal."""
    records, create = [], World.__init__

    def create_strict(world, *arguments, **options):
        create(world, *arguments, **options)
        world.strict = True
        records.append(world.violations)

    monkeypatch.setattr(World, "__init__", create_strict)
    yield
    assert [violation for record in records for violation in record] == []


@pytest.fixture
def log():
    """The text of each line that the engine logs."""
    lines = []
    sink = logger.add(lambda message: lines.append(message.record["message"]))
    yield lines
    logger.remove(sink)


def pytest_collection_modifyitems(items):
    """The folders of short tests go last, so that the workers finish together."""
    items.sort(key=lambda item: item.nodeid.startswith(("tests/adapters/", "tests/engine/")))


def pytest_collection_finish():
    """Keep the garbage collector from walking every imported module and collected test again and again."""
    gc.freeze()
    gc.set_threshold(10_000)
