"""What strategies keep, note and pass over, and which of their followed wallets' fills they were told of."""

from pm_engine.adapters.layout import Layout
from pm_engine.engine.records.feeds import FillsToldUpTo, FillTold, PassedOver
from pm_engine.engine.records.strategies import Noted, Skipped, StrategyState

STRATEGY_STATE = Layout(StrategyState, {"strategy": "strategy", "event_id": "event_id", "json": "json"})
SKIP = Layout(
    Skipped,
    {
        "strategy": "strategy",
        "market_id": "market_id",
        "token_id": "token_id",
        "label": "label",
        "reason": "reason",
        "at": "at",
    },
)
NOTE = Layout(
    Noted,
    {
        "strategy": "strategy",
        "event_id": "event_id",
        "market_id": "market_id",
        "token_id": "token_id",
        "label": "label",
        "json": "json",
        "at": "at",
        "forecast": "forecast",
        "midpoint": "midpoint",
    },
)
FILL_TOLD = Layout(
    FillTold,
    {"strategy": "strategy", "fill_id": "fill_id", "at": "at", "market_id": "market_id", "token_id": "token_id"},
)
FILLS_TOLD_UP_TO = Layout(FillsToldUpTo, {"strategy": "strategy", "at": "at"})
PASSED_OVER = Layout(
    PassedOver,
    {
        "strategy": "strategy",
        "wallet": "wallet",
        "market_id": "market_id",
        "label": "label",
        "reason": "reason",
        "at": "at",
    },
)
