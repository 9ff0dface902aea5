"""The names that a strategy file imports."""

from engine.markets.listing import Bucket, Event, Market
from engine.orders.order import OrderType, Role, Side
from engine.orders.refusals import Refusal
from engine.strategy.base import Context, Strategy
from engine.strategy.inputs import Input, Reading
from engine.strategy.intents import Buy, Cancel, Exit, Intent, Replace, Sell, Skip, Stop, Together
from engine.strategy.views import Depth, Level, OrderView, Outcome, Trade

__all__ = [
    "Bucket",
    "Buy",
    "Cancel",
    "Context",
    "Depth",
    "Event",
    "Exit",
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
    "Role",
    "Sell",
    "Side",
    "Skip",
    "Stop",
    "Strategy",
    "Together",
    "Trade",
]
