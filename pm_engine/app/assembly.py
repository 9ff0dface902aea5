"""Builds the core from its settings. It imports little, so that a backtest starts at once."""

from collections.abc import Sequence

from pm_engine.adapters.paper.venue import PaperSigner
from pm_engine.config.settings import PAPER_LIMITS, Settings
from pm_engine.engine.amounts import parse_micros
from pm_engine.engine.config import CoreConfig
from pm_engine.engine.core import Core
from pm_engine.engine.ports import Signer
from pm_engine.engine.records.paper import PaperRules
from pm_engine.engine.records.rates import STANDARD_TIER, TIERS
from pm_engine.engine.records.risk import Limits
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.shards import Shard, ShardPort
from pm_engine.engine.strategy import StrategySpec

LISTING_LIFE_REFRESHES = 5
SHORTEST_LISTING_SECONDS = 300


def build_core(
    settings: Settings,
    specs: Sequence[StrategySpec],
    recovered: Recovered,
    now: float,
    signer: Signer | None = None,
    position_limit: int | None = None,
    shard: ShardPort | None = None,
    *,
    exclusive_key: bool = False,
    mark: memoryview | None = None,
) -> Core:
    config = CoreConfig(
        strategies=specs,
        universe=settings.universe.filter,
        on_demand=settings.universe.on_demand,
        mark=mark,
        limits=limits_of(settings, specs),
        paper_cash=None if settings.mode == "live" else parse_micros(settings.paper.cash),
        paper_chain_seconds=settings.paper.chain_seconds,
        rate_tier=STANDARD_TIER if settings.mode == "live" else TIERS[settings.paper.rate_tier],
        transactions_per_day=settings.wallet.transactions_per_day,
        heartbeat=settings.wallet.heartbeat,
        exclusive_key=exclusive_key,
        position_limit=position_limit,
        rows_a_cycle=settings.work.rows_per_cycle,
        retention_seconds=settings.retention.days and settings.retention.days * 86_400,
        listing_max_age_seconds=max(
            LISTING_LIFE_REFRESHES * settings.universe.refresh_seconds, SHORTEST_LISTING_SECONDS
        ),
    )
    shard = shard or Shard(specs, paper_rules(settings), recovered.run, now)
    return Core(config, shard, recovered, signer or PaperSigner(), now)


def limits_of(settings: Settings, specs: Sequence[StrategySpec]) -> Limits:
    limits = {key: parse_micros(getattr(settings.risk, key) or default) for key, default in PAPER_LIMITS.items()}
    drawdown = parse_micros(settings.risk.max_drawdown) if settings.risk.max_drawdown else limits["max_loss"]
    daily = parse_micros(settings.risk.max_daily_loss) if settings.risk.max_daily_loss else None
    budgets = {spec.name: spec.budget for spec in specs if spec.budget}
    return Limits(**limits, max_drawdown=drawdown, max_daily_loss=daily, budgets=budgets)


def paper_rules(settings: Settings) -> PaperRules:
    paper = settings.paper
    return PaperRules(paper.latency_ms / 1000, paper.settlement_seconds, settings.mode != "live", paper.queue)
