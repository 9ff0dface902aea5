"""Works out how much of a difference in cash comes from what the owner did with shares, outside the engine.

A trade gives its cash exactly, but for its fee. Outside shares that left by no trade were redeemed, merged or moved,
and brought up to $1 each. Shares that came by no trade cost up to what the wallet's splits did.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import attrs

from pm_engine.engine.amounts import CENT, worth
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.reports import OrderTraded

HIGHEST_FEE_PERCENT = 10  # of a taker's cash


@attrs.frozen(kw_only=True)
class OutsideActivity:
    """What was done outside the engine while a difference arose."""

    trades: Sequence[OrderTraded]
    shares_before: Mapping[str, int]  # the outside shares, by token
    shares_after: Mapping[str, int]
    split_cash: int

    def part_of(self, difference: int) -> int:
        """The part of the difference that it explains. The rest is a deposit or a withdrawal."""
        shares = Counter(self.shares_before)
        flow = 0
        fees = 0
        booked = 0  # the cash of sales of the engine's shares, which the ledger has booked at a price that may be off
        for trade in sorted(self.trades, key=lambda trade: trade.at):
            token_id = str(trade.wallet_token)
            for price, traded in trade.legs:
                if not trade.maker:
                    fees += worth(traded, price) * HIGHEST_FEE_PERCENT // 100
                if trade.wallet_side == Side.BUY:
                    shares[token_id] += traded
                    flow -= worth(traded, price)
                else:
                    outside = min(traded, shares[token_id])
                    shares[token_id] -= outside
                    flow += worth(outside, price)
                    booked += worth(traded - outside, price)
        gone = (shares - Counter(self.shares_after)).total()
        come = (Counter(self.shares_after) - shares).total()
        least = flow - min(come, self.split_cash)
        most = flow + gone
        if least - fees - booked - CENT < difference < most + booked + CENT:
            return difference
        return min(max(difference, least), most)
