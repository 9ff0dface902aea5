"""Describes an event for a test: its markets and their terms."""

from datetime import UTC, datetime
from typing import Literal

import attrs

from pm_engine.adapters.sim.cities import weather_event
from pm_engine.adapters.sim.gamma import outcome_prices
from pm_engine.adapters.sim.rows import Rewards, iso, series_fields, set_figures, start_times
from pm_engine.adapters.sim.wire import Json, to_millionths

TICKS = (0.1, 0.01, 0.005, 0.0025, 0.001, 0.0001)


@attrs.frozen
class Script:
    """The terms of one event's markets."""

    prices: tuple[float, ...] = attrs.field(default=(), kw_only=True)  # of each Yes, in Gamma, while its book is empty
    markets: int = attrs.field(
        default=attrs.Factory(lambda script: len(script.prices) or 1, takes_self=True), validator=attrs.validators.ge(1)
    )
    tick: float = attrs.field(default=0.01, validator=attrs.validators.in_(TICKS))
    fee_rate: float = 0
    version: Literal["v1", "v2"] = attrs.field(default="v1", validator=attrs.validators.in_(("v1", "v2")))
    neg_risk: bool = False
    seconds_delay: int = 0
    min_size: float = attrs.field(default=5, validator=attrs.validators.gt(0))
    starts_in: float | None = None  # seconds from its listing to the start of the day observed
    clears_book: bool = False  # whether every resting order is cancelled at that start, as for a game
    ends_in: float | None = None  # seconds from its listing to its `endDate`
    series: str | None = None  # the slug of its series, in place of its city's
    volume: float = 0  # this and the next two are in dollars, for each market
    volume_24h: float = attrs.Factory(lambda script: script.volume, takes_self=True)
    liquidity: float = 0
    rewards: Rewards = attrs.Factory(Rewards)

    def __attrs_post_init__(self) -> None:
        if self.prices and len(self.prices) != self.markets:
            raise ValueError(f"there are {len(self.prices)} prices for {self.markets} markets")

    def row(self, index: int, now: float) -> Json:
        """Its Gamma row, as the world's event number `index`."""
        event = weather_event(seed=0, index=index, now=now)
        row = attrs.evolve(
            event, version=self.version, buckets=self.markets, neg_risk=self.neg_risk, rewards=self.rewards
        ).row(now)
        set_figures(row, self.volume, self.volume_24h, self.liquidity)
        if self.series:
            row |= series_fields(self.series)
        if self.starts_in is not None:
            row["startTime"] = iso(now + self.starts_in)
        if self.ends_in is not None:
            for each in row, *row["markets"]:
                each["endDate"] = iso(now + self.ends_in)
        for market, price in zip(row["markets"], self.prices or [0.5] * self.markets, strict=True):
            market["feeSchedule"]["rate"] = self.fee_rate
            market |= {
                "feesEnabled": self.fee_rate > 0,
                "orderPriceMinTickSize": self.tick,
                "orderMinSize": self.min_size,
                "secondsDelay": self.seconds_delay,
                "clearBookOnStart": self.clears_book,
                "outcomePrices": outcome_prices(to_millionths(price)),
            }
            if self.starts_in is not None:
                market |= start_times(datetime.fromtimestamp(now + self.starts_in, UTC))
        return row
