"""A trouble is in the health snapshot while its cause lasts, and goes with it."""

import pytest
import trio

from pm_engine import Buy, Exit, Sell, Strategy, Stream, feeds
from pm_engine.adapters.sim.chain import contracts
from pm_engine.engine.events import AlertRaised, DeliveryTried
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import ExitPosition, LiftHalt, SetHalt, TakeBackExit
from tests.kit.feeds import refuse_dials
from tests.kit.streams import Pause, streams_on_the_loop


def troubles(rig):
    return {trouble.code: trouble for trouble in rig.controls.health().troubles}


def activity(rig):
    return rig.controls.health().activity.text


async def seconds_until(holds, most=400):
    began = trio.current_time()
    with trio.fail_after(most):
        while not holds():
            await trio.sleep(1)
    return trio.current_time() - began


def freeze(rig):
    """Sockets stay open and say nothing, and requests hang. `faults.clear` ends it."""
    rig.faults.silence_sockets(pongs=False)
    rig.faults.request(rate=1).lose_request(hang=True)
    rig.faults.event(rate=1).drop()


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("/data/orders", "sweep_failed"),
        ("*/heartbeats", "heartbeat_failed"),
        ("/gamma/*", "discovery_failed"),
        ("/rpc", "holdings_unchecked"),
        ("/balance-allowance", "cash_unread"),
    ],
)
async def test_a_reading_that_keeps_failing_shows_until_it_succeeds(autojump_clock, rig, path, code):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        down = rig.faults.request("*", path, rate=1).answer(500, {})
        await seconds_until(lambda: code in troubles(rig))
        since = troubles(rig)[code].since
        await trio.sleep(35)
        assert (troubles(rig)[code].since, "500" in troubles(rig)[code].cause) == (since, True)
        down.stop()
        await seconds_until(lambda: not troubles(rig), most=70)


async def test_a_start_that_cannot_read_our_orders_is_grave_only_while_that_lasts(autojump_clock, rig):
    down = rig.faults.request("GET", "/data/orders", rate=1).answer(500, {})
    async with rig.running():
        await trio.sleep(10)
        assert (activity(rig), troubles(rig)["reconcile_failed"].severity) == ("Not trading", "error")
        down.stop()
        await trio.sleep(10)
        assert (activity(rig), troubles(rig)) == ("Trading", {})
    async with rig.running():
        assert (troubles(rig), "reconcile_failed" in rig.alerts()) == ({}, True)


@pytest.mark.parametrize(("mode", "words", "within"), [("live", "Venue not answering", 10), ("paper", "No prices", 20)])
async def test_a_frozen_venue_shows_within_seconds_and_a_quiet_one_never(autojump_clock, rig, mode, words, within):
    async with rig.running(mode=mode):
        rig.faults.close_sockets()
        for _ in range(90):
            await trio.sleep(1)
            assert (activity(rig), troubles(rig)) == ("Trading", {})
        assert rig.controls.health().evidence_gaps == {"market": 1, "user": int(mode == "live"), "rtds": 0}

        freeze(rig)
        waited = await seconds_until(lambda: activity(rig) == words, most=within + 0.5)
        for _ in range(50 - round(waited)):
            await trio.sleep(1)
            assert activity(rig) == words
        rig.faults.clear()
        await seconds_until(lambda: (activity(rig), troubles(rig)) == ("Trading", {}), most=90)


async def test_an_exit_under_a_halt_is_blocked_at_once_also_after_a_restart_and_not_for_its_remainder(
    autojump_clock, rig
):
    rig.outsider.rest(rig.yes_id, "SELL", 0.39, 100)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, cash=5, order_type="FAK"))
        await rig.controls.act(SetHalt(HaltKind.LIFECYCLE), "ada")
        await rig.controls.act(ExitPosition(rig.status()["positions"][0]["id"]), "ada")
        await trio.sleep(1)
        assert list(troubles(rig)) == ["halted", "exit_blocked", "entry_bans"]
        await trio.sleep(65)
        assert "LifecycleHalt is set" in troubles(rig)["exit_blocked"].cause
    async with rig.running():
        assert list(troubles(rig)) == ["halted", "exit_blocked", "entry_bans"]
        await rig.controls.act(LiftHalt(HaltKind.LIFECYCLE), "ada")
        await trio.sleep(10)
        assert (list(troubles(rig)), 0 < float(rig.status()["positions"][0]["shares"]) < 0.01) == (["entry_bans"], True)


async def test_an_exit_that_is_turned_down_is_blocked_until_one_is_taken(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        refusing = rig.faults.request("POST", "/order", rate=1).answer(400, {"error": "not today"})
        for _ in range(5):
            await rig.do(Sell(rig.yes, price=0.50), wait=10)
        assert "not today" in troubles(rig)["exit_blocked"].cause
        refusing.stop()
        await rig.do(Sell(rig.yes, price=0.50))
        assert troubles(rig) == {}


async def test_an_exit_that_is_taken_back_is_blocked_no_more(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        rig.faults.request("POST", "/order", rate=1).answer(400, {"error": "not today"})
        await rig.controls.act(ExitPosition(None), "ada")
        await trio.sleep(70)
        assert "exit_blocked" in troubles(rig)
        await rig.controls.act(TakeBackExit(None), "ada")
        await trio.sleep(5)
        assert "exit_blocked" not in troubles(rig)


async def test_a_slow_trade_and_the_exit_that_it_holds_up_go_when_it_settles(autojump_clock, rig):
    rig.faults.trade().delay(140)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        await rig.do(Exit(rig.yes), wait=125)
        assert list(troubles(rig)) == ["exit_blocked", "trade_unsettled", "rtds_silent"]
        await trio.sleep(20)
        assert troubles(rig) == {}


async def test_winnings_that_wait_for_gas_show_through_a_restart_and_go_when_it_is_added(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        rig.wallet.set_gas(0)
        rig.wallet.set_approved(False, contracts.AUTO_REDEEMER)
        rig.world.resolve(rig.world.markets[0], (1, 0))
        await seconds_until(lambda: "cannot_redeem" in troubles(rig))
    async with rig.running():
        assert "no gas" in troubles(rig)["cannot_redeem"].cause
        rig.wallet.set_gas(10)
        await trio.sleep(45)
        assert (list(troubles(rig)), rig.status()["positions"]) == (["empty_universe"], [])


async def test_a_lack_of_funds_shows_until_a_buy_is_accepted(autojump_clock, rig):
    rig.faults.request("POST", "/order").answer(400, {"error": "not enough balance / allowance"})
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.30, shares=10))
        assert list(troubles(rig)) == ["no_funds"]
        await rig.do(Buy(rig.yes, price=0.30, shares=10))
        assert troubles(rig) == {}


async def test_the_venues_restart_and_a_wrong_clock_show_while_they_last(autojump_clock, rig):
    rig.faults.clock_offset = 90
    async with rig.running():
        rig.faults.restart(seconds=20, post_only=0)
        await rig.do(Buy(rig.yes, price=0.30, shares=10), wait=2)
        assert (activity(rig), list(troubles(rig))) == ("Venue restricted", ["venue_restricted", "clock_offset"])
        rig.faults.clock_offset = 0
        await seconds_until(lambda: not troubles(rig))


@pytest.mark.parametrize("shards", [1, 2])
async def test_a_failed_strategy_shows_its_error_until_it_is_resumed(autojump_clock, rig, shards):
    class Failing(Strategy):
        def on_tick(self, ctx):
            if not ctx.state.get("tried"):
                ctx.state["tried"] = True
                raise ValueError("no forecast")

    async with rig.running(Failing(), shards=shards):
        await trio.sleep(5)
        assert "ValueError: no forecast" in troubles(rig)["strategy_failed"].cause
        rig.resume()
        await trio.sleep(2)
        assert troubles(rig) == {}


async def test_an_outage_of_alerts_ends_with_a_delivery_to_that_destination(autojump_clock, rig):
    async with rig.running():
        submit = rig.controls.driver.submit
        submit(DeliveryTried("webhook", delivered=False), AlertRaised(AlertCode.ALERTS_UNDELIVERED, "text", "webhook"))
        submit(DeliveryTried("telegram", delivered=True))
        assert (list(troubles(rig)), rig.controls.health().delivery_failures) == (
            ["alerts_undelivered"],
            {"webhook": 1, "telegram": 0},
        )
        submit(DeliveryTried("webhook", delivered=True))
        assert troubles(rig) == {}


async def test_only_so_many_troubles_of_one_code_are_listed_and_a_past_event_never(autojump_clock, rig):
    async with rig.running():
        for number in range(25):
            rig.controls.driver.alert(AlertCode.ALERTS_UNDELIVERED, "text", str(number))
        rig.controls.driver.alert(AlertCode.SHARD_DIED, "text")
        assert [trouble.more for trouble in rig.controls.health().troubles] == [0] * 19 + [5]


async def test_each_input_tells_its_age_and_errors_and_is_down_until_its_next_value(autojump_clock, rig):
    runs = []

    def news():
        runs.append(None)
        yield Pause(5)
        yield "headline"
        yield Pause(30 if len(runs) > 1 else 1)
        if len(runs) == 1:
            raise OSError

    class Reader(Strategy):
        inputs = {"news": Stream(news, quiet_after=20), "btc": feeds.price("btc/usd")}

        def on_tick(self, ctx):
            pass

    def standing():
        health = rig.controls.health()
        return {
            each.name: (each.value_at and round(health.at - each.value_at), each.errors, each.down_since is not None)
            for each in health.inputs
        }

    rig.world.prices.set("btc", 60_000)
    refusing = refuse_dials(rig, "price")
    async with rig.running(Reader(), ports=streams_on_the_loop):
        assert standing() == {"news": (None, 0, False), "btc": (None, 0, False)}
        await trio.sleep(6.5)
        assert (standing()["news"], list(troubles(rig))) == ((3, 1, True), ["input_failed"])
        await trio.sleep(6)
        assert (standing()["news"], troubles(rig)) == ((2, 1, False), {})
        await trio.sleep(20)
        assert standing() == {"news": (22, 2, True), "btc": (None, 1, True)}
        assert list(troubles(rig)) == ["feed_down", "input_quiet"]
        refusing.clear()
        await seconds_until(lambda: "feed_down" not in troubles(rig))
        assert standing()["btc"][1:] == (1, False)


async def test_a_missing_approval_shows_from_the_first_buy_that_it_bars_until_it_is_given(autojump_clock, rig):
    rig.wallet.set_approved(False)
    async with rig.running():
        await trio.sleep(5)
        assert troubles(rig) == {}
        await rig.do(Buy(rig.yes, price=0.40, shares=10), wait=400)
        assert list(troubles(rig)) == ["approval_missing"]
        rig.wallet.set_approved(True)
        await seconds_until(lambda: not troubles(rig), most=35)


async def test_a_cancel_that_fails_shows_until_the_order_has_gone(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.30, shares=10))
        failing = rig.faults.request("DELETE", "*", rate=1).answer(500, {})
        rig.drain()
        await seconds_until(lambda: "cancel_stuck" in troubles(rig), most=70)
        failing.stop()
        await seconds_until(lambda: list(troubles(rig)) == ["drained"], most=60)


@pytest.mark.parametrize(("fault", "code"), [("revert", "redemption_failed"), ("stall", "operation_stuck")])
async def test_a_redemption_in_trouble_shows_also_after_a_restart(autojump_clock, rig, fault, code):
    rig.wallet.set_approved(False, contracts.AUTO_REDEEMER)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        failing = getattr(rig.faults.transaction(rate=1), fault)()
        rig.world.resolve(rig.world.markets[0], (1, 0))
        await seconds_until(lambda: code in troubles(rig))
    async with rig.running():
        await seconds_until(lambda: code in troubles(rig), most=5)
        failing.stop()
        await seconds_until(lambda: list(troubles(rig)) == ["empty_universe"], most=900)
        await seconds_until(lambda: not rig.state.ledger.positions, most=5)
