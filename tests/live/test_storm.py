"""Seeded runs in which requests, events and the process itself are all unreliable."""

import os
import random
from collections import Counter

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
    faults.order_listing_lag, faults.trade_listing_lag = rng.uniform(0, 30), rng.uniform(0, 30)
    faults.settlement_lag = rng.choice([2, 2, 20])


async def venue_has_moods(rig, rng, by_hand):
    while True:
        await trio.sleep(rng.expovariate(1 / 25))
        if (roll := rng.random()) < 0.15:
            rig.faults.restart(seconds=rng.uniform(3, 20), post_only=10)
        elif roll < 0.3:
            rig.faults.clock_offset = rng.uniform(-100, 100)
        elif by_hand:
            rig.wallet.take(rng.choice(rig.world.markets).yes, "BUY", 0.55, 6)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PM_ENGINE_SEEDS", "8"))))
async def test_once_the_faults_stop_every_share_and_cent_agrees_with_no_operator(autojump_clock, make_rig, seed):
    rng, by_hand = random.Random(seed), seed % 3 == 0
    delayed = Script(version="v2", seconds_delay=rng.choice([0, 3]))
    rig = await make_rig(Script(fee_rate=0 if by_hand else 0.05), delayed)
    risk = rig.settings["risk"] | {"max_total": MAX_TOTAL}
    break_things(rig.faults, rng)
    rig.before_commit = lambda: trio.sleep(rng.uniform(0, 0.3))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(others_trade, rig, rng)
        nursery.start_soon(venue_has_moods, rig, rng, by_hand)
        for run in range(7):
            async with rig.engine(Monkey(rng.random()), risk=risk):
                await trio.sleep(rng.uniform(0, 3) if run % 2 else rng.uniform(30, 120))
            await trio.sleep(rng.choice([0, 5, 30]))
        nursery.cancel_scope.cancel()
    rig.faults.clear()
    async with rig.running(risk=risk):
        await trio.sleep(400 if by_hand else 200)
        assert not any(order.unknown for order in rig.core.desk.ledger.open_orders.values())
        if not by_hand:
            rig.assert_agrees()

    ours, bought = set(rig.query("select id from orders")), Counter()
    for fill in rig.wallet.fills("CONFIRMED"):
        bought[fill.order.asset.id] += fill.shares * (1 if fill.order.side == "BUY" else -1) * (fill.order.id in ours)
    assert Counter(dict(rig.query("select token_id, shares from positions where closed_at is null"))) == bought
    assert set(rig.arrivals) <= ours
    assert rig.query("select * from disposals") == []
    assert rig.query("select count(*) from fills") > [0]
    flow, realized = (account := rig.core.desk.ledger.account).cash_flow, account.realized
    assert flow == realized - sum(rig.query("select cost from positions"))
    if not by_hand:
        assert (flow, rig.status()["outside_shares"]) == (rig.wallet.cash - 10_000 * 10**6, {})
