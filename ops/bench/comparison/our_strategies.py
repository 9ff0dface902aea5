"""pm-engine's side of the comparison. peer.py has the same two strategies for NautilusTrader."""

from collections.abc import Iterator

from cues import CANCEL_CUE, ORDER_CUE, RESTING_PRICE, TAKEN_SHARES, limit_for, shares_for

from pm_engine import Buy, Cancel, Context, Intent, Strategy, Trade


class Cued(Strategy):
    """Looks at every best bid, and places or cancels an order on a cue."""

    def on_market(self, ctx: Context) -> Iterator[Intent]:
        for outcome in ctx.changed:
            size = outcome.bid_size
            if not size or size < CANCEL_CUE:
                continue
            if size < ORDER_CUE:
                yield from (Cancel(order) for order in outcome.orders if not order.cancelling)
            elif not outcome.orders:
                yield Buy(outcome, price=RESTING_PRICE, shares=shares_for(outcome.ask_size))


class Taker(Strategy):
    """Buys a few shares after every public trade."""

    trades = 0

    def on_trade(self, ctx: Context, trade: Trade) -> Iterator[Intent]:
        self.trades += 1  # as a tag, it keeps a buy from being taken for a repeat of one that is still on its way
        outcome = trade.outcome
        yield Buy(outcome, price=limit_for(outcome.ask), shares=TAKEN_SHARES, order_type="FAK", tag=str(self.trades))
