"""A strategy that has a stream and timers, and whose `select` drops each event and later takes it again."""

import itertools

from pm_engine import Buy, Note, Sell, Strategy, Stream, Wake
from tests.kit.streams import Pause

TURN_SECONDS = 6


def count():
    for number in itertools.count(1):
        yield Pause(0.7)
        yield number


class Rotator(Strategy):
    scope = "portfolio"
    inputs = {"number": Stream(count)}

    def select(self, events, now):
        ordered = sorted(events, key=lambda event: event.slug)
        return [ordered[int(now.timestamp()) // TURN_SECONDS % len(ordered)]] if ordered else []

    def on_input(self, ctx, name, value):
        ctx.state["sum"] = ctx.state.get("sum", 0) + value
        yield Note(sum=ctx.state["sum"])
        yield Wake(after=0.13 * (value % 4), tag=value)

    def on_timer(self, ctx, tag):
        """It buys only now and then, and sells at once, so that it has no money in most of the events that it drops."""
        for outcome in ctx.outcomes:
            if outcome.sellable and outcome.bid and not outcome.orders:
                yield Sell(outcome, price=outcome.bid, order_type="FAK")
        priced = [outcome for outcome in ctx.outcomes if outcome.ask and 0.2 < outcome.ask < 0.8 and outcome.room > 5]
        if priced and tag % 5 == 0:
            outcome = priced[ctx.state["sum"] % len(priced)]
            yield Buy(outcome, price=outcome.ask, cash=2, order_type="FAK")
