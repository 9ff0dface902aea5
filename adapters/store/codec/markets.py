"""Events and markets, as they were listed."""

from pm_engine.adapters.layout import Choice, Each, Layout, OrNone
from pm_engine.engine.records.fees import FeeSchedule
from pm_engine.engine.records.markets import Bucket, Event, Game, Market, Rewards, SeenMarket, Verdict

VERDICT = Choice(Verdict, {"": "", "proposed": "proposed", "disputed": "disputed"})
SEEN_MARKET = Layout(
    SeenMarket,
    {
        "id": "id",
        "event_id": "event_id",
        "slug": "slug",
        "question": "question",
        "yes_token": "yes_token",
        "no_token": "no_token",
        "state": "state",
        "shown_to": "shown_to",
        "at": "at",
        "payout": "payout",
        "yes_name": "yes_name",
        "no_name": "no_name",
    },
)
FEE_SCHEDULE = Layout(FeeSchedule, {"rate": "rate", "exponent": "exponent", "taker_only": "taker_only"})
BUCKET = Layout(Bucket, {"low": "low", "high": "high", "unit": "unit"})
REWARDS = Layout(Rewards, {"daily_rate": "daily_rate", "min_size": "min_size", "max_spread": "max_spread"})
GAME = Layout(
    Game,
    {
        "id": "id",
        "league": "league",
        "home": "home",
        "away": "away",
        "starts_at": "starts_at",
        "status": "status",
        "live": "live",
        "ended": "ended",
        "score": "score",
        "period": "period",
        "elapsed": "elapsed",
    },
)
MARKET = Layout(
    Market,
    {
        "id": "id",
        "question": "question",
        "slug": "slug",
        "title": "title",
        "rules": "rules",
        "token_ids": "token_ids",
        "outcome_names": "outcome_names",
        "version": "version",
        "neg_risk": "neg_risk",
        "question_index": "question_index",
        "tick": "tick",
        "min_size": "min_size",
        "fees": ("fees", FEE_SCHEDULE),
        "delay": "delay",
        "starts_at": "starts_at",
        "clears_at": "clears_at",
        "ends_at": "ends_at",
        "bucket": ("bucket", OrNone(BUCKET)),
        "no_price": "no_price",
        "active": "active",
        "accepting_orders": "accepting_orders",
        "closed": "closed",
        "verdict": ("verdict", VERDICT),
        "payouts": "payouts",
        "twap_seconds": "twap_seconds",
        "rewards": ("rewards", REWARDS),
        "volume_24h": "volume_24h",
        "liquidity": "liquidity",
        "raw": "raw_json",
    },
)
EVENT = Layout(
    Event,
    {
        "id": "id",
        "slug": "slug",
        "title": "title",
        "neg_risk": "neg_risk",
        "tags": "tags",
        "tag_ids": "tag_ids",
        "markets": ("markets", Each(MARKET)),
        "complete": "complete",
        "open_ended": "open_ended",
        "series": "series",
        "series_ids": "series_ids",
        "game": ("game", OrNone(GAME)),
        "neg_risk_id": "neg_risk_id",
        "convert_fee": "convert_fee",
        "other_token_id": "other_token_id",
        "raw": "raw_json",
    },
)
