"""A signal is what a strategy asked for, and why. An order is a signal that was admitted."""

from enum import StrEnum
from typing import Any, TypeAlias

from pm_engine.engine.amounts import CENT, MICRO, plain
from pm_engine.engine.records.order_states import OPEN, Ending, State
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.util.structs import Struct, astuple, replace


class Side(StrEnum):
    """Whether an order buys or sells. Each member equals its text, so `order.side == "BUY"` works."""

    BUY = "BUY"  # pays cash for shares
    SELL = "SELL"  # gives shares for cash


class OrderType(StrEnum):
    """How long an order may wait for a match. An intent takes a member or its text."""

    GTC = "GTC"  # good till cancelled: it rests until it fills or is cancelled
    GTD = "GTD"  # good till date: it rests until it expires, at the latest
    FAK = "FAK"  # fill and kill: it takes what it can at once, and the rest is cancelled
    FOK = "FOK"  # fill or kill: it fills whole at once, or not at all

    @property
    def rests(self) -> bool:
        """Whether such an order can wait on the book."""
        return self in _RESTING


class Role(StrEnum):
    """What an order is for. Stop and rank exits are sent first, then target exits, then entries."""

    INITIAL_ENTRY = "initial_entry"  # a buy that opens a position; the default for `Buy`
    DCA = "dca"  # a buy that adds to a position: dollar-cost averaging
    TARGET_EXIT = "target_exit"  # a sell that takes a profit; the default for `Sell`
    STOP_EXIT = "stop_exit"  # an urgent sell that cuts a loss
    RANK_EXIT = "rank_exit"  # an urgent sell, because the market's rank has changed

    @property
    def urgency(self) -> int:
        """Internal. Lower is admitted and sent first."""
        return _URGENCIES[self]


STOP, TARGET, ENTRY = range(3)  # the urgencies
_URGENCIES = {
    Role.INITIAL_ENTRY: ENTRY,
    Role.DCA: ENTRY,
    Role.TARGET_EXIT: TARGET,
    Role.STOP_EXIT: STOP,
    Role.RANK_EXIT: STOP,
}
_RESTING = frozenset({OrderType.GTC, OrderType.GTD})
CASH_DUST_MICROS = 100  # an immediate buy with less than this left unspent is complete
Slot: TypeAlias = tuple[str, str, int, str]  # token, strategy, urgency and tag
_QUOTE_TAG = "(quote "
OPERATOR = "(operator)"  # stands for a strategy in what the operator buys, and is no name that one could have


def quote_tag(number: int) -> str:
    """The tag of an order that a `Quotes` placed. It is stored with the order, so a later run knows it for a quote."""
    return f"{_QUOTE_TAG}{number})"


def is_quote_tag(tag: str) -> bool:
    return tag.startswith(_QUOTE_TAG)


def operator_tag(request_id: str) -> str:
    """The tag of an order that the operator placed, which gives each a slot of its own."""
    return f"{OPERATOR} {request_id}"


def is_operator_tag(tag: str) -> bool:
    return tag.startswith(OPERATOR)


class Lineage(Struct, frozen=True, kw_only=True, gc=False):
    """Where a record came from. A signal passes it to its order, fills and position, so nothing is joined by time."""

    signal_id: str
    strategy: str
    event_id: str
    revision: int
    market_id: str
    token_id: str
    label: str

    def fields_of(self, base: type["Lineage"]) -> dict[str, Any]:
        """The values of the fields that this has from `base`, to build another record from."""
        return dict(zip(base.__struct_fields__, astuple(self), strict=False))  # those of a base come first


class OrderSpec(Lineage, frozen=True, kw_only=True):
    """The terms that a signal and its order share."""

    role: Role
    tag: str
    reason: str
    side: Side
    order_type: OrderType
    post_only: bool
    price: int
    shares: int
    cash: int  # what the shares cost, or bring, at `price`; or all that an immediate buy spends
    max_fee: int
    created_at: float
    expires_at: float | None
    batch: str = ""  # shared by legs that are admitted and sent together

    @property
    def slot(self) -> Slot:
        """The place that only one open order may hold. Tags make more slots, but never a second one for a stop."""
        urgency = self.role.urgency
        return self.token_id, self.strategy, urgency, "" if urgency == STOP else self.tag

    @property
    def is_quote(self) -> bool:
        """Whether a `Quotes` placed it. Its price follows the market, so it never rests without its strategy."""
        return is_quote_tag(self.tag)

    @property
    def sized_in_cash(self) -> bool:
        """Whether it is an immediate buy. The venue spends all of its cash, so a better price brings more shares."""
        return self.side is Side.BUY and not self.order_type.rests

    def describe(self) -> str:
        return f"{self.side} {plain(self.shares)} @ {plain(self.price)} {self.order_type}"


class Signal(OrderSpec, frozen=True, kw_only=True):
    """An order that is asked for, with the quote and rank that were seen, and its refusal if it has one."""

    hook: str
    seen_bid: int | None
    seen_ask: int | None
    seen_rank: int | None
    replaces: str = ""  # the signal of the order that it waits to replace
    seen_filled: int = 0  # the shares of that order that were seen to be filled
    refusal: Reason | None = None
    detail: str = ""

    @property
    def takes_turns(self) -> bool:
        """Whether it waits for room in the rate limit before it is admitted."""
        return (bool(self.replaces) or self.is_quote) and self.role.urgency != STOP

    @property
    def overtaken(self) -> bool:
        """Whether it is a quote or a replacement that gave way to a later wish before it was admitted."""
        if self.refusal is Reason.WITHDRAWN:
            return self.is_quote
        return self.refusal is Reason.SUPERSEDED and (bool(self.replaces) or self.is_quote)

    def refused(self, refusal: Refusal) -> "Signal":
        return replace(self, refusal=refusal.reason, detail=refusal.detail)


def signal_without_order(lineage: Lineage, shares: int, cash: int, hook: str, reason: str, now: float) -> Signal:
    """A buy that stands for shares which come by no order, since every position's lineage begins with a signal.

    Store it, but never publish it: it is no intent, and retention would take it for a refused one.
    """
    return Signal(
        **lineage.fields_of(Lineage),
        role=Role.INITIAL_ENTRY,
        tag="",
        reason=reason,
        side=Side.BUY,
        order_type=OrderType.FOK,
        post_only=False,
        price=cash * MICRO // shares,
        shares=shares,
        cash=cash,
        max_fee=0,
        created_at=now,
        expires_at=None,
        hook=hook,
        seen_bid=None,
        seen_ask=None,
        seen_rank=None,
    )


class Order(OrderSpec, frozen=True, kw_only=True):
    id: str
    state: State = State.NEW
    filled: int = 0
    traded: int = 0  # the cash of its fills
    fees: int = 0
    rested: bool = False  # it has been on the book
    claimed: int = 0  # the most that the venue has said is filled
    claim_is_final: bool = False  # the venue gave its total when the order ended
    ending: Ending | None = None  # the venue says that it no longer rests
    cancel_reason: str = ""  # set once the engine wants it cancelled
    detail: str = ""  # why it ended, unless it filled
    updated_at: float

    @property
    def open(self) -> bool:
        return self.state in OPEN

    @property
    def unknown(self) -> bool:
        return self.state in (State.AMBIGUOUS_SUBMIT, State.AMBIGUOUS_CANCEL)

    @property
    def stays(self) -> bool:
        """Whether it is open, and neither we nor the venue have begun to end it."""
        return self.open and not self.cancel_reason and not self.ending

    @property
    def rests_quietly(self) -> bool:
        """Whether it is on the book, and nothing about it is in doubt."""
        return self.state in (State.PLACED, State.PARTIAL) and self.rested and not self.ending and self.fills_known

    @property
    def complete(self) -> bool:
        return self.cash - self.traded < CASH_DUST_MICROS if self.sized_in_cash else self.filled >= self.shares

    @property
    def fills_known(self) -> bool:
        """Whether the booked fills reach the venue's total. That is rounded, so it may be a little over them."""
        return self.claimed - self.filled < CENT

    @property
    def remaining(self) -> int:
        return max(self.shares - self.filled, 0)

    @property
    def reserved(self) -> int:
        """The cash that it could still spend."""
        if self.side is Side.SELL or not self.open:
            return 0
        whole = self.cash + self.max_fee
        if self.sized_in_cash:
            return max(whole - self.traded - self.fees, 0)
        return -(-whole * self.remaining // self.shares)  # the unfilled part of it, rounded up
