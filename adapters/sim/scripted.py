"""The scripted world: empty books in which nothing happens until a test makes it."""

import json
from typing import Literal

import attrs

from adapters.sim.gamma import traded_tokens
from adapters.sim.market import Market
from adapters.sim.weather import weather_event
from adapters.sim.wire import Json, to_millionths
from adapters.sim.world import World

TICKS = (0.1, 0.01, 0.005, 0.0025, 0.001, 0.0001)


@attrs.frozen
class Script:
    """The terms of one event's markets."""

    markets: int = attrs.field(default=1, validator=attrs.validators.ge(1))
    tick: float = attrs.field(default=0.01, validator=attrs.validators.in_(TICKS))
    fee_rate: float = 0
    version: Literal["v1", "v2"] = attrs.field(default="v1", validator=attrs.validators.in_(("v1", "v2")))
    neg_risk: bool = False
    seconds_delay: int = 0
    min_size: float = attrs.field(default=5, validator=attrs.validators.gt(0))


def scripted(*scripts: Script, now: float) -> World:
    """A world with a weather event for each script, or with one plain market if there is none."""
    events = [_row(index, script, now) for index, script in enumerate(scripts or [Script()])]
    world = World(events, now)
    for row in (market for event in events for market in event["markets"]):
        tick = to_millionths(row["orderPriceMinTickSize"])
        world.add_market(Market(row["conditionId"], traded_tokens(row), tick, now))
    return world


def _row(index: int, script: Script, now: float) -> Json:
    event = weather_event(seed=0, index=index, now=now)
    row = attrs.evolve(event, version=script.version, buckets=script.markets, neg_risk=script.neg_risk).row(now)
    for market in row["markets"]:
        market["feeSchedule"]["rate"] = script.fee_rate
        market |= {
            "feesEnabled": script.fee_rate > 0,
            "orderPriceMinTickSize": script.tick,
            "orderMinSize": script.min_size,
            "secondsDelay": script.seconds_delay,
            "outcomePrices": json.dumps(["0.5", "0.5"]),
        }
    return row
