"""A stop's terms and progress, as they are stored and passed between the core and a shard."""

from collections.abc import Mapping

import attrs

from pm_engine.engine.records.orders import OrderType, Role
from pm_engine.engine.records.refusals import Refusal
from pm_engine.engine.records.reports import Rejection

SLIPPAGE = 0.03
OFFER_TAG = "stop offer"
STOP_HOOK = "stop"  # stands for the hook of an order or a merge that a fired stop asks for


@attrs.frozen(kw_only=True)
class StopRule:
    """The terms of a position's stop. It is stored, so that it outlives the strategy instance that set it."""

    token_id: str
    event_id: str
    strategy: str
    label: str
    below: float = 0
    role: Role = Role.STOP_EXIT
    order_type: OrderType = OrderType.FAK
    slippage: float = SLIPPAGE
    floor: float
    patience: float = 0
    max_fee: float | None = None
    min_price: float | None = None
    waited: int = 0  # seconds, since it fired, in which buyers could have had the shares and did not
    latched: str = ""  # why, once it is decided and no longer depends on its trigger
    active: bool = True
    operator: str = ""  # who asked, if it is the operator's exit. Only such a one has the next two
    keep: float = 0  # the shares that it does not sell
    set_aside: "StopRule | None" = None  # the strategy's own stop, which comes back when the exit ends

    def is_armed_by(self, bid: float | None) -> bool:
        return bid is None or bid <= self.below

    @property
    def has_strict_terms(self) -> bool:
        """Whether its terms can keep it from a sale that the default ones would make."""
        capped = self.max_fee is not None or self.min_price is not None or self.keep > 0
        return capped or self.slippage < SLIPPAGE or self.order_type is OrderType.FOK

    @property
    def may_merge(self) -> bool:
        """Whether it is an operator's exit with no price or size. Two of those in one market merge its pairs."""
        return bool(self.operator) and not self.has_strict_terms


def exit_over(old: StopRule | None, operators: StopRule) -> StopRule:
    """The rule that stands once the operator's exit meets an outcome's stop.

    One that has fired carries on, and keeps the time that it has waited, unless either has terms of its own.
    """
    if old and old.latched and not (old.has_strict_terms or operators.has_strict_terms):
        return old
    return attrs.evolve(operators, set_aside=old.set_aside if old and old.operator else old)


@attrs.frozen
class StopProgress:
    """A fired stop as it now stands. It is stored like any rule, but does not enter the outbox."""

    rule: StopRule


@attrs.frozen
class StopConditions:
    """What the core knows that bears on whether a stop can sell."""

    blocked: Refusal | None = None  # why no sell that takes a bid may leave now
    refused: Mapping[str, Rejection] = attrs.Factory(dict)  # by token, why the venue turned its last stop order down
    clock_offset: float = 0  # seconds: the venue's time less ours, where that is measured


def default_exit_floor(bid: float | None, ask: float | None, cost: float) -> float:
    """Half of what a share is worth: the lower of its cost and the ask, or the bid if that is higher.

    The bid alone will not do, as it may have been pulled.
    """
    return max(bid or 0, min(cost, ask or cost)) / 2


LOOKBACK_SECONDS = 10  # before arming, in which a print still counts
