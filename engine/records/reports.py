"""What a venue, paper or live, can say. Any report may come twice, late, or about somebody else's order."""

from collections.abc import Sequence
from enum import Enum, StrEnum, auto
from typing import Literal, TypeAlias

import attrs

from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.order_states import Ending, Move
from pm_engine.engine.util.structs import Struct


class TradeStatus(StrEnum):
    MATCHED = "MATCHED"
    CONFIRMED = "CONFIRMED"  # the only final one
    FAILED = "FAILED"


class Rejection(Enum):
    """Why an order was turned down, as far as that bears on trying again."""

    LOST_RACE = auto()  # the book had moved by the time that it arrived
    UNAVAILABLE = auto()  # the venue could not be reached, or takes no such order just now
    TOO_SMALL = auto()
    OTHER = auto()


class OrderMoved(Struct, frozen=True):
    """A move that needs no more evidence."""

    order_id: str
    move: Move
    detail: str = ""
    cause: Rejection = Rejection.OTHER  # of a rejection
    balance: int | None = None  # the shares that the venue deems free, if it rejected a sell for want of them


@attrs.frozen
class OrderSeen:
    """The venue has the order. `matched` is its running total, which is never booked: only trades are."""

    order_id: str
    matched: int = 0
    resting: bool = False  # on the book, so past any delay
    own_key: bool = False  # as for `OrderTraded`
    at: float = 0  # when it was placed


@attrs.frozen
class OrderEnded:
    """The order no longer rests. `matched` is its final total, if given: it closes once its fills reach that."""

    order_id: str
    ending: Ending
    matched: int | None
    detail: str = ""


class OrderTraded(Struct, frozen=True, kw_only=True):
    """One order's part in one trade. It is reported again as its settlement advances."""

    order_id: str
    trade_id: str
    legs: Sequence[tuple[int, int]]  # price and shares
    maker: bool
    settlement: TradeStatus = TradeStatus.MATCHED
    wallet_token: str | None = None  # the token, where the venue says that this part is our wallet's
    transaction: str = ""  # the hash of its settlement in lower case, once there is one
    own_key: bool = False  # the order is our wallet's, and was placed with the engine's API key
    at: float = 0  # of the match, in the venue's time; 0 if it gave none


@attrs.frozen
class Restricted:
    """For some seconds, the venue takes only the requests that `allows` names."""

    allows: Literal["nothing", "cancels", "post_only"]
    seconds: float
    detail: str


@attrs.frozen
class RateLimited:
    what: Literal["orders", "cancels"]
    seconds: float


@attrs.frozen
class RateLeft:
    """The tokens that the venue says are left in a rate limit. They can be fewer than none."""

    what: Literal["orders", "cancels"]
    tokens: float


@attrs.frozen
class TierNamed:
    """The name of the wallet's rate tier, in lower case."""

    name: str


@attrs.frozen
class Denied:
    """The venue, or its firewall, turned us away: from any request, from placing orders, or as an account."""

    detail: str
    scope: Literal["requests", "orders", "account"] = "requests"


@attrs.frozen
class Redeemed:
    """The venue says that it has redeemed a market for the wallet. Only the transaction's receipt is booked."""

    market_id: str
    transaction: str


@attrs.frozen
class VenueNotice:
    """Something for the operator, such as an answer that was not understood."""

    code: AlertCode
    text: str


@attrs.frozen
class Unread(VenueNotice):
    """A row of a reading could not be read, so the reading cannot prove that anything is absent."""


OrderReport: TypeAlias = OrderMoved | OrderSeen | OrderEnded | OrderTraded
Report: TypeAlias = OrderReport | Restricted | RateLimited | RateLeft | TierNamed | Denied | Redeemed | VenueNotice


@attrs.frozen(kw_only=True)
class ListedOrder:
    """A row of the wallet's open orders, whoever placed it."""

    order_id: str
    token_id: str
    side: str
    price: int
    shares: int
    matched: int
    market_id: str = ""
    outcome: str = ""
    own_key: bool = False  # as for `OrderTraded`
    at: float = 0  # when it was placed
