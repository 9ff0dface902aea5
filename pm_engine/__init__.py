"""The names that a strategy file imports, and `backtest`, `sweep` and `compare` for research."""

import importlib
from typing import TYPE_CHECKING

from pm_engine import feeds
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.markets import Bucket, Event, Game, Market, Rewards
from pm_engine.engine.records.orders import OrderType, Role, Side
from pm_engine.engine.records.refusals import Refusal
from pm_engine.engine.strategy import (
    Buy,
    Cancel,
    Context,
    Convert,
    Depth,
    Exit,
    Idle,
    Input,
    Intent,
    Level,
    Merge,
    Note,
    OperationView,
    OrderView,
    Outcome,
    Portfolio,
    PositionView,
    PriceReading,
    Quotes,
    Reading,
    Replace,
    Sell,
    Skip,
    Split,
    Stop,
    Strategy,
    Stream,
    Together,
    Trade,
    Wake,
    WalletTrade,
)

# These are imported when they are first used, so that no strategy or command waits for them.
_RESEARCH = {
    "backtest": "pm_engine.research.api",
    "sweep": "pm_engine.research.sweep.notebook",
    "compare": "pm_engine.research.compare.notebook",
}

if TYPE_CHECKING:
    from pm_engine.research.api import backtest as backtest
    from pm_engine.research.compare.notebook import compare as compare
    from pm_engine.research.sweep.notebook import sweep as sweep
else:

    def __getattr__(name):
        if name not in _RESEARCH:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_RESEARCH[name]), name)

    def __dir__():
        return [*globals(), *_RESEARCH]


__all__ = [
    "Bucket",
    "Buy",
    "Cancel",
    "Context",
    "Convert",
    "Depth",
    "Event",
    "Exit",
    "Game",
    "Idle",
    "Input",
    "Intent",
    "Level",
    "Market",
    "Merge",
    "Note",
    "OperationView",
    "OrderType",
    "OrderView",
    "Outcome",
    "Portfolio",
    "PositionView",
    "PriceReading",
    "Quotes",
    "Reading",
    "Refusal",
    "RefusedError",
    "Replace",
    "Rewards",
    "Role",
    "Sell",
    "Side",
    "Skip",
    "Split",
    "Stop",
    "Strategy",
    "Stream",
    "Together",
    "Trade",
    "Wake",
    "WalletTrade",
    "feeds",
]
