"""An operation is a split, merge, convert or redemption: a change to the wallet that the chain makes, with no trade.

None of them carries an id on the chain, so one that is sent twice runs twice. All four go through these states:

    PENDING    yielded by a strategy, and not yet admitted
    QUEUED     admitted. Its cash or shares are reserved, and no transaction that holds it can run
    SIGNED     a stored transaction holds it, and may run at any moment. On paper, it waits for `paper.chain_seconds`
    DONE       a receipt has proved it, and it is booked
    FAILED     it is proved that it did not run and cannot, or the operator has said so
    CANCELLED  withdrawn while it was queued
    REFUSED    turned down by the shard or by admission

Only proof or the operator takes an operation out of SIGNED. It goes back to QUEUED for another try, or for its next
call where a wallet sends them one by one.
"""

import hashlib
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Literal, TypeAlias

import attrs

from pm_engine.engine.amounts import plain
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import Lineage
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.util.structs import replace

OperationKind: TypeAlias = Literal["split", "merge", "convert", "redeem"]
OperationMove: TypeAlias = Literal["admitted", "refused", "signed", "requeued", "ran", "failed", "withdrawn"]

ID_PREFIX = "op-"
BY_HAND = "by hand"  # in place of a hook, for an operation that the wallet's owner made


class OperationState(StrEnum):
    PENDING = "PENDING"
    QUEUED = "QUEUED"
    SIGNED = "SIGNED"
    DONE = "DONE"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    REFUSED = "REFUSED"


# A state that is missing here is final, and a move that is missing is a bug.
MOVES: dict[OperationState, dict[OperationMove, OperationState]] = {
    OperationState.PENDING: {
        "admitted": OperationState.QUEUED,
        "refused": OperationState.REFUSED,
        "ran": OperationState.DONE,  # by hand, and so first heard of when it is over
    },
    OperationState.QUEUED: {
        "signed": OperationState.SIGNED,
        "failed": OperationState.FAILED,
        "withdrawn": OperationState.CANCELLED,
    },
    OperationState.SIGNED: {
        "signed": OperationState.SIGNED,  # anew, under the same nonce
        "requeued": OperationState.QUEUED,
        "ran": OperationState.DONE,
        "failed": OperationState.FAILED,
    },
}


@attrs.frozen
class PricedOutcome:
    """An outcome whose shares an operation takes or brings. Cost is shared among those that it brings by `price`."""

    market_id: str
    token_id: str
    price: int


class Operation(Lineage, frozen=True, kw_only=True):
    """Its lineage names the first outcome that it takes or, for a split, brings. Amounts are in millionths."""

    kind: OperationKind
    market_ids: tuple[str, ...]  # one, but for a convert all those whose No it takes
    shares: int  # of each outcome
    outcomes: tuple[PricedOutcome, ...]
    reserved_shares: Mapping[str, int]  # by token, those that its remaining calls will take
    hook: str
    reason: str
    state: OperationState = OperationState.PENDING
    refusal: Reason | None = None
    detail: str = ""  # why it waits, or ended as it did
    calls_done: int = 0
    failures: int = 0  # the transactions of its present call that are proved not to have run
    transactions: tuple[str, ...] = ()  # the hashes of those that ran
    cash: int = 0  # the change in the engine's cash so far. That of a redemption is in its `Disposal`
    fee: int = 0
    realized: int = 0
    created_at: float
    updated_at: float

    @property
    def id(self) -> str:
        return self.signal_id

    @property
    def open(self) -> bool:
        return self.state in MOVES

    @property
    def reserved(self) -> int:
        """The cash that it could still spend."""
        return self.shares if self.kind == "split" and self.open else 0

    @property
    def may_have_run(self) -> bool:
        """Whether the balances may show it before it is booked. A payout is judged apart, whoever redeems."""
        return self.state is OperationState.SIGNED and self.kind != "redeem"

    @property
    def token_ids(self) -> list[str]:
        return [outcome.token_id for outcome in self.outcomes]

    def stakes(self) -> list[Lineage]:
        """Its lineage in each of its outcomes."""
        own = Lineage(**self.fields_of(Lineage))
        return [replace(own, market_id=each.market_id, token_id=each.token_id) for each in self.outcomes]

    def after(self, move: OperationMove, detail: str = "") -> "Operation":
        state = MOVES[self.state][move]
        reserved_shares = self.reserved_shares if state in MOVES else {}
        return replace(self, state=state, detail=detail, reserved_shares=reserved_shares)

    def refused(self, refusal: Refusal) -> "Operation":
        return replace(self.after("refused", refusal.detail), refusal=refusal.reason)

    def describe(self) -> str:
        return f"{self.kind} {plain(self.shares)}"


class Movement(Lineage, frozen=True, kw_only=True):
    """What one transaction of an operation did to one position. Its `signal_id` is the operation's id.

    It is booked as a sale or a purchase would be: shares leave for `cash`, or come at a cost of `-cash`. Cost that a
    convert carries over is in both, so only the sum over a transaction's movements is cash that moved.
    """

    kind: OperationKind
    position_id: str
    shares: int  # negative for those that left
    cash: int
    fee: int = 0  # which `cash` is already net of
    realized: int = 0
    transaction: str  # its hash; empty on paper
    at: float


def label_of(kind: OperationKind, markets: Sequence[Market]) -> str:
    more = f" and {len(markets) - 1} more" if len(markets) > 1 else ""
    return (markets[0].label(markets[0].no_token) if kind == "convert" else markets[0].question) + more


def operation_id(unique: str) -> str:
    """An id that is short enough to type, from any text that no other operation has."""
    return ID_PREFIX + hashlib.sha256(unique.encode()).hexdigest()[:16]
