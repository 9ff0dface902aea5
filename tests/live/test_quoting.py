"""`Quotes` against the simulator: at scale under the rate limit, with a shard that lags, and when things go wrong."""

from random import Random

import pytest
import trio

from pm_engine import Buy, Quotes, Sell, Strategy
from pm_engine.sim import Script
from tests.kit.live import LiveRig
from tests.kit.quoting import Drift, Ladders, QuotingRun, ReplacingLadders


@pytest.mark.parametrize("strategy", [Ladders, ReplacingLadders])
async def test_500_quotes_in_50_drifting_markets_rest_and_a_stop_gets_out(autojump_clock, nursery, tmp_path, strategy):
    run = await QuotingRun().open(tmp_path, nursery, strategy(), markets=50, drift=Drift(every=3))
    figures = await run.measure(seconds=30, fill_up=20)
    assert figures.least_resting >= 0.9
    assert figures.longest_unquoted < 10
    assert figures.stop_seconds < 1
    assert (figures.rejected, figures.fills) == (0, 0)
    assert figures.orders_a_request > 1.5


class Accumulator(Strategy):
    """Wants 60 Yes in all, and spreads what it lacks over a different ladder at every call."""

    def __init__(self, seed):
        self.random = Random(seed)

    def on_market(self, ctx):
        yes = ctx.outcomes[0]
        prices = self.random.sample(range(30, 35), self.random.randint(0, 4))
        shares = (60 - yes.held) // max(len(prices), 1)
        yield Quotes(yes.market, *(Buy(yes, price=price / 100, shares=shares) for price in prices if shares >= 5))


@pytest.mark.parametrize("seed", range(6))
async def test_a_shard_that_lags_never_buys_more_than_it_wants(autojump_clock, nursery, tmp_path, seed):
    rig, random = await LiveRig(tmp_path, None).open(nursery), Random(seed)
    rig.outsider.rest(rig.yes_id, "SELL", 0.50, 100)
    rig.faults.request("*", "/order*", rate=1).delay_request(0.05).delay_reply(0.05)
    rig.faults.event("trade", rate=0.5, seed=seed).delay(0.3)
    rig.before_reply = lambda: trio.sleep(random.choice([0, 0, 0.3]))
    async with rig.running(Accumulator(seed), shards=2):
        for _ in range(100):
            rig.outsider.rest(rig.yes_id, "BUY", 0.10, 5)  # so that the hook runs
            if random.random() < 0.2:
                rig.outsider.take(rig.yes_id, "SELL", 0.30, random.choice([5, 20, 60]))
            await trio.sleep(random.choice([0.02, 0.1, 0.4]))
        await trio.sleep(10)
        assert 30 <= rig.wallet.shares[rig.yes_id] / 1e6 <= 60


class TwoSided(Strategy):
    """Buys 20 Yes, and then offers them and bids for more."""

    def on_market(self, ctx):
        yes = ctx.outcomes[0]
        if yes.ask and not yes.held and not yes.orders:
            yield Buy(yes, price=0.5, shares=20, order_type="FOK")

    def on_position(self, ctx, yes):
        if yes.sellable:
            yield Quotes(yes.market, Buy(yes, price=0.3, shares=10), Sell(yes, price=0.7))


@pytest.fixture
async def rig(tmp_path, nursery):
    rig = await LiveRig(tmp_path, None).open(nursery, Script())
    rig.outsider.rest(rig.yes_id, "SELL", 0.50, 100)
    return rig


async def quote_both_sides(rig):
    await trio.sleep(10)
    assert sorted(order.side for order in rig.wallet.open_orders) == ["BUY", "SELL"]
    return rig.wallet.open_orders


async def test_offers_too_are_pulled_when_the_book_cannot_be_trusted(rig, autojump_clock):
    async with rig.running(TwoSided()):
        await quote_both_sides(rig)
        rig.faults.request("GET", "/ws/market", rate=1).lose_request()
        rig.faults.close_sockets("market", 1011)
        await trio.sleep(6)
        assert rig.wallet.open_orders == []


async def test_offers_too_die_with_their_worker(rig, autojump_clock):
    async with rig.running(TwoSided(), shards=2):
        quotes = await quote_both_sides(rig)
        for worker in list(rig.workers):
            worker.cancel()
        await trio.sleep(0.5)
        assert [order for order in quotes if order in rig.wallet.open_orders] == []


async def test_offers_too_are_pulled_at_a_shutdown_that_keeps_exits(rig, autojump_clock):
    async with rig.running(TwoSided(), wallet=rig.wallet_table | {"heartbeat": False}):
        await quote_both_sides(rig)
        await rig.stop()
    assert rig.wallet.open_orders == []


async def test_after_a_crash_the_quotes_that_still_rest_are_kept(rig, autojump_clock):
    rig.settings["wallet"] |= {"heartbeat": False}
    async with rig.running(TwoSided()):
        quotes = await quote_both_sides(rig)
    async with rig.running(TwoSided()):
        await trio.sleep(15)
        assert rig.status()["quotes"] == {"wanted": 2, "resting": 2, "waiting": 0, "oldest_wait": 0}
        assert (rig.wallet.open_orders, len(rig.arrivals)) == (quotes, 3)
