"""The mispriced world: three events, in each of which a set that is sure to pay soon costs less than it pays."""

from functools import partial

from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.script import Script
from pm_engine.adapters.sim.scripted import scripted
from pm_engine.adapters.sim.story import schedule_ending
from pm_engine.adapters.sim.world import World

CHANCES = (0.2, 0.5, 0.3)
CHEAP_SHARES = 25
CHEAP_YES_SET_SECONDS = 5
CHEAP_NO_SET_SECONDS = 8
CHEAP_YES_SECONDS = 11
CHEAP_NO_SECONDS = 15
OFFER_SECONDS = 3  # how long each offer in the plain market stands


def mispriced_world(*, now: float) -> World:
    """Two neg-risk events of three markets, then a plain market. All resolve within a minute."""
    neg_risk = Script(prices=CHANCES, neg_risk=True)
    world = scripted(neg_risk, neg_risk, Script(prices=(0.5,)), now=now)
    _stage_yes_set(world, world.markets[:3])
    _stage_no_set(world, world.markets[3:6])
    _stage_pair(world, world.markets[6])
    return world


def _stage_yes_set(world: World, markets: list[Listing]) -> None:
    """The asks for Yes add up to $1.06, until a seller offers the favourite for 12 cents less."""
    for market, chance in zip(markets, CHANCES, strict=True):
        _quote(world, market, chance - 0.12, chance + 0.02)
    offer = partial(world.outsider.rest, markets[1].yes, "SELL", 0.4, CHEAP_SHARES)
    world.backend.timeline.after(CHEAP_YES_SET_SECONDS, offer)
    schedule_ending(world, markets, winner=1)


def _stage_no_set(world: World, markets: list[Listing]) -> None:
    """A No of each market pays $2. The asks add up to $2.06, until a seller offers one for 12 cents less."""
    for market, chance in zip(markets, CHANCES, strict=True):
        _quote(world, market, chance - 0.02, chance + 0.12)
    offer = partial(world.outsider.rest, markets[1].no, "SELL", 0.4, CHEAP_SHARES)
    world.backend.timeline.after(CHEAP_NO_SET_SECONDS, offer)
    schedule_ending(world, markets, winner=1)


def _stage_pair(world: World, market: Listing) -> None:
    """Yes is offered at 47 cents, and a second after that offer has gone, No is too.

    The two cannot stand together. An ask for No is a bid for Yes in the same book, so they would trade with each other.
    """

    def offer(token_id: str) -> None:
        order = world.outsider.rest(token_id, "SELL", 0.47, CHEAP_SHARES)
        timeline.after(OFFER_SECONDS, partial(world.outsider.cancel, order))

    timeline = world.backend.timeline
    _quote(world, market, 0.44, 0.56)
    timeline.after(CHEAP_YES_SECONDS, partial(offer, market.yes))
    timeline.after(CHEAP_NO_SECONDS, partial(offer, market.no))
    schedule_ending(world, [market], winner=0)


def _quote(world: World, market: Listing, bid: float, ask: float) -> None:
    world.outsider.rest(market.yes, "BUY", round(bid, 2), 200)
    world.outsider.rest(market.yes, "SELL", round(ask, 2), 200)
