"""Gives a world its past: one weather event for each city and day."""

from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from random import Random

import attrs

from pm_engine.adapters.sim.cities import CITIES, event_on
from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.gamma import outcome_prices, traded_tokens
from pm_engine.adapters.sim.market import FINE_TICK_MICROS, Market
from pm_engine.adapters.sim.oracle import mark_closed, mark_status
from pm_engine.adapters.sim.past.course import Course
from pm_engine.adapters.sim.past.markets import PastMarket
from pm_engine.adapters.sim.rows import set_figures
from pm_engine.adapters.sim.wire import ONE
from pm_engine.adapters.sim.world import World

HOUR = 3600
MOST_DAYS = 1000
MISSING_HOUR_SHARE = 0.02

# In hours from the midnight at which an event's day begins in its city.
LISTED = -38
HIGH_KNOWN = 17
CLOSES = 26


def past_world(seed: int = 1, *, now: float, days: int = 30, cities: int = 4) -> World:
    """A world with a past and no books. Its newest events are still open, and resolve when their time comes."""
    world = World([], now)
    add_past(world, seed, days, cities, with_open=True)
    return world


def add_past(world: World, seed: int, days: int, cities: int, *, with_open: bool) -> None:
    """Add the events from `days` days ago on. An event is the same whatever `days`, `cities` and the time are."""
    if not 0 <= days <= MOST_DAYS:
        raise ValueError(f"the days of past must be from 0 to {MOST_DAYS}, but are {days}")
    if not 1 <= cities <= len(CITIES):
        raise ValueError(f"the number of cities must be from 1 to {len(CITIES)}, but is {cities}")
    today = datetime.fromtimestamp(world.now, UTC).date()
    for day in (today + timedelta(days=ahead) for ahead in range(-days, 3)):
        for city_index in range(cities):
            midnight = _start_of(day) - CITIES[city_index].utc_offset * HOUR
            if midnight + (LISTED if with_open else CLOSES) * HOUR <= world.now:
                _add_event(world, seed, city_index, day, midnight)
    for hour in range(_start_of(today - timedelta(days=days + 3)), int(world.now), HOUR):
        if Random(f"{seed} {hour}").random() < MISSING_HOUR_SHARE:
            world.past.missing_hours.add(hour)


def _add_event(world: World, seed: int, city_index: int, day: date, midnight: int) -> None:
    listed_at = midnight + LISTED * HOUR
    closes_at = midnight + CLOSES * HOUR
    weather = event_on(seed, CITIES[city_index], day, "v2" if (day.toordinal() + city_index) % 2 else "v1")
    # The Data API takes only event ids that fit in 32 bits.
    event = attrs.evolve(weather, id=str(day.toordinal() * 100 + city_index)).row(listed_at)
    volume = Random(f"volume {seed} {event['id']}").randrange(500, 6000)
    set_figures(event, volume, volume_24h=0, liquidity=0)
    course = Course(f"{seed} {event['slug']}", listed_at, midnight + HIGH_KNOWN * HOUR)
    for bucket, row in enumerate(event["markets"]):
        row["createdAt"] = event["createdAt"] = row["startDate"]
        row["orderPriceMinTickSize"] = FINE_TICK_MICROS / ONE  # a row has its market's last tick, not its first
        book = Market(row["conditionId"], traded_tokens(row), FINE_TICK_MICROS, listed_at)
        market = PastMarket(Listing(event, row, book, listed_at), course, bucket, closes_at)
        world.past.add(market)
        world.backend.chain.add_market(market.listing)
        if closes_at <= world.now:
            _resolve(market)
        else:
            row["outcomePrices"] = outcome_prices(market.price_at(world.now))
            world.backend.timeline.at(closes_at, partial(_resolve, market))
    world.gamma.add(event)


def _resolve(market: PastMarket) -> None:
    listing = market.listing
    listing.payouts = market.payouts
    listing.row["outcomePrices"] = outcome_prices(market.payouts[0])
    mark_closed(listing, market.closes_at)
    mark_status(listing, "resolved", market.closes_at)


def _start_of(day: date) -> int:
    return int(datetime.combine(day, time(), UTC).timestamp())
