"""Cash that moves by no act of the engine's: income, deposits, withdrawals and outside trading.

Amounts are millionths of a dollar. Times are the venue's, as ours may be reset between runs.
"""

from collections.abc import Mapping
from enum import StrEnum

import attrs


class CashKind(StrEnum):
    REWARD = "reward"
    MAKER_REBATE = "maker_rebate"
    TAKER_REBATE = "taker_rebate"
    YIELD = "yield"
    DEPOSIT = "deposit"
    WITHDRAWAL = "withdrawal"
    OUTSIDE = "outside"  # trades and payouts of shares that are not the engine's


INCOME_KINDS = (CashKind.REWARD, CashKind.MAKER_REBATE, CashKind.TAKER_REBATE, CashKind.YIELD)
TRANSFER_KINDS = (CashKind.DEPOSIT, CashKind.WITHDRAWAL)


@attrs.frozen(kw_only=True)
class CashEntry:
    """One such movement. A correction keeps its `id`, and one that leaves nothing of it has no `cash`."""

    id: int
    kind: CashKind
    cash: int  # negative if it left the wallet
    at: float  # when it was made or, if the index does not list it, first seen
    transaction: str = ""  # if the index lists it
    correction: str = ""  # why it has changed, if it has


@attrs.frozen
class Payment:
    """Income or a transfer in the venue's index. Rows have no id, and one transaction may hold equal ones."""

    transaction: str
    kind: CashKind
    cash: int  # negative for a withdrawal
    at: float = attrs.field(eq=False)


@attrs.frozen(kw_only=True)
class IncomeCursor:
    """How far the index has been searched for payments."""

    opened_at: float  # when the opening cash was read
    since: float  # earlier payments are ignored
    taken: tuple[Payment, ...] = ()  # the later ones that are booked, or are part of the opening cash


@attrs.frozen(kw_only=True)
class Difference:
    """An amount by which the wallet's cash has stood above the ledger's."""

    cash: int
    at: float  # when it was first seen
    wallet_change: int  # how far the wallet's own balance had moved by then, since the two last agreed


@attrs.frozen
class RecentEntry:
    """An entry that may yet be corrected. Its cash moved between `since` and its own time."""

    entry: CashEntry
    since: float


@attrs.frozen(kw_only=True)
class CashCheck:
    """How things stood when the ledger last explained all of the wallet's cash, and what has been seen since."""

    agreed_at: float
    balance: int
    outside_shares: Mapping[str, int]
    income: int = 0  # in all
    differences: tuple[Difference, ...] = ()
    recent: tuple[RecentEntry, ...] = ()
