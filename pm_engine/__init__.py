"""The names that a strategy file imports."""

from pm_engine import feeds
from pm_engine.engine.records.markets import Bucket, Event, Game, Market, Rewards
from pm_engine.engine.records.orders import OrderType, Role, Side
from pm_engine.engine.records.refusals import Refusal
from pm_engine.engine.strategy import (
    Buy,
    Cancel,
    Context,
    Depth,
    Exit,
    Input,
    Intent,
    Level,
    OrderView,
    Outcome,
    Reading,
    Replace,
    Sell,
    Skip,
    Stop,
    Strategy,
    Stream,
    Together,
    Trade,
)

__all__ = [
    "Bucket",
    "Buy",
    "Cancel",
    "Context",
    "Depth",
    "Event",
    "Exit",
    "Game",
    "Input",
    "Intent",
    "Level",
    "Market",
    "OrderType",
    "OrderView",
    "Outcome",
    "Reading",
    "Refusal",
    "Replace",
    "Rewards",
    "Role",
    "Sell",
    "Side",
    "Skip",
    "Stop",
    "Strategy",
    "Stream",
    "Together",
    "Trade",
    "feeds",
]
