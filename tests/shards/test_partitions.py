"""A replay through a pool whose shards answer at once, but only ever by way of pickle."""

import pickle
from random import Random

from pm_engine.adapters.store.digest import read_digest
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.app.assembly import build_core, paper_rules
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.engine.events import DiscoveryEnded, EventListed, PhaseEntered, SocketRead
from pm_engine.engine.records.feed import BookSnapshot, Print
from pm_engine.engine.records.markets import Event, Market
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.replay.driver import SyncDriver
from pm_engine.engine.shard_messages import ShardReply, Tick
from pm_engine.engine.shards.pool import ShardPool
from pm_engine.engine.shards.shard import Shard

EVENTS = 6
RESTLESS = """
from pm_engine import Buy, Cancel, Merge, Sell, Split, Stop, Strategy

class Restless(Strategy):
    def on_tick(self, ctx):
        market = ctx.event.markets[0]
        yield Split(market, shares=3) if ctx.now.second % 20 == 1 else Merge(market)

    def on_market(self, ctx):
        for outcome in ctx.changed:
            if outcome.orders and outcome.bid and abs(outcome.orders[0].price - outcome.bid) > 0.04:
                yield Cancel(outcome.orders[0])
            elif outcome.sellable >= 5 and not outcome.orders and outcome.ask:
                yield Sell(outcome, price=outcome.ask)
                yield Stop(outcome, below=outcome.cost / outcome.held - 0.03, patience=1)
            elif outcome.ask and not outcome.held and not outcome.orders:
                yield Buy(outcome, price=outcome.ask if outcome.name == "Yes" else outcome.bid, shares=9 + ctx.cash % 5)
"""


def across(value):
    return pickle.loads(pickle.dumps(value))


class PoolInOneProcess(ShardPool):
    def __init__(self, specs, settings, size):
        super().__init__(specs, size)
        self.shards = [Shard(specs, paper_rules(settings), 1, 0) for _ in range(size)]
        for number in self.remotes:
            self.take_reply(number, ShardReply((), (), 0))

    @property
    def due(self):
        return min(shard.due for shard in self.shards)

    def quote(self, token_id):
        return max((shard.quote(token_id) for shard in self.shards), key=any)

    def deliver(self, now):
        for number, shard in enumerate(self.shards, 1):
            messages = across(self.take_request(number, now)).messages
            for message in messages:
                shard.receive(message, now)
            self.take_reply(number, across(ShardReply(shard.output, (), len(messages))))
            shard.output.clear()

    def receive(self, message, now):
        super().receive(message, now)
        if isinstance(message, Tick):
            self.deliver(now)

    def step(self, now):
        self.deliver(now)
        stepped = any(shard.step(now) for shard in reversed(self.shards))
        self.deliver(now)
        return stepped


def history(seed):
    rng, cents = Random(seed), [n * 7 + 25 for n in range(EVENTS)]
    for n in rng.sample(range(EVENTS), EVENTS):
        market = Market(id=f"m{n}", question=f"{n}?", token_ids=(f"yes{n}", f"no{n}"))
        yield 0, EventListed(Event(id=f"e{n}", markets=(market,)))
    yield 0, DiscoveryEnded(None)
    yield 0, PhaseEntered(Phase.RUNNING)
    for tenth in range(1, 900, 4):
        facts = []
        for n in rng.sample(range(EVENTS), 4):
            bid = cents[n] = min(max(cents[n] + rng.randint(-3, 3), 10), 85)
            facts += [
                BookSnapshot(f"yes{n}", {bid / 100: 50}, {(bid + 2) / 100: 50}),
                BookSnapshot(f"no{n}", {(98 - bid) / 100: 50}, {(100 - bid) / 100: 50}),
                Print(f"yes{n}", rng.choice(("BUY", "SELL")), (bid + 1) / 100, 30),
            ]
        yield tenth / 10, SocketRead(len(facts), facts)


def replay(folder, seed, size):
    """The limit binds, so it matters which of two shards' signals is admitted first."""
    (folder / "restless.py").write_text(RESTLESS)
    settings = parse_settings({"risk": {"max_total": 40}, "strategy": [{"use": "restless.py"}]})
    specs = load_strategies(SettingsFile(folder / "pm-engine.toml", settings))
    with open_store(folder / str(size), "paper", durable=False) as store:
        pool = size and PoolInOneProcess(specs, settings, size)
        core = build_core(settings, specs, store.recover(), 0, shard=pool)
        core._state.order_manager.warmup.ready, loop = True, SyncDriver(core, store.commit)
        for at, entry in history(seed):
            loop.submit(entry, at)
    assert core._state.ledger.account.fills > 30
    assert core.snapshot.counters().funnel["max_total"] > 0
    assert core.snapshot.counters().counts.keys() >= {"splits", "merges"}
    assert not size or all(shard.driver.evaluations for shard in pool.shards)
    return read_digest(folder / str(size))


def test_a_replay_has_one_digest_however_its_events_are_spread(tmp_path):
    assert len({replay(tmp_path, seed=0, size=size) for size in (0, 2, 5)}) == 1
