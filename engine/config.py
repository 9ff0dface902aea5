"""What a core is built from."""

from collections.abc import Sequence

import attrs

from pm_engine.engine.records.rates import STANDARD_TIER, RateTier
from pm_engine.engine.records.risk import Limits
from pm_engine.engine.records.universe import UniverseFilter
from pm_engine.engine.strategy.spec import StrategySpec


@attrs.frozen(kw_only=True)
class CoreConfig:
    strategies: Sequence[StrategySpec]
    universe: UniverseFilter
    on_demand: int  # the most markets to follow outside the universe
    limits: Limits
    paper_cash: int | None  # None in live trading
    paper_chain_seconds: float  # that a split, merge or convert takes on paper
    rate_tier: RateTier = STANDARD_TIER  # in live trading, until the venue names the wallet's own
    transactions_per_day: int  # for splits, merges and converts
    heartbeat: bool = True  # whether the venue cancels our orders when the engine falls silent
    exclusive_key: bool = False  # whether only engines use the API key. One that was supplied may be the owner's too
    position_limit: int | None = None
    listing_max_age_seconds: float
    rows_a_cycle: int
    retention_seconds: float | None = None  # for which records that hold no money are kept
    mark: memoryview | None = None  # the memory in which it notes that a strategy's `select` is running

    @property
    def live(self) -> bool:
        return self.paper_cash is None
