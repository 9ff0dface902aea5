"""The loss limits against the simulator, in one process and with shards."""

import pytest
import trio

from pm_engine import Buy, Sell, Strategy
from pm_engine.formatting.display import describe_status
from tests.kit.live import LIMITS
from tests.kit.rig import BuyOnce


@pytest.mark.parametrize("shards", [1, 2])
async def test_a_position_behind_a_small_bid_is_marked_by_the_books_depth(autojump_clock, make_rig, shards):
    rig = await make_rig()
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 50)
    deep = rig.outsider.rest(rig.yes_id, "BUY", 0.37, 100)
    rig.outsider.rest(rig.yes_id, "BUY", 0.38, 5)
    async with rig.running(BuyOnce(), shards=shards, risk=LIMITS | {"max_loss": 2}):
        await trio.sleep(60)
        assert (rig.states(), rig.status()["halts"]) == (["FILLED"], [])
        rig.outsider.cancel(deep)
        await trio.sleep(35)
        assert rig.status()["halt_causes"] == {
            "PnlKillSwitch": "a loss of $2.10, open positions counted, reached max_loss"
        }


class Maker(Strategy):
    """Buys 100 Yes at 0.40, and then bids 0.38 for 100 more."""

    def on_tick(self, ctx):
        yes = ctx.outcomes[0]
        if not yes.orders:
            yield Buy(yes, price=0.38 if yes.held else 0.40, shares=100)


async def with_one_large_bid(make_rig):
    """It is for 140 Yes at 0.38. Beside it are only 10 more at that price, and then 0.10."""
    rig = await make_rig()
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 100)
    rig.outsider.rest(rig.yes_id, "BUY", 0.10, 500)
    rig.outsider.rest(rig.yes_id, "BUY", 0.38, 10)
    return rig, rig.outsider.rest(rig.yes_id, "BUY", 0.38, 140)


@pytest.mark.parametrize("shards", [1, 2])
async def test_our_own_bid_hides_no_loss(autojump_clock, make_rig, shards):
    rig, large_bid = await with_one_large_bid(make_rig)
    async with rig.running(Maker(), shards=shards, risk=LIMITS | {"max_loss": 10}):
        await trio.sleep(5)
        assert (len(rig.wallet.open_orders), rig.controls.health().loss) == (1, 2_000_000)
        rig.outsider.cancel(large_bid)
        await trio.sleep(35)
    assert rig.status()["halt_causes"]["PnlKillSwitch"].startswith("a loss of $27.20,")


async def test_our_own_offer_of_the_other_outcome_is_no_bid(autojump_clock, make_rig):
    rig, large_bid = await with_one_large_bid(make_rig)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=100), Buy(rig.no, price=0.62, shares=50))
        rig.outsider.cancel(large_bid)
        await rig.do(Sell(rig.no, price=0.61))
        assert (len(rig.wallet.open_orders), rig.controls.health().loss) == (1, 16_000_000)  # 50 pairs, and 50 at 0.10


async def test_status_says_what_the_limits_count_where_that_is_not_the_best_bid(autojump_clock, make_rig):
    rig = await make_rig()
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 10)
    rig.outsider.rest(rig.yes_id, "BUY", 0.38, 5)
    deep = rig.outsider.rest(rig.yes_id, "BUY", 0.38, 5)
    async with rig.running(BuyOnce()):
        await trio.sleep(10)
        assert "loss limits" not in "\n".join(describe_status(rig.status()))
        rig.outsider.cancel(deep)
        await trio.sleep(10)
    status = rig.status()
    assert (status["unrealized_pnl"], status["unrealized_pnl_for_limits"]) == ("-0.2", "-2.1")
    assert "The loss limits last counted -$2.10 open" in "\n".join(describe_status(status))


async def test_bids_that_go_for_a_moment_cancel_a_resting_buy_and_set_no_halt(autojump_clock, make_rig):
    rig = await make_rig()
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 200)
    bid = rig.outsider.rest(rig.yes_id, "BUY", 0.38, 200)
    async with rig.running(risk=LIMITS | {"max_loss": 25}):
        await rig.do(Buy(rig.yes, price=0.40, shares=100))
        await rig.do(Buy(rig.no, price=0.30, shares=10))
        rig.outsider.cancel(bid)
        await trio.sleep(1.2)
        rig.outsider.rest(rig.yes_id, "BUY", 0.38, 200)
        await trio.sleep(60)
        await rig.do(Buy(rig.no, price=0.30, shares=10))
    assert (rig.states(), rig.status()["halts"]) == (["FILLED", "CANCELLED", "PLACED"], [])


async def test_a_withdrawal_is_no_drawdown(autojump_clock, rig):
    async with rig.running(risk=LIMITS | {"max_loss": 25, "max_daily_loss": 25}):
        rig.wallet.set_cash(5000)
        await trio.sleep(120)
    assert (rig.status()["cash"], rig.status()["halts"]) == ("5000", [])
