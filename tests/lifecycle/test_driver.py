"""Slow hooks are played by moving the mock clock from inside them."""

import itertools

import pytest
import trio

from pm_engine import Buy, Strategy
from pm_engine.lifecycle.clock import Clock
from tests.kit.payloads import change, event_row
from tests.kit.rig import EPOCH


def spy(clock, calls, **seconds):
    class Spy(Strategy):
        def note(self, hook, ctx):
            calls.append((hook, trio.current_time(), ctx.event.id))
            clock.jump(seconds.get(hook, 0))

        def on_market(self, ctx):
            self.note("on_market", ctx)
            if ctx.event.id == "e0" and not ctx.state and ctx.outcomes[0].ask:
                ctx.state["bought"] = True
                yield Buy(ctx.outcomes[0], price=0.42, shares=10)

        def on_tick(self, ctx):
            self.note("on_tick", ctx)

        def on_order(self, ctx):
            self.note("on_order", ctx)

        def on_position(self, ctx):
            self.note("on_position", ctx)

    return Spy()


async def flood(venue, seconds):
    with trio.move_on_after(seconds):
        for size in itertools.count(100):
            for event in venue.events:
                venue.resize_bid(f"yes{event['id']}", size)
            await trio.sleep(0.01)


async def test_under_endless_market_data_the_tick_keeps_its_period_and_no_event_starves(rig, venue, autojump_clock):
    calls, venue.events = [], [event_row(f"e{number}") for number in range(30)]
    async with rig.engine(spy(autojump_clock, calls, on_market=0.05)):
        await trio.sleep(0.1)
        await flood(venue, 10)

    ticks = [at for hook, at, event in calls if (hook, event) == ("on_tick", "e0")]
    assert len(ticks) >= 9
    assert all(at - second <= 0.0501 for second, at in enumerate(ticks, 1))
    served = [event for hook, _, event in calls if hook == "on_market"]
    assert all(len(set(served[start : start + 30])) == 30 for start in range(len(served) - 30))
    filled_at = rig.query("select at from fills")[0] - EPOCH
    assert next(at for hook, at, _ in calls if hook == "on_position") - filled_at < 0.3  # a backlog is 1.5 s


@pytest.mark.parametrize(
    ("frame", "deep", "hooks"),
    [
        (change("yesa", "BUY", 0.40, 7, (0.40, 0.42)), False, ["on_market"]),
        (change("yesa", "BUY", 0.30, 7, (0.40, 0.42)), False, []),
        (change("yesa", "BUY", 0.30, 7, (0.40, 0.42)), True, ["on_market"]),
        ({"event_type": "last_trade_price", "asset_id": "yesa", "side": "BUY", "price": "0.42"}, False, ["on_trade"]),
    ],
)
async def test_a_frame_that_comes_alone_calls_its_hook_at_once(rig, venue, autojump_clock, frame, deep, hooks):
    calls = []

    class Listener(Strategy):
        depth = deep

        def on_market(self, ctx):
            calls.append("on_market")

        def on_trade(self, ctx, trade):
            calls.append("on_trade")

    async with rig.engine(Listener()):
        await trio.sleep(2.5)
        calls.clear()
        venue.publish("yesa", frame)
        await trio.sleep(0.0001)
        assert calls == hooks


async def test_missed_ticks_are_counted_and_never_made_up(rig, venue, autojump_clock, log):
    calls = []
    async with rig.engine(spy(autojump_clock, calls, on_market=4.5)):
        await trio.sleep(8.5)

        assert [round(at, 1) for hook, at, _ in calls if hook == "on_tick"] == [4.9, 5, 6, 7, 8]
        assert rig.core.snapshot.counters().counts["ticks_skipped"] == 3
        assert any("test.on_market took 4.5 s" in line for line in log)


async def test_a_tick_that_outlasts_its_second_does_not_starve_market_data(rig, venue, autojump_clock):
    calls = []
    async with rig.engine(spy(autojump_clock, calls, on_tick=1.2)):
        await trio.sleep(0.5)
        await flood(venue, 20)

    assert sum(hook == "on_market" and at > 10 for hook, at, _ in calls) >= 3


async def test_the_clock_follows_the_wall_forwards_but_never_back(autojump_clock):
    walls = iter([1000, 400, 5000])
    clock = Clock(lambda: next(walls))
    readings = []
    for _ in range(3):
        readings.append(clock())
        await trio.sleep(1)

    assert readings == pytest.approx([1000, 1001, 5000])


async def test_one_slow_hook_does_not_slow_the_quick_ones_after_it(rig, venue, autojump_clock):
    calls = []

    class Requoter(Strategy):
        def on_market(self, ctx):
            autojump_clock.jump(0 if calls else 0.2)
            calls.append(trio.current_time())
            ctx.state["calls"] = len(calls)
            yield Buy(ctx.outcomes[0], price=0.01, shares=5, tag=len(calls))

    rig.before_commit = lambda: trio.sleep(0.05)  # so that a commit is always under way
    async with rig.engine(Requoter()):
        await trio.sleep(0.1)
        await flood(venue, 2)
    assert sum(at > 1 for at in calls) > 90
