"""A trade that does not settle, in a market that resolves."""

import pytest
import trio

from pm_engine import Buy, Sell
from pm_engine.commands.redeem import redeem_all
from pm_engine.engine.records.instructions import Redeem
from tests.live.test_redemption import KINDS


async def with_a_stuck_trade(make_rig, kind, side, settled=100, stuck=5):
    """A stopped engine with settled Yes bought at 0.40, and a trade of more that does not settle."""
    rig = await make_rig(KINDS[kind])
    rig.market = rig.world.markets[0]
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 200)
    rig.outsider.rest(rig.yes_id, "BUY", 0.38, 200)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=settled))
        rig.faults.trade().stall()
        intent, price = (Buy, 0.40) if side == "buy" else (Sell, 0.38)
        await rig.do(intent(rig.yes, price=price, shares=stuck))
    rig.trade = rig.wallet.trades[-1]
    return rig


def paid(rig):
    return [cash / 10**6 for cash in rig.query("select cash from disposals")]


def assert_all_is_booked(rig):
    status = rig.status()
    assert (status["positions"], rig.wallet.shares, rig.query("select * from redemptions where not done")) == (
        [],
        {},
        [],
    )
    assert float(status["cash"]) * 10**6 == rig.wallet.cash == 10**10 + float(status["realized_pnl"]) * 10**6


@pytest.mark.parametrize("kind", ["v1", "v2"])
@pytest.mark.parametrize("who", ["the engine", "by hand"])
@pytest.mark.parametrize("verdict", ["confirm", "fail"])
async def test_settled_shares_are_paid_and_a_stuck_buy_is_paid_once_if_it_comes(
    autojump_clock, make_rig, kind, who, verdict
):
    rig = await with_a_stuck_trade(make_rig, kind, "buy")
    rig.world.resolve(rig.market, (1, 0))
    if who == "by hand":
        rig.wallet.redeem(rig.market)
    async with rig.running():
        await trio.sleep(40)
        (position,) = rig.status()["positions"]
        assert (paid(rig), position["shares"], position["sellable"], position["cost"]) == ([100], "5", "0", "2")
        assert rig.controls.health().exposure == 2 * 10**6
    async with rig.running():
        await trio.sleep(100)
        getattr(rig.world, f"{verdict}_trade")(rig.trade.id)
        await trio.sleep(40)
    assert paid(rig) == ([100, 5] if verdict == "confirm" else [100])
    assert_all_is_booked(rig)


@pytest.mark.parametrize("kind", ["v1", "v2"])
async def test_shares_that_the_chain_has_and_the_venue_has_not_confirmed_are_booked_once(
    autojump_clock, make_rig, kind
):
    rig = await with_a_stuck_trade(make_rig, kind, "buy")
    rig.faults.event("CONFIRMED").delay(200)
    silence = rig.faults.request("GET", "/data/trades", rate=1).answer(200, {"data": [], "next_cursor": "LTE="})
    async with rig.running():
        rig.world.confirm_trade(rig.trade.id)
        rig.world.resolve(rig.market, (1, 0))
        await trio.sleep(60)
        assert (paid(rig), rig.wallet.shares) == ([100], {})
        silence.stop()
        await trio.sleep(200)
    assert (paid(rig), len(rig.wallet.transactions)) == ([100, 5], 1)
    assert_all_is_booked(rig)


@pytest.mark.parametrize("kind", ["v1", "v2"])
async def test_the_shares_of_a_stuck_sale_that_fails_are_booked_once(autojump_clock, make_rig, kind):
    rig = await with_a_stuck_trade(make_rig, kind, "sell")
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        await trio.sleep(40)
        assert paid(rig) == [95]
        rig.world.fail_trade(rig.trade.id)
        await trio.sleep(40)
    assert paid(rig) == [95, 5]
    assert_all_is_booked(rig)


async def test_a_loser_is_written_off_but_for_the_stuck_trade(autojump_clock, make_rig):
    rig = await with_a_stuck_trade(make_rig, "v2", "buy")
    rig.world.resolve(rig.market, (0, 1))
    async with rig.running():
        await trio.sleep(40)
    assert (rig.status()["realized_pnl"], rig.status()["positions"][0]["shares"]) == ("-40", "5")


@pytest.mark.parametrize("first_try", ["is slow", "is reverted"])
async def test_a_failed_buy_that_the_chain_confirms_before_the_venue_says_so_is_not_taken_for_the_owners(
    autojump_clock, make_rig, first_try
):
    rig = await with_a_stuck_trade(make_rig, "v2", "buy")
    async with rig.running():
        rig.world.fail_trade(rig.trade.id)
        await trio.sleep(40)
        rig.faults.event("*").delay(30)
        silence = rig.faults.request("GET", "/data/trades", rate=1).answer(500)
        if first_try == "is slow":
            rig.faults.transaction().delay(50)
        else:
            rig.faults.transaction().revert()
        rig.world.confirm_trade(rig.trade.id)
        rig.world.resolve(rig.market, (1, 0))
        await trio.sleep(30)
        silence.stop()
        await trio.sleep(200)
    assert sum(paid(rig)) == 105
    assert_all_is_booked(rig)


async def test_shares_that_come_while_a_redemption_is_under_way_are_told_from_the_owners(autojump_clock, make_rig):
    rig = await with_a_stuck_trade(make_rig, "v2", "buy")
    rig.world.fail_trade(rig.trade.id)
    rig.wallet.set_shares(rig.yes_id, 170)
    rig.faults.transaction().delay(40)
    async with rig.running():
        await trio.sleep(320)  # until a second check of the holdings has shown 70 to be the owner's
        rig.world.resolve(rig.market, (1, 0))
        await trio.sleep(20)
        rig.world.confirm_trade(rig.trade.id)
        await trio.sleep(100)
    assert (paid(rig), rig.wallet.shares, rig.status()["positions"]) == ([100, 5], {rig.yes_id: 70 * 10**6}, [])


async def test_an_earlier_redemption_by_hand_does_not_make_ours_look_like_a_part(autojump_clock, make_rig):
    rig = await with_a_stuck_trade(make_rig, "v2", "buy", settled=10, stuck=50)
    rig.world.resolve(rig.market, (1, 0))
    rig.wallet.redeem(rig.market)
    rig.world.confirm_trade(rig.trade.id)
    rig.faults.transaction().delay(40)
    async with rig.running():
        with trio.fail_after(300):
            while not rig.wallet.transactions:
                await trio.sleep(1)
        rig.wallet.set_shares(rig.yes_id, 50 + 70)
        await trio.sleep(200)
    assert rig.wallet.shares == {rig.yes_id: 70 * 10**6}


async def test_the_redeem_command_does_not_wait_to_learn_whether_a_failed_buy_has_confirmed(autojump_clock, make_rig):
    rig = await with_a_stuck_trade(make_rig, "v2", "buy")
    rig.world.fail_trade(rig.trade.id)
    rig.wallet.set_shares(rig.yes_id, 170)
    rig.world.resolve(rig.market, (1, 0))
    async with rig.engine():
        await redeem_all(Redeem(), "a test", rig.controls)
        await rig.stop()
    assert (paid(rig), rig.wallet.shares) == ([100], {rig.yes_id: 70 * 10**6})
