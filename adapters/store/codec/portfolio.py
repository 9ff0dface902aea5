"""Positions and cash, and what else is in the wallet."""

from pm_engine.adapters.layout import Choice, Each, KeyedBy, Layout
from pm_engine.adapters.store.codec.orders import LINEAGE
from pm_engine.engine.records.cash import CashCheck, CashEntry, CashKind, Difference, IncomeCursor, Payment, RecentEntry
from pm_engine.engine.records.ledger import Account, Adoption, Disposal, Position
from pm_engine.engine.records.paper import RewardEstimate
from pm_engine.engine.records.reports import ListedOrder
from pm_engine.engine.records.stored import Cursor
from pm_engine.engine.records.wallet import Leftovers, Newest, OtherStoreState, Outside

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
POSITION = Layout(
    Position,
    {
        **LINEAGE,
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
        **LINEAGE,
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
        **LINEAGE,
        "position_id": "position_id",
        "shares": "shares",
        "cash": "cash",
        "basis": "basis",
        "who": "who",
        "at": "at",
    },
)
LEFTOVERS = Layout(Leftovers, {"shares": "shares"})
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
CURSOR = Layout(Cursor, {"name": "name", "since": "since", "key": "key"})
