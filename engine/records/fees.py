"""What the venue charges for a fill."""

import math
from decimal import Decimal
from functools import lru_cache

import attrs

from pm_engine.engine.amounts import MICRO

FEE_STEP_MICROS = 10  # the venue charges whole hundred-thousandths of a dollar


@attrs.frozen
class FeeSchedule:
    """A market's fee, which is `shares * rate * (price * (1 - price)) ** exponent`. `outcome.fee` works it out."""

    rate: float = 0  # 0 in a market with no fee
    exponent: float = 1  # the higher it is, the faster the fee falls toward a price of 0 or 1
    taker_only: bool = True  # whether a resting order pays nothing

    def charge(self, price: int, shares: int, *, maker: bool = False) -> int:
        """Internal. The fee that is booked for a fill, in millionths, as its arguments are."""
        return math.floor(self._exact(price, shares, maker) / FEE_STEP_MICROS) * FEE_STEP_MICROS

    def most(self, price: int, shares: int, *, maker: bool = False) -> int:
        """Internal. The fee to reserve, which is enough whichever way the venue rounds."""
        return math.ceil(self._exact(price, shares, maker) / FEE_STEP_MICROS) * FEE_STEP_MICROS

    def most_on_cash(self, cash: int, lowest: int, limit: int) -> int:
        """Internal. The highest fee on spending `cash` at any price from `lowest` to `limit`.

        A better price buys more shares, and may raise the fee. `peak` is the price at which a dollar pays most.
        """
        peak = (self.exponent - 1) / (2 * self.exponent - 1) if self.exponent > 1 else 0
        price = min(max(round(peak * MICRO), lowest), limit)
        return self.most(price, cash * MICRO // price)

    def _exact(self, price: int, shares: int, maker: bool) -> Decimal:
        if not self.rate or (maker and self.taker_only):
            return Decimal(0)
        rate, curve = _factors(self.rate, self.exponent, price)
        return shares * rate * curve


@lru_cache(maxsize=4096)
def _factors(rate: float, exponent: float, price: int) -> tuple[Decimal, Decimal]:
    """The rate, and the part of the fee that depends on the price."""
    odds = Decimal(price * (MICRO - price)) / MICRO**2
    return Decimal(str(rate)), odds ** Decimal(str(exponent))
