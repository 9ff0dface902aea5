"""What a venue, paper or live, can say about an order. Any report may come twice."""

from enum import StrEnum
from typing import TypeAlias

import attrs

from engine.orders.states import Move


class Settlement(StrEnum):
    MATCHED = "MATCHED"
    CONFIRMED = "CONFIRMED"


@attrs.frozen
class Moved:
    order_id: str
    move: Move
    detail: str = ""


@attrs.frozen(kw_only=True)
class Traded:
    """Our part in one trade. It is told again as its settlement advances."""

    order_id: str
    trade_id: str
    price: int
    shares: int
    cash: int
    fee: int
    maker: bool
    settlement: Settlement = Settlement.MATCHED


Report: TypeAlias = Moved | Traded
