"""Explains a live wallet's cash: what the ledger's own trading did not move becomes income or another `CashEntry`.

The ledger's cash follows the wallet's at once, and any difference waits in `account.unexplained`. It leaves in one of
four ways:

- Its cause is booked, as a fill, a payout or a transaction of ours is. The next reading then shows no difference.
- The venue's index lists it as income, a deposit or a withdrawal.
- The receipt of a split, merge or convert by hand shows it to be the owner's.
- It lasts: two readings ten minutes apart show the same difference, each with no trade or transaction of ours under
  way. The part that outside trading explains is then entered as that, and the rest as a deposit or a withdrawal.

An entry is corrected for a week, if its cause turns up after all. Steps of under a cent are rounding. They stay in
`unexplained`, and make no entry.

What must hold: only a reading of the wallet changes the ledger's cash. All else here moves cash between `unexplained`
and an entry. Times are the venue's.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import attrs

from pm_engine.engine.amounts import CENT, dollars
from pm_engine.engine.journal import Journal
from pm_engine.engine.portfolio.income import IncomeLog
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.portfolio.outside_cash import OutsideActivity
from pm_engine.engine.records.cash import INCOME_KINDS, CashCheck, CashEntry, CashKind, Difference, Payment, RecentEntry
from pm_engine.engine.records.chain import Activity
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.util.structs import replace

LASTING_SECONDS = 600
CORRECTABLE_SECONDS = 7 * 86_400
BALANCE_LAG_SECONDS = 120  # by which a reading may be off from the time of what it shows
READ_INCOME_EVERY_SECONDS = 600  # while the cash shows no sign of any
MOST_DIFFERENCES = 40
MOST_RECENT = 100


def transfer_kind(cash: int) -> CashKind:
    return CashKind.DEPOSIT if cash > 0 else CashKind.WITHDRAWAL


def set_paper_cash(ledger: Ledger, cash: int, now: float) -> None:
    """`paper.cash` opens a new store. A later change of it is a deposit or a withdrawal."""
    account = ledger.account
    if not (account.opening_cash or account.entries):
        ledger.set_account(replace(account, opening_cash=cash))
    elif change := cash - account.capital:
        ledger.enter(CashEntry(id=account.entries + 1, kind=transfer_kind(change), cash=change, at=now))


class CashReconciler:
    """The state of a store whose opening cash has been read."""

    def __init__(self, journal: Journal, ledger: Ledger, check: CashCheck, income: IncomeLog) -> None:
        self.check = check
        self.income = income
        self.lasting: Difference | None = None  # that of the latest reading, if it has lasted
        self._journal = journal
        self._ledger = ledger
        self._income_read_at = -math.inf

    @classmethod
    def opened(cls, journal: Journal, ledger: Ledger, outside_shares: Mapping[str, int]) -> "CashReconciler":
        """Begin from the ledger as it stands, whose cash is taken to be all explained."""
        check = _agreement(ledger, outside_shares)
        journal.save(check)
        return cls(journal, ledger, check, IncomeLog.opened(journal, check.agreed_at))

    @classmethod
    def restored(cls, journal: Journal, ledger: Ledger, recovered: Recovered) -> "CashReconciler | None":
        """None for a store that has yet to read its opening cash.

        One from before entries were kept begins where its last run ended: its opening cash holds all until then.
        """
        if recovered.cash_check and recovered.income_cursor:
            return cls(journal, ledger, recovered.cash_check, IncomeLog(journal, recovered.income_cursor))
        if ledger.account.swept_at is not None and (ledger.account.opening_cash or ledger.account.cash_flow):
            return cls.opened(journal, ledger, recovered.outside.shares)
        return None

    @property
    def income_due(self) -> bool:
        """Whether the index should be read now."""
        waited = abs(_venue_time(self._ledger) - self._income_read_at)
        return abs(self._ledger.account.awaiting_cause) >= CENT or waited >= READ_INCOME_EVERY_SECONDS

    def take_balance(self, balance: int, outside_shares: Mapping[str, int], *, at_rest: bool) -> None:
        """Take in the wallet's cash. Unless our trades and transactions are `at_rest`, it may show any of them."""
        self._ledger.set_cash(balance)
        self.lasting = None
        cash = self._ledger.account.awaiting_cause
        now = _venue_time(self._ledger)
        if abs(cash) < CENT:
            self._agree(outside_shares)
        elif at_rest:
            seen = next((each for each in self.check.differences if abs(each.cash - cash) < CENT), None)
            if seen is None:
                new = Difference(cash=cash, at=now, wallet_change=balance - self.check.balance)
                self._keep(attrs.evolve(self.check, differences=(*self.check.differences, new)[-MOST_DIFFERENCES:]))
            elif now - seen.at >= LASTING_SECONDS:
                self.lasting = seen

    def take_activity(self, rows: Sequence[Activity]) -> int:
        """Book the payments in a whole reading of the index. Returns how much of that is income."""
        before = self._ledger.account.income
        for payment in self.income.new_payments(rows):
            self.income.take(payment)
            self._book_payment(payment)
            self.lasting = None
        self._income_read_at = _venue_time(self._ledger)
        self.income.advance(min([self.check.agreed_at, *(recent.since for recent in self.check.recent)]))
        return self._ledger.account.income - before

    def enter_outside(self, cash: int, at: float, transaction: str, used: Mapping[str, int]) -> None:
        """Enter the owner's part of a split, merge or convert by hand, which its receipt gives exactly.

        The outside shares that it `used` are accounted for, and so can explain no other cash.
        """
        if abs(cash) >= CENT and at > self.income.opened_at:  # an earlier one is in the opening cash
            self._enter(CashKind.OUTSIDE, cash, at, transaction)
            shares = Counter(self.check.outside_shares)
            shares.subtract(used)
            self._keep(attrs.evolve(self.check, outside_shares=dict(shares)))
            self.lasting = None

    def enter_lasting(self, outside: OutsideActivity) -> None:
        """Make the entries for the difference that has lasted."""
        difference = self.lasting
        assert difference
        self.lasting = None
        booked_change = difference.wallet_change - difference.cash
        undone = next((each for each in self.check.recent if abs(each.entry.cash + difference.cash) < CENT), None)
        if undone and abs(difference.wallet_change) < abs(booked_change):  # the ledger moved, and not the wallet
            self._correct(undone, 0, "its cause has been booked")
        else:
            part = difference.cash if self._was_paid_elsewhere(difference) else outside.part_of(difference.cash)
            for kind, cash in (CashKind.OUTSIDE, part), (transfer_kind(difference.cash - part), difference.cash - part):
                if abs(cash) >= CENT:
                    recent = RecentEntry(self._enter(kind, cash, difference.at), self.check.agreed_at)
                    self._keep(attrs.evolve(self.check, recent=(recent, *self.check.recent)[:MOST_RECENT]))
        self._agree(outside.shares_after)

    def _was_paid_elsewhere(self, difference: Difference) -> bool:
        """Whether it is booked cash that the wallet never showed, as a payout or income in USDC.e is."""
        new_income = self._ledger.account.income - self.check.income
        return not difference.wallet_change or abs(difference.cash + new_income) < CENT

    def _book_payment(self, payment: Payment) -> None:
        """Of two entries for one difference, the transfer comes first in `recent`, and so is the one corrected."""
        mistaken = next((recent for recent in self.check.recent if _may_hold(recent, payment)), None)
        beyond = self._ledger.account.awaiting_cause - payment.cash
        unseen = beyond <= -CENT if payment.cash > 0 else beyond >= CENT
        if not mistaken and unseen and self.income.may_be_in_opening_cash(payment):
            return
        self._enter(payment.kind, payment.cash, payment.at, payment.transaction)
        if mistaken:
            cause = "income" if payment.kind in INCOME_KINDS else f"a {payment.kind}"
            self._correct(mistaken, mistaken.entry.cash - payment.cash, f"{dollars(abs(payment.cash))} was {cause}")

    def _enter(self, kind: CashKind, cash: int, at: float, transaction: str = "") -> CashEntry:
        entry = CashEntry(id=self._ledger.account.entries + 1, kind=kind, cash=cash, at=at, transaction=transaction)
        self._ledger.explain(entry)
        return entry

    def _correct(self, recent: RecentEntry, cash: int, why: str) -> None:
        """Change an entry's amount. A deposit that goes below zero becomes a withdrawal."""
        old = recent.entry
        cash = cash if abs(cash) >= CENT else 0
        kind = transfer_kind(cash) if cash and old.kind is not CashKind.OUTSIDE else old.kind
        new = attrs.evolve(old, kind=kind, cash=cash, correction=why)
        self._ledger.explain(new, replacing=old)
        kept = (RecentEntry(new, each.since) if each is recent else each for each in self.check.recent)
        self._keep(attrs.evolve(self.check, recent=tuple(kept)))

    def _agree(self, outside_shares: Mapping[str, int]) -> None:
        """All of the cash is explained, but for rounding."""
        ledger = self._ledger
        now = _venue_time(ledger)
        ledger.set_account(replace(ledger.account, rounding=ledger.account.unexplained))
        recent = tuple(each for each in self.check.recent if now - each.entry.at < CORRECTABLE_SECONDS)
        self._keep(attrs.evolve(_agreement(ledger, outside_shares), recent=recent))

    def _keep(self, check: CashCheck) -> None:
        if check != self.check:
            self.check = check
            self._journal.save(check)


def _agreement(ledger: Ledger, outside_shares: Mapping[str, int]) -> CashCheck:
    return CashCheck(
        agreed_at=_venue_time(ledger),
        balance=ledger.settled_cash,
        outside_shares=outside_shares,
        income=ledger.account.income,
    )


def _may_hold(recent: RecentEntry, payment: Payment) -> bool:
    """Whether the payment was made while the entry's cash moved."""
    return recent.since - BALANCE_LAG_SECONDS <= payment.at <= recent.entry.at + BALANCE_LAG_SECONDS


def _venue_time(ledger: Ledger) -> float:
    """When the orders were last reconciled. It stands still while they cannot be, so no difference lasts meanwhile."""
    return ledger.account.trades_read_to or ledger.account.swept_at or 0
