import sqlite3

import attrs
import pytest
import trio

from pm_engine import Sell
from pm_engine.engine.effects import CancelRequest
from pm_engine.engine.errors import RefusedError, StoreError, VenueError
from tests.kit.payloads import event_row
from tests.kit.rig import BuyOnce


class Meddler:
    """Stands between the engine and the paper venue."""

    def __init__(self, reconcile_troubles=(), lose_cancels=False):
        self.troubles, self.lose_cancels, self.sent = list(reconcile_troubles), lose_cancels, []

    def __call__(self, ports):
        self.venue, self._reconcile = ports.venue, ports.reconcile
        return attrs.evolve(ports, venue=self, reconcile=self.reconcile)

    async def reconcile(self):
        if self.troubles:
            await self.troubles.pop(0)()
        await self._reconcile()

    async def send(self, request, why_not_send):
        self.sent.append(request)
        if self.lose_cancels and isinstance(request, CancelRequest):
            return ()
        return await self.venue.send(request, why_not_send)


async def test_a_run_goes_through_every_phase_and_logs_one_line_for_each_thing(autojump_clock, rig, log):
    async with rig.engine(BuyOnce()):
        await trio.sleep(5)
        assert rig.status()["phase"] == "running"
        assert await rig.stop() is True

    assert rig.phases() == ["starting", "bootstrapping", "running", "draining", "stopped"]
    assert rig.status()["phase"] == "stopped"
    assert [" ".join(line.split()) for line in log if "Will it be a?" in line] == [
        "order test BUY 10 @ 0.42 GTC Yes · Will it be a?",
        "fill test BUY 10 @ 0.42 Yes · Will it be a? (fee $0)",
    ]


async def test_a_stop_while_starting_never_reaches_the_venue(autojump_clock, rig, venue):
    rig.before_commit = lambda: trio.sleep(1)
    async with rig.engine(BuyOnce()):
        assert await rig.stop() is True

    assert rig.phases() == ["starting", "stopped"]
    assert venue.requests == venue.dials == []


@pytest.mark.parametrize("stuck_in", ["reconcile", "discovery"])
async def test_a_stop_while_bootstrapping_drains_at_once(autojump_clock, rig, venue, stuck_in):
    venue.gamma = lambda query: trio.sleep_forever()
    async with rig.engine(BuyOnce(), ports=Meddler([trio.sleep_forever] if stuck_in == "reconcile" else [])):
        await trio.sleep(3)
        assert await rig.stop() is True

    assert trio.current_time() == 3
    assert rig.phases() == ["starting", "bootstrapping", "draining", "stopped"]


async def test_a_stop_while_running_cancels_what_rests_and_calls_no_more_hooks(autojump_clock, rig, venue):
    async with rig.engine(BuyOnce(price=0.30)):
        await trio.sleep(2)
        assert rig.status()["reserved"] == "3"
        rig.ask_to_stop()
        await trio.sleep(0.01)
        evaluations = rig.core.snapshot.counters().funnel["evaluations"]
        venue.quote("yesa", 0.41, 0.43)
        assert await rig.ended() is True

    assert rig.states() == ["CANCELLED"]
    assert rig.status()["reserved"] == "0"
    assert rig.status()["funnel"]["evaluations"] == evaluations


async def test_draining_waits_for_an_order_in_flight_and_for_its_fill_to_settle(autojump_clock, rig):
    async with rig.engine(BuyOnce(), paper={"latency_ms": 2000, "settlement_seconds": 5}):
        await trio.sleep(1)
        assert rig.states() == ["NEW"]
        assert await rig.stop() is True

    assert rig.states() == ["FILLED"]
    assert rig.status()["positions"][0]["sellable"] == "10"


async def test_draining_gives_up_at_its_deadline_after_asking_again_and_again(autojump_clock, rig):
    async with rig.engine(BuyOnce(0.30), ports=(meddler := Meddler(lose_cancels=True)), deadlines={"drain_seconds": 9}):
        await trio.sleep(2)
        assert await rig.stop() is False

    assert trio.current_time() == 11
    assert sum(isinstance(request, CancelRequest) for request in meddler.sent) >= 3
    assert rig.alerts() == ["drain_deadline"]
    assert rig.states() == ["PLACED"]


async def test_a_fill_that_is_slow_to_settle_does_not_fail_the_stop(autojump_clock, rig):
    async with rig.engine(BuyOnce(), paper={"settlement_seconds": 300}):
        await trio.sleep(2)
        assert await rig.stop() is True


async def test_a_second_stop_ends_the_drain_at_once(autojump_clock, rig):
    async with rig.engine(BuyOnce(price=0.30), ports=Meddler(lose_cancels=True)):
        await trio.sleep(2)
        rig.ask_to_stop()
        await trio.sleep(1)
        assert await rig.stop() is False

    assert trio.current_time() == 3


async def test_nothing_trades_until_a_reconcile_succeeds(autojump_clock, rig):
    async def refuse():
        raise VenueError("HTTP 429", retry_after=7)

    async with rig.engine(BuyOnce(), ports=Meddler([trio.sleep_forever, refuse]), deadlines={"reconcile_seconds": 10}):
        await trio.sleep(16.9)
        assert (rig.status()["phase"], rig.states(), rig.alerts()) == ("bootstrapping", [], ["reconcile_failed"])
        await trio.sleep(2)
        assert rig.states() == ["FILLED"]


async def test_the_engine_runs_when_the_first_discovery_passes_its_deadline(autojump_clock, rig, venue):
    venue.gamma = lambda query: trio.sleep_forever()
    async with rig.engine(BuyOnce()):
        await trio.sleep(20.1)
        assert (rig.status()["phase"], rig.alerts()) == ("running", ["discovery_failed"])
        venue.gamma = venue.page
        await trio.sleep(30)
        assert rig.states() == ["FILLED"]


async def test_entries_wait_for_books_but_only_until_the_warm_up_deadline(autojump_clock, rig, venue):
    venue.events = [event_row("a"), event_row("b")]
    venue.withhold = lambda client, token: token.endswith("b")
    async with rig.engine(BuyOnce()):
        await trio.sleep(29)
        assert (rig.states(), rig.core.snapshot.counters().funnel["warming_up"]) == ([], 1)
        await trio.sleep(3)
        assert rig.states() == ["FILLED"]


@attrs.define
class SellHeld(BuyOnce):
    def on_tick(self, ctx):
        ctx.state["ticks"] = ctx.state.get("ticks", 0) + 1
        for outcome in ctx.outcomes:
            if outcome.sellable and outcome.bid and outcome.bid >= 0.5 and not outcome.orders:
                yield Sell(outcome, price=outcome.bid, order_type="FAK")


async def test_a_restart_carries_on_with_its_positions_and_memory_even_with_gamma_down(autojump_clock, rig, venue):
    async with rig.engine(SellHeld()):
        await trio.sleep(5.5)
        await rig.stop()
    before = rig.status()["positions"]
    assert rig.query("select json from strategy_states") == ['{"ticks": 5}']

    async def down(query):
        raise VenueError("down")

    venue.gamma = down
    async with rig.engine(SellHeld()):
        await trio.sleep(2)
        assert rig.status()["positions"] == before
        venue.quote("yesa", 0.50, 0.52)
        await trio.sleep(2.5)
        await rig.stop()

    assert (rig.status()["positions"], rig.status()["realized_pnl"]) == ([], "0.8")
    assert rig.states() == ["FILLED", "FILLED"]  # and no new entry: the event is kept only to be left
    assert rig.query("select json from strategy_states") == ['{"ticks": 9}']


@pytest.mark.parametrize("killed_at", [0.25, 0.5, 1.5, 4])
async def test_a_kill_at_any_stage_of_an_order_ends_with_one_settled_position(autojump_clock, rig, killed_at):
    async with rig.engine(BuyOnce()):
        await trio.sleep(killed_at)
    async with rig.engine(BuyOnce()):
        await trio.sleep(5)

    (position,) = rig.status()["positions"]
    assert (position["shares"], position["sellable"], position["cost"]) == ("10", "10", "4.2")
    assert rig.status()["reserved"] == "0"


async def test_an_order_stored_before_a_kill_is_never_sent_again(autojump_clock, rig):
    async with rig.engine(BuyOnce(), paper={"latency_ms": 5000}):
        await trio.sleep(1)
    async with rig.engine(ports=(meddler := Meddler())):
        await trio.sleep(10)

    assert meddler.sent == []
    told = rig.query("select json_extract(body, '$.state') from outbox where kind = 'order'")
    assert told == ["NEW", "AMBIGUOUS_SUBMIT", "CANCELLED"]


async def test_a_position_whose_strategy_is_gone_refuses_the_start(autojump_clock, rig):
    async with rig.engine(BuyOnce(), name="old"):
        await trio.sleep(2)

    with pytest.raises(RefusedError, match="lists new, but 1 open positions belong to old"):
        async with rig.engine(name="new"):
            pass


async def test_drain_cancels_entries_survives_a_restart_and_is_lifted_by_resume(autojump_clock, rig, venue):
    async with rig.engine(BuyOnce(price=0.30)):
        await trio.sleep(2)
        rig.drain()
        await trio.sleep(2)
        assert rig.states() == ["CANCELLED"]

    async with rig.engine(BuyOnce()):
        await trio.sleep(5)
        assert (rig.status()["halts"], rig.states()) == (["Drain"], ["CANCELLED"])
        passes = len(venue.requests)
        rig.resume()
        await trio.sleep(2)
        assert len(venue.requests) == passes + 1  # warm-up wants a pass of its own
        assert (rig.status()["halts"], rig.states()) == ([], ["CANCELLED", "FILLED"])


async def test_nothing_is_sent_before_it_is_on_disk_and_a_slow_disk_blocks_entries(autojump_clock, rig, venue):
    venue.events = [event_row("a"), event_row("b")]
    venue.books = {"yesa": ({}, {}), "yesb": ({}, {})}
    async with rig.engine(BuyOnce(), ports=(meddler := Meddler())):
        await trio.sleep(2)
        rig.before_commit = lambda: trio.sleep(4)
        venue.quote("yesa", 0.40, 0.42)
        await trio.sleep(3)
        venue.quote("yesb", 0.40, 0.42)
        await trio.sleep(0.5)
        assert meddler.sent == []
        assert rig.outcome("yesb").refusal.reason == "store_backlog"
        await trio.sleep(1)
        assert len(meddler.sent) == 1


async def test_an_order_that_waited_too_long_for_the_disk_is_not_sent(autojump_clock, rig, venue):
    venue.books = {"yesa": ({}, {})}
    async with rig.engine(BuyOnce(), ports=(meddler := Meddler())):
        await trio.sleep(2)
        rig.before_commit = lambda: trio.sleep(6)
        venue.quote("yesa", 0.40, 0.42)
        await trio.sleep(20)

    assert (meddler.sent, rig.states()) == ([], ["CANCELLED"])


async def test_a_failed_commit_ends_the_engine_and_sends_nothing(autojump_clock, rig, venue, log):
    async def full():
        raise sqlite3.OperationalError("database or disk is full")

    async def trade():
        async with rig.engine(BuyOnce(), ports=meddler):
            await trio.sleep(2)
            rig.before_commit = full
            venue.quote("yesa", 0.40, 0.42)
            await trio.sleep(1)

    meddler, venue.books = Meddler(), {"yesa": ({}, {})}
    with pytest.RaisesGroup(pytest.RaisesExc(StoreError, match="disk is full"), flatten_subgroups=True):
        await trade()

    assert meddler.sent == []
    assert not any(line.startswith("order") for line in log)
