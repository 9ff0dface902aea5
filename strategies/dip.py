"""Takes a cheap Yes, then offers it a little higher. An example of the API, not of an edge."""

from collections.abc import Iterator

import attrs

from pm_engine import Buy, Context, Idle, Intent, Outcome, Sell, Strategy


@attrs.define
class BuyTheDip(Strategy):
    limit: float = 0.30  # the most to pay for a share
    floor: float = 0.10  # the least to pay: anything cheaper is probably cheap for a reason
    cash: float = 5  # dollars for each buy
    gain: float = 0.03  # dollars a share above its cost, at which to sell

    def on_market(self, ctx: Context) -> Iterator[Intent]:
        for outcome in ctx.changed:
            idle = outcome.name == "Yes" and not outcome.held and not outcome.orders
            if idle and outcome.ask and self.floor <= outcome.ask <= self.limit:
                yield Buy(outcome, price=outcome.ask, cash=self.cash, order_type="FAK", reason="the ask dipped")

    def on_tick(self, ctx: Context) -> Iterator[Intent]:
        """Offer what is held. It goes by the position and not by fills, because an order may not survive a restart."""
        for outcome in ctx.outcomes:
            if outcome.held and outcome.sellable and not outcome.orders and not outcome.market.closed:
                if outcome.sellable >= outcome.market.min_size:
                    yield Sell(outcome, price=self.target(outcome), reason="take the gain")
                elif outcome.bid and outcome.bid >= self.target(outcome):  # too few shares to rest
                    yield Sell(outcome, price=outcome.bid, order_type="FAK", reason="take the gain")
        yield Idle()  # nothing here depends on the time, so a backtest need not call it until something changes

    def target(self, outcome: Outcome) -> float:
        return min(outcome.cost / outcome.held + self.gain, 1 - outcome.tick)
