"""A random strategy that spans events, keeps changing which it selects, hears a stream, and sets timers."""

import itertools

from pm_engine import Buy, Note, Quotes, Replace, Stop, Stream, Together, Wake
from tests.kit.streams import Pause
from tests.simulation.random_strategy import RandomStrategy

NAME = "portfolio"
EVENTS_SELECTED = 3
NEVER_FIRES_DOLLARS = 0.001


class PortfolioStrategy(RandomStrategy):
    """It gives every buy a stop, and keeps the number of its latest intent in `ctx.state`."""

    scope = "portfolio"

    def __init__(self, plan, fair, numbers, coverage, checks):
        super().__init__(NAME, plan, fair, numbers, coverage)
        self.inputs = {"count": Stream(self._count)}
        self._checks = checks
        self._choices = plan.rng("select")
        self._pace = plan.rng("stream")
        self._runs = itertools.count()

    def select(self, events):
        return self._choices.sample(events, min(len(events), EVENTS_SELECTED))

    def on_tick(self, ctx):
        self._checks.ticked(ctx)
        yield from self._noted(ctx, super().on_tick(ctx))

    def on_order(self, ctx, order):
        yield from self._noted(ctx, super().on_order(ctx, order))

    def on_input(self, ctx, name, value):
        self._checks.heard(*value)
        yield Note(value=value[1], equity=ctx.portfolio.equity)
        if self.trading and self._rng.random() < 0.3:
            after = self._rng.uniform(0, 1.5)
            yield Wake(after=after, tag=ctx.now.timestamp() + after)

    def on_timer(self, ctx, due):
        """Buys in two events at once, within the room that the limits leave."""
        self._checks.woken(ctx.now.timestamp(), due)
        events = [event for event in ctx.events if not any(market.closed for market in event.markets)]
        if self.trading and len(events) >= 2:
            outcomes = [self._rng.choice(ctx.outcomes_of(event)) for event in self._rng.sample(events, 2)]
            cash = min(3, *(outcome.room / 2 for outcome in outcomes))
            if cash >= 1:
                yield from self._noted(ctx, [Together(*(self._buy(outcome, cash) for outcome in outcomes))])

    def _buy(self, outcome, cash):
        price = self._price(outcome, "BUY")
        return Buy(outcome, price=price, cash=cash, order_type="FAK", tag="span", reason=self._number("Spanning"))

    def _noted(self, ctx, intents):
        for intent in intents:
            yield intent
            legs = intent.legs if isinstance(intent, Together) else [intent]
            if isinstance(intent, Together):
                self._checks.batched([leg.reason for leg in legs])
            for leg in legs:
                if "#" in getattr(leg, "reason", "") and not isinstance(leg, Replace):
                    ctx.state["asked"] = int(leg.reason.partition("#")[2])
            for order in intent.orders if isinstance(intent, Quotes) else legs:
                if isinstance(order, Buy) and not order.outcome.stop:
                    yield Stop(order.outcome, below=NEVER_FIRES_DOLLARS)

    def _count(self):
        """Yields the number of its run and of the value, sometimes in bursts. Now and then it ends, or fails."""
        run = next(self._runs)
        for number in itertools.count():
            if pause := self._pace.choice((0, 0, 0.05, 0.4)) if self.trading else 20:
                yield Pause(pause)
            yield run, number
            if self.trading and self._pace.random() < 0.005:
                self._coverage.fault("stream ends or fails")
                if self._pace.random() < 0.5:
                    raise ConnectionError("the stream's own failure")
                return
