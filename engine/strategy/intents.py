"""What a strategy yields. A malformed intent raises where it is written, so the error names that line."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TypeAlias

import attrs

from engine.amounts import Number, parse_micros
from engine.orders.order import ENTRY, OrderType, Role
from engine.strategy.views import OrderView, Outcome

LONGEST_TAG = 100


@attrs.frozen
class Placement:
    outcome: Outcome
    price: Number = attrs.field(kw_only=True)
    shares: Number | None = attrs.field(kw_only=True, default=None)
    order_type: OrderType | str | None = attrs.field(kw_only=True, default=None)
    post_only: bool = attrs.field(kw_only=True, default=False)
    expires: datetime | timedelta | float | None = attrs.field(kw_only=True, default=None)
    reason: str = attrs.field(kw_only=True, default="", converter=str)
    tag: str = attrs.field(kw_only=True, default="", converter=str)

    @property
    def kind(self) -> OrderType:
        if self.order_type is None:
            return OrderType.GTC if self.expires is None else OrderType.GTD
        if (name := str(self.order_type).upper()) not in OrderType.__members__:
            raise ValueError(f"order_type must be one of {', '.join(OrderType)}, not {self.order_type!r}")
        return OrderType(name)

    def _validate(self, role: str, roles: list[Role], **numbers: Number | None) -> None:
        if not isinstance(self.outcome, Outcome):
            raise TypeError(f"the first argument must be an outcome of ctx, not {self.outcome!r}")
        if self.price is None:
            raise ValueError("price is None: bid and ask are None while a side is empty or untrusted")
        for name, value in {"price": self.price, "shares": self.shares, **numbers}.items():
            try:
                parse_micros(0 if value is None else value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        if role not in roles:
            raise ValueError(f"role must be one of {', '.join(roles)}, not {role!r}")
        if (self.kind is OrderType.GTD) != (self.expires is not None):
            raise ValueError("a GTD order needs expires=, and no other order takes it")
        if self.post_only and not self.kind.rests:
            raise ValueError("post_only needs a GTC or GTD order")
        if isinstance(self.expires, datetime) and self.expires.tzinfo is None:
            raise ValueError("expires needs a time zone; ctx.now + timedelta(...) has one")
        if not isinstance(self.expires, datetime | timedelta | int | float | None):
            raise TypeError(f"expires must be a time, a timedelta or seconds, not {self.expires!r}")
        if len(self.tag) > LONGEST_TAG:
            raise ValueError(f"a tag may have {LONGEST_TAG} characters")


@attrs.frozen(kw_only=True)
class Buy(Placement):
    """Buy `shares`, or as many as `cash` pays for, at `price` or better."""

    cash: Number | None = None
    role: Role | str = Role.INITIAL_ENTRY

    def __attrs_post_init__(self) -> None:
        self._validate(self.role, [role for role in Role if role.urgency == ENTRY], cash=self.cash)
        if (self.shares is None) == (self.cash is None):
            raise ValueError("give a Buy either shares= or cash=")


@attrs.frozen(kw_only=True)
class Sell(Placement):
    """Sell `shares`, or all that are sellable, at `price` or better."""

    role: Role | str = Role.TARGET_EXIT

    def __attrs_post_init__(self) -> None:
        self._validate(self.role, [role for role in Role if role.urgency != ENTRY])


@attrs.frozen
class Cancel:
    """Cancel an order. It stays in `outcome.orders`, and may still fill, until the venue confirms."""

    order: OrderView = attrs.field(validator=attrs.validators.instance_of(OrderView))
    reason: str = attrs.field(kw_only=True, default="", converter=str)


Intent: TypeAlias = Buy | Sell | Cancel
Intents: TypeAlias = Iterable[Intent] | Intent | None
