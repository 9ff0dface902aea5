"""A worker's output that is on its way while the core takes an event from its strategy."""

import pytest

from pm_engine import Buy, Stop, Strategy, Together
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.app.assembly import build_core
from pm_engine.config.settings_file import parse_settings
from pm_engine.engine.events import DiscoveryEnded, EventListed, PhaseEntered, SocketRead
from pm_engine.engine.records.feed import BookSnapshot, Print
from pm_engine.engine.records.markets import Event, Market
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.replay.driver import SyncDriver
from pm_engine.engine.strategy import StrategySpec
from tests.shards.test_partitions import PoolInOneProcess


class Pair(Strategy):
    scope = "portfolio"

    def __init__(self):
        self.wanted = "ab"

    def __deepcopy__(self, memo):
        return self

    def select(self, events):
        return [event for event in events if event.id in self.wanted]

    def on_trade(self, ctx):
        legs = ctx.outcome("yes a"), ctx.outcome("yes b")
        yield Together(*(Buy(leg, price=0.42, shares=10) for leg in legs))
        yield Stop(legs[1], below=0.30)


@pytest.mark.parametrize(("listed", "others"), [("a", []), ("ab", []), ("ab", [StrategySpec("other", Strategy)])])
def test_a_batch_with_a_leg_in_an_event_that_was_just_left_is_refused_whole(tmp_path, listed, others):
    settings = parse_settings({})
    specs = [StrategySpec.copying("pair", pair := Pair()), *others]
    with open_store(tmp_path, "paper", durable=False) as store:
        pool = PoolInOneProcess(specs, settings, 2)
        core = build_core(settings, specs, store.recover(), 0, shard=pool)
        loop = SyncDriver(core, store.commit)
        for name in "ab":
            market = Market(id=f"m{name}", question=f"{name}?", token_ids=(f"yes {name}", f"no {name}"))
            loop.submit(EventListed(Event(id=name, markets=(market,))), 0)
        loop.submit(DiscoveryEnded(["a", "b"]), 0)
        loop.submit(PhaseEntered(Phase.RUNNING), 0)
        books = [BookSnapshot(f"{side} {name}", {0.40: 50}, {0.60: 50}) for side in ("yes", "no") for name in "ab"]
        loop.submit(SocketRead(4, books), 1)
        core._state.order_manager.warmup.ready = True

        home = pool.shards[0]
        home.receive(SocketRead(1, [Print("yes a", "BUY", 0.5, 5)]), 1)
        assert home.step(1)
        pair.wanted = "a"
        core.receive(DiscoveryEnded(list(listed)), 1)
        loop.advance(4)

        health = core.snapshot.health(4)
        assert (health.open_orders, health.funnel["other_leg"], home.has_stops) == (0, 1, False)
        assert (home.binding("yes a", "pair").outcome.orders, home.state.account.undecided_cost) == ((), 0)
