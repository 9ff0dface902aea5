"""Payments, liquidity rewards and rate tiers: what a maker is paid, and how fast it may quote."""

import pytest
import trio

from pm_engine.sim import Rewards, Script, scripted
from tests.adapters.sim.client import NOW
from tests.adapters.sim.node import CONFIG, rpc
from tests.adapters.sim.trading import start, units

MAKER = "0x" + "ab" * 20
MIDNIGHT = NOW + 16 * 3600
POOL = Script(rewards=Rewards(min_size=20, max_spread=4, daily_rate=144))  # ten cents a minute


def quoted_world(midpoint=0.5):
    """Others quote 100 shares a side, 2 cents from the midpoint, and so score 25."""
    world = scripted(POOL, now=NOW)
    (market,) = world.markets
    world.outsider.rest(market.yes, "BUY", round(midpoint - 0.02, 2), 100)
    world.outsider.rest(market.yes, "SELL", round(midpoint + 0.02, 2), 100)
    return world, market, world.wallet(MAKER)


@pytest.mark.parametrize("kind", ["REWARD", "MAKER_REBATE", "TAKER_REBATE", "YIELD"])
async def test_a_payment_is_a_transfer_and_a_row_with_no_market(me, kind):
    me.wallet.pay(kind, 30)
    me.wallet.pay(kind, 2, paid_in="USDC.e")

    newer, older = await me.rows("/data-api/v2/activity", user=me.wallet.address, type=kind)

    assert (me.wallet.cash, me.wallet.usdce, me.wallet.income) == (units(10_030), units(2), units(32))
    assert (newer["usdc_size"], older["usdc_size"], older["condition_id"], older["outcome_index"]) == (2, 30, "", 999)
    (log,) = (await rpc(me, "eth_getTransactionReceipt", older["transaction_hash"]))["logs"]
    assert (log["address"], int(log["data"], 16)) == (CONFIG.collateral_token.lower(), units(30))


@pytest.mark.parametrize(
    ("midpoint", "bids", "fraction"),
    [
        (0.5, [("yes", 0.48, 100), ("no", 0.48, 100)], 1 / 2),
        (0.5, [("yes", 0.49, 100), ("no", 0.49, 100)], 56.25 / 81.25),
        (0.5, [("yes", 0.48, 100)], 1 / 4),  # one side counts for a third
        (0.5, [("yes", 0.46, 100), ("no", 0.46, 100)], 0),
        (0.5, [("yes", 0.48, 100), ("no", 0.48, 100), ("yes", 0.51, 19)], 1 / 2),  # too small to move the midpoint
        (0.08, [("yes", 0.06, 100)], 0),
        (0.08, [("yes", 0.06, 100), ("no", 0.9, 100)], 1 / 2),
    ],
)
def test_a_maker_is_paid_its_fraction_of_each_minute_at_midnight(midpoint, bids, fraction):
    world, market, wallet = quoted_world(midpoint)
    for outcome, price, shares in bids:
        wallet.rest(getattr(market, outcome), "BUY", price, shares)

    world.advance(MIDNIGHT - 1e-6)
    assert (wallet.income, wallet.accrued_rewards) == (0, pytest.approx(96e6 * fraction, abs=1))
    world.advance(MIDNIGHT)

    assert (wallet.income, wallet.accrued_rewards) == (pytest.approx(96e6 * fraction, abs=1), 0)
    assert wallet.cash == units(10_000) + wallet.income


def test_less_than_a_dollar_in_a_day_is_lost():
    world, market, wallet = quoted_world()
    orders = [wallet.rest(token, "BUY", 0.48, 100) for token in (market.yes, market.no)]
    world.advance(NOW + 19 * 60)
    for order in orders:
        wallet.cancel(order)
    assert wallet.accrued_rewards == units(0.95)

    world.advance(MIDNIGHT + 86_400)

    assert (wallet.income, wallet.accrued_rewards) == (0, 0)


async def test_an_order_scores_if_it_is_near_large_and_old_enough(nursery, autojump_clock):
    me = await start(nursery, world=quoted_world()[0])
    me.faults.reward_min_age = 30
    near, far, small = [(await me.place("BUY", *terms))["orderID"] for terms in ((0.47, 20), (0.45, 20), (0.47, 19))]
    assert await me.read("/order-scoring", order_id=near) == {"scoring": False}
    await trio.sleep(30)

    reply = await me.call("POST", "/orders-scoring", [near, far, small])

    assert reply.json() == {near: True, far: False, small: False}


async def test_a_tier_sets_both_buckets_and_the_route_reports_it(me, autojump_clock):
    me.world.rate_tier = "silver"
    me.faults.rate_headers = ("Remaining", "Tier")

    tier = await me.read("/v1/user/rate-limit-tier")
    reply = await me.call("POST", "/orders", [me.submission("BUY", 0.4, 10) for _ in range(15)])

    rates = {"order_rate_per_sec": 200, "order_burst": 300, "cancel_rate_per_sec": 400, "cancel_burst": 600}
    assert tier == {"tier": "silver", "tier_details": rates}
    limits = {name: value for name, value in reply.headers.items() if name.startswith("poly-")}
    assert limits == {"poly-ratelimit-remaining": "285", "poly-ratelimit-tier": "silver"}
    assert (await me.call("DELETE", "/orders", ["0x1"] * 601)).status_code == 429


async def test_without_enforcement_a_request_over_the_limit_passes_with_a_warning(me, autojump_clock):
    me.faults.order_rate = (1, 1)
    me.faults.rate_limit_enforced = False

    replies = [await me.post(me.submission("BUY", 0.4, 10)) for _ in range(2)]

    assert [reply.headers.get("Poly-RateLimit-Warning") for reply in replies] == [None, "true"]
    assert len(me.wallet.open_orders) == 2
