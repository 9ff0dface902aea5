"""The engine sends as fast as the wallet's tier allows, and no faster than the venue says."""

import pytest
import trio

from pm_engine import Buy, Quotes, Strategy
from pm_engine.engine.records.rates import STANDARD_TIER, TIERS, RateTier
from tests.kit.live import LiveRig

ROUTE = "GET", "/v1/user/rate-limit-tier"


class Many(Strategy):
    def on_tick(self, ctx):
        yes = ctx.outcomes[0]
        yield Quotes(yes.market, *[Buy(yes, price=0.01, shares=5)] * 300)


@pytest.fixture
async def rig(tmp_path, nursery):
    rig = await LiveRig(tmp_path, None).open(nursery)
    rig.outsider.rest(rig.yes_id, "SELL", 0.5, 100)
    return rig


def tier_of(rig):
    return rig.core.snapshot.health(0).rate_tier


def rejected(rig):
    return rig.core.snapshot.counters().counts.get("rejected_orders", 0)


@pytest.mark.parametrize(("tier", "told_by"), [("standard", "route"), ("bronze", "route"), ("bronze", "headers")])
async def test_orders_leave_at_nearly_the_tiers_rate(rig, autojump_clock, tier, told_by):
    rig.world.rate_tier = tier
    if told_by == "route":
        rig.faults.rate_headers = ()
    else:
        rig.faults.request(*ROUTE, rate=1).answer(404, {"error": "not found"})
    async with rig.running(Many()):
        before = len(rig.arrivals)
        await trio.sleep(2)
        assert len(rig.arrivals) - before == pytest.approx(2 * 0.95 * TIERS[tier].order_rate, rel=0.07)
        assert (tier_of(rig), rejected(rig), rig.alerts()) == (TIERS[tier], 0, [])


async def test_a_new_tier_is_found_within_ten_minutes(rig, autojump_clock):
    async with rig.running():
        rig.world.rate_tier = "gold"
        await trio.sleep(630)
        assert tier_of(rig) == TIERS["gold"]


DETAILS = {"order_rate_per_sec": "90", "order_burst": 100, "cancel_rate_per_sec": 95.5, "cancel_burst": 110}


@pytest.mark.parametrize(
    ("reply", "tier"),
    [
        ({"tier": "Partner", "tier_details": DETAILS}, RateTier("partner", 90, 100, 95.5, 110)),
        ({"tier": "Gold"}, TIERS["gold"]),
        ({"tier": "copper", "tier_details": DETAILS | {"order_rate_per_sec": 0}}, TIERS["copper"]),
        ({"tier": "unheard of", "tier_details": []}, STANDARD_TIER),
        ([], STANDARD_TIER),
    ],
)
async def test_what_can_be_understood_of_the_reply_is_used(rig, autojump_clock, reply, tier):
    rig.faults.request(*ROUTE).answer(200, reply)
    async with rig.running():
        assert (tier_of(rig), rig.alerts()) == (tier, [])


@pytest.mark.parametrize("headers", [("Remaining",), ()])
async def test_with_less_room_than_the_tier_says_the_headers_spare_every_rejection(rig, autojump_clock, headers):
    rig.faults.request(*ROUTE, rate=1).answer(200, {"tier": "standard"})
    rig.faults.order_rate = 25, 60
    rig.faults.rate_headers = headers
    async with rig.running(Many()):
        await trio.sleep(20)
        assert len(rig.wallet.open_orders) == 300
        assert (rejected(rig) == 0) == bool(headers)
