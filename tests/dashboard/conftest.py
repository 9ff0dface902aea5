import math
import os
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import trio
from playwright.sync_api import expect, sync_playwright
from trio.testing import MockClock

from pm_engine.adapters.operator import stream
from pm_engine.adapters.operator.access import link_to
from tests.kit.operator import operated
from tests.kit.page import NAMED_HOST

PATIENCE = int(os.environ.get("PM_ENGINE_PATIENCE", 60)) * 1000  # milliseconds; lower it while writing a test
PULSE_SECONDS = 0.25  # so that no test waits a second for each change
OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --no-proxy-server"
)


@pytest.fixture(scope="package")
def browser():
    """For this folder only, since Playwright keeps an asyncio loop running in this thread."""
    # The headless shell is the same browser without its interface, and takes a third less CPU.
    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        (pytest.fail if os.environ.get("PM_ENGINE_NEEDS_PROGRAMS") == "1" else pytest.skip)("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        resolving = f"--host-resolver-rules=MAP {NAMED_HOST} 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE.split(), resolving])


@pytest.fixture
def page(browser):
    """Fails its test on a script error, or on anything that the page's own policy blocks."""
    with browser.new_context(viewport={"width": 1400, "height": 900}, ignore_https_errors=True) as context:
        context.set_default_timeout(PATIENCE)
        errors = []
        context.on("weberror", lambda raised: errors.append(raised.error.stack))
        context.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        yield context.new_page()
    assert errors == []


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """Starts an engine in another thread. `rig.do(job)` awaits `job(rig)` there, and `rig.call(job)` calls `job()`.

    Touch the simulator only through these: even a reading lets it catch up, which wakes tasks of that thread.

    Its clock keeps real time, but `rig.skip(seconds)` lets it live through so many seconds without waiting for them.
    """
    monkeypatch.setattr(stream, "INTERVAL_SECONDS", PULSE_SECONDS)

    async def skip(seconds):
        clock = trio.lowlevel.current_clock()
        clock.autojump_threshold = 0
        await trio.sleep(seconds)
        clock.autojump_threshold = math.inf

    async def run(started, arguments, options):
        async with operated(tmp_path, *arguments, **options) as rig:
            token, done = trio.lowlevel.current_trio_token(), trio.Event()
            rig.link = link_to(rig.file.data_dir)
            rig.do = lambda job: trio.from_thread.run(job, rig, trio_token=token)
            rig.call = lambda job: trio.from_thread.run_sync(job, trio_token=token)
            rig.skip = lambda seconds: trio.from_thread.run(skip, seconds, trio_token=token)
            started.set_result((rig, lambda: token.run_sync_soon(done.set)))
            await done.wait()

    def start(*arguments, **options):
        running = pool.submit(trio.run, run, started := Future(), arguments, options, clock=MockClock(rate=1))
        stack.callback(running.result)
        rig, stop = started.result(60)
        stack.callback(stop)
        return rig

    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        yield start
