"""The reference prices of coins: one point a second from each provider, and Chainlink's 60-second TWAP."""

import math
from collections import deque
from collections.abc import Callable
from typing import Literal

from pm_engine.adapters.sim.timeline import Timeline

Provider = Literal["chainlink", "pyth", "binance"]

COINS = ("btc", "eth", "sol", "xrp", "doge", "bnb", "hype", "zec")
UNIT = 10**8  # prices count hundred-millionths of a dollar, so that sums are exact
TWAP_SECONDS = 60
HISTORY_SECONDS = 130  # a little more than a snapshot holds
# How far each provider is from Chainlink, as a fraction: the average, and the most that it swings around that.
BASIS: dict[Provider, tuple[float, float]] = {"pyth": (-0.00004, 0.00003), "binance": (0.0003, 0.00005)}


def symbol_of(coin: str) -> str:
    """The venue's name for a coin's price, from any of `btc`, `btc/usd` and `btcusd`."""
    name = coin.lower().removesuffix("usd").removesuffix("/")
    if name not in COINS:
        raise ValueError(f"{coin!r} is no coin; choose from {COINS}")
    return f"{name}usd"


class PriceSeries:
    """One coin's points, made as they are asked for. Only those of the last `HISTORY_SECONDS` can be read again.

    It stands at `dollars` up to the second `start`. From there `change` gives each second's relative move.
    """

    def __init__(self, dollars: float, start: int, change: Callable[[], float] = float) -> None:
        self._spot = round(dollars * UNIT)
        self._fixed_twap: int | None = None
        self._change = change
        self._newest = start
        self._spots = deque([self._spot] * HISTORY_SECONDS, HISTORY_SECONDS)
        self._twaps = self._spots.copy()
        self._sum = self._spot * TWAP_SECONDS  # of the newest spots, which the TWAP averages

    def set(self, second: int, dollars: float, twap: float | None) -> None:
        """Move the price after this second. The TWAP follows over a minute, unless `twap` fixes it."""
        self._extend(second)
        self._spot = round(dollars * UNIT)
        self._fixed_twap = None if twap is None else round(twap * UNIT)

    def spot(self, second: int, provider: Provider = "chainlink") -> int:
        price = self._spots[self._index(second)]
        if provider == "chainlink":
            return price
        average, swing = BASIS[provider]
        return round(price * (1 + average + swing * math.sin(second)))

    def twap(self, second: int) -> int:
        """The average of the 60 points up to and including this one."""
        return self._twaps[self._index(second)]

    def recent_sum(self, second: int, count: int) -> int:
        """The sum of `count` spot points, up to and including this one."""
        index = self._index(second)
        return sum(self._spots[index - back] for back in range(count))

    def _index(self, second: int) -> int:
        self._extend(second)
        return second - self._newest - 1

    def _extend(self, second: int) -> None:
        while self._newest < second:
            self._newest += 1
            self._spot += round(self._spot * self._change())
            self._sum += self._spot - self._spots[-TWAP_SECONDS]
            self._spots.append(self._spot)
            self._twaps.append(self._sum // TWAP_SECONDS if self._fixed_twap is None else self._fixed_twap)


class Prices:
    def __init__(self, timeline: Timeline) -> None:
        self.series: dict[str, PriceSeries] = {}  # by symbol. A coin with no series has no points
        self._timeline = timeline

    def set(self, coin: str, dollars: float, twap: float | None = None) -> None:
        """Set Chainlink's price from the next point on. A coin's first price also fills its past."""
        if not all(0 < each < math.inf for each in (dollars, dollars if twap is None else twap)):
            raise ValueError(f"a price must be above zero, but got {dollars} with the TWAP {twap}")
        self._timeline.catch_up()
        second = int(self._timeline.now)
        self.series.setdefault(symbol_of(coin), PriceSeries(dollars, second)).set(second, dollars, twap)

    def spot(self, coin: str, provider: Provider = "chainlink") -> float:
        self._timeline.catch_up()
        return self.series[symbol_of(coin)].spot(int(self._timeline.now), provider) / UNIT

    def twap(self, coin: str) -> float:
        self._timeline.catch_up()
        return self.series[symbol_of(coin)].twap(int(self._timeline.now)) / UNIT
