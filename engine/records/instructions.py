"""What an operator can ask for."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

import attrs

from pm_engine.engine.amounts import dollars, plain
from pm_engine.engine.records.feed import BestQuotes
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.orders import Order, OrderType, Side
from pm_engine.engine.records.refusals import Refusal


@attrs.frozen
class SetHalt:
    kind: HaltKind


@attrs.frozen
class LiftHalt:
    kind: HaltKind
    only_own: bool = False  # it only undoes an operator's own halt, and so can reset no limit and forgive nothing


@attrs.frozen
class PauseStrategy:
    strategy: str


@attrs.frozen
class ResumeStrategy:
    """End one strategy's pause, and forgive its failures."""

    strategy: str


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
    shares: int | None = None  # all of them by default
    min_price: int | None = None
    request_id: str = ""

    def describe(self) -> str:
        size = f"{plain(self.shares)} of " if self.shares else ""
        least = f" at {plain(self.min_price)} or better" if self.min_price else ""
        return f"exit {size}{self.position or 'all'}{least}"


@attrs.frozen
class TakeBackExit:
    """End the operator's own exit of a position, named as in `ExitPosition`, or of every one."""

    position: str | None


@attrs.frozen(kw_only=True)
class PlaceOrder:
    """An order of the operator's. A buy has `shares` or `cash`; a sell with neither is for all that is free."""

    side: Side
    token_id: str
    shares: int | None = None
    cash: int | None = None
    price: int | None = None  # the limit. With none, it takes the best price of the moment and no worse
    immediate: bool = False  # what does not fill at once is cancelled, as it is with no price
    force_price: bool = False  # the price is meant, however far from the market
    strategy: str | None = None  # the owner, in place of whoever is in the outcome, or the operator
    request_id: str = ""

    def describe(self) -> str:
        size = dollars(self.cash) if self.cash else plain(self.shares) if self.shares else "all"
        return (
            f"{self.side.lower()} {size} of {self.token_id} at {plain(self.price) if self.price else 'the best price'}"
        )


@attrs.frozen
class CancelOrders:
    """Cancel the engine's order whose id starts so, or all of them if that is None."""

    order_id: str | None


@attrs.frozen
class Adopt:
    """Give a strategy the wallet's outside shares of one token, or of all if that is None."""

    token_id: str | None
    strategy: str | None = None  # needed only if there are several
    price: int | None = None  # what a share cost with fees, in place of the venue's figure
    agreed: str = ""  # the `fingerprint` of the offers that the operator was shown, if any were


# `Adopt` is not among these, as it first needs a reading of the wallet.
Instruction: TypeAlias = (
    SetHalt
    | LiftHalt
    | PauseStrategy
    | ResumeStrategy
    | Resolve
    | Redeem
    | ExitPosition
    | TakeBackExit
    | PlaceOrder
    | CancelOrders
)


@attrs.frozen
class NamedOutcome:
    token_id: str
    label: str
    slug: str  # of its market
    held: int


@attrs.frozen(kw_only=True)
class OrderPreview:
    """What a `PlaceOrder` would become now."""

    token_id: str
    label: str
    strategy: str
    side: Side
    order_type: OrderType
    price: int
    shares: int
    cash: int
    fee: int  # if it all took liquidity at its price
    quote: BestQuotes
    held: int
    refusal: Refusal | None
    notes: Sequence[str]  # what to know before agreeing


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


@attrs.frozen
class OrderAct(Act):
    """A buy, sell or cancel as it is answered: with its orders as they now stand, which `done` and `result` tell of."""

    orders: Sequence[Order] = ()
