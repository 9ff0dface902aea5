"""Every name that the store holds: tables, columns, JSON fields, enum values, meta keys and outbox kinds.

In each mapping the stored name is on the left, and the engine's own on the right. A rename in the engine changes only
the right side. A change on the left is a new format: see docs/formats.md.

`tables` says where each record goes. The other modules hold the layouts of the records, by subject.
"""

from pm_engine.adapters.store.codec.control import HALT, HOLDS, PAUSES, PHASE, RISK, SOUND_MARKS
from pm_engine.adapters.store.codec.markets import EVENT
from pm_engine.adapters.store.codec.measures import STRATEGY_STATUS
from pm_engine.adapters.store.codec.operations import BY_HAND, OPERATION, REDEMPTION, TRANSACTIONS
from pm_engine.adapters.store.codec.orders import ORDER, ORDER_TYPE, SIDE, SIGNAL, STOP
from pm_engine.adapters.store.codec.portfolio import (
    ACCOUNT,
    CASH_CHECK,
    CASH_KIND,
    INCOME_CURSOR,
    OTHER_STORE,
    OUTSIDE,
    REWARD_ESTIMATE,
)
from pm_engine.adapters.store.codec.tables import META_KEYS, OUTBOX_KINDS, TABLES, UPSERT_META, to_outbox, to_statement

__all__ = [
    "ACCOUNT",
    "BY_HAND",
    "CASH_CHECK",
    "CASH_KIND",
    "EVENT",
    "HALT",
    "HOLDS",
    "INCOME_CURSOR",
    "META_KEYS",
    "OPERATION",
    "ORDER",
    "ORDER_TYPE",
    "OTHER_STORE",
    "OUTBOX_KINDS",
    "OUTSIDE",
    "PAUSES",
    "PHASE",
    "REDEMPTION",
    "REWARD_ESTIMATE",
    "RISK",
    "SIDE",
    "SIGNAL",
    "SOUND_MARKS",
    "STOP",
    "STRATEGY_STATUS",
    "TABLES",
    "TRANSACTIONS",
    "UPSERT_META",
    "to_outbox",
    "to_statement",
]
