"""Buys Up or Down in a coin's short windows when a simple model sees an edge. Nobody has shown that it makes money.

Up wins if the price's average over the window's last minute is at least its average over the minute before the start.
The model takes the price for a random walk with no drift, whose volatility is that of the last five minutes. It buys
once in a window, and holds until the result.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import NormalDist
from typing import Any, Literal

import attrs
from attrs.validators import ge, gt

from pm_engine import Buy, Context, Event, Intent, Note, PriceReading, Skip, Strategy, feeds


@attrs.define
class UpDown(Strategy):
    coins: tuple[str, ...] = ("btc",)  # the coins whose windows it trades
    window: str = "5m"  # the length of a window, as in the slug: 5m, 15m, 1h, 4h or 1d
    cash: float = attrs.field(default=10, validator=ge(1))  # the dollars to spend in each window
    min_edge: float = 0.05  # the least by which its chance must exceed the ask and the fee, in dollars a share
    source: Literal["pyth", "binance", "chainlink"] = "pyth"  # whose prices it reads. Chainlink's need a key
    min_volatility: float = attrs.field(default=0.4, validator=gt(0))  # the least yearly volatility that it assumes
    last_seconds: float = 15  # it does not buy this near a window's end, when a late price decides too much

    scope = "portfolio"

    def inputs(self) -> dict[str, Any]:
        spot = {coin: feeds.price(coin, source=self.source) for coin in self.coins}
        twaps = {f"{coin} twap": feeds.price(coin, twap=True) for coin in self.coins}
        return spot | twaps if self.source == "chainlink" else spot

    def select(self, events: Sequence[Event], now: datetime) -> Iterator[Event]:
        """For each coin, the window that is running and the next."""
        for coin in self.coins:
            windows = [event for event in events if self.is_for(coin, event)]
            if not windows:
                logging.warning("The universe has no window of the series %s-up-or-down-%s", coin, self.window)
            coming = [event for event in windows if (event.markets[0].ends_at or now) > now]
            yield from sorted(coming, key=lambda event: event.markets[0].ends_at or now)[:2]

    def is_for(self, coin: str, event: Event) -> bool:
        return event.slug.startswith(f"{coin}-updown-{self.window}-".lower())

    def on_input(self, ctx: Context, name: str, value: float) -> Iterator[Intent]:
        for event in ctx.events:
            if self.is_for(name, event):
                yield from self.trade(ctx, name, event)

    def trade(self, ctx: Context, coin: str, event: Event) -> Iterator[Intent]:
        market, spot, twap = event.markets[0], ctx.inputs[coin], ctx.inputs.get(f"{coin} twap")
        start, end, averaged = market.starts_at, market.ends_at, timedelta(seconds=market.twap_seconds or 60)
        assert isinstance(spot, PriceReading)
        if not (start and end and start <= ctx.now < end - timedelta(seconds=self.last_seconds)):
            return
        up, down = ctx.outcomes_of(event)
        seen = twap.value_at(start) if isinstance(twap, PriceReading) else spot.average(start - averaged, start)
        to_beat = ctx.state.get(coin, {}).get(event.slug) or seen
        ctx.state[coin] = {event.slug: to_beat}  # after a restart, the feed no longer reaches back to the start
        if not to_beat or spot.age > 3 or (chance := self.chance_of_up(spot, to_beat, end, averaged)) is None:
            yield Skip(up, "the price feed has a gap" if to_beat else "the price to beat was not seen")
            return
        yield Note(up, fair=round(chance, 3), price=spot.value, to_beat=to_beat)
        for outcome, fair in ((up, chance), (down, 1 - chance)):
            if up.held or down.held or up.orders or down.orders or not outcome.ask or outcome.room < 1:
                continue
            if (edge := fair - outcome.ask - outcome.fee(outcome.ask, 1000) / 1000) >= self.min_edge:
                cash = min(self.cash, outcome.room)
                yield Buy(outcome, price=outcome.ask, cash=cash, order_type="FAK", reason=f"edge {edge:.3f}")

    def chance_of_up(self, spot: PriceReading, to_beat: float, end: datetime, averaged: timedelta) -> float | None:
        assert spot.at
        prices = [spot.value_at(spot.at - timedelta(seconds=15 * step)) for step in range(21)]
        moves = [math.log(new / old) ** 2 / 15 for new, old in pairwise(prices) if new and old]
        so_far = spot.average(min(end - averaged, spot.at), spot.at)  # of the last minute, once that has begun
        if len(moves) < 6 or so_far is None:
            return None
        variance = max(sum(moves) / len(moves), self.min_volatility**2 / (365 * 86_400))  # of a second's return
        left, length = (end - spot.at).total_seconds(), averaged.total_seconds()
        ahead = min(left, length)  # the part of the average that is still to come
        mean = (so_far * (length - ahead) + spot.value * ahead) / length
        variance *= left - ahead + ahead**3 / (3 * length**2)
        variance += 0 if self.source == "chainlink" else 0.0001**2  # two sources disagree by about so much
        return NormalDist(0, math.sqrt(variance)).cdf(math.log(mean / to_beat))
