"""One up/down window, from its listing to its resolution. Its makers quote only while someone is there to see it."""

import math
from random import Random
from statistics import NormalDist

import attrs

from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.prices import TWAP_SECONDS, UNIT, PriceSeries
from pm_engine.adapters.sim.quoter import Quoter
from pm_engine.adapters.sim.rows import set_figures
from pm_engine.adapters.sim.world import World

TAKER_HOLD_SECONDS = 0.15
RESOLUTION_SECONDS = (20, 90)  # the least and the most from a window's end
SLOW_TURN_SECONDS = 30  # the makers' pace before the start and after the end
HALF_SPREAD = 0.01
NOISE = 0.004  # the deviation of the makers' error, as a probability
LATE_SHARE = 0.1  # of the makers' turns: they leave their old quotes standing, which is where a taker finds an edge
TAKER_SHARE = 0.1  # of all turns


@attrs.frozen
class Coin:
    """What all the windows of one coin share."""

    prices: PriceSeries
    volatility: float  # the deviation of a second's relative move
    quote_seconds: float
    keep_seconds: float


class Window:
    def __init__(self, world: World, coin: Coin, market: Listing, start: int, end: int) -> None:
        self._world = world
        self._timeline = world.backend.timeline
        self._coin = coin
        self._market = market
        self._start = start
        self._end = end
        self._price_to_beat: int | None = None
        self._final_price: int | None = None
        self._quoter: Quoter | None = None
        market.taker_hold = TAKER_HOLD_SECONDS
        market.on_interest = self._start_quoting
        set_figures(market.event, volume=0, volume_24h=0, liquidity=1500)
        self._timeline.now_or_after(start - self._timeline.now, self._begin)

    def _begin(self) -> None:
        self._price_to_beat = self._coin.prices.twap(self._start)
        self._timeline.at(self._end, self._finish)

    def _finish(self) -> None:
        self._final_price = self._coin.prices.twap(self._end)
        rng = Random(self._market.condition_id)
        volume = rng.randrange(20_000, 120_000)
        set_figures(self._market.event, volume, volume_24h=volume, liquidity=0)
        self._timeline.after(rng.uniform(*RESOLUTION_SECONDS), self._resolve)

    def _resolve(self) -> None:
        assert self._price_to_beat is not None
        assert self._final_price is not None
        market = self._market
        market.event["eventMetadata"] = {
            "finalPrice": self._final_price / UNIT,
            "priceToBeat": self._price_to_beat / UNIT,
        }
        if not market.payouts:  # unless a test got there first
            self._world.resolve(market, (1, 0) if self._final_price >= self._price_to_beat else (0, 1))
        del market.row["bestBid"], market.row["bestAsk"]
        self._quoter = None
        if self._coin.keep_seconds < math.inf:
            self._timeline.after(self._coin.keep_seconds, self._forget)

    def _forget(self) -> None:
        if not self._market.used_by_wallet:
            self._world.remove_event(self._market.event)

    def _start_quoting(self) -> None:
        """Lay out the book. Nobody is subscribed yet, so no frame tells of it."""
        if self._quoter or self._market.closed:
            return
        rng = Random(f"{self._market.condition_id} {self._timeline.now}")
        self._quoter = Quoter(self._market.market, rng, HALF_SPREAD)
        self._quoter.quote(self._chance(), self._timeline.now)
        self._schedule_turn(rng)

    def _schedule_turn(self, rng: Random) -> None:
        """Turns fall on whole multiples of the pace, so the makers see each point just before the stream has it."""
        now = self._timeline.now
        if now < self._start:
            due = min(now + SLOW_TURN_SECONDS, self._start)
        elif now < self._end:
            pace = self._coin.quote_seconds
            due = min((round(now / pace) + 1) * pace, self._end)
        else:
            due = now + SLOW_TURN_SECONDS
        self._timeline.at(due, lambda: self._take_turn(rng))

    def _take_turn(self, rng: Random) -> None:
        if not self._quoter or self._market.closed:
            return
        now = self._timeline.now
        if not self._world.is_watched(self._market) and self._quoter.is_alone:
            self._market.market.clear(now)
            self._quoter = None
            return
        frames = self._quoter.take(now, most_shares=60) if rng.random() < TAKER_SHARE else []
        if not self._start < now < self._end:
            frames += self._quoter.quote(self._chance(), now)
        elif rng.random() >= LATE_SHARE:
            frames += self._quoter.quote(self._chance() + rng.gauss(0, NOISE), now)
        if frames:
            self._timeline.publish(frames)
        self._schedule_turn(rng)

    def _chance(self) -> float:
        """The true chance of Up. Within the last minute, part of the closing average is already known."""
        if self._price_to_beat is None:
            return 0.5
        if self._final_price is not None:
            return float(self._final_price >= self._price_to_beat)
        prices = self._coin.prices
        second = int(self._timeline.now)
        left = self._end - second
        unknown = min(left, TWAP_SECONDS)
        spot = prices.spot(second)
        mean = (prices.recent_sum(second, TWAP_SECONDS - unknown) + unknown * spot) / TWAP_SECONDS
        # A move before the last minute counts in full. One within it counts for the points that follow it.
        moves = left - unknown + unknown * (unknown + 1) * (2 * unknown + 1) / (6 * TWAP_SECONDS**2)
        if not moves:
            return float(mean >= self._price_to_beat)
        return 1 - NormalDist(mean, spot * self._coin.volatility * math.sqrt(moves)).cdf(self._price_to_beat)
