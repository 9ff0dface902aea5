"""python -m tests.kills.copying: kill a copier at seeded instants, and account for each fill of its leaders."""

import argparse
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path
from random import Random
from unittest.mock import patch

import trio
import trio.testing
from loguru import logger

from pm_engine.adapters.store.sqlite import SqliteStore
from pm_engine.engine.records.feeds import FillTold
from pm_engine.engine.strategy.state import StoredState
from pm_engine.sim import Script
from pm_engine.strategies.copier import Copier
from tests.kills.judge import assert_all_is_accounted_for
from tests.kills.leaders import ADDRESSES, PRICE, LeaderFill, Leaders
from tests.kit.feeds import sockets
from tests.kit.live import LiveRig
from tests.kit.subscriptions import most_subscribed
from tests.simulation.run import seeded_scheduling

RATIO = 0.25
TOLERANCE = 0.02
ON_DEMAND = 2
OUTSIDE_MARKETS = 4
CALM_SECONDS = 120
AIMS = ("at any time", "before a telling's commit", "after a telling's commit", "with an order in transit")


class Witness(Copier):
    """Also keeps in `ctx.state` every trade that it has heard."""

    def on_input(self, ctx, name, trade):
        fill = int(trade.at.timestamp()), trade.wallet, trade.outcome.token_id, trade.side.value, trade.shares
        ctx.state.setdefault("heard", []).append((trade.id, trade.old, fill))
        return super().on_input(ctx, name, trade)

    def on_tick(self, ctx):
        heard = ctx.state.pop("heard", [])  # the copier takes every key for a token
        yield from super().on_tick(ctx)
        ctx.state["heard"] = heard


class CopyRun:
    def __init__(self, folder, seed, kills=8):
        self.counts = Counter()
        self._folder = folder
        self._seed = seed
        self._kills = kills
        self._random = Random(seed)
        self._shards = 1 + seed % 2
        self._handled = []  # each stored record of a fill that was told or passed over
        self._aim = None
        self._life = trio.CancelScope()

    def run(self):
        """Returns its counts, or fails an assertion."""
        commit = SqliteStore.commit
        with (
            seeded_scheduling(self._seed),
            patch.object(SqliteStore, "commit", lambda store, batch: self._commit(commit, store, batch)),
        ):
            trio.run(self._run, clock=trio.testing.MockClock(autojump_threshold=0))
        return self.counts

    async def _run(self):
        async with trio.open_nursery() as simulator:
            rig = await LiveRig(self._folder, None).open(simulator, Script(markets=2, fee_rate=0.01))
            rig.settings |= {"shards": self._shards, "universe": {"on_demand": ON_DEMAND}}
            rig.before_commit = rig.before_reply = self._lag
            outside = _open_markets(rig)
            leaders = Leaders(rig.world, Random(self._random.random()))
            opening_cash = rig.wallet.cash
            with most_subscribed(rig.world, outside) as subscribed:
                async with _copier(rig):  # a first run reads no further back than its own start
                    await trio.sleep(5)
                async with trio.open_nursery() as trouble:
                    trouble.start_soon(leaders.keep_trading)
                    trouble.start_soon(self._disturb, rig)
                    for _ in range(self._kills):
                        await self._live_and_die(rig)
                        before = len(leaders.fills)
                        await trio.sleep(self._random.choice((0, 0, 0, 2, 10, 30, 90, 400)))
                        self.counts["fills in downtime"] += len(leaders.fills) - before
                    trouble.cancel_scope.cancel()
                self._life = trio.CancelScope()
                rig.faults.clear()
                rig.faults.data_api_lag = 0
                async with _copier(rig):
                    await trio.sleep(CALM_SECONDS)
                    assert await rig.stop()
            simulator.cancel_scope.cancel()
        assert subscribed.most <= ON_DEMAND, f"{subscribed.most} markets outside the universe were subscribed to"
        assert "strategy_failed" not in rig.alerts(), "the strategy raised an error"
        trades = _heard(rig)
        self._check_tellings(trades, leaders.fills, outside)
        _check_buying(trades, rig.wallet)
        assert_all_is_accounted_for(rig.file.data_dir, rig.wallet, opening_cash)
        self.counts["orders"] = len(rig.wallet.orders)
        self.counts["runs that reached on_demand"] = int(subscribed.most == ON_DEMAND)

    async def _live_and_die(self, rig):
        random = self._random
        aim = random.choice(AIMS)
        hold = None
        with trio.CancelScope() as self._life:
            async with _copier(rig):
                await trio.sleep(random.choice((1, 10, 40)) * random.random())
                self._aim = aim
                if aim == "with an order in transit":
                    rule = rig.faults.request("POST", "/order*")
                    hold = rule.hold(random.choice(("arrived", "handled")))
                    with trio.move_on_after(20):
                        await hold.reached()
                    rule.stop()
                elif aim != "at any time":
                    await trio.sleep(20)
                if not (hold and rule.caught):
                    aim = "at any time"
                self._life.cancel()
        self._aim = None
        self.counts[f"kills {aim}"] += 1
        if aim == "with an order in transit":
            random.choice((hold.release, hold.drop))()

    def _commit(self, commit, store, batch):
        handled = [row for row in batch.rows if isinstance(row, FillTold)]
        if handled and self._aim == "before a telling's commit":
            self._life.cancel()
        if self._life.cancel_called:
            return
        commit(store, batch)
        self._handled += handled
        if handled and self._aim == "after a telling's commit":
            self._life.cancel()

    async def _lag(self):
        await trio.sleep(self._random.choice((0, 0.01, 0.1, 0.6)) * self._random.random())

    async def _disturb(self, rig):
        random = self._random
        faults = rig.faults
        faults.data_api_lag = random.choice((0, 3.5, 25, 120))
        faults.fill(rate=random.choice((0.01, 0.2, 0.6)), seed=random.random()).drop()
        faults.fill(rate=0.2, seed=random.random()).duplicate()
        faults.fill(rate=0.2, seed=random.random()).delay(random.choice((0.5, 5, 45)))
        faults.request("GET", "/data-api/*", rate=0.1, seed=random.random()).lose_reply()
        while True:
            await trio.sleep(random.uniform(1, 25))
            if rig.workers and random.random() < 0.6:
                rig.workers[0 if random.random() < 0.5 else -1].cancel()
                self.counts["workers killed"] += 1
            elif sockets(rig, "rtds") and random.random() < 0.5:
                faults.silence_sockets("rtds", pongs=random.random() < 0.5)
                self.counts["stalls of RTDS"] += 1
            else:
                faults.close_sockets(random.choice(("rtds", "market", "user")), 1011)

    def _check_tellings(self, trades, fills, outside):
        """What the strategy's stored state has heard, and what was passed over, add up to the chain's fills."""
        heard = Counter(LeaderFill(*fill) for _, _, fill in trades)
        assert not heard - Counter(fills), f"these were told twice: {heard - Counter(fills)}"
        told = sorted(row.fill_id for row in self._handled if row.market_id)
        assert told == sorted(trade_id for trade_id, _, _ in trades), "the state and the tellings differ"
        unheard = Counter(fills) - heard
        passed_over = Counter(row.at for row in self._handled if not row.market_id)
        times = Counter(fill.at for fill in unheard.elements())
        assert times == passed_over, f"missed at {times - passed_over}, passed over twice at {passed_over - times}"
        outside_tokens = {asset.id for market in outside for asset in market.assets}
        self.counts["fills told"] = heard.total()
        self.counts["fills told as old"] = sum(old for _, old, _ in trades)
        self.counts["identical fills told"] = heard.total() - len(heard)
        for fill in unheard.elements():
            self.counts[f"fills passed over {'outside' if fill.token_id in outside_tokens else 'in'} the universe"] += 1


def _heard(rig):
    state = StoredState(*rig.query("select json from strategy_states"))
    state.open(__name__)
    return state.mapping["heard"]


def _check_buying(trades, wallet):
    """However its orders were lost or repeated, it has bought no more than its share of the fresh buys."""
    allowed = Counter()
    for _, old, (_, _, token_id, side, shares) in trades:
        if side == "BUY" and not old:
            allowed[token_id] += RATIO * shares
    bought = Counter()
    for fill in wallet.fills("CONFIRMED"):
        bought[fill.order.token_id] += max(fill.share_change, 0) / 1e6
    for token_id, shares in bought.items():
        assert shares <= allowed[token_id] + 0.01, f"it bought {shares} shares, and not {allowed[token_id]}"


def _copier(rig):
    return rig.engine(Witness(leaders=list(ADDRESSES), ratio=RATIO, tolerance=TOLERANCE))


def _open_markets(rig):
    """Lists the markets outside the universe, which it returns, and gives every market a deep book."""
    outside = rig.world.list_event(Script(markets=2, version="v2"), tags=["politics"])
    for _ in range(OUTSIDE_MARKETS - 2):
        outside = [*outside, *rig.world.list_event(Script(), tags=["economy"])]
    for market in rig.world.markets:
        rig.outsider.rest(market.yes, "BUY", PRICE - TOLERANCE, 10**6)
        rig.outsider.rest(market.yes, "SELL", PRICE + TOLERANCE, 10**6)
    return outside


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.kills.copying", description=__doc__.partition(": ")[2])
    parser.add_argument("--seeds", type=int, default=100, help="how many to run (default 100). Odd ones have shards")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from (default 0)")
    options = parser.parse_args()
    logger.remove()
    counts = Counter()
    failed = 0
    for seed in range(options.first, options.first + options.seeds):
        with tempfile.TemporaryDirectory(prefix="copying-") as folder:
            try:
                counts.update(CopyRun(Path(folder), seed).run())
            except Exception:
                failed += 1
                print(f"seed {seed} failed: {traceback.format_exc(limit=-2)}", flush=True)
    for fact, count in sorted(counts.items()):
        print(f"{count:7,}  {fact}")
    print(f"{failed} of {options.seeds} seeds failed, in {time.process_time():.0f} s of CPU.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
