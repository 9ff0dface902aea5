"""A few shares in doubt never keep the rest of a position in."""

import trio

from pm_engine import Buy, Exit, Sell


async def test_not_those_of_a_failed_sale_that_could_take_the_owners(autojump_clock, rig):
    rig.wallet.set_shares(rig.yes_id, 1)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=50), wait=70)
        rig.faults.trade().fail()
        await rig.do(Sell(rig.yes, price=0.38, shares=5, order_type="FAK"), wait=20)
        await rig.do(Exit(rig.yes))
        assert rig.yes.held == 5
        await trio.sleep(60)
        assert (rig.yes.held, "exit_blocked" in rig.alerts()) == (5, True)


async def test_nor_those_of_an_unknown_sell(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=50), wait=20)
        rig.faults.request("POST", "/order", times=2).lose_request()
        await rig.do(Sell(rig.yes, price=0.9, shares=5), wait=1)
        await rig.do(Exit(rig.yes), wait=3)
        assert rig.yes.held == 5
        await trio.sleep(60)
        assert rig.yes.held == 0
