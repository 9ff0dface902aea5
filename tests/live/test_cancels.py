"""What a cancel waits for, and what it does not."""

import attrs
import pytest
import trio

from pm_engine import Buy, Cancel, Strategy
from pm_engine.sim import Script


async def rest_a_buy(rig):
    await rig.do(Buy(rig.yes, price=0.39, shares=10), wait=2)
    assert len(rig.wallet.open_orders) == 1


@pytest.mark.parametrize("filled", [0, 6])
async def test_a_cancel_leaves_while_the_disk_is_stuck_and_a_restart_finds_out(autojump_clock, rig, filled):
    healthy = rig.before_commit
    async with rig.running():
        await rest_a_buy(rig)
        rig.before_commit = trio.sleep_forever
        if filled:
            rig.outsider.take(rig.yes_id, "SELL", 0.39, filled)
        await rig.do(Cancel(rig.last), wait=1)
        assert rig.wallet.open_orders == []
    assert rig.query("select state, cancel_reason from orders") == [("PLACED", "")]

    rig.before_commit = healthy
    async with rig.running():
        await trio.sleep(60)
    assert rig.query("select state, filled / 1e6, reserved from orders") == [("CANCELLED", filled, 0)]
    assert rig.alerts() == []
    rig.assert_agrees()


async def test_a_cancel_waits_for_its_orders_answer_and_for_no_commit_after_that(autojump_clock, rig):
    rig.faults.request("POST", "/order").delay_request(3)
    cancels = rig.faults.request("DELETE", "/order", rate=1).delay_reply(0)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.2, shares=10), wait=1)
        rig.before_commit = trio.sleep_forever
        await rig.do(Cancel(rig.yes.orders[0]), wait=2.4)
        assert cancels.caught == []
        await trio.sleep(0.2)
        assert (len(rig.arrivals), len(cancels.caught), rig.wallet.open_orders) == (1, 1, [])


async def test_a_cancel_frees_nothing_until_it_is_confirmed(autojump_clock, rig):
    async with rig.running():
        await rest_a_buy(rig)
        lost = rig.faults.request("DELETE", "/order", rate=1).lose_request()
        await rig.do(Cancel(rig.last), wait=3)
        assert lost.caught
        assert rig.status()["reserved"] != "0"
        lost.stop()
        await trio.sleep(5)
        assert rig.status()["reserved"] == "0"


async def test_a_cancel_is_sent_before_the_hooks_that_are_queued_behind_it(autojump_clock, make_rig):
    calls = []

    class Puller(Strategy):
        def on_tick(self, ctx):
            calls.append("hook")
            if not ctx.outcomes[0].orders and not ctx.state:
                ctx.state["placed"] = True
                yield Buy(ctx.outcomes[0], price=0.2, shares=10)
            yield from (Cancel(order) for order in ctx.outcomes[0].orders if order.resting and not order.cancelling)

    class Watched:
        def __init__(self, venue):
            self.venue = venue

        def send(self, request, why_not_send):
            calls.append((type(request).__name__, len(request.orders)))
            return self.venue.send(request, why_not_send)

    rig = await make_rig(*[Script()] * 3)
    async with rig.running(Puller(), ports=lambda ports: attrs.evolve(ports, venue=Watched(ports.venue))):
        await trio.sleep(3)
    first = calls.index(("CancelRequest", 1))
    assert calls[first - 2 : first + 4] == [
        ("SubmitRequest", 3),
        "hook",
        ("CancelRequest", 1),
        "hook",
        "hook",
        ("CancelRequest", 2),
    ]
