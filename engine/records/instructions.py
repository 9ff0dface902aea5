"""What an operator can ask for."""

import hashlib
from collections.abc import Iterable
from typing import Literal, TypeAlias

import attrs

from pm_engine.engine.records.halts import HaltKind


@attrs.frozen
class SetHalt:
    kind: HaltKind


@attrs.frozen
class LiftHalt:
    kind: HaltKind


@attrs.frozen
class Resolve:
    """Decide an unknown order by hand. It cannot be declared filled, since only the venue's trades are booked.

    With an operation's id, it gives up the wait for that operation's proof.
    """

    order_id: str
    outcome: Literal["gone", "live"]


@attrs.frozen
class Redeem:
    """Try every resolved position now."""

    with_outside: bool = False  # the owner's own shares may be redeemed too
    write_off: bool = False  # a payout that is missing is booked as a loss


@attrs.frozen
class ExitPosition:
    """Sell a position, named by its id or its token. None sells every position, and sets Drain."""

    position: str | None


@attrs.frozen
class Adopt:
    """Give a strategy the wallet's outside shares of one token, or of all if that is None."""

    token_id: str | None
    strategy: str | None = None  # needed only if there are several
    price: int | None = None  # what a share cost with fees, in place of the venue's figure
    agreed: str = ""  # the `fingerprint` of the offers that the operator was shown, if any were


# `Adopt` is not among these, as it first needs a reading of the wallet.
Instruction: TypeAlias = SetHalt | LiftHalt | Resolve | Redeem | ExitPosition


@attrs.frozen(kw_only=True)
class AdoptionOffer:
    """The outside shares of one token, and the terms on which they would be adopted."""

    token_id: str
    label: str
    shares: int
    strategy: str = ""
    cost: int = 0  # fees included
    basis: str = ""  # where that figure came from
    mark: int = 0
    obstacle: str = ""  # why they cannot be adopted now, if they cannot
    transient: bool = False  # the obstacle usually goes within seconds


def fingerprint(offers: Iterable[AdoptionOffer]) -> str:
    """A digest of the offers' terms, to check that they are still those agreed to. Their marks are left out."""
    terms = sorted((offer.token_id, offer.shares, offer.cost, offer.strategy) for offer in offers if not offer.obstacle)
    return hashlib.sha256(repr(terms).encode()).hexdigest()[:16]


@attrs.frozen
class Act:
    """An operator's act, for the audit trail."""

    who: str
    what: str
    done: bool
    result: str
    at: float
    subjects: tuple[str, ...] = ()  # the ids of the orders, signals, operations, positions and tokens that it touched
    request_id: str = ""  # chosen by whoever asked, so that a repeat of the request is known
