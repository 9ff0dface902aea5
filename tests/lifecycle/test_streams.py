"""A strategy's streams: on the mock clock without threads, and then in real ones."""

import itertools
import threading

import attrs
import pytest
import trio

from pm_engine import Buy, Strategy, Stream
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.engine.effects import Batch
from pm_engine.engine.events import SettingsReloaded
from pm_engine.engine.records.strategies import StrategyHold, StrategyHolds
from pm_engine.engine.strategy import StrategySpec
from pm_engine.lifecycle import stream_queue, streams
from tests.kit.payloads import event_row
from tests.kit.streams import Pause, streams_on_the_loop

FOR_EVER = Pause(10**6)


class Listener(Strategy):
    def __init__(self, source, **options):
        self.inputs = {"news": Stream(source, **options)}
        self.heard, self.missed = [], 0

    def __deepcopy__(self, memo):
        return self

    def on_input(self, ctx, name, value):
        self.heard.append(value)
        self.missed = ctx.inputs[name].missed
        if value == "buy":
            yield Buy(ctx.outcomes[0], price=0.42, shares=10)


@pytest.fixture
def running(rig):
    return lambda strategy=None, **options: rig.engine(strategy, ports=streams_on_the_loop, **options)


def alerts(rig):
    return [(alert["code"], alert["text"]) for alert in rig.status()["alerts"]]


async def test_each_value_is_heard_in_order_and_becomes_an_order_with_no_time_passing(autojump_clock, rig, running):
    yielded_at = []

    def source():
        yield Pause(5.25)
        yield from range(200)
        yielded_at.append(rig.controls.driver.now())
        yield "buy"
        yield FOR_EVER

    async with running(listener := Listener(source)):
        await trio.sleep(10)
    assert listener.heard == [*range(200), "buy"]
    assert rig.query("select created_at from signals") == pytest.approx(yielded_at, abs=1e-4)


async def test_it_is_started_again_after_a_pause_that_grows_until_a_healthy_run(autojump_clock, rig, running):
    starts = []

    def source():
        starts.append(trio.current_time())
        if len(starts) == 5:
            yield Pause(100)
        if len(starts) % 2:
            raise ConnectionError("wss://example.com/?key=" + "hunter2")

    async with running(Listener(source, quiet_after=1000)):
        await trio.sleep(120)
    assert [round(b - a) for a, b in itertools.pairwise(starts)] == [1, 2, 4, 8, 101, 2]
    ((code, text),) = alerts(rig)
    assert code == "input_failed"
    assert f"Input news of test failed with ConnectionError at {__file__}, line" in text
    assert "hunter2" not in text


async def test_a_value_that_json_cannot_hold_is_reported_and_skipped(autojump_clock, rig, running):
    def source():
        yield from (1, b"two", 3, FOR_EVER)

    async with running(listener := Listener(source)):
        await trio.sleep(5)
    assert listener.heard == [1, 3]
    ((code, text),) = alerts(rig)
    assert (code, "yielded what JSON cannot hold" in text) == ("input_failed", True)


async def test_a_quiet_stream_is_reported_and_so_is_its_return(autojump_clock, rig, running, log):
    def source():
        yield from (1, Pause(19), 2, Pause(50), 3, FOR_EVER)

    async with running(Listener(source, quiet_after=20)):
        await trio.sleep(38)
        assert alerts(rig) == []
        await trio.sleep(35)
    assert alerts(rig) == [("input_quiet", "Input news of test has yielded nothing in 20 s. Its last value stays.")]
    assert "Input news of test is back after 50 s" in log


@pytest.mark.parametrize(("limit", "size"), [("MOST_VALUES", 100), ("MOST_BYTES", 100 * 153)])
async def test_a_full_queue_drops_the_oldest_values_and_counts_them(
    autojump_clock, rig, running, monkeypatch, limit, size
):
    monkeypatch.setattr(stream_queue, limit, size)

    def source():
        yield from (Pause(5), *range(1000), FOR_EVER)

    async with running(listener := Listener(source)):
        await trio.sleep(10)
        assert rig.controls.driver.snapshot.counters().counts["inputs_dropped"] == 900
    assert (listener.heard, listener.missed) == (list(range(900, 1000)), 900)


async def test_each_event_has_a_stream_until_it_is_released_and_too_many_are_reported(
    autojump_clock, rig, venue, running, monkeypatch
):
    monkeypatch.setattr(streams, "MOST_EVENTS", 2)
    venue.events, open_for = [event_row(name) for name in "abc"], set()

    def source(event):
        open_for.add(event.id)
        try:
            yield from (Pause(2), event.id, FOR_EVER)
        finally:
            open_for.remove(event.id)

    async with running(listener := Listener(source, quiet_after=10**5)):
        await trio.sleep(5)
        assert (open_for, sorted(listener.heard)) == ({"a", "b"}, ["a", "b"])
        assert "runs for only 2 of its 3 events" in alerts(rig)[0][1]
        del venue.events[0]
        await trio.sleep(1000)
        assert (open_for, sorted(listener.heard)) == ({"b", "c"}, ["a", "b", "c"])


async def test_a_reload_starts_it_anew_with_the_new_parameters(autojump_clock, rig, running):
    steps = []

    @attrs.define
    class Tuned(Strategy):
        channel: str = "old"

        def inputs(self):
            return {"news": Stream(self.source)}

        def source(self):
            steps.append(f"open {self.channel}")
            try:
                yield FOR_EVER
            finally:
                steps.append(f"close {self.channel}")

        def on_tick(self, ctx):
            pass

    spec = attrs.evolve(StrategySpec.copying("test", Tuned()), maker=lambda params: lambda: Tuned(**params))
    async with running(specs=[spec]):
        await trio.sleep(5)
        driver = rig.controls.driver
        driver.submit(
            SettingsReloaded(driver.snapshot.limits, {"test": {"channel": "new"}}, {"test": Tuned("new").inputs()})
        )
        await trio.sleep(5)
        assert steps == ["open old", "close old", "open new"]


async def test_a_strategy_that_is_held_back_has_no_stream_until_it_is_resumed(autojump_clock, rig, running):
    starts = []

    def source():
        starts.append(trio.current_time())
        yield FOR_EVER

    spec = StrategySpec.copying("test", Listener(source))
    with open_store(rig.folder / "data", "paper") as store:
        store.commit(Batch([StrategyHolds((StrategyHold("test", spec.fingerprint, "it hung"),))]))
    async with running(specs=[spec]):
        await trio.sleep(10)
        rig.resume()
        await trio.sleep(10)
    assert starts == [10]


async def until(holds):
    with trio.fail_after(60):
        while not holds():
            await trio.sleep(0.01)


async def test_a_generator_that_never_waits_leaves_room_for_an_order_and_is_closed_at_shutdown(rig):
    closed = threading.Event()

    def source():
        try:
            yield from itertools.count()
        finally:
            closed.set()

    class Buyer(Listener):
        def on_tick(self, ctx):
            if len(self.heard) > 1000 and ctx.outcomes[0].ask and not ctx.outcomes[0].held:
                yield Buy(ctx.outcomes[0], price=0.42, shares=10)

    async with rig.engine(buyer := Buyer(source)):
        await until(lambda: rig.status()["positions"])
        assert await rig.stop()
    await until(closed.is_set)
    assert buyer.heard == sorted(set(buyer.heard))


async def test_a_blocked_generator_holds_up_no_shutdown_and_is_closed_when_it_wakes(rig):
    released, closed = threading.Event(), threading.Event()

    def source():
        try:
            yield "first"
            released.wait()
            yield "too late"
        finally:
            closed.set()

    try:
        async with rig.engine(listener := Listener(source)):
            await until(lambda: listener.heard)
            assert await rig.stop()
    finally:
        released.set()
    await until(closed.is_set)
    assert listener.heard == ["first"]
