"""Seeded runs in which requests, events and the process itself are all unreliable."""

import random

import pytest
import trio

from adapters.sim import Script
from pm_engine import Buy, Cancel, Sell, Strategy

MAX_TOTAL = 60


class Monkey(Strategy):
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def on_tick(self, ctx):
        rng = self.rng
        outcome, order_type = rng.choice(ctx.outcomes), rng.choice(["GTC", "FAK", "FOK"])
        terms = {"price": rng.randint(46, 54) / 100, "order_type": order_type, "tag": rng.randrange(3)}
        if outcome.orders and rng.random() < 0.4:
            yield Cancel(rng.choice(outcome.orders))
        elif outcome.sellable > 5 and rng.random() < 0.7:
            yield Sell(outcome, shares=rng.uniform(5, outcome.sellable), **terms)
        else:
            yield Buy(outcome, shares=rng.uniform(5, 15), **terms)


async def others_trade(rig, rng):
    while True:
        act = rng.choice([rig.outsider.rest, rig.outsider.take])
        token_id = rng.choice([token for market in rig.world.markets for token in (market.yes, market.no)])
        side = rng.choice(["BUY", "SELL"])
        act(token_id, side, (rng.randint(45, 51) if side == "BUY" else rng.randint(49, 55)) / 100, rng.randint(5, 20))
        if rng.random() < 0.01:
            rig.faults.close_sockets(rng.choice(["user", "market"]))
        await trio.sleep(rng.expovariate(3))


def break_things(faults, rng):
    def seeded(rate):
        return {"rate": rate, "seed": rng.getrandbits(32)}

    for method, path in [("POST", "/order*"), ("DELETE", "/order*"), ("GET", "/data/*")]:
        faults.request(method, path, **seeded(0.04)).lose_request(hang=rng.random() < 0.3)
        faults.request(method, path, **seeded(0.04)).lose_reply()
        faults.request(method, path, **seeded(0.04)).duplicate()
        faults.request(method, path, **seeded(0.08)).delay_request(rng.uniform(0, 4))
        faults.request(method, path, **seeded(0.08)).delay_reply(rng.uniform(0, 4))
    faults.event("*", **seeded(0.15)).drop()
    faults.event("*", **seeded(0.1)).duplicate()
    faults.event("*", **seeded(0.15)).delay(rng.uniform(0, 20))
    faults.trade(**seeded(0.07)).fail(revive_after=rng.choice([None, 3, 40]))
    faults.order_listing_lag, faults.trade_listing_lag = rng.uniform(0, 5), rng.uniform(0, 5)


@pytest.mark.parametrize("seed", range(8))
async def test_once_the_faults_stop_every_share_and_cent_agrees_with_no_operator(autojump_clock, make_rig, seed):
    rng = random.Random(seed)
    rig = await make_rig(Script(markets=2, fee_rate=0.05), Script(version="v2", seconds_delay=rng.choice([0, 3])))
    risk = rig.settings["risk"] | {"max_total": MAX_TOTAL}
    break_things(rig.faults, rng)
    rig.before_commit = lambda: trio.sleep(rng.uniform(0, 0.3))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(others_trade, rig, rng)
        for _ in range(5):
            async with rig.engine(Monkey(rng.random()), risk=risk):
                await trio.sleep(rng.uniform(0, 100))
            await trio.sleep(rng.choice([0, 5, 30]))
        nursery.cancel_scope.cancel()
    rig.faults.clear()
    async with rig.running(risk=risk):
        await trio.sleep(150)
        rig.assert_agrees()

    assert set(rig.arrivals) <= set(rig.query("select id from orders"))
    assert (rig.query("select * from disposals"), rig.status()["outside_shares"]) == ([], {})
    assert rig.status()["fills"] > 3
    assert "order_needs_operator" not in rig.alerts()
    flow, realized = (account := rig.core.desk.ledger.account).cash_flow, account.realized
    assert flow == rig.wallet.cash - 10_000 * 10**6 == realized - sum(rig.query("select cost from positions"))
