import attrs

from engine.orders.order import OrderType, Role


@attrs.frozen(kw_only=True)
class StopRule:
    """A position's standing way out. It is stored, so that it outlives the strategy instance that set it."""

    token_id: str
    event_id: str
    strategy: str
    label: str
    below: float
    role: Role
    order_type: OrderType
    slippage: float
    floor: float
    patience: float
    max_fee: float | None
    latched: str = ""  # why, once it is decided and no longer depends on its trigger
    active: bool = True
