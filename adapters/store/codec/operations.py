"""Splits, merges, converts and redemptions, and their transactions."""

from pm_engine.adapters.layout import Choice, Each, Layout, OrNone
from pm_engine.adapters.store.codec.orders import LINEAGE, REFUSAL
from pm_engine.engine.records.chain import SignedTransaction
from pm_engine.engine.records.operations import Movement, Operation, OperationKind, OperationState, PricedOutcome
from pm_engine.engine.records.transactions import (
    Attempt,
    BookedTransaction,
    ByHandCursor,
    PendingNonce,
    TransactionState,
)
from pm_engine.engine.records.wallet import Redemption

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
PRICED_OUTCOME = Layout(PricedOutcome, {"market_id": "market_id", "token_id": "token_id", "price": "price"})
OPERATION = Layout(
    Operation,
    {
        **LINEAGE,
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
        **LINEAGE,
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
