from decimal import Decimal

import attrs

from engine.amounts import MICRO

FEE_STEP = 10  # the venue charges whole hundred-thousandths of a dollar


@attrs.frozen
class FeeSchedule:
    """A market's fee: shares * rate * (price * (1 - price)) ** exponent."""

    rate: float = 0
    exponent: float = 1
    taker_only: bool = True

    def charge(self, price: int, shares: int, *, maker: bool = False) -> int:
        if not self.rate or (maker and self.taker_only):
            return 0
        odds = Decimal(price * (MICRO - price)) / MICRO**2
        fee = shares * Decimal(str(self.rate)) * odds ** Decimal(str(self.exponent))
        return round(fee / FEE_STEP) * FEE_STEP

    def most_on_cash(self, cash: int, lowest: int, limit: int) -> int:
        """The most that spending `cash` can cost. A better price buys more shares, and may raise the fee."""
        peak = (self.exponent - 1) / (2 * self.exponent - 1) if self.exponent > 1 else 0
        price = min(max(round(peak * MICRO), lowest), limit)
        return self.charge(price, cash * MICRO // price)
