"""Works out how much of a difference in cash comes from what the owner did with shares, outside the engine.

A trade gives its cash exactly, but for its fee. Outside shares that left by no trade, as in a redemption, are known
only to have brought up to $1 each.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import attrs

from pm_engine.engine.amounts import CENT, worth
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.wallet import IndexedTrade

HIGHEST_FEE_PERCENT = 10  # of a trade's cash


@attrs.frozen(kw_only=True)
class OutsideActivity:
    """What was done outside the engine while a difference arose."""

    trades: Sequence[IndexedTrade]  # oldest first
    shares_before: Mapping[str, int]  # the outside shares, by token
    shares_after: Mapping[str, int]

    def part_of(self, difference: int) -> int:
        """The part of the difference that it explains. The rest is a deposit or a withdrawal."""
        shares = Counter(self.shares_before)
        flow = 0
        fees = 0
        booked = 0  # the cash of sales of the engine's shares, which the ledger has booked at a price that may be off
        for trade in self.trades:
            cash = worth(trade.shares, trade.price)
            fees += cash * HIGHEST_FEE_PERCENT // 100
            if trade.side is Side.BUY:
                shares[trade.token_id] += trade.shares
                flow -= cash
            else:
                outside = min(trade.shares, max(shares[trade.token_id], 0))
                shares[trade.token_id] -= outside
                flow += worth(outside, trade.price)
                booked += worth(trade.shares - outside, trade.price)
        most = flow + (shares - Counter(self.shares_after)).total()
        if flow - fees - booked - CENT < difference < most + booked + CENT:
            return difference
        return min(max(difference, flow), most)
