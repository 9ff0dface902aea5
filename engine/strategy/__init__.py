"""What a strategy sees and says, and the driver that calls it. `instance.py` tells how a call becomes signals.

The outside imports only these names: the strategy API, and what it takes to load and watch a strategy.
"""

from pm_engine.engine.strategy.account import Portfolio, PositionView
from pm_engine.engine.strategy.base import HOOKS, Scope, Strategy, declared_inputs, overridden_hooks
from pm_engine.engine.strategy.context import Context
from pm_engine.engine.strategy.failures import place_of
from pm_engine.engine.strategy.given import given_price, given_value
from pm_engine.engine.strategy.inputs import AnyInput, Input, PriceFeed, ScoreFeed, Stream, WalletFeed
from pm_engine.engine.strategy.intents import (
    Buy,
    Cancel,
    Convert,
    Exit,
    Idle,
    Intent,
    Merge,
    Note,
    Quotes,
    Replace,
    Sell,
    Skip,
    Split,
    Stop,
    Together,
    Wake,
    storable,
)
from pm_engine.engine.strategy.readings import PriceReading, Reading
from pm_engine.engine.strategy.running_hook import MARK_BYTES, read_mark
from pm_engine.engine.strategy.signals import MIN_LIFETIME_SECONDS
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.engine.strategy.state_codec import FOLDER_PACKAGE
from pm_engine.engine.strategy.views import (
    Depth,
    Level,
    OperationView,
    OrderView,
    Outcome,
    Trade,
    WalletTrade,
    view_operation,
    view_order,
)

__all__ = [
    "FOLDER_PACKAGE",
    "HOOKS",
    "MARK_BYTES",
    "MIN_LIFETIME_SECONDS",
    "AnyInput",
    "Buy",
    "Cancel",
    "Context",
    "Convert",
    "Depth",
    "Exit",
    "Idle",
    "Input",
    "Intent",
    "Level",
    "Merge",
    "Note",
    "OperationView",
    "OrderView",
    "Outcome",
    "Portfolio",
    "PositionView",
    "PriceFeed",
    "PriceReading",
    "Quotes",
    "Reading",
    "Replace",
    "Scope",
    "ScoreFeed",
    "Sell",
    "Skip",
    "Split",
    "Stop",
    "Strategy",
    "StrategySpec",
    "Stream",
    "Together",
    "Trade",
    "Wake",
    "WalletFeed",
    "WalletTrade",
    "declared_inputs",
    "given_price",
    "given_value",
    "overridden_hooks",
    "place_of",
    "read_mark",
    "storable",
    "view_operation",
    "view_order",
]
