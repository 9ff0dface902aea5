"""What a shard hands to the core."""

from collections.abc import Mapping
from typing import TypeAlias

import attrs

from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.feed import Announcement
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.orders import Signal
from pm_engine.engine.records.paper import RewardSample
from pm_engine.engine.records.reports import OrderMoved, OrderTraded
from pm_engine.engine.records.stops import StopProgress, StopRule
from pm_engine.engine.records.strategies import Noted, Skipped, StrategyState
from pm_engine.engine.records.strategy_status import StrategyTally

UNFOLLOWED = "its market is no longer followed"  # a reason for passing over a fill, or an intent


@attrs.frozen
class CancelWanted:
    """Asks for the cancel of whatever a signal became, or of an operation that is not yet signed."""

    signal_id: str
    reason: str


@attrs.frozen
class Follows:
    """A quote's signal comes after orders that are being pulled: each one's signal, and its fill as it was seen."""

    signal_id: str
    pulled: tuple[tuple[str, int], ...]


@attrs.frozen
class Closure:
    """A market has closed. `payouts` are dollars a share of each outcome, if its result is known."""

    market_id: str
    payouts: tuple[float, float] | None


@attrs.frozen
class FillHandled:
    """A strategy has been told of a followed wallet's fill, or else this is why it was not."""

    strategy: str
    fill_id: str
    passed_over: str = ""


PaperReport: TypeAlias = OrderMoved | OrderTraded
ShardOutput: TypeAlias = (
    Signal
    | Operation
    | CancelWanted
    | Follows
    | PaperReport
    | RewardSample
    | Closure
    | Announcement
    | StrategyState
    | StopRule
    | StopProgress
    | Skipped
    | Noted
    | FillHandled
    | Alert
)


@attrs.frozen
class ShardCounters:
    tallies: Mapping[str, StrategyTally] = attrs.Factory(dict)  # by strategy
    counts: Mapping[str, int] = attrs.Factory(dict)
    stops: int = 0
    outage_since: float | None = None  # since when some books have had no socket
    failed: Mapping[str, int] = attrs.Factory(dict)  # by strategy, the events in which it has raised an error
    failures: Mapping[str, Alert] = attrs.Factory(dict)  # by strategy, the first error of those events
