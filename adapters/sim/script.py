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

    prices: tuple[float, ...] = attrs.field(default=(), kw_only=True)
    """The Yes price that Gamma lists for each market, while its book is empty."""

    markets: int = attrs.field(
        default=attrs.Factory(lambda script: len(script.prices) or 1, takes_self=True), validator=attrs.validators.ge(1)
    )
    """How many markets it has. By default one for each of `prices`, or else one."""

    tick: float = attrs.field(default=0.01, validator=attrs.validators.in_(TICKS))  # the step between prices
    fee_rate: float = 0  # the `rate` of each market's fee
    version: Literal["v1", "v2"] = attrs.field(default="v1", validator=attrs.validators.in_(("v1", "v2")))
    """The protocol that its markets trade on."""

    neg_risk: bool = False  # whether at most one of its markets can resolve Yes
    seconds_delay: int = 0  # for how long the venue holds an order that would take liquidity
    min_size: float = attrs.field(default=5, validator=attrs.validators.gt(0))  # the fewest shares in an order
    starts_in: float | None = None  # seconds from its listing to the start of the day observed
    clears_book: bool = False  # whether every resting order is cancelled at that start, as for a game
    ends_in: float | None = None  # seconds from its listing to its `endDate`
    series: str | None = None  # the slug of its series, in place of its city's
    volume: float = 0  # the dollars traded in each market, in all
    volume_24h: float = attrs.Factory(lambda script: script.volume, takes_self=True)
    """The dollars traded in each market in the last day. By default, `volume`."""

    liquidity: float = 0  # the dollars of liquidity that Gamma lists for each market
    rewards: Rewards = attrs.Factory(Rewards)  # each market's reward terms
    placeholders: int = attrs.field(default=0, validator=attrs.validators.ge(0))
    """How many inactive markets follow the named ones in a neg-risk event. Any also bring a listed Other."""

    convert_fee_bips: int = attrs.field(default=0, validator=[attrs.validators.ge(0), attrs.validators.le(10_000)])
    """The fee on a convert, in hundredths of a percent. Only a v1 neg-risk event can have one."""

    reverse_rows: bool = False  # whether Gamma lists the named markets against the order of their on-chain indexes

    def __attrs_post_init__(self) -> None:
        if self.prices and len(self.prices) != self.markets:
            raise ValueError(f"there are {len(self.prices)} prices for {self.markets} markets")
        if (self.placeholders or self.convert_fee_bips) and not self.neg_risk:
            raise ValueError("only a neg-risk event has placeholders or a convert fee")
        if self.convert_fee_bips and self.version == "v2":
            raise ValueError("a v2 conversion has no fee")

    def row(self, index: int, now: float) -> Json:
        """Internal. Its Gamma row, as the world's event number `index`."""
        event = weather_event(seed=0, index=index, now=now)
        unnamed = self.placeholders + 1 if self.placeholders else 0
        row = attrs.evolve(
            event, version=self.version, buckets=self.markets + unnamed, neg_risk=self.neg_risk, rewards=self.rewards
        ).row(now)
        if self.reverse_rows:
            row["markets"][: self.markets] = reversed(row["markets"][: self.markets])
        if unnamed:
            _augment(row, row["markets"][self.markets :])
        if self.convert_fee_bips:
            row["negRiskFeeBips"] = self.convert_fee_bips
        set_figures(row, self.volume, self.volume_24h, self.liquidity)
        if self.series:
            row |= series_fields(self.series)
        if self.starts_in is not None:
            row["startTime"] = iso(now + self.starts_in)
        if self.ends_in is not None:
            for each in row, *row["markets"]:
                each["endDate"] = iso(now + self.ends_in)
        for market, price in zip(row["markets"], self.prices or [0.5] * self.markets, strict=False):
            market["outcomePrices"] = outcome_prices(to_millionths(price))
        for market in row["markets"]:
            market["feeSchedule"]["rate"] = self.fee_rate
            market |= {
                "feesEnabled": self.fee_rate > 0,
                "orderPriceMinTickSize": self.tick,
                "orderMinSize": self.min_size,
                "secondsDelay": self.seconds_delay,
                "clearBookOnStart": self.clears_book,
            }
            if self.starts_in is not None:
                market |= start_times(datetime.fromtimestamp(now + self.starts_in, UTC))
        return row


def _augment(event: Json, unnamed: list[Json]) -> None:
    """Make placeholders of these markets, and an Other of the last. Gamma lists them all as inactive, with no price."""
    event["negRiskAugmented"] = True
    for number, market in enumerate(unnamed, start=1):
        is_other = market is unnamed[-1]
        title = "Other" if is_other else f"Outcome {number}"
        market |= {
            "groupItemTitle": title,
            "question": f"Will it be {title}?",
            "active": False,
            "negRiskOther": is_other,
        }
        market.pop("clobRewards", None)
