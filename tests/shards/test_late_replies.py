"""A worker's buy that is still on its way when `select` drops its event."""

import pytest
import trio

from pm_engine import Buy, Stop, Strategy, Together
from pm_engine.engine.strategy.spec import StrategySpec
from tests.kit.payloads import event_row
from tests.kit.public_venue import PublicVenue
from tests.kit.rig import Idle, Rig


class Pair(Strategy):
    scope = "portfolio"

    def __init__(self):
        self.buys = self.drops_b = False

    def __deepcopy__(self, memo):
        return self

    def select(self, events):
        return [event for event in events if not (self.drops_b and event.market_of("yesb"))]

    def on_tick(self, ctx):
        if self.buys:
            self.buys = False
            outcomes = ctx.outcome("yesa"), ctx.outcome("yesb")
            yield Together(*(Buy(outcome, price=0.42, shares=10) for outcome in outcomes))
            yield from (Stop(outcome, below=0.30) for outcome in outcomes)


@pytest.mark.parametrize("selected_again", [False, True], ids=["dropped", "dropped and selected again"])
@pytest.mark.parametrize("others", [[], [StrategySpec.copying("idle", Idle())]], ids=["alone", "beside another"])
async def test_it_is_refused_with_its_other_legs_and_leaves_no_stop(
    tmp_path, nursery, autojump_clock, others, selected_again
):
    rig = Rig(tmp_path, PublicVenue(nursery, [event_row(name) for name in "ab"]))
    pair = Pair()
    specs = [StrategySpec.copying("test", pair), *others]
    async with rig.engine(specs=specs, shards=2, universe={"refresh_seconds": 1}):
        await trio.sleep(10)
        replies = trio.Event()
        rig.before_reply = replies.wait
        pair.buys = True
        await trio.sleep(1.5)
        pair.drops_b = True
        await trio.sleep(1.5)
        pair.drops_b = not selected_again
        await trio.sleep(1.5)
        replies.set()
        await trio.sleep(5)
        assert (rig.states(), rig.query("select token_id from stops where active")) == ([], [])

        pair.drops_b = False
        await trio.sleep(5)
        pair.buys = True
        await trio.sleep(5)
        assert rig.states() == ["FILLED"] * 2
        assert sorted(rig.query("select token_id from stops where active")) == ["yesa", "yesb"]
