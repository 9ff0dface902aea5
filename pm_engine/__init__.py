"""The names that a strategy file imports."""

from engine.markets.listing import Bucket, Event, Market
from engine.orders.order import OrderType, Role, Side
from engine.orders.refusals import Refusal
from engine.strategy.base import Context, Strategy
from engine.strategy.intents import Buy, Cancel, Intent, Sell
from engine.strategy.views import Depth, Level, OrderView, Outcome, Trade

__all__ = [
    "Bucket",
    "Buy",
    "Cancel",
    "Context",
    "Depth",
    "Event",
    "Intent",
    "Level",
    "Market",
    "OrderType",
    "OrderView",
    "Outcome",
    "Refusal",
    "Role",
    "Sell",
    "Side",
    "Strategy",
    "Trade",
]
