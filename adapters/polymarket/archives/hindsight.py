"""Takes out of a listing what would give a backtest the result. An import's rows were mostly fetched afterwards."""

import re

import attrs
import msgspec

from pm_engine.engine.records.markets import Game

_TELLING_KEY = re.compile(
    r"outcomePrices|best(Bid|Ask)|lastTradePrice|\w+PriceChange|spread|competitive|openInterest"
    r"|closed\w*|acceptingOrders|uma(End|Resolution)\w+|resolutionStatus|automaticallyResolved|updatedAt"
    r"|orderPriceMinTickSize|eventMetadata|live|ended|score|period|elapsed|gameStatus|finishedTimestamp"
    r"|(volume|liquidity)\w*|commentCount"  # how much was traded in the end tells which outcome won
)


def without_hindsight(raw_json: str) -> str:
    """A raw row, less its prices, its volume and liquidity, its result and the state of its game."""
    fields = msgspec.json.decode(raw_json, type=dict[str, msgspec.Raw])
    return msgspec.json.encode({key: each for key, each in fields.items() if not _TELLING_KEY.fullmatch(key)}).decode()


def before_play(game: Game | None) -> Game | None:
    return game and attrs.evolve(game, status="", live=False, ended=False, score="", period="", elapsed="")
