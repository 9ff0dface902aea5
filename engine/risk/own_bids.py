"""Takes the engine's own bids out of the books, for the marks. It cannot sell to itself, so they would hide a loss.

This is for live trading. On paper the engine's orders never reach the books.
"""

from collections import Counter
from collections.abc import Mapping

import attrs

from pm_engine.engine.amounts import CENT, MICRO, micros
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.feed import BestQuotes
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import Order, Side
from pm_engine.engine.risk.marks import BookSource
from pm_engine.engine.risk.pairing import other_token

ACCEPTED = (State.PLACED, State.PARTIAL, State.AMBIGUOUS_CANCEL)


@attrs.frozen
class WithoutOwnBids:
    """The `BookSource` of held tokens, with only other people's bids."""

    books: BookSource
    ledger: Ledger
    universe: Universe

    def quote(self, token_id: str) -> BestQuotes:
        quote = self.books.quote(token_id)
        bid, ask, _, ask_size = quote
        if not (bid and self._own_bids(token_id) and self.books.bids(token_id)):
            return quote
        if not (bids := self.bids(token_id)):
            return None, ask, None, ask_size
        return max(bids), ask, bids[max(bids)], ask_size

    def bids(self, token_id: str) -> Mapping[float, float]:
        bids = dict(self.books.bids(token_id))
        for own_price, own_shares in self._own_bids(token_id).items():
            price = own_price / MICRO
            others = micros(bids.get(price, 0)) - own_shares
            if others >= CENT:
                bids[price] = others / MICRO
            elif others > -CENT:  # a level smaller than our order does not show it yet, and stays
                bids.pop(price, None)
        return bids

    def _own_bids(self, token_id: str) -> Counter[int]:
        """The shares that we bid for, by price. The venue shows a sell of the other outcome as a bid for this one."""
        position = self.ledger.positions[token_id]
        own: Counter[int] = Counter()
        other = other_token(self.universe.market(position.event_id, position.market_id), token_id)
        for order in filter(_rests, self.ledger.orders_on(token_id)):
            if order.side is Side.BUY:
                own[order.price] += order.remaining
        for order in filter(_rests, self.ledger.orders_on(other)):
            if order.side is Side.SELL:
                own[MICRO - order.price] += order.remaining
        return own


def _rests(order: Order) -> bool:
    return order.order_type.rests and order.state in ACCEPTED and not order.ending
