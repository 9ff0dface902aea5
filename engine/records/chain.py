"""The wallet's own transactions: what one is to do, its signed form, and what the chain says became of it."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

import attrs

from pm_engine.engine.records.markets import Event, Market

# "merge_set" turns one Yes of every outcome of a protocol v2 event, its unlisted Other included, into a dollar.
CallKind: TypeAlias = Literal["split", "merge", "convert", "merge_set", "redeem"]
ActivityKind: TypeAlias = Literal[
    "split", "merge", "convert", "reward", "maker_rebate", "taker_rebate", "yield", "deposit", "withdrawal"
]


@attrs.frozen(kw_only=True)
class ChainCall:
    """One call of a contract. Amounts are in millionths."""

    kind: CallKind
    event: Event
    markets: tuple[Market, ...] = ()  # one, but several for a protocol v1 convert, and none for "merge_set"
    shares: int = 0  # of each token that it takes or makes
    token_id: str = ""  # for a protocol v2 redemption. One of v1 takes all that the wallet has of the market


@attrs.frozen(kw_only=True)
class SignedTransaction:
    """A transaction that anyone who holds it can send. Of all that are signed under one nonce, at most one runs."""

    id: str  # the hash that was signed
    nonce: int
    payload: str = attrs.field(repr=False)  # all that the adapter needs to send it, and to find it afterwards
    deadline: float | None = None  # after which it can no longer run, by the chain's clock


@attrs.frozen(kw_only=True)
class WalletMoves:
    """What one successful transaction changed in the wallet, by its receipt. Amounts are in millionths, and net."""

    transaction: str  # its hash
    at: float  # of its block
    cash: int
    shares: Mapping[str, int]  # by token


@attrs.frozen
class MayStillRun:
    """Nothing has used the nonce yet, or something has and it cannot yet be told what."""

    nonce_used: bool = False


@attrs.frozen
class Ran:
    signed_id: str
    moves: WalletMoves


@attrs.frozen
class CannotRun:
    """It is proved that none has run, and that none can: the nonce went to another, or every deadline has passed."""

    cause: str


Fate: TypeAlias = MayStillRun | Ran | CannotRun


@attrs.frozen(kw_only=True)
class Activity:
    """A row of the venue's index of the wallet, other than a trade or a redemption."""

    kind: ActivityKind
    transaction: str  # its hash, in lower case
    cash: int  # never negative. For a split, merge or convert, only the receipt is to be relied on
    market_id: str  # empty for income and transfers
    at: float
