"""The up/down world: rolling windows on the prices of coins, which follow random walks."""

import math
from collections.abc import Iterable
from functools import partial
from random import Random

from pm_engine.adapters.sim.prices import HISTORY_SECONDS, TWAP_SECONDS, PriceSeries, symbol_of
from pm_engine.adapters.sim.rows import Version
from pm_engine.adapters.sim.updown_rows import UpDownSeries
from pm_engine.adapters.sim.updown_window import Coin, Window
from pm_engine.adapters.sim.world import World

DAY_SECONDS = 86_400
DEAD_WINDOW_DAYS = (3, 17, 40)  # how long ago the windows ended that were never closed
# Made-up figures for each coin: its first price, and its volatility over a year.
WALKS = {
    "btc": (90_000, 0.5),
    "eth": (3_000, 0.7),
    "sol": (140, 0.8),
    "xrp": (2, 0.8),
    "doge": (0.15, 0.9),
    "bnb": (850, 0.55),
    "hype": (35, 1.0),
    "zec": (400, 1.1),
}


def updown_world(
    seed: int = 1,
    *,
    now: float,
    coins: Iterable[str] = ("btc",),
    window: int = 300,
    ahead: float = DAY_SECONDS,
    version: Version = "v2",
    quote_seconds: float = 1,
    keep: float = DAY_SECONDS,
) -> World:
    """A series of `window`-second markets for each coin, each listed `ahead` seconds before its start.

    Makers requote every `quote_seconds`. A window that no wallet has used is forgotten `keep` seconds after it
    resolves. Prices and results depend on the seed and `now` alone, whoever watches.
    """
    if window <= 0 or window % 60:
        raise ValueError(f"a window lasts a whole number of minutes, but this one lasts {window} seconds")
    if not (0 <= ahead < math.inf and 0 < quote_seconds < math.inf and keep >= 0):
        raise ValueError("`quote_seconds` must be above zero, and `ahead` and `keep` at least zero")
    world = World([], now)
    current = int(now) // window * window
    for symbol in dict.fromkeys(map(symbol_of, coins)):
        series = UpDownSeries(seed, symbol.removesuffix("usd"), window, version)
        dollars, yearly = WALKS[series.coin]
        volatility = yearly / math.sqrt(365 * DAY_SECONDS)
        change = partial(Random(f"{seed} {symbol}").gauss, 0, volatility)
        prices = world.prices.series[symbol] = PriceSeries(dollars, current - HISTORY_SECONDS - TWAP_SECONDS, change)
        for days in DEAD_WINDOW_DAYS:
            start = current - days * DAY_SECONDS
            world.add_event(series.row(start, start - ahead))
        _list_due(world, series, Coin(prices, volatility, quote_seconds, keep), current, ahead)
    world.advance(now)  # drops the announcements of the markets that are there from the start
    return world


def _list_due(world: World, series: UpDownSeries, coin: Coin, start: int, ahead: float) -> None:
    """List the windows from `start` on whose time has come, and wait for the next."""
    timeline = world.backend.timeline
    while start - ahead <= timeline.now:
        (market,) = world.add_event(series.row(start, start - ahead))
        Window(world, coin, market, start, start + series.seconds)
        start += series.seconds
    timeline.at(start - ahead, partial(_list_due, world, series, coin, start, ahead))
