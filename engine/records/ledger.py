"""The ledger's records. `portfolio.ledger` states what must hold among them."""

from collections.abc import Mapping

import attrs

from pm_engine.engine.amounts import CENT, MICRO, worth
from pm_engine.engine.records.cash import INCOME_KINDS, CashKind
from pm_engine.engine.records.orders import Lineage, Side
from pm_engine.engine.records.reports import OrderTraded, TradeStatus
from pm_engine.engine.util.structs import Struct, field


class Fill(Lineage, frozen=True, kw_only=True):
    """One order's part in one trade, as it is booked."""

    trade_id: str
    order_id: str
    position_id: str = ""
    side: Side
    price: int  # the average, if it took several levels
    shares: int
    cash: int  # the price of the shares, without the fee
    fee: int
    maker: bool
    realized: int = 0  # by a sale: proceeds, less its fee and the cost of the shares
    settlement: TradeStatus
    at: float

    @property
    def flow(self) -> int:
        """The change in the wallet's cash, fee included: negative for a buy."""
        if self.side is Side.BUY:
            return -self.cash - self.fee
        return self.cash - self.fee

    def as_report(self, settlement: TradeStatus) -> OrderTraded:
        legs = [(self.price, self.shares)]
        return OrderTraded(
            order_id=self.order_id, trade_id=self.trade_id, legs=legs, maker=self.maker, settlement=settlement
        )


class Disposal(Lineage, frozen=True, kw_only=True):
    """Shares that left a position by no order of ours."""

    position_id: str
    shares: int
    cash: int
    realized: int
    cause: str
    at: float


class Adoption(Lineage, frozen=True, kw_only=True):
    """Shares of the wallet that the operator put into a position."""

    position_id: str
    shares: int
    cash: int  # what they had cost, fees included
    basis: str  # where that figure came from
    who: str
    at: float


@attrs.frozen(kw_only=True)
class IndexedHolding:
    """What the venue's index says of all the wallet's shares of one token, whoever bought them."""

    token_id: str
    event_id: str  # this and `label` are empty if it gives none
    label: str
    shares: int
    ever_bought: int | None
    cost: int | None  # of `shares`, fees included; None if it has no figure
    price: int


class Position(Lineage, frozen=True, kw_only=True):
    """One holding, from its first share to its last, at average cost. Its lineage is that of its first shares."""

    id: str
    shares: int = 0
    cost: int = 0  # of the shares still held, fees included
    unsettled: int = 0  # the part of `shares` that is not yet confirmed
    unsettled_cost: int = 0
    selling: int = 0  # sold but not yet confirmed, so they may come back
    realized: int = 0
    mark: int  # what a share would last have fetched
    opened_at: float
    changed_at: float
    closed_at: float | None = None

    @property
    def sellable(self) -> int:
        """The settled shares, including any that are on offer."""
        return self.shares - self.unsettled

    @property
    def average_cost(self) -> int:
        return self.cost * MICRO // self.shares if self.shares > 0 else 0

    @property
    def dust(self) -> bool:
        """Whether it is too small to sell: under a hundredth of a share. It can only wait for resolution."""
        return self.shares + self.selling < CENT

    @property
    def unrealized(self) -> int:
        return worth(self.shares, self.mark) - self.cost


class Account(Struct, frozen=True):
    """Running totals, stored so that a restart never sums history."""

    opening_cash: int = 0  # as first read, and the cost of adopted shares
    cash_flow: int = 0  # the net cash of fills, disposals and adoptions
    realized: int = 0
    realized_by: Mapping[str, int] = field(default_factory=dict)  # by strategy
    fees: int = 0
    fills: int = 0
    swept_at: float | None = None  # when the last whole reconciliation of the orders began
    trades_read_to: float | None = None  # the same moment in the venue's time, as our clock may be reset between runs
    entered: Mapping[CashKind, int] = field(default_factory=dict)  # the net cash of the `CashEntry`s of each kind
    entries: int = 0
    unexplained: int = 0  # the wallet's cash beyond all of the above
    rounding: int = 0  # the part of that which came in steps of under a cent

    @property
    def cash(self) -> int:
        return self.opening_cash + sum(self.entered.values()) + self.cash_flow + self.unexplained

    @property
    def income_by_kind(self) -> dict[CashKind, int]:
        return {kind: self.entered.get(kind, 0) for kind in INCOME_KINDS}

    @property
    def income(self) -> int:
        return sum(self.income_by_kind.values()) if self.entered else 0

    @property
    def booked_profit(self) -> int:
        return self.realized + self.income

    @property
    def deposits(self) -> int:
        return self.entered.get(CashKind.DEPOSIT, 0)

    @property
    def withdrawals(self) -> int:
        return -self.entered.get(CashKind.WITHDRAWAL, 0)

    @property
    def outside_flow(self) -> int:
        return self.entered.get(CashKind.OUTSIDE, 0)

    @property
    def capital(self) -> int:
        """The cash that is neither from the engine's trading nor income."""
        return self.cash - self.cash_flow - self.income

    @property
    def awaiting_cause(self) -> int:
        """The unexplained cash that is more than rounding."""
        return self.unexplained - self.rounding


FAILED_MAY_CONFIRM_SECONDS = 3600  # for which a failed trade is watched, and a failed buy counts against the limits
