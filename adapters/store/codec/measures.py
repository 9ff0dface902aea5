"""What is measured in a run: profit over time, markouts, counters and each strategy's standing."""

from pm_engine.adapters.layout import Choice, Each, Layout, OrNone
from pm_engine.adapters.store.codec.orders import REFUSAL
from pm_engine.engine.records.measures import Markout, RunCounters, Sample
from pm_engine.engine.records.quotes import QuoteCounts
from pm_engine.engine.records.strategy_status import Diagnosis, HookTime, Standing, StrategySample, StrategyStatus

STANDING = Choice(
    Standing,
    {
        "trading": Standing.TRADING,
        "resting": Standing.RESTING,
        "paused": Standing.PAUSED,
        "held_back": Standing.HELD_BACK,
        "failed": Standing.FAILED,
        "halted": Standing.HALTED,
        "warming_up": Standing.WARMING_UP,
        "empty_universe": Standing.EMPTY_UNIVERSE,
        "tags_match_nothing": Standing.TAGS_MATCH_NOTHING,
        "slugs_match_nothing": Standing.SLUGS_MATCH_NOTHING,
        "selects_nothing": Standing.SELECTS_NOTHING,
        "no_events_now": Standing.NO_EVENTS_NOW,
        "awaits_wallets": Standing.AWAITS_WALLETS,
        "no_books": Standing.NO_BOOKS,
        "input_missing": Standing.INPUT_MISSING,
        "budget": Standing.BUDGET,
        "refused": Standing.REFUSED,
        "skips": Standing.SKIPS,
        "yields_nothing": Standing.YIELDS_NOTHING,
        "not_called": Standing.NOT_CALLED,
        "by_hand": Standing.BY_HAND,
        "removed": Standing.REMOVED,
    },
)
SAMPLE = Layout(
    Sample,
    {"at": "at", "realized": "realized", "unrealized": "unrealized", "books": "books", "broken_books": "broken_books"},
)
MARKOUT = Layout(
    Markout, {"order_id": "order_id", "trade_id": "trade_id", "seconds": "seconds", "midpoint": "midpoint"}
)
QUOTE_COUNTS = Layout(
    QuoteCounts, {"wanted": "wanted", "resting": "resting", "waiting": "waiting", "oldest_wait": "oldest_wait"}
)
STRATEGY_SAMPLE = Layout(StrategySample, {"strategy": "strategy", "at": "at", "profit": "profit"})
DIAGNOSIS = Layout(
    Diagnosis,
    {
        "standing": ("standing", STANDING),
        "title": "title",
        "text": "text",
        "advice": "advice",
        "blocked": "blocked",
        "refusal": ("refusal", OrNone(REFUSAL)),
    },
)
HOOK_TIME = Layout(HookTime, {"hook": "hook", "calls": "calls", "seconds": "seconds", "worst_seconds": "worst_seconds"})
STRATEGY_STATUS = Layout(
    StrategyStatus,
    {
        "name": "name",
        "diagnosis": ("diagnosis", DIAGNOSIS),
        "paused": "paused",
        "events": "events",
        "exposure": "exposure",
        "budget": "budget",
        "realized": "realized",
        "unrealized": "unrealized",
        "funnel": "funnel",
        "last_minute": "last_minute",
        "errors": "errors",
        "last_error": "last_error",
        "hooks": ("hooks", Each(HOOK_TIME)),
    },
)
RUN_COUNTERS = Layout(
    RunCounters,
    {
        "books": "books",
        "trusted_books": "trusted_books",
        "funnel": "funnel",
        "counts": "counts",
        "marks": "marks",
        "open_profit_for_limits": "open_profit_for_limits",
        "quotes": ("quotes", OrNone(QUOTE_COUNTS)),
        "strategies": ("strategies", Each(STRATEGY_STATUS)),
    },
)
