"""The mispriced world: one event in which a Yes of every bucket soon costs less than the dollar that it must pay."""

from functools import partial

from pm_engine.adapters.sim.script import Script
from pm_engine.adapters.sim.scripted import scripted
from pm_engine.adapters.sim.story import schedule_ending
from pm_engine.adapters.sim.world import World

CHANCES = (0.2, 0.5, 0.3)
MISPRICED_AFTER_SECONDS = 5


def mispriced_world(*, now: float) -> World:
    """The asks add up to $1.06, until a seller offers the favourite for 12 cents less. It resolves within a minute."""
    world = scripted(Script(prices=CHANCES, neg_risk=True), now=now)
    for market, chance in zip(world.markets, CHANCES, strict=True):
        world.outsider.rest(market.yes, "BUY", round(chance - 0.12, 2), 200)
        world.outsider.rest(market.yes, "SELL", round(chance + 0.02, 2), 200)
    offer = partial(world.outsider.rest, world.markets[1].yes, "SELL", 0.4, 25)
    world.backend.timeline.after(MISPRICED_AFTER_SECONDS, offer)
    schedule_ending(world, world.markets, winner=1)
    return world
