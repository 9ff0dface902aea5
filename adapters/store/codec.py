"""Every name that the store holds: tables, columns, JSON fields, enum values, meta keys and outbox kinds.

In each mapping the stored name is on the left, and the engine's own on the right. A rename in the engine changes only
the right side. A change on the left is a new format: see docs/formats.md.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from pm_engine.adapters.layout import AsJson, AsText, Choice, Each, Field, KeyedBy, Layout, OrNone
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.cash import CashCheck, CashEntry, CashKind, Difference, IncomeCursor, Payment, RecentEntry
from pm_engine.engine.records.chain import SignedTransaction
from pm_engine.engine.records.feeds import FillsToldUpTo, FillTold, PassedOver
from pm_engine.engine.records.fees import FeeSchedule
from pm_engine.engine.records.halts import Cause, EntryBan, Halt, HaltCause, HaltKind, Pause, Pauses
from pm_engine.engine.records.instructions import Act
from pm_engine.engine.records.ledger import Account, Adoption, Disposal, Fill, Position
from pm_engine.engine.records.markets import Bucket, Event, Game, Market, Rewards, SeenMarket, Verdict
from pm_engine.engine.records.measures import Markout, RunCounters, Sample
from pm_engine.engine.records.operations import Movement, Operation, OperationKind, OperationState, PricedOutcome
from pm_engine.engine.records.order_states import Ending, State
from pm_engine.engine.records.orders import Lineage, Order, OrderType, Role, Side, Signal
from pm_engine.engine.records.paper import RewardEstimate
from pm_engine.engine.records.phases import Phase, PhaseChange
from pm_engine.engine.records.quotes import QuoteCounts
from pm_engine.engine.records.refusals import Reason
from pm_engine.engine.records.reports import ListedOrder, TradeStatus
from pm_engine.engine.records.risk import Baseline, RiskState, SoundMarks
from pm_engine.engine.records.stops import StopRule
from pm_engine.engine.records.stored import Cursor, OutboxEvent, StoredRecord
from pm_engine.engine.records.strategies import Noted, Skipped, StrategyHold, StrategyHolds, StrategyState
from pm_engine.engine.records.strategy_status import Diagnosis, HookTime, Standing, StrategySample, StrategyStatus
from pm_engine.engine.records.transactions import (
    Attempt,
    BookedTransaction,
    ByHandCursor,
    PendingNonce,
    TransactionState,
)
from pm_engine.engine.records.wallet import Leftovers, Newest, OtherStoreState, Outside, Redemption

T = TypeVar("T")

# Values

SIDE = Choice(Side, {"BUY": Side.BUY, "SELL": Side.SELL})
ORDER_TYPE = Choice(OrderType, {"GTC": OrderType.GTC, "GTD": OrderType.GTD, "FAK": OrderType.FAK, "FOK": OrderType.FOK})
ROLE = Choice(
    Role,
    {
        "initial_entry": Role.INITIAL_ENTRY,
        "dca": Role.DCA,
        "target_exit": Role.TARGET_EXIT,
        "stop_exit": Role.STOP_EXIT,
        "rank_exit": Role.RANK_EXIT,
    },
)
ORDER_STATE = Choice(
    State,
    {
        "NEW": State.NEW,
        "AMBIGUOUS_SUBMIT": State.AMBIGUOUS_SUBMIT,
        "PLACED": State.PLACED,
        "PARTIAL": State.PARTIAL,
        "AMBIGUOUS_CANCEL": State.AMBIGUOUS_CANCEL,
        "FILLED": State.FILLED,
        "CANCELLED": State.CANCELLED,
        "REJECTED": State.REJECTED,
        "EXPIRED": State.EXPIRED,
    },
)
TRADE_STATUS = Choice(
    TradeStatus, {"MATCHED": TradeStatus.MATCHED, "CONFIRMED": TradeStatus.CONFIRMED, "FAILED": TradeStatus.FAILED}
)
REFUSAL = Choice(
    Reason,
    {
        "market_closed": Reason.MARKET_CLOSED,
        "not_accepting_orders": Reason.NOT_ACCEPTING_ORDERS,
        "strategy_failed": Reason.STRATEGY_FAILED,
        "exit_only": Reason.EXIT_ONLY,
        "leaving": Reason.LEAVING,
        "untrusted_book": Reason.UNTRUSTED_BOOK,
        "bad_price": Reason.BAD_PRICE,
        "bad_expiry": Reason.BAD_EXPIRY,
        "too_small": Reason.TOO_SMALL,
        "stop_armed": Reason.STOP_ARMED,
        "cannot_convert": Reason.CANNOT_CONVERT,
        "superseded": Reason.SUPERSEDED,
        "duplicate": Reason.DUPLICATE,
        "other_leg": Reason.OTHER_LEG,
        "waited_too_long": Reason.WAITED_TOO_LONG,
        "withdrawn": Reason.WITHDRAWN,
        "halted": Reason.HALTED,
        "paused": Reason.PAUSED,
        "loss_pause": Reason.LOSS_PAUSE,
        "operator_exit": Reason.OPERATOR_EXIT,
        "stopping": Reason.STOPPING,
        "venue_restricted": Reason.VENUE_RESTRICTED,
        "account_unknown": Reason.ACCOUNT_UNKNOWN,
        "checking_holdings": Reason.CHECKING_HOLDINGS,
        "not_approved": Reason.NOT_APPROVED,
        "warming_up": Reason.WARMING_UP,
        "shard_down": Reason.SHARD_DOWN,
        "store_backlog": Reason.STORE_BACKLOG,
        "backing_off": Reason.BACKING_OFF,
        "other_owner": Reason.OTHER_OWNER,
        "not_enough_shares": Reason.NOT_ENOUGH_SHARES,
        "not_enough_cash": Reason.NOT_ENOUGH_CASH,
        "max_order": Reason.MAX_ORDER,
        "max_market": Reason.MAX_MARKET,
        "max_total": Reason.MAX_TOTAL,
        "budget": Reason.BUDGET,
        "position_limit": Reason.POSITION_LIMIT,
        "cannot_sign": Reason.CANNOT_SIGN,
    },
)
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
HALT_KIND = Choice(
    HaltKind,
    {
        "LifecycleHalt": HaltKind.LIFECYCLE,
        "PnlKillSwitch": HaltKind.KILL_SWITCH,
        "Drain": HaltKind.DRAIN,
        "ExchangeAccess": HaltKind.EXCHANGE_ACCESS,
    },
)
CAUSE = Choice(
    Cause,
    {
        "operator": Cause.OPERATOR,
        "max_loss": Cause.MAX_LOSS,
        "max_drawdown": Cause.MAX_DRAWDOWN,
        "max_daily_loss": Cause.MAX_DAILY_LOSS,
        "position_limit": Cause.POSITION_LIMIT,
        "restored": Cause.RESTORED,
        "other_store": Cause.OTHER_STORE,
        "low_disk": Cause.LOW_DISK,
        "requests_denied": Cause.REQUESTS_DENIED,
        "orders_denied": Cause.ORDERS_DENIED,
        "account_denied": Cause.ACCOUNT_DENIED,
    },
)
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
OPERATION_KIND = Choice(OperationKind, {"split": "split", "merge": "merge", "convert": "convert", "redeem": "redeem"})
OPERATION_STATE = Choice(
    OperationState,
    {
        "PENDING": OperationState.PENDING,
        "QUEUED": OperationState.QUEUED,
        "SIGNED": OperationState.SIGNED,
        "DONE": OperationState.DONE,
        "FAILED": OperationState.FAILED,
        "CANCELLED": OperationState.CANCELLED,
        "REFUSED": OperationState.REFUSED,
    },
)
CASH_KIND = Choice(
    CashKind,
    {
        "reward": CashKind.REWARD,
        "maker_rebate": CashKind.MAKER_REBATE,
        "taker_rebate": CashKind.TAKER_REBATE,
        "yield": CashKind.YIELD,
        "deposit": CashKind.DEPOSIT,
        "withdrawal": CashKind.WITHDRAWAL,
        "outside": CashKind.OUTSIDE,
    },
)
ENDING = Choice(Ending, {"filled": "filled", "cancelled": "cancelled", "expired": "expired"})
VERDICT = Choice(Verdict, {"": "", "proposed": "proposed", "disputed": "disputed"})

# Records

_LINEAGE: dict[str, Field] = {
    "signal_id": "signal_id",
    "strategy": "strategy",
    "event_id": "event_id",
    "revision": "revision",
    "market_id": "market_id",
    "token_id": "token_id",
    "label": "label",
}
_TERMS: dict[str, Field] = {
    **_LINEAGE,
    "role": ("role", ROLE),
    "tag": "tag",
    "reason": "reason",
    "side": ("side", SIDE),
    "order_type": ("order_type", ORDER_TYPE),
    "post_only": "post_only",
    "price": "price",
    "shares": "shares",
    "cash": "cash",
    "max_fee": "max_fee",
    "created_at": "created_at",
    "expires_at": "expires_at",
    "batch": "batch",
}
SIGNAL = Layout(
    Signal,
    {
        **_TERMS,
        "hook": "hook",
        "seen_bid": "seen_bid",
        "seen_ask": "seen_ask",
        "seen_rank": "seen_rank",
        "replaces": "replaces",
        "seen_filled": "seen_filled",
        "refusal": ("refusal", OrNone(REFUSAL)),
        "detail": "detail",
    },
)
ORDER = Layout(
    Order,
    {
        **_TERMS,
        "id": "id",
        "state": ("state", ORDER_STATE),
        "filled": "filled",
        "traded": "traded",
        "fees": "fees",
        "rested": "rested",
        "claimed": "claimed",
        "claim_is_final": "claim_is_final",
        "ending": ("ending", OrNone(ENDING)),
        "cancel_reason": "cancel_reason",
        "detail": "detail",
        "updated_at": "updated_at",
    },
)
FILL = Layout(
    Fill,
    {
        **_LINEAGE,
        "trade_id": "trade_id",
        "order_id": "order_id",
        "position_id": "position_id",
        "side": ("side", SIDE),
        "price": "price",
        "shares": "shares",
        "cash": "cash",
        "fee": "fee",
        "maker": "maker",
        "realized": "realized",
        "settlement": ("settlement", TRADE_STATUS),
        "at": "at",
    },
)
POSITION = Layout(
    Position,
    {
        **_LINEAGE,
        "id": "id",
        "shares": "shares",
        "cost": "cost",
        "unsettled": "unsettled",
        "unsettled_cost": "unsettled_cost",
        "selling": "selling",
        "realized": "realized",
        "mark": "mark",
        "opened_at": "opened_at",
        "changed_at": "changed_at",
        "closed_at": "closed_at",
    },
)
DISPOSAL = Layout(
    Disposal,
    {
        **_LINEAGE,
        "position_id": "position_id",
        "shares": "shares",
        "cash": "cash",
        "realized": "realized",
        "cause": "cause",
        "at": "at",
    },
)
ADOPTION = Layout(
    Adoption,
    {
        **_LINEAGE,
        "position_id": "position_id",
        "shares": "shares",
        "cash": "cash",
        "basis": "basis",
        "who": "who",
        "at": "at",
    },
)
PRICED_OUTCOME = Layout(PricedOutcome, {"market_id": "market_id", "token_id": "token_id", "price": "price"})
OPERATION = Layout(
    Operation,
    {
        **_LINEAGE,
        "kind": ("kind", OPERATION_KIND),
        "market_ids": "market_ids",
        "shares": "shares",
        "outcomes": ("outcomes", Each(PRICED_OUTCOME)),
        "state": ("state", OPERATION_STATE),
        "refusal": ("refusal", OrNone(REFUSAL)),
        "reserved_shares": "reserved_shares",
        "hook": "hook",
        "reason": "reason",
        "detail": "detail",
        "calls_done": "calls_done",
        "failures": "failures",
        "transactions": "transactions",
        "cash": "cash",
        "fee": "fee",
        "realized": "realized",
        "created_at": "created_at",
        "updated_at": "updated_at",
    },
)
MOVEMENT = Layout(
    Movement,
    {
        **_LINEAGE,
        "kind": ("kind", OPERATION_KIND),
        "transaction_hash": "transaction",
        "position_id": "position_id",
        "shares": "shares",
        "cash": "cash",
        "fee": "fee",
        "realized": "realized",
        "at": "at",
    },
)
SIGNED = Layout(SignedTransaction, {"id": "id", "nonce": "nonce", "payload": "payload", "deadline": "deadline"})
ATTEMPT = Layout(Attempt, {"signed": ("signed", SIGNED), "calls": "calls", "at": "at"})
PENDING_NONCE = Layout(
    PendingNonce, {"attempts": ("attempts", Each(ATTEMPT)), "references": "references", "used": "used"}
)
TRANSACTIONS = Layout(
    TransactionState, {"pending": ("pending", Each(PENDING_NONCE)), "allowance_full_at": "allowance_full_at"}
)
BOOKED_TRANSACTION = Layout(BookedTransaction, {"hash": "hash", "at": "at"})
BY_HAND = Layout(ByHandCursor, {"since": "since"})
_INNER_STOP = AsJson(lambda rule: STOP.to_json(rule), lambda text: STOP.from_json(text))
STOP: Layout[StopRule] = Layout(
    StopRule,
    {
        "token_id": "token_id",
        "event_id": "event_id",
        "strategy": "strategy",
        "label": "label",
        "below": "below",
        "role": ("role", ROLE),
        "order_type": ("order_type", ORDER_TYPE),
        "slippage": "slippage",
        "floor": "floor",
        "patience": "patience",
        "max_fee": "max_fee",
        "min_price": "min_price",
        "waited": "waited",
        "latched": "latched",
        "operator": "operator",
        "keep": "keep",
        "set_aside": ("set_aside", OrNone(_INNER_STOP)),
        "active": "active",
    },
)
ENTRY_BAN = Layout(
    EntryBan, {"token_id": "token_id", "label": "label", "active": "active", "cause": "cause", "at": "at"}
)
LEFTOVERS = Layout(Leftovers, {"shares": "shares"})
REDEMPTION = Layout(
    Redemption,
    {
        "market_id": "market_id",
        "event_id": "event_id",
        "label": "label",
        "at": "at",
        "attempts": "attempts",
        "transactions": "transactions",
        "outside": "outside",
        "booked": "booked",
        "obstacle": "obstacle",
        "done": "done",
    },
)
HALT = Layout(Halt, {"kind": ("kind", HALT_KIND), "active": "active", "cause": "cause", "at": "at"})
HALT_CAUSE = Layout(
    HaltCause, {"kind": ("kind", HALT_KIND), "cause": ("cause", CAUSE), "active": "active", "text": "text", "at": "at"}
)
PAUSE = Layout(Pause, {"strategy": "strategy", "cause": "cause", "at": "at"})
PAUSES = Layout(Pauses, {"paused": ("paused", Each(PAUSE))})
HOLD = Layout(StrategyHold, {"strategy": "strategy", "fingerprint": "fingerprint", "why": "why"})
HOLDS = Layout(StrategyHolds, {"held": ("held", Each(HOLD)), "suspect": "suspect", "deaths": "deaths"})
BASELINE = Layout(Baseline, {"level": "level", "doubt": "doubt", "dip": "dip", "doubted": "doubted"})
RISK = Layout(
    RiskState,
    {
        "start": ("start", BASELINE),
        "peak": ("peak", BASELINE),
        "day_start": ("day_start", BASELINE),
        "day": "day",
        "breach_seconds": "breach_seconds",
        "clear_seconds": "clear_seconds",
        "adopted_marks": "adopted_marks",
    },
)
SOUND_MARKS = Layout(SoundMarks, {"marks": "marks", "proven": "proven"})
PHASE_CHANGE = Layout(PhaseChange, {"phase": ("phase", PHASE), "at": "at"})
ALERT = Layout(Alert, {"code": ("code", AsText()), "text": "text", "at": "at", "subject": "subject"})
ACT = Layout(
    Act,
    {
        "who": "who",
        "what": "what",
        "done": "done",
        "result": "result",
        "at": "at",
        "subjects": ("subjects", AsJson(json.dumps, lambda text: tuple(json.loads(text)))),
        "request_id": "request_id",
    },
)
ACCOUNT = Layout(
    Account,
    {
        "opening_cash": "opening_cash",
        "cash_flow": "cash_flow",
        "realized": "realized",
        "realized_by": "realized_by",
        "fees": "fees",
        "fills": "fills",
        "swept_at": "swept_at",
        "trades_read_to": "trades_read_to",
        "entered": ("entered", KeyedBy(CASH_KIND)),
        "entries": "entries",
        "unexplained": "unexplained",
        "rounding": "rounding",
    },
)
CASH_ENTRY = Layout(
    CashEntry,
    {
        "id": "id",
        "kind": ("kind", CASH_KIND),
        "cash": "cash",
        "at": "at",
        "transaction_hash": "transaction",
        "correction": "correction",
    },
)
PAYMENT = Layout(Payment, {"transaction_hash": "transaction", "kind": ("kind", CASH_KIND), "cash": "cash", "at": "at"})
INCOME_CURSOR = Layout(IncomeCursor, {"opened_at": "opened_at", "since": "since", "taken": ("taken", Each(PAYMENT))})
DIFFERENCE = Layout(Difference, {"cash": "cash", "at": "at", "wallet_change": "wallet_change"})
RECENT_ENTRY = Layout(RecentEntry, {"entry": ("entry", CASH_ENTRY), "since": "since"})
CASH_CHECK = Layout(
    CashCheck,
    {
        "agreed_at": "agreed_at",
        "balance": "balance",
        "outside_shares": "outside_shares",
        "income": "income",
        "differences": ("differences", Each(DIFFERENCE)),
        "recent": ("recent", Each(RECENT_ENTRY)),
    },
)
REWARD_ESTIMATE = Layout(RewardEstimate, {"earlier_days": "earlier_days", "day": "day", "today": "today"})
OUTSIDE_ORDER = Layout(
    ListedOrder,
    {
        "order_id": "order_id",
        "token_id": "token_id",
        "side": "side",
        "price": "price",
        "shares": "shares",
        "matched": "matched",
        "market_id": "market_id",
        "outcome": "outcome",
        "own_key": "own_key",
        "at": "at",
    },
)
OUTSIDE = Layout(
    Outside, {"check": "check", "shares": "shares", "orders": ("orders", Each(OUTSIDE_ORDER)), "labels": "labels"}
)
NEWEST = Layout(Newest, {"at": "at", "ids": "ids"})
OTHER_STORE = Layout(
    OtherStoreState, {"history_unread": "history_unread", "order": ("order", NEWEST), "trade": ("trade", NEWEST)}
)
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
CURSOR = Layout(Cursor, {"name": "name", "since": "since", "key": "key"})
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

# Where they go


class RecordTable(Generic[T]):
    """A table with a column for each field of a record. `derived` columns copy its properties, for queries."""

    def __init__(self, name: str, key: str, layout: Layout[T], derived: Mapping[str, str] | None = None) -> None:
        self.layout = layout
        self._derived = dict(derived or {})
        self._columns = [*layout.names, *self._derived]
        self.upsert = _upsert_sql(name, key, self._columns)

    def values(self, record: T) -> list[Any]:
        """The parameters of `upsert`."""
        values = self.layout.values(record)
        for attribute in self._derived.values():
            values.append(getattr(record, attribute))
        return values

    def row_from_json(self, body: str) -> dict[str, Any]:
        """The row that the table would hold for the body of an outbox row."""
        return dict(zip(self._columns, self.values(self.layout.from_json(body)), strict=True))

    def load(self, row: Mapping[str, Any]) -> T:
        return self.layout.from_columns({name: value for name, value in row.items() if name not in self._derived})


def _upsert_sql(table: str, key: str, columns: Sequence[str]) -> str:
    """The SQL to insert or update a row. `replace` would answer a broken unique index by deleting the other row."""
    updates = ", ".join(f"{column} = excluded.{column}" for column in columns if column not in key.split(", "))
    places = ", ".join("?" * len(columns))
    return f"insert into {table} ({', '.join(columns)}) values ({places}) on conflict ({key}) do update set {updates}"


_TABLES: list[RecordTable[Any]] = [
    RecordTable("signals", "signal_id", SIGNAL),
    RecordTable("orders", "id", ORDER, derived={"open": "open", "reserved": "reserved"}),
    RecordTable("fills", "order_id, trade_id", FILL),
    RecordTable("positions", "id", POSITION),
    RecordTable("disposals", "rowid", DISPOSAL),
    RecordTable("adoptions", "rowid", ADOPTION),
    RecordTable("movements", "rowid", MOVEMENT),
    RecordTable("cash_entries", "id", CASH_ENTRY),
    RecordTable("booked_transactions", "hash", BOOKED_TRANSACTION),
    RecordTable("acts", "rowid", ACT),
    RecordTable("stops", "token_id", STOP),
    RecordTable("entry_bans", "token_id", ENTRY_BAN),
    RecordTable("skips", "market_id, token_id, strategy", SKIP),
    RecordTable("markets", "id", SEEN_MARKET),
    RecordTable("cursors", "name", CURSOR),
    RecordTable("samples", "at", SAMPLE),
    RecordTable("strategy_samples", "strategy, at", STRATEGY_SAMPLE),
    RecordTable("markouts", "order_id, trade_id, seconds", MARKOUT),
    RecordTable("halts", "kind", HALT),
    RecordTable("halt_causes", "kind, cause", HALT_CAUSE),
    RecordTable("strategy_states", "event_id, strategy", STRATEGY_STATE),
    RecordTable("notes", "rowid", NOTE),
    RecordTable("fills_told", "strategy, fill_id", FILL_TOLD),
    RecordTable("fills_told_up_to", "strategy", FILLS_TOLD_UP_TO),
]
TABLES: dict[type, RecordTable[Any]] = {table.layout.record_type: table for table in _TABLES}

# These hold a record as JSON, beside the columns by which it is found.
UPSERT_EVENT = _upsert_sql("events", "id", ["id", "listing"])
UPSERT_REDEMPTION = _upsert_sql("redemptions", "market_id", ["market_id", "done", "body"])
UPSERT_OPERATION = _upsert_sql("operations", "id", ["id", "event_id", "open", "refused", "body"])
UPSERT_META = _upsert_sql("meta", "key", ["key", "value"])

# Records of which `meta` holds the latest.
# Its other keys hold plain JSON: mode, wallet, run, notes, history and pruned_to.
META_KEYS: dict[str, Layout[Any]] = {
    "account": ACCOUNT,
    "cash_check": CASH_CHECK,
    "income_cursor": INCOME_CURSOR,
    "reward_estimate": REWARD_ESTIMATE,
    "other_store": OTHER_STORE,
    "pauses": PAUSES,
    "holds": HOLDS,
    "transactions": TRANSACTIONS,
    "by_hand": BY_HAND,
    "outside": OUTSIDE,
    "leftovers": LEFTOVERS,
    "phasechange": PHASE_CHANGE,
    "risk": RISK,
    "sound_marks": SOUND_MARKS,
    "vitals": RUN_COUNTERS,
}
OUTBOX_KINDS: dict[str, Layout[Any]] = {
    "signal": SIGNAL,
    "order": ORDER,
    "fill": FILL,
    "disposal": DISPOSAL,
    "adoption": ADOPTION,
    "operation": OPERATION,
    "movement": MOVEMENT,
    "cash": CASH_ENTRY,
    "position": POSITION,
    "stoprule": STOP,
    "entryban": ENTRY_BAN,
    "redemption": REDEMPTION,
    "halt": HALT,
    "phasechange": PHASE_CHANGE,
    "alert": ALERT,
    "act": ACT,
    "passedover": PASSED_OVER,
}
_META = {layout.record_type: (key, layout) for key, layout in META_KEYS.items()}
_OUTBOX = {layout.record_type: (kind, layout) for kind, layout in OUTBOX_KINDS.items()}


def to_statement(record: StoredRecord) -> tuple[str, Sequence[Any]] | None:
    """The SQL that stores a record, with its parameters. None for one that only the outbox holds."""
    if table := TABLES.get(type(record)):
        return table.upsert, table.values(record)
    if type(record) is Event:
        return UPSERT_EVENT, (record.id, EVENT.to_json(record))
    if type(record) is Operation:
        return UPSERT_OPERATION, (
            record.id,
            record.event_id,
            record.open,
            bool(record.refusal),
            OPERATION.to_json(record),
        )
    if type(record) is Redemption:
        return UPSERT_REDEMPTION, (record.market_id, record.done, REDEMPTION.to_json(record))
    if type(record) in (Alert, PassedOver):
        return None
    if type(record) not in _META:
        raise TypeError(f"the store has no place for a {type(record).__name__}")
    key, layout = _META[type(record)]
    stored = layout.dump(record)
    if type(record) is RunCounters:
        stored.marks = msgspec.UNSET  # they go to `positions.mark`
    return UPSERT_META, (key, msgspec.json.encode(stored).decode())


def to_outbox(outbox_event: OutboxEvent) -> tuple[str, str | None, str]:
    """The kind, signal_id and body of an event's outbox row."""
    if type(outbox_event) not in _OUTBOX:
        raise TypeError(f"the outbox has no kind for a {type(outbox_event).__name__}")
    kind, layout = _OUTBOX[type(outbox_event)]
    return kind, outbox_event.signal_id if isinstance(outbox_event, Lineage) else None, layout.to_json(outbox_event)
