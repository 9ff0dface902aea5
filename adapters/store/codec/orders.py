"""Orders, from the signal to the fill, and stops."""

from pm_engine.adapters.layout import AsJson, Choice, Field, Layout, OrNone
from pm_engine.engine.records.ledger import Fill
from pm_engine.engine.records.order_states import Ending, State
from pm_engine.engine.records.orders import Order, OrderType, Role, Side, Signal
from pm_engine.engine.records.refusals import Reason
from pm_engine.engine.records.reports import TradeStatus
from pm_engine.engine.records.stops import StopRule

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
ENDING = Choice(Ending, {"filled": "filled", "cancelled": "cancelled", "expired": "expired"})
LINEAGE: dict[str, Field] = {
    "signal_id": "signal_id",
    "strategy": "strategy",
    "event_id": "event_id",
    "revision": "revision",
    "market_id": "market_id",
    "token_id": "token_id",
    "label": "label",
}
_TERMS: dict[str, Field] = {
    **LINEAGE,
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
        **LINEAGE,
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
