"""Every number and name under which a tape holds a market event.

In each mapping the stored name is on the left, and the engine's own on the right. Tapes are never rewritten, so the
left side only grows. The store has its own layout of a listing, as the two formats change apart. See docs/formats.md.
"""

from typing import Any

from pm_engine.adapters.layout import Choice, Each, Layout, OrNone
from pm_engine.engine import events
from pm_engine.engine.records import feed
from pm_engine.engine.records.coarse import Detail
from pm_engine.engine.records.feed import BookFault
from pm_engine.engine.records.feeds import PriceSeries, PriceSource, WalletFill
from pm_engine.engine.records.fees import FeeSchedule
from pm_engine.engine.records.markets import Bucket, Event, Game, Market, Rewards, Verdict
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.phases import Phase

PHASE = Choice(
    Phase,
    {
        "starting": Phase.STARTING,
        "bootstrapping": Phase.BOOTSTRAPPING,
        "running": Phase.RUNNING,
        "draining": Phase.DRAINING,
        "stopped": Phase.STOPPED,
    },
)
BOOK_FAULT = Choice(
    BookFault,
    {
        "not followed": BookFault.UNFOLLOWED,
        "no snapshot came": BookFault.NO_SNAPSHOT,
        "no price yet": BookFault.NO_PRICE_YET,
        "disconnected": BookFault.DISCONNECTED,
        "unsubscribed": BookFault.UNSUBSCRIBED,
        "an update was missed": BookFault.GAP,
        "an update was unreadable": BookFault.UNREADABLE,
        "crossed, or at odds with the stated best prices": BookFault.INCONSISTENT,
        "frozen: REST shows other prices": BookFault.FROZEN,
        "silent, and REST cannot vouch for it": BookFault.UNVERIFIED,
    },
)
DETAIL = Choice(
    Detail,
    {
        "prices": Detail.PRICES,
        "trades": Detail.TRADES,
        "quotes": Detail.QUOTES,
        "changes": Detail.CHANGES,
        "books": Detail.BOOKS,
    },
)
VERDICT = Choice(Verdict, {"": "", "proposed": "proposed", "disputed": "disputed"})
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
SNAPSHOT = Layout(
    feed.BookSnapshot,
    {"token_id": "token_id", "bids": "bids", "asks": "asks", "tick": "tick", "epoch": "epoch", "seq": "seq"},
)
PRINT = Layout(feed.Print, {"token_id": "token_id", "side": "side", "price": "price", "size": "size", "at": "at"})
PRICE_SOURCE = Choice(PriceSource, {"chainlink": "chainlink", "pyth": "pyth", "binance": "binance"})
PRICE_SERIES = Layout(PriceSeries, {"symbol": "symbol", "source": ("source", PRICE_SOURCE), "twap": "twap"})
WALLET_FILL = Layout(
    WalletFill,
    {
        "id": "id",
        "wallet": "wallet",
        "market_id": "market_id",
        "token_id": "token_id",
        "side": ("side", Choice(Side, {"BUY": Side.BUY, "SELL": Side.SELL})),
        "price": "price",
        "shares": "shares",
        "at": "at",
        "label": "label",
    },
)

# The two forms of a read, numbered along with the other market events.
FRAMES = 0
FACTS = 1
MARKET_EVENTS: dict[int, Layout[Any]] = {
    2: Layout(events.BooksLost, {"token_ids": "token_ids", "trouble": ("trouble", BOOK_FAULT)}),
    3: Layout(events.SequenceRuleSet, {"believed": "believed"}),
    4: Layout(events.EventListed, {"event": ("event", EVENT), "enterable": "enterable", "outside": "outside"}),
    5: Layout(events.DiscoveryEnded, {"found": "found"}),
    6: Layout(events.RestBooks, {"books": ("books", Each(SNAPSHOT, list))}),
    7: Layout(events.RtdsRead, {"prints": ("prints", OrNone(Each(PRINT, list)))}),
    8: Layout(
        events.InputRead,
        {
            "strategy": "strategy",
            "name": "name",
            "event_id": "event_id",
            "json": "json",
            "fetched_at": "fetched_at",
            "missed": "missed",
        },
    ),
    9: Layout(events.PhaseEntered, {"phase": ("phase", PHASE)}),
    10: Layout(events.Stalled, {"since": "since"}),
    11: Layout(events.PricesRead, {"series": ("series", PRICE_SERIES), "points": "points", "missed": "missed"}),
    12: Layout(events.WalletsRead, {"fills": ("fills", Each(WALLET_FILL, list)), "complete_to": "complete_to"}),
    13: Layout(events.GameRead, {"game": ("game", GAME)}),
}
BULLETINS: dict[int, Layout[Any]] = {
    2: SNAPSHOT,
    3: PRINT,
    4: Layout(feed.TickChange, {"token_id": "token_id", "tick": "tick"}),
    5: Layout(feed.Resolution, {"token_ids": "token_ids", "winner": "winner"}),
    6: Layout(feed.Announcement, {"market_id": "market_id"}),
    7: Layout(feed.Unreadable, {"cause": "cause", "excerpt": "excerpt", "token_ids": "token_ids"}),
    8: Layout(feed.PriceSample, {"token_id": "token_id", "price": "price", "traded": "traded"}),
    9: Layout(
        feed.QuoteSample,
        {"token_id": "token_id", "bid": "bid", "ask": "ask", "bid_size": "bid_size", "ask_size": "ask_size"},
    ),
}
