"""Reads the probabilities that strategies noted, each with the market's price then and the outcome's result."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

FORECASTS = """select strategy, notes.event_id, market_id, token_id = yes_token, forecast, midpoint,
    iif(token_id = yes_token, payout, 1 - payout)
    from notes join markets on markets.id = market_id where forecast is not null"""


class Forecast(NamedTuple):
    strategy: str
    event_id: str
    market_id: str
    on_first: bool  # it is about the market's first outcome
    probability: float
    midpoint: float | None
    payout: float | None  # None while the result is not known


def read_forecasts(connection: sqlite3.Connection) -> Iterator[Forecast]:
    return map(Forecast._make, connection.execute(FORECASTS))
