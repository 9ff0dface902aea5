"""The month's two strategies: one trades, and the other reads every kind of input."""

from itertools import count

import attrs

from pm_engine import Buy, Input, Note, Replace, Sell, Skip, Stop, Strategy, Stream, Wake, feeds
from tests.kit.streams import Pause

TARGET, STOPPED, WINNER, LOSER = range(4)  # what becomes of the position in each market of an event
LEADER = "0x" + "1e" * 20


class BuyEachMarket(Strategy):
    """Buys every market once, and leaves each position in another way."""

    def on_market(self, ctx):
        for outcome in ctx.changed:
            if outcome.name == "No":
                yield Skip(outcome, "it is a No")
            elif outcome.ask and outcome.token_id not in ctx.state:
                ctx.state[outcome.token_id] = "bought"
                yield Buy(outcome, price=0.40, shares=10, order_type="FAK")
                yield Buy(outcome.complement, price=0.10, shares=10, tag="resting")
                yield Buy(outcome, price=0.40, shares=100_000, tag="past the limits")

    def on_order(self, ctx, order):
        if order.state == "PLACED" and order.price == 0.10:
            yield Replace(order, price=0.11)
        elif order.order_type == "FAK" and order.side == "BUY" and order.done and not order.filled:
            ctx.state.pop(order.outcome.token_id, None)

    def on_position(self, ctx, outcome):
        place = ctx.event.markets.index(outcome.market)
        if outcome.sellable and place == TARGET and not outcome.orders:
            yield Sell(outcome, price=0.45)
        elif outcome.held and place == STOPPED:
            yield Stop(outcome, below=0.30, patience=2)

    def on_trade(self, ctx, trade):
        ctx.state["last trade"] = trade.price

    def on_closure(self, ctx, market):
        raise ValueError(f"a fault of the strategy's own, in {market.question}")


def forecast(event):
    return {"event": event.id, "high": 20}


def broken():
    raise ConnectionError("the source is down")


def headlines():
    for number in range(20):
        yield f"headline {number}"
        yield Pause(30)
    raise ConnectionError("the socket has dropped")


def readings(event):
    for number in count():
        yield {"event": event.id, "number": number}
        yield Pause(20)


@attrs.define
class ReadEachInput(Strategy):
    edition: int = 0  # the operator changes it every day, which starts the inputs anew

    def inputs(self):
        return {
            "forecast": Input(forecast, every=60),
            "broken": Input(broken, every=600),
            "headlines": Stream(headlines),
            "readings": Stream(readings),
            "price": feeds.price("btc"),
            "leader": feeds.wallets([LEADER]),
            "score": feeds.scores(),
        }

    def on_input(self, ctx, name, value):
        ctx.state[name] = "heard"
        if name == "forecast":
            yield Wake(after=90)

    def on_timer(self, ctx, tag):
        yield Note(ctx.outcomes[0], fair=0.5)
