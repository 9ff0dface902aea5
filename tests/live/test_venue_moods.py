"""Refusals, limits, clocks and the heartbeat."""

import logging

import attrs
import pytest
import trio

from pm_engine import Buy, Cancel, Sell, Together
from pm_engine.adapters.polymarket.approvals import NEEDED
from pm_engine.sim import Script
from tests.kit.rig import PRIVATE_KEY, BuyOnce


@attrs.define
class Leaver(BuyOnce):
    """Buys once and sells once, and is only ever told of the market."""

    role: str = "stop_exit"

    def on_market(self, ctx):
        yes = ctx.outcomes[0]
        if yes.sellable and not yes.orders:
            ctx.state["bought"] = True
            yield Sell(yes, price=0.38, role=self.role)
        elif not ctx.state:
            yield from super().on_market(ctx)

    def on_position(self, ctx):
        return self.on_market(ctx)


@pytest.mark.parametrize("refreshes", [1, 3])
async def test_a_sell_that_a_stale_balance_refuses_goes_through_after_a_refresh(autojump_clock, rig, refreshes):
    async with rig.running(Leaver()):
        rig.wallet.freeze_balance_cache(refreshes=refreshes)
        await trio.sleep(15)
    assert (rig.states(), rig.alerts()) == (["FILLED", *["REJECTED"] * refreshes, "FILLED"], [])
    rig.assert_agrees()


async def test_an_exit_that_stays_blocked_slows_down_and_raises_an_alert(autojump_clock, rig):
    async with rig.running(Leaver(role="target_exit")):
        rig.faults.request("POST", "/order", rate=1).answer(400, {"error": "not enough balance / allowance"})
        await trio.sleep(120)
    assert (rig.alerts(), len(rig.states())) == (["exit_blocked"], 10)


async def test_cash_that_the_venue_holds_back_is_shown_and_leaves_the_ledger_alone(autojump_clock, rig):
    rig.wallet.set_cash("6.761230")
    rig.wallet.hold_back("4.855820")
    async with rig.running(BuyOnce()):
        await trio.sleep(60)

    status = rig.status()
    assert (set(rig.states()), len(rig.states()), status["cash"], status["reserved"]) == (
        {"REJECTED"},
        7,
        "6.76123",
        "0",
    )
    assert "deems $1.90541 of $6.76123 free" in status["alerts"][0]["text"]


async def test_a_restart_of_the_venue_is_ridden_out_unaided(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.30, shares=10))
        posts = rig.faults.request("POST", "/order*", rate=1).delay_reply(0)
        rig.faults.restart(seconds=60, post_only=120)
        await rig.do(Cancel(*rig.yes.orders), wait=0)
        for second in range(220):
            taker = [Buy(rig.yes, price=0.40, shares=10, tag="takes")] * (not rig.yes.held)
            maker = [Buy(rig.no, price=0.30, shares=10, post_only=True)] * (not rig.no.orders)
            await rig.do(*taker, *maker, wait=1)
            if second == 55:
                assert (len(rig.wallet.open_orders), rig.yes.orders[0].cancelling) == (1, True)
            if second == 100:
                assert (rig.yes.orders, rig.no.orders[0].state, rig.yes.held) == ((), "PLACED", 0)

        assert (rig.yes.held, rig.alerts()) == (10, [])
        assert len(posts.caught) < 20
        rig.assert_agrees()


async def test_post_only_mode_is_learnt_from_the_entries_of_a_batch(autojump_clock, rig):
    async with rig.running():
        rig.faults.set_mode("post-only", 60)
        batches = rig.faults.request("POST", "/orders", rate=1).delay_reply(0)
        await rig.do(Together(Buy(rig.yes, price=0.30, shares=10), Buy(rig.no, price=0.29, shares=10)), wait=1)
        await rig.do(Buy(rig.no, price=0.30, shares=10), wait=1)
        assert (len(batches.caught), len(rig.wallet.arrivals)) == (1, 2)
        await rig.do(Buy(rig.no, price=0.31, shares=10, post_only=True))
        assert rig.states() == ["REJECTED", "REJECTED", "PLACED"]


@pytest.mark.parametrize("error", ["could not run the execution", "could not insert order", "error delaying the order"])
async def test_a_system_error_in_a_batch_is_no_refusal(autojump_clock, rig, error):
    async with rig.running():
        entry = {"success": True, "errorMsg": error, "orderID": "", "status": ""}
        rig.faults.request("POST", "/orders").answer(200, [entry, entry])
        await rig.do(Together(Buy(rig.yes, price=0.30, shares=10), Buy(rig.no, price=0.30, shares=10)), wait=1)
        assert (rig.states(), rig.alerts()) == (["AMBIGUOUS_SUBMIT"] * 2, [])
        assert float(rig.status()["reserved"]) >= 6


@pytest.mark.parametrize("neg_risk", [False, True])
@pytest.mark.parametrize("version", ["v1", "v2"])
async def test_the_approvals_that_we_grant_are_enough_to_buy_and_sell(autojump_clock, make_rig, version, neg_risk):
    rig = await make_rig(Script(version=version, neg_risk=neg_risk))
    rig.outsider.rest(rig.yes_id, "BUY", 0.38, 100)
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 100)
    rig.wallet.set_approved(False)
    rig.wallet.transact([approval.call for approval in NEEDED])
    async with rig.running(Leaver()):
        await trio.sleep(15)
    assert (rig.states(), rig.alerts()) == (["FILLED", "FILLED"], [])


async def test_a_strategy_that_turns_logging_on_does_not_print_the_nodes_url(autojump_clock, rig, caplog):
    caplog.set_level(logging.INFO)
    reads = rig.faults.request("POST", "/rpc", rate=1).delay_reply(0)
    async with rig.running(BuyOnce()):
        await trio.sleep(40)
    assert reads.caught
    assert rig.settings["venue"]["rpc_url"] not in caplog.text


@pytest.mark.parametrize("mode", ["cancel-only", "disabled"])
async def test_other_modes_pass_too(autojump_clock, rig, mode):
    rig.faults.set_mode(mode, 30)
    async with rig.running(BuyOnce()):
        await trio.sleep(70)
    assert (rig.states()[-1], rig.alerts()) == ("FILLED", [])
    assert len(rig.states()) < 9


@pytest.mark.parametrize("offset", [-5, -600, 600])
async def test_requests_carry_the_venues_time_and_the_offset_is_reported(autojump_clock, rig, offset):
    rig.faults.clock_offset = offset
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10), Buy(rig.no, price=0.30, shares=10, expires=120))
    assert (sorted(rig.states()), rig.status()["halts"], rig.alerts()) == (["FILLED", "PLACED"], [], ["clock_offset"])


async def test_a_clock_that_jumps_mid_run_costs_one_try_and_sets_no_halt(autojump_clock, rig):
    async with rig.running():
        rig.faults.clock_offset = -30
        await rig.do(Buy(rig.yes, price=0.40, shares=10), wait=1)
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
    assert (rig.states(), rig.status()["halts"]) == (["REJECTED", "FILLED"], [])


async def test_a_firewalls_denial_stops_entries_but_not_exits_until_a_whole_reading_a_minute_later(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        rig.faults.request("POST", "/order").answer(403, b"<html>Blocked for SECRET</html>", {"CF-Ray": "8a1b"})
        await rig.do(Buy(rig.no, price=0.62, shares=10))
        await rig.do(Buy(rig.no, price=0.62, shares=10), Sell(rig.yes, price=0.38), wait=54)
        cause = rig.status()["halt_causes"]["ExchangeAccess"]
        assert (rig.states(), "8a1b" in cause, "SECRET" in cause) == (["FILLED", "REJECTED", "FILLED"], True, False)
        await trio.sleep(13)
        await rig.do(Buy(rig.no, price=0.62, shares=10))
        assert (rig.status()["halts"], rig.no.held) == ([], 10)


async def test_a_blocked_start_stays_alive_and_keeps_trying(autojump_clock, rig):
    block = rig.faults.request("*", "/auth/*", rate=1).answer(403, b"<html></html>")
    async with rig.running(BuyOnce()):
        await trio.sleep(100)
        assert (rig.status()["phase"], rig.status()["halts"]) == ("bootstrapping", ["ExchangeAccess"])
        block.stop()
        await trio.sleep(80)
    assert rig.states() == ["FILLED"]


async def test_a_flood_of_orders_stays_inside_the_rate_limit_and_lets_an_exit_go_first(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        await rig.do(*(Buy(rig.yes, price=0.01, shares=5, tag=n) for n in range(200)), wait=1)
        await rig.do(Sell(rig.yes, price=0.38), wait=0.51)
        assert (rig.yes.held, len(rig.arrivals) < 100) == (0, True)
        await trio.sleep(5)
        assert (len(rig.wallet.open_orders), {arrival.refusal for arrival in rig.wallet.arrivals}) == (200, {None})
        assert await rig.stop()
    assert (rig.wallet.open_orders, "REJECTED" in rig.states()) == ([], False)


async def test_a_429_is_obeyed(autojump_clock, rig):
    rig.faults.request("POST", "/order").answer(429, {}, {"Retry-After": "20"})
    async with rig.running(BuyOnce()):
        await trio.sleep(18)
        assert rig.arrivals == []
        await trio.sleep(15)
    assert rig.states()[-1] == "FILLED"


async def test_the_heartbeat_keeps_orders_alive_through_lost_beats_and_not_past_a_kill(autojump_clock, rig):
    rig.faults.request("POST", "/v1/heartbeats", skip=3).lose_reply()
    rig.faults.request("POST", "/v1/heartbeats", skip=3).lose_request(hang=True)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.30, shares=10), wait=90)
        assert len(rig.wallet.open_orders) == 1
    await trio.sleep(11)
    assert rig.wallet.open_orders == []


@pytest.mark.parametrize("hang", [True, False])
async def test_beats_that_get_no_answer_raise_an_alert(autojump_clock, rig, hang):
    async with rig.running():
        rig.faults.request("POST", "/v1/heartbeats", rate=1).lose_request(hang=hang)
        await trio.sleep(10)
    assert rig.alerts() == ["heartbeat_failed"]


@pytest.mark.parametrize("cause", ["errors", "disabled"])
async def test_a_cancel_that_keeps_failing_raises_an_alert_after_a_minute(autojump_clock, rig, cause):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.30, shares=10))
        if cause == "errors":
            rig.faults.request("DELETE", "/order*", rate=1).answer(500, {"error": "internal"})
        else:
            rig.faults.set_mode("disabled")
        rig.drain()
        await trio.sleep(55)
        assert rig.alerts() == []
        await trio.sleep(10)
    assert (rig.alerts(), len(rig.wallet.open_orders)) == (["cancel_stuck"], 1)


async def test_amounts_that_the_venue_calls_invalid_raise_an_alert(autojump_clock, rig):
    rig.faults.request("POST", "/order").answer(400, {"error": "invalid amounts, too many decimals"})
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, cash=5, order_type="FAK"))
    assert rig.alerts() == ["orders_refused"]


async def test_orders_that_the_venue_turns_down_are_counted(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.30, shares=10))
        await rig.do(Buy(rig.yes, price=0.40, shares=10, post_only=True, tag="crossing"))
        assert (rig.states(), rig.controls.health().counts["rejected_orders"]) == (["PLACED", "REJECTED"], 1)


@pytest.mark.parametrize("stuck", ["feed", "disk"])
async def test_beats_stop_while_fills_cannot_be_heard_or_stored(autojump_clock, rig, stuck):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.30, shares=10))
        if stuck == "feed":
            rig.faults.request("GET", "/ws/user", rate=1).answer(503, {})
            rig.faults.close_sockets("user")
        else:
            rig.before_commit = lambda: trio.sleep(100)
        await trio.sleep(25)
        assert rig.wallet.open_orders == []


async def test_no_secret_reaches_the_store_or_the_log_even_if_the_venue_repeats_it(autojump_clock, make_rig, log):
    rig = await make_rig(Script())
    async with rig.running():
        credentials = await rig.controls.account.jobs.wallet.session.credentials()
        secrets = [PRIVATE_KEY[2:], credentials.api_key, credentials.secret, credentials.passphrase]
        rig.faults.request("POST", "/order").answer(400, {"error": f"bad API KEY {' '.join(secrets[1:])}"})
        rig.faults.event("PLACEMENT").rewrite(lambda event: event | {"price": []})
        for _ in range(2):
            await rig.do(Buy(rig.yes, price=0.30, shares=10))

    written = b"".join(path.read_bytes() for path in rig.file.data_dir.iterdir()) + "".join(log).encode()
    assert rig.alerts() == ["orders_refused", "answer_not_understood"]
    assert not any(secret.encode() in written for secret in secrets)


@pytest.mark.parametrize("limit", [None, "", 0.5, []])
async def test_an_odd_page_size_does_not_void_a_reading_that_names_its_end(autojump_clock, rig, limit):
    rig.faults.request("GET", "/data/orders", rate=1).answer(200, {"data": [], "next_cursor": "LTE=", "limit": limit})
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
    assert (rig.states(), rig.alerts()) == (["FILLED"], [])
