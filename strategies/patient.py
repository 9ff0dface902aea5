"""Rests a bid for No on the likeliest buckets, then an offer to sell it. An example of the API, not of an edge."""

from collections.abc import Iterator

import attrs

from pm_engine import Buy, Cancel, Context, Intent, OrderView, Outcome, Sell, Side, Strategy


@attrs.define
class PatientBidder(Strategy):
    shares: float = 10  # the size of each bid
    ranks: int = 2  # how many of an event's favourites to quote
    patience: float = 10  # seconds that an order may rest behind the best price
    entries: int = 5  # the most filled buys in one event, remembered across restarts

    def on_tick(self, ctx: Context) -> Iterator[Intent]:
        for outcome in ctx.outcomes:
            if outcome.name == "No" and outcome.bid and outcome.ask:
                yield from self.quote(ctx, outcome, outcome.bid, outcome.ask)

    def on_order(self, ctx: Context, order: OrderView) -> None:
        if order.side == Side.BUY and order.done and order.filled:
            ctx.state["entries"] = ctx.state.get("entries", 0) + 1

    def quote(self, ctx: Context, outcome: Outcome, bid: float, ask: float) -> Iterator[Intent]:
        for order in outcome.orders:
            behind = order.price < bid if order.side == Side.BUY else order.price > ask
            if behind and (ctx.now - order.created_at).total_seconds() > self.patience:
                yield Cancel(order, reason="the market moved away")
        if outcome.orders:
            return
        if outcome.sellable >= outcome.market.min_size:
            yield Sell(outcome, price=ask, post_only=True, reason="join the best offer")
        elif outcome.held < outcome.market.min_size and self.wants(ctx, outcome):
            yield Buy(outcome, price=bid, shares=self.shares, post_only=True, reason="join the best bid")

    def wants(self, ctx: Context, outcome: Outcome) -> bool:
        likely = outcome.rank is not None and outcome.rank <= self.ranks
        return likely and int(ctx.state.get("entries", 0)) < self.entries
