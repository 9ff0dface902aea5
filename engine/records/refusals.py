"""Why an intent did not become an order or an operation. Each reason is also a line of the funnel."""

from enum import StrEnum, auto

import attrs


class Reason(StrEnum):
    # Found in the shard
    MARKET_CLOSED = auto()  # the venue has closed the market
    NOT_ACCEPTING_ORDERS = auto()  # the market is open, but the venue takes no orders in it for now
    STRATEGY_FAILED = auto()  # a hook of this instance has raised an error. See docs/strategies.md#when-a-hook-raises
    EXIT_ONLY = auto()  # only sells are allowed: the event is no longer selected, or its listing is out of date
    LEAVING = auto()  # a stop or an exit is selling this position
    UNTRUSTED_BOOK = auto()  # the outcome's book may be out of date, as after a lost connection
    BAD_PRICE = auto()
    """The price is outside the market's range, or would trade with another of the same `Quotes`. For an order by hand,
    it may also be far from the market.
    """

    BAD_EXPIRY = auto()  # `expires` is under 2 minutes or over a year ahead
    TOO_SMALL = auto()
    """A resting order is under the market's `min_size`, or a buy that trades at once is under $1. It is also given,
    and needs no remedy, when an order fills so far while it is being replaced that too little is left to place."""

    STOP_ARMED = auto()  # a merge or a convert would take shares whose stop is armed
    CANNOT_CONVERT = auto()  # the event is not neg-risk, or its listing lacks what a convert needs
    # Found by admission
    SUPERSEDED = auto()  # a later intent took its place before it was admitted. To keep both, give each its own `tag`
    DUPLICATE = auto()
    """An order of the same kind and `tag` is still open on the outcome, or the same operation is still under way."""

    OTHER_LEG = auto()  # another order of the same `Together` was refused
    WAITED_TOO_LONG = auto()  # it waited in vain for its turn to be sent, or for the cancel that had to come first
    WITHDRAWN = auto()  # it was cancelled while it still waited to be admitted
    HALTED = auto()  # a halt is set. See docs/operating.md#halts
    PAUSED = auto()  # the operator has paused this strategy's buying
    LOSS_PAUSE = auto()  # a loss limit is passed at the present prices. If that lasts 30 s, a halt is set
    OPERATOR_EXIT = auto()  # the operator has exited this outcome, so it is not bought again until `pm-engine resume`
    STOPPING = auto()  # the engine is shutting down
    VENUE_RESTRICTED = auto()  # the venue is restarting, or takes only cancels or post-only orders
    ACCOUNT_UNKNOWN = auto()  # the engine must first read the wallet's orders, trades or approvals from the venue
    CHECKING_HOLDINGS = auto()  # the wallet's shares have not been read since the start, or are fewer than expected
    NOT_APPROVED = auto()  # the wallet has not approved the contracts that this needs
    WARMING_UP = auto()  # the engine has just started or its last halt was lifted, and it waits for listings and books
    SHARD_DOWN = auto()  # a worker process is not running, and money is at stake in its events
    STORE_BACKLOG = auto()  # the disk is not keeping up with the store's writes
    BACKING_OFF = auto()
    """The venue rejected the last order like it, or the last such operation failed, so it must wait."""

    OTHER_OWNER = auto()  # another strategy has shares or an order in this outcome
    NOT_ENOUGH_SHARES = auto()  # too few shares have settled and are free of other sells and operations
    NOT_ENOUGH_CASH = auto()  # too little cash is free for the buy and its fee
    MAX_ORDER = auto()  # the buy is larger than `risk.max_order`
    MAX_MARKET = auto()  # it would put more than `risk.max_market` at stake in the market
    MAX_TOTAL = auto()  # it would put more than `risk.max_total` at stake in all
    BUDGET = auto()  # it would put more than the strategy's `budget` at stake
    POSITION_LIMIT = auto()  # the run has opened, or has buys that would open, all that `--position-limit` allows
    CANNOT_SIGN = auto()  # the order could not be signed. The detail says why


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
    """Why the engine refused an intent."""

    reason: Reason  # equal to a text such as "max_order". See docs/reference/refusals.md
    detail: str  # the same in words, with the figures

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


LEAVING = Refusal(Reason.LEAVING, "the position is being left")
