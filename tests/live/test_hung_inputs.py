"""Fetches that hang, in real threads."""

import threading
import time
from collections import Counter

import pytest
import trio

from pm_engine import Input, Strategy
from pm_engine.lifecycle import input_threads
from pm_engine.sim import Script


class Trap:
    """Where a fetch hangs."""

    def __init__(self):
        self.caught, self.opened = set(), threading.Event()

    def wait(self, seconds=None):
        self.caught.add(threading.current_thread())
        return self.opened.wait(seconds)

    async def run_until(self, holds):
        """The mock clock moves only while every fetch has either ended or hangs."""
        give_up_at = time.monotonic() + 60
        while not holds():
            await trio.sleep(1)
            assert time.monotonic() < give_up_at
            while any(thread.name == "input" and thread not in self.caught for thread in threading.enumerate()):
                assert time.monotonic() < give_up_at
                time.sleep(0.001)  # noqa: ASYNC251


@pytest.fixture
def trap():
    yield (trap := Trap())
    trap.opened.set()


async def test_hung_fetches_starve_no_other_event_are_told_and_are_tried_again(autojump_clock, make_rig, trap):
    calls, served = Counter(), {}

    def fetch(event):
        calls[event.id] += 1
        if calls[event.id] == 1 and list(calls).index(event.id) < 5:
            trap.wait()
        return calls[event.id]

    class Reader(Strategy):
        inputs = {"own": Input(fetch, every=10_000, timeout=40)}

        def on_tick(self, ctx):
            if value := ctx.inputs["own"].value:
                served[ctx.event.id] = value

    rig = await make_rig(*[Script()] * 6)
    async with rig.running(Reader()):
        await trap.run_until(lambda: len(served) == 6)

    assert list(served.values()) == [1, 2, 2, 2, 2, 2]
    (alert,) = rig.status()["alerts"]
    assert (alert["code"], "Input own of test has not returned in 40 s" in alert["text"]) == ("input_hung", True)


async def test_a_fetch_that_loops_is_ended_and_those_that_block_take_few_threads(
    autojump_clock, make_rig, trap, monkeypatch
):
    monkeypatch.setattr(input_threads, "MOST_THREADS", 4)
    calls = Counter()

    def poll():
        calls["begun"] += 1
        try:
            while not trap.wait(0.001):
                pass
        finally:
            calls["ended"] += 1

    def block():
        calls["blocked"] += 1
        trap.wait()

    class Reader(Strategy):
        inputs = {"polls": Input(poll, every=1, timeout=5), "blocks": Input(block, every=1, timeout=5)}

        def on_tick(self, ctx):
            pass

    rig = await make_rig()
    async with rig.running(Reader()):
        await trap.run_until(lambda: calls["ended"] >= 4 and calls["blocked"] >= 2)
    assert calls["blocked"] == 2
