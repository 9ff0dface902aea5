"""The generated world: weather events whose prices follow a forecast."""

from functools import partial
from random import Random

from pm_engine.adapters.sim.cities import weather_event
from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.forecast import Forecast
from pm_engine.adapters.sim.gamma import traded_tokens
from pm_engine.adapters.sim.market import FINE_TICK_MICROS, FINE_TICK_ZONE_MICROS, Market
from pm_engine.adapters.sim.past.world import add_past
from pm_engine.adapters.sim.rows import set_figures
from pm_engine.adapters.sim.story import HOLDS_STILL, STORY_KEYFRAMES, ScriptedForecast, schedule_ending
from pm_engine.adapters.sim.traders import FastTraders, SyntheticTraders, inside_prices
from pm_engine.adapters.sim.wire import CENT, ONE, Json
from pm_engine.adapters.sim.world import World


def generated(
    seed: int = 1, events: int = 4, *, now: float, story: bool = False, days: int = 0, cities: int = 4
) -> World:
    """A world of `events` weather events. The same seed and the same `now` give the same frames.

    With `story`, the first three follow a scripted forecast in place of a drifting one. With `days`, it also has
    that many days of past: a resolved event for each day in each of `cities` cities.
    """
    if events < 0:
        raise ValueError(f"the number of events cannot be negative, but is {events}")
    keyframe_lists = STORY_KEYFRAMES if story else ()
    if events < len(keyframe_lists):
        raise ValueError(f"the story needs {len(keyframe_lists)} events, but there are {events}")
    rows = [weather_event(seed, index, now).row(now) for index in range(events)]
    for event in rows:
        volume = Random(f"volume {event['id']}").randrange(500, 6000)
        set_figures(event, volume, volume_24h=volume * 3 // 4, liquidity=volume // 2 + 1000)
    world = World(rows, now)
    for event, keyframes in zip(rows, keyframe_lists, strict=False):
        rng = Random(event["id"])
        forecast = ScriptedForecast(keyframes, rng, now)
        markets = _open(world, event, forecast, FastTraders, rng)
        if keyframes is HOLDS_STILL:
            schedule_ending(world, markets, winner=forecast.favourite)
    for event in rows[len(keyframe_lists) :]:
        rng = Random(event["id"])
        _open(world, event, Forecast(rng, now), SyntheticTraders, rng)
    if days:
        add_past(world, seed, days, cities, with_open=False)
    return world


def _open(
    world: World, event: Json, forecast: Forecast | ScriptedForecast, traders_type: type[SyntheticTraders], rng: Random
) -> list[Listing]:
    now = world.now
    listings = []
    for bucket, row in enumerate(event["markets"]):
        chance = forecast.chance(bucket, now)
        tick = CENT if FINE_TICK_ZONE_MICROS < chance * ONE < ONE - FINE_TICK_ZONE_MICROS else FINE_TICK_MICROS
        market = Market(row["conditionId"], traded_tokens(row), tick, now)
        traders = traders_type(market, partial(forecast.chance, bucket), rng)
        traders.open(*inside_prices(chance, tick), now)
        listings.append(world.add_market(market))
        world.start(traders, now + rng.random())
    return listings
