"""Picks out the payments in the venue's index that have yet to be booked: income, deposits and withdrawals.

A row has no id, so rows are counted: if the index lists three equal payments in one transaction and two are taken, one
is new. Each reading goes back well before the last, as the index lags. What has been taken since then is stored in the
same commit as its entry, so a payment is booked once, whenever the process is killed.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import attrs

from pm_engine.engine.amounts import CENT
from pm_engine.engine.journal import Journal
from pm_engine.engine.records.cash import INCOME_KINDS, TRANSFER_KINDS, CashKind, IncomeCursor, Payment
from pm_engine.engine.records.chain import Activity

LOOKBACK_SECONDS = 6 * 3600
REDATING_SECONDS = 3600  # by which the index might move a row's time, so a payment is remembered that much longer
# A payment this long before or after the opening cash was read may or may not be in it.
BEFORE_OPENING_SECONDS = 60
AFTER_OPENING_SECONDS = 15


class IncomeLog:
    def __init__(self, journal: Journal, cursor: IncomeCursor) -> None:
        self._journal = journal
        self._cursor = cursor

    @classmethod
    def opened(cls, journal: Journal, at: float) -> "IncomeLog":
        """The log of a store whose opening cash was read at this time."""
        cursor = IncomeCursor(opened_at=at, since=at - BEFORE_OPENING_SECONDS)
        journal.save(cursor)
        return cls(journal, cursor)

    @property
    def since(self) -> float:
        """The time from which the index is to be read."""
        return self._cursor.since

    @property
    def opened_at(self) -> float:
        return self._cursor.opened_at

    def new_payments(self, rows: Sequence[Activity]) -> list[Payment]:
        listed = Counter(payment for payment in _payments_in(rows) if payment.at >= self.since)
        return list((listed - Counter(self._cursor.taken)).elements())

    def may_be_in_opening_cash(self, payment: Payment) -> bool:
        return payment.at <= self.opened_at + AFTER_OPENING_SECONDS

    def take(self, payment: Payment) -> None:
        self._keep(attrs.evolve(self._cursor, taken=(*self._cursor.taken, payment)))

    def advance(self, explained_to: float) -> None:
        """Move on after a whole reading. No cash that moved before `explained_to` still waits for its cause."""
        since = max(self.since, explained_to - LOOKBACK_SECONDS)
        taken = tuple(payment for payment in self._cursor.taken if payment.at >= since - REDATING_SECONDS)
        self._keep(attrs.evolve(self._cursor, since=since, taken=taken))

    def _keep(self, cursor: IncomeCursor) -> None:
        if cursor != self._cursor:
            self._cursor = cursor
            self._journal.save(cursor)


def _payments_in(rows: Sequence[Activity]) -> Iterator[Payment]:
    """A transfer of under a cent is rounding, and one in a transaction with other rows may be their cash again."""
    with_other_rows = {row.transaction for row in rows if row.kind not in TRANSFER_KINDS}
    for row in rows:
        is_income = row.kind in INCOME_KINDS and row.cash > 0
        is_transfer = row.kind in TRANSFER_KINDS and row.cash >= CENT and row.transaction not in with_other_rows
        if is_income or is_transfer:
            kind = CashKind(row.kind)
            yield Payment(row.transaction, kind, -row.cash if kind is CashKind.WITHDRAWAL else row.cash, row.at)
