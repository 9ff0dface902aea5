import attrs

from engine.amounts import CENT, worth
from engine.orders.order import Lineage, Side
from engine.orders.reports import Settlement, Traded


@attrs.frozen(kw_only=True)
class Fill(Lineage):
    trade_id: str
    order_id: str
    position_id: str
    side: Side
    price: int
    shares: int
    cash: int
    fee: int
    maker: bool
    realized: int  # by a sale: proceeds, less its fee and the cost of the shares
    settlement: Settlement
    at: float

    def as_report(self, settlement: Settlement) -> Traded:
        fields = {field.name: getattr(self, field.name) for field in attrs.fields(Traded)}
        return attrs.evolve(Traded(**fields), settlement=settlement)


@attrs.frozen(kw_only=True)
class Position(Lineage):
    """One holding, from its first share to its last, at average cost. Its lineage is that of its first buy."""

    id: str
    shares: int = 0
    unsettled: int = 0  # bought, but not yet confirmed
    cost: int = 0  # of the shares still held, fees included
    realized: int = 0
    mark: int  # what a share would last have fetched
    opened_at: float
    closed_at: float | None = None

    @property
    def sellable(self) -> int:
        return self.shares - self.unsettled

    @property
    def dust(self) -> bool:
        """The venue sells whole hundredths of a share, so less than that can only wait for resolution."""
        return self.shares < CENT

    @property
    def unrealized(self) -> int:
        return worth(self.shares, self.mark) - self.cost


@attrs.frozen
class Account:
    """Running totals, stored so that a restart never sums history."""

    cash_flow: int = 0
    realized: int = 0
    fees: int = 0
    fills: int = 0
    peak_realized: int = 0  # since the loss breaker was last reset
    loss_baseline: int = 0  # the profit at which the kill switch was last cleared
