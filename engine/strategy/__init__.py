"""What a strategy sees and says, and the driver that calls it. `instance.py` tells how a call becomes signals.

The outside imports only these names: the strategy API, and what it takes to load and watch a strategy.
"""

from pm_engine.engine.strategy.base import HOOKS, Context, Strategy, overridden_hooks
from pm_engine.engine.strategy.given import given_price, given_value
from pm_engine.engine.strategy.inputs import AnyInput, Input, PriceFeed, ScoreFeed, Stream, WalletFeed
from pm_engine.engine.strategy.instance import place_of
from pm_engine.engine.strategy.intents import Buy, Cancel, Exit, Intent, Replace, Sell, Skip, Stop, Together
from pm_engine.engine.strategy.readings import Reading
from pm_engine.engine.strategy.running_hook import MARK_BYTES, read_mark
from pm_engine.engine.strategy.signals import MIN_LIFETIME_SECONDS, storable
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.engine.strategy.state_codec import FOLDER_PACKAGE
from pm_engine.engine.strategy.views import Depth, Level, OrderView, Outcome, Trade, view_order

__all__ = [
    "FOLDER_PACKAGE",
    "HOOKS",
    "MARK_BYTES",
    "MIN_LIFETIME_SECONDS",
    "AnyInput",
    "Buy",
    "Cancel",
    "Context",
    "Depth",
    "Exit",
    "Input",
    "Intent",
    "Level",
    "OrderView",
    "Outcome",
    "PriceFeed",
    "Reading",
    "Replace",
    "ScoreFeed",
    "Sell",
    "Skip",
    "Stop",
    "Strategy",
    "StrategySpec",
    "Stream",
    "Together",
    "Trade",
    "WalletFeed",
    "given_price",
    "given_value",
    "overridden_hooks",
    "place_of",
    "read_mark",
    "storable",
    "view_order",
]
