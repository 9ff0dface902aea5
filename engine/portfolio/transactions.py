"""The wallet's transactions that may still run, those that are booked, and when the next may be signed or sent.

`account/transactions.py` is the job that acts on this. All that a restart needs is stored. The times of the next look
and the next send are not, so a start looks at once, and sends again what has not run.
"""

import math
from collections.abc import Iterable

import attrs

from pm_engine.engine.journal import Journal
from pm_engine.engine.portfolio.unbooked import UnbookedTransactions
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.records.transactions import (
    BOOKED_KEPT_SECONDS,
    Attempt,
    BookedTransaction,
    ByHandCursor,
    PendingNonce,
)
from pm_engine.engine.util.backoff import backoff_seconds

DAY_SECONDS = 86_400
BURST_SHARE = 4  # a quarter of a day's transactions may go at once, and the rest come back evenly
STUCK_SECONDS = 60  # after which another transaction may take the nonce
LONGEST_STUCK_SECONDS = 600
SLOW_LOOK_SECONDS = 10  # between looks at one that is stuck
RESEND_AFTER_ERROR_SECONDS = 5
RESEND_AFTER_SILENCE_SECONDS = 45
LONGEST_RESEND_SECONDS = 3600
REFERENCES_KEPT = 10


@attrs.define
class Delivery:
    """How the sending of one nonce's latest attempt stands."""

    sends: int = 0
    send_at: float = -math.inf
    look_at: float = -math.inf
    problem: str = ""  # what went wrong last


class WalletTransactions:
    def __init__(self, journal: Journal, recovered: Recovered, per_day: int) -> None:
        self.by_hand_since = _by_hand_since(recovered)
        self.unbooked = UnbookedTransactions()
        self.sign_at = -math.inf  # after a hindrance, nothing new is signed before this
        self._journal = journal
        self._state = recovered.transactions
        self._booked = {each.hash: each.at for each in recovered.booked_transactions}
        self._deliveries: dict[int, Delivery] = {}  # by nonce
        self._burst = max(per_day // BURST_SHARE, 1)
        self._refill_seconds = DAY_SECONDS / (per_day - self._burst)

    @property
    def pending(self) -> tuple[PendingNonce, ...]:
        return self._state.pending

    @property
    def in_flight(self) -> bool:
        """Whether a transaction of ours may have moved the wallet's cash or shares, and is not yet booked."""
        return bool(self._state.pending)

    @property
    def unused(self) -> PendingNonce | None:
        """The one nonce under which something can still run. Whatever is signed next must be signed under it."""
        return next((each for each in self._state.pending if not each.used), None)

    def under(self, nonce: int) -> PendingNonce | None:
        return next((each for each in self._state.pending if each.nonce == nonce), None)

    def is_stuck(self, pending: PendingNonce, now: float) -> bool:
        """Whether its latest attempt has had its time. Each further attempt gets longer."""
        patience = backoff_seconds(STUCK_SECONDS, LONGEST_STUCK_SECONDS, len(pending.attempts))
        return abs(now - pending.attempts[-1].at) >= patience

    def delivery(self, pending: PendingNonce) -> Delivery:
        return self._deliveries.setdefault(pending.nonce, Delivery())

    def looking(self, pending: PendingNonce, now: float) -> None:
        self.delivery(pending).look_at = now + SLOW_LOOK_SECONDS if self.is_stuck(pending, now) else now

    def allowed_at(self, count: int = 1) -> float:
        """From when the day's allowance has room for so many more transactions."""
        return self._state.allowance_full_at - (self._burst - count) * self._refill_seconds

    def add(self, attempt: Attempt, now: float, *, is_redemption: bool) -> None:
        """Store a signed transaction. A redemption never waits for the allowance, and never takes the last of it."""
        earlier = self.under(attempt.signed.nonce)
        self._put(attrs.evolve(earlier, attempts=(*earlier.attempts, attempt)) if earlier else PendingNonce((attempt,)))
        self._deliveries.pop(attempt.signed.nonce, None)
        if not is_redemption or self.allowed_at(2) <= now:
            self._save(allowance_full_at=max(self._state.allowance_full_at, now) + self._refill_seconds)

    def sent(self, pending: PendingNonce, reference: str, problem: str, retry_after: float, now: float) -> None:
        """Set when to send it again. Each send may count against the relayer's quota, so the pauses double."""
        delivery = self.delivery(pending)
        delivery.sends += 1
        delivery.problem = problem
        first_pause = RESEND_AFTER_ERROR_SECONDS if problem else RESEND_AFTER_SILENCE_SECONDS
        delivery.send_at = now + max(backoff_seconds(first_pause, LONGEST_RESEND_SECONDS, delivery.sends), retry_after)
        self.sign_at = max(self.sign_at, now + retry_after)
        if reference and reference not in pending.references:
            self._put(attrs.evolve(pending, references=(*pending.references, reference)[-REFERENCES_KEPT:]))

    def set_used(self, pending: PendingNonce, *, used: bool) -> None:
        """A block that was not final can be undone. The nonce is then taken up again, unless a later one has been."""
        if used or self.unused is None:
            self._put(attrs.evolve(pending, used=used))

    def remove(self, pending: PendingNonce) -> None:
        self._deliveries.pop(pending.nonce, None)
        self._save(pending=tuple(each for each in self._state.pending if each.nonce != pending.nonce))

    def is_booked(self, transaction: str) -> bool:
        return transaction.lower() in self._booked

    def set_booked(self, transactions: Iterable[str], at: float) -> None:
        for transaction in map(str.lower, transactions):
            self._booked[transaction] = at
            self.unbooked.remove(transaction)
            self._journal.save(BookedTransaction(transaction, at))

    def set_by_hand_since(self, since: float) -> None:
        self.by_hand_since = since
        self._journal.save(ByHandCursor(since))
        self._booked = {each: at for each, at in self._booked.items() if at >= since - BOOKED_KEPT_SECONDS}

    def _put(self, pending: PendingNonce) -> None:
        by_nonce = {each.nonce: each for each in (*self._state.pending, pending)}
        self._save(pending=tuple(by_nonce.values()))

    def _save(self, **changes: object) -> None:
        if (state := attrs.evolve(self._state, **changes)) != self._state:  # type: ignore[arg-type]
            self._state = state
            self._journal.save(state)


def _by_hand_since(recovered: Recovered) -> float | None:
    """Until a cursor is stored, operations by hand count from the opening cash, however many runs have ended since."""
    if recovered.by_hand:
        return recovered.by_hand.since
    return recovered.income_cursor.opened_at if recovered.income_cursor else recovered.account.trades_read_to
