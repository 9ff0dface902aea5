"""Seven strategies, of which two trade and each other has its own reason not to."""

import attrs

from pm_engine import Skip, Strategy
from pm_engine.engine.strategy import StrategySpec
from tests.kit.payloads import event_row
from tests.kit.rig import BuyOnce, Idle

EVENTS = [event_row(name) for name in "abcd"]


class Broken(Strategy):
    def on_market(self, ctx):
        raise ValueError("<b>no luck</b>")


class Picky(Strategy):
    def on_market(self, ctx):
        for outcome in ctx.changed:
            yield Skip(outcome, "too dear")


def spec(name, strategy, *slug_parts, **fields):
    return attrs.evolve(StrategySpec.copying(name, strategy), slug_parts=slug_parts, **fields)


def seven():
    return [
        spec("taker", BuyOnce(), "event-a", budget=50_000_000),
        spec("bidder", BuyOnce(0.30), "event-b"),
        spec("nowhere", BuyOnce(), tags=["cricket"]),
        spec("tiny", BuyOnce(), "event-c", budget=1_000_000),
        spec("broken", Broken(), "event-d"),
        spec("picky", Picky()),
        spec("silent", Idle()),
    ]
