"""What is stored of the wallet's own transactions. Anyone who has a payload can send it, so none enters the outbox."""

from collections.abc import Mapping

import attrs

from pm_engine.engine.records.chain import SignedTransaction


@attrs.frozen
class Attempt:
    """One signed transaction, and what it holds."""

    signed: SignedTransaction
    calls: Mapping[str, int]  # by operation, how many of its next calls. Empty if it only uses up the nonce
    at: float


@attrs.frozen
class PendingNonce:
    """All that has been signed under one nonce, oldest first, until its fate is proved. At most one of them runs."""

    attempts: tuple[Attempt, ...]
    references: tuple[str, ...] = ()  # what the sends have returned
    used: bool = False  # something has used the nonce, so nothing more is sent under it

    @property
    def nonce(self) -> int:
        return self.attempts[0].signed.nonce

    @property
    def operation_ids(self) -> list[str]:
        return list(dict.fromkeys(each for attempt in self.attempts for each in attempt.calls))


@attrs.frozen
class TransactionState:
    pending: tuple[PendingNonce, ...] = ()  # at most one is unused
    allowance_full_at: float = 0  # when the allowance of transactions will be whole again


@attrs.frozen
class BookedTransaction:
    """One whose moves are in the ledger, so that it is never booked again as an operation by hand or as a payout."""

    hash: str
    at: float  # in the venue's time


@attrs.frozen
class ByHandCursor:
    """The venue's time before which every split, merge and convert by hand is booked."""

    since: float


BOOKED_KEPT_SECONDS = 5 * 86_400  # before that cursor. The search for a payout's receipts goes back four days
