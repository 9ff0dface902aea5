"""Why an intent did not become an order or an operation. Each reason is also a line of the funnel."""

from enum import StrEnum, auto

import attrs


class Reason(StrEnum):
    # Found in the shard
    MARKET_CLOSED = auto()
    NOT_ACCEPTING_ORDERS = auto()
    STRATEGY_FAILED = auto()
    EXIT_ONLY = auto()
    LEAVING = auto()
    UNTRUSTED_BOOK = auto()
    BAD_PRICE = auto()
    BAD_EXPIRY = auto()
    TOO_SMALL = auto()
    STOP_ARMED = auto()
    CANNOT_CONVERT = auto()
    # Found by admission
    SUPERSEDED = auto()
    DUPLICATE = auto()
    OTHER_LEG = auto()
    WAITED_TOO_LONG = auto()
    WITHDRAWN = auto()
    HALTED = auto()
    PAUSED = auto()
    LOSS_PAUSE = auto()
    OPERATOR_EXIT = auto()
    STOPPING = auto()
    VENUE_RESTRICTED = auto()
    ACCOUNT_UNKNOWN = auto()
    CHECKING_HOLDINGS = auto()
    NOT_APPROVED = auto()
    WARMING_UP = auto()
    SHARD_DOWN = auto()
    STORE_BACKLOG = auto()
    BACKING_OFF = auto()
    OTHER_OWNER = auto()
    NOT_ENOUGH_SHARES = auto()
    NOT_ENOUGH_CASH = auto()
    MAX_ORDER = auto()
    MAX_MARKET = auto()
    MAX_TOTAL = auto()
    BUDGET = auto()
    POSITION_LIMIT = auto()
    CANNOT_SIGN = auto()


# These end by themselves, with no move in the market that would call the strategy again.
PASSING = frozenset(
    {
        Reason.LOSS_PAUSE,
        Reason.VENUE_RESTRICTED,
        Reason.ACCOUNT_UNKNOWN,
        Reason.CHECKING_HOLDINGS,
        Reason.SHARD_DOWN,
        Reason.STORE_BACKLOG,
        Reason.BACKING_OFF,
        Reason.WAITED_TOO_LONG,
    }
)


@attrs.frozen
class Refusal:
    reason: Reason
    detail: str

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


LEAVING = Refusal(Reason.LEAVING, "the position is being left")
