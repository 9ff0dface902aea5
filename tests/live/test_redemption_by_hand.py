"""The wallet's owner sells, moves or redeems shares around the time that their market resolves."""

import pytest
import trio

from pm_engine import Buy, Sell
from pm_engine.adapters.operator.wire import ActRequest
from pm_engine.adapters.polymarket import contracts
from pm_engine.adapters.polymarket.contract_calls import v2_redemption
from pm_engine.engine.records.instructions import Redeem
from pm_engine.sim import Script
from tests.live.test_redemption import assert_paid_once, holder


def sell_by_hand(rig, price, shares):
    rig.outsider.rest(rig.yes_id, "BUY", price, shares)
    rig.wallet.take(rig.yes_id, "SELL", price, shares)


@pytest.mark.parametrize(
    ("sold", "moved", "payouts", "profit"), [(1, 0, (1, 0), "5.1"), (0, 1, (1, 0), "6"), (10, 0, (0, 1), "-3")]
)
async def test_what_left_while_the_engine_was_down_is_booked_apart(
    autojump_clock, make_rig, sold, moved, payouts, profit
):
    rig = await holder(make_rig)
    await trio.sleep(30)
    if sold:
        sell_by_hand(rig, 0.10, sold)
    else:
        rig.wallet.set_shares(rig.yes_id, 10 - moved)
    await trio.sleep(60)
    rig.world.resolve(rig.market, payouts)
    async with rig.running():
        await trio.sleep(100)
    assert (rig.status()["realized_pnl"], rig.status()["positions"], rig.wallet.shares) == (profit, [], {})


@pytest.mark.parametrize("how", ["moved", "redeemed"])
async def test_the_owners_shares_leaving_is_not_ours_being_paid(autojump_clock, make_rig, how):
    rig = await holder(make_rig, "v2", outside=70)
    rig.wallet.set_gas(0)
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        await trio.sleep(40)
        rig.wallet.set_gas(10)
        if how == "moved":
            rig.wallet.set_shares(rig.yes_id, 10)
        else:
            call = v2_redemption(rig.yes_id, 70 * 10**6)
            rig.wallet.transact([(contracts.ROUTER, call)])
        await trio.sleep(100)
    assert_paid_once(rig)
    assert not rig.wallet.shares


async def test_an_old_sale_of_the_owners_does_not_price_a_slow_redemption(autojump_clock, make_rig):
    rig = await holder(make_rig, "v2", outside=5)
    async with rig.running():
        await trio.sleep(40)
        sell_by_hand(rig, 0.10, 5)
        await trio.sleep(40)
        rig.after_transaction = lambda: trio.sleep(90)
        rig.world.resolve(rig.market, (1, 0))
        await trio.sleep(150)
    assert_paid_once(rig)


async def test_leave_to_take_outside_shares_does_not_wait_for_a_later_result(autojump_clock, make_rig):
    rig = await holder(make_rig, outside=7)
    rig.world.close(rig.market, price=0)
    async with rig.running():
        await trio.sleep(70)
        await rig.controls.act(Redeem(with_outside=True), "a test")
        await trio.sleep(10)
        rig.world.resolve(rig.market, (1, 0))
        await trio.sleep(60)
    assert (rig.wallet.transactions, "cannot_redeem" in rig.alerts()) == ([], True)


async def test_the_operator_can_book_a_payout_that_will_never_come_but_only_by_saying_so(autojump_clock, make_rig):
    write_off = ActRequest.of(Redeem(write_off=True), "a test").instruction()  # as it reaches a running engine
    rig = await holder(make_rig)
    rig.wallet.set_shares(rig.yes_id, 0)
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        for wait, instruction, positions in ((10, write_off, 1), (310, Redeem(), 1), (0, write_off, 0)):
            await trio.sleep(wait)
            await rig.controls.act(instruction, "a test")
            await trio.sleep(5)
            assert len(rig.status()["positions"]) == positions
    assert (rig.status()["realized_pnl"], "payout_missing" in rig.alerts()) == ("-4", True)


async def test_a_position_may_settle_while_the_holdings_check_waits_for_a_reply(autojump_clock, make_rig):
    rig = await make_rig(Script(), Script())
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 10)
    async with rig.running(universe={"refresh_seconds": 1}):
        await rig.do(Buy(rig.yes, price=0.40, shares=10), wait=30)
        rig.faults.request("GET", "*/v2/trades", rate=1).delay_reply(6)
        rig.after_transaction = lambda: trio.sleep(40)
        rig.world.resolve(rig.world.markets[0], (1, 0))
        await trio.sleep(70)
    assert_paid_once(rig)


async def test_a_sale_of_the_engines_own_does_not_pay_for_losing_shares_that_are_gone(autojump_clock, make_rig):
    rig = await holder(make_rig)
    rig.outsider.rest(rig.yes_id, "BUY", 0.30, 5)
    rig.faults.trade().delay(0)
    async with rig.running():
        await rig.do(Sell(rig.yes, price=0.30, shares=5, order_type="FAK"), wait=15)
    rig.world.resolve(rig.market, (0, 1))
    rig.wallet.set_shares(rig.yes_id, 0)
    async with rig.running():
        await trio.sleep(200)
    assert (rig.status()["positions"], rig.status()["realized_pnl"]) == ([], "-2.5")


async def test_a_missing_payout_does_not_hide_shares_that_are_bought_by_hand_later(autojump_clock, make_rig):
    rig = await make_rig(Script(markets=2))
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 10)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10), wait=20)
        rig.wallet.set_shares(rig.yes_id, 0)
        rig.world.resolve(rig.world.markets[0], (1, 0))
        await trio.sleep(400)
        rig.wallet.set_shares(other := rig.world.markets[1].yes, 7)
        await trio.sleep(120)
    assert ("payout_missing" in rig.alerts(), rig.status()["outside_shares"]) == (True, {other: "7"})


@pytest.mark.parametrize(("left", "profit"), [("0.005", "5.095"), ("2", "5.1")])
async def test_one_share_sold_by_hand_does_not_price_those_that_were_redeemed(autojump_clock, make_rig, left, profit):
    rig = await holder(make_rig, "v2")
    await trio.sleep(30)
    sell_by_hand(rig, 0.10, 1)
    await trio.sleep(30)
    rig.world.resolve(rig.market, (1, 0))
    shares = round((9 - float(left)) * 10**6)
    call = v2_redemption(rig.yes_id, shares)
    rig.wallet.transact([(contracts.ROUTER, call)])
    async with rig.running():
        await trio.sleep(200)
    assert (rig.status()["realized_pnl"], rig.status()["positions"]) == (profit, [])
