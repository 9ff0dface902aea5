"""Quotes both sides of a market, skewed to reduce its inventory. An example of the API, not of an edge.

An offer of Yes at p is a bid for No at 1 - p. So each side sells what it holds if it can, and otherwise buys the other
outcome, which needs no shares to begin with.
"""

from collections.abc import Iterator

import attrs

from pm_engine import Buy, Context, Intent, Outcome, Quotes, Sell, Strategy


@attrs.define
class Quoter(Strategy):
    shares: float = 10  # the size of the quote on each side
    half_spread: float = 0.02  # how far each quote is from their centre, in dollars a share
    max_inventory: float = 40  # the most shares that it holds of either outcome
    skew: float = 0.02  # how far both quotes move at full inventory, in dollars a share
    min_price: float = 0.15  # the lowest midpoint at which it quotes: beyond it, one jump outweighs many spreads
    max_price: float = 0.85  # the highest midpoint at which it quotes
    max_spread: float = 0.15  # the widest book that it quotes: in a wider one, the midpoint says little
    requote_seconds: float = 2  # the least time that a quote rests, which spares the rate limit

    def on_market(self, ctx: Context) -> Iterator[Intent]:
        for outcome in ctx.changed:
            if outcome.token_id == outcome.market.token_ids[0]:
                yield self.quote(ctx, outcome)

    def on_tick(self, ctx: Context) -> Iterator[Intent]:
        for yes in ctx.outcomes[::2]:  # the first outcome of each market
            yield self.quote(ctx, yes)

    def quote(self, ctx: Context, yes: Outcome) -> Quotes:
        no = yes.complement
        middle = yes.midpoint
        if middle is None or (yes.spread or 0) > self.max_spread or not self.min_price <= middle <= self.max_price:
            return Quotes(yes.market, reason="no market worth quoting")
        centre = middle - self.skew * (yes.held - no.held) / self.max_inventory
        bid = self.side(ctx, yes, centre - self.half_spread)
        offer = self.side(ctx, no, 1 - centre - self.half_spread)
        return Quotes(yes.market, *bid, *offer, min_left=0)

    def side(self, ctx: Context, outcome: Outcome, highest_price: float) -> Iterator[Buy | Sell]:
        """The order that gains exposure to `outcome` at `highest_price` or better, without crossing."""
        other = outcome.complement
        price = min(highest_price, (outcome.ask or 1) - outcome.tick)
        if other.sellable >= other.market.min_size:
            price = self.steadied(ctx, other, "SELL", 1 - price)
            yield Sell(other, price=price, shares=min(self.shares, other.sellable))
        elif outcome.held + self.shares <= self.max_inventory:
            yield Buy(outcome, price=self.steadied(ctx, outcome, "BUY", price), shares=self.shares)

    def steadied(self, ctx: Context, outcome: Outcome, side: str, price: float) -> float:
        """The price of the quote that rests, while that is too new to move, and otherwise `price`."""
        for order in outcome.orders:
            is_new = (ctx.now - order.created_at).total_seconds() < self.requote_seconds
            if order.side == side and order.id and is_new and not order.cancelling:
                return order.price
        return price
