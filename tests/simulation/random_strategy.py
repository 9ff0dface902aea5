"""A strategy that asks for every kind of intent at random, within the limits and past them."""

import trio

from pm_engine import Buy, Cancel, Exit, Quotes, Replace, Sell, Stop, Strategy, Together

KINDS = ("GTC", "GTC", "post-only", "GTD", "FAK", "FAK", "FAK", "FOK")
TAGS = "abcd"
QUOTING_SHARE = 0.3  # of seeds
SLOW_TICK_SHARE = 0.4  # in a seed that has slow hooks


class RandomStrategy(Strategy):
    """Each buy and sell carries its own number as its reason. A slow hook moves the mock clock from inside itself."""

    def __init__(self, name, plan, fair, numbers, coverage):
        self.trading = True
        self._rng = plan.rng(name)
        self._slowness = plan.rng(f"{name} slowness")
        self._quotes = plan.rng("quotes").random() < QUOTING_SHARE
        self._plan = plan
        self._fair = fair
        self._numbers = numbers
        self._coverage = coverage

    def on_tick(self, ctx):
        if self.trading:
            if self._plan.slow_hook_seconds and self._slowness.random() < SLOW_TICK_SHARE:
                self._coverage.fault("slow hook")
                trio.lowlevel.current_clock().jump(self._plan.slow_hook_seconds)
            outcomes = [outcome for outcome in ctx.outcomes if self._trades(outcome)]
            for _ in range(self._plan.intents_per_second if outcomes else 0):
                yield from self._intents(self._rng.choice(outcomes), outcomes)
        elif not self._plan.leaves_orders:
            for outcome in ctx.outcomes:
                yield from (Cancel(order) for order in outcome.orders if order.order_type.rests)

    def on_order(self, ctx, order):
        """Sometimes orders again, so that some orders come between the ticks, among other updates."""
        if self.trading and order.done and order.state != "REFUSED" and self._rng.random() < 0.1:
            yield from self._orders(order.outcome)

    def _trades(self, outcome):
        return outcome.token_id in self._fair and not outcome.market.closed

    def _intents(self, outcome, outcomes):
        rng = self._rng
        roll = self._rng.random()
        if self._quotes and rng.random() < 0.3:
            yield self._ladder(outcome)
            return
        resting = [order for order in outcome.orders if order.order_type.rests and (order.id or roll < 0.03)]
        if resting and roll < 0.4:
            yield Cancel(rng.choice(resting))
        elif resting and roll < 0.6:
            order = rng.choice(resting)
            yield Replace(order, price=self._price(outcome, order.side), reason=self._number("Replace"))
        if outcome.held and roll > 0.97:
            yield Exit(outcome, slippage=0.1, order_type=rng.choice(["FAK", "FOK"]))
        elif outcome.held and roll > 0.9:
            yield Stop(outcome, below=self._price(outcome, "BUY"), patience=rng.choice([1, 30]), slippage=0.1)
        elif 0.6 < roll < (0.9 if self._plan.rarely_sells else 0.7):
            chosen = rng.sample(outcomes, min(len(outcomes), 4) if self._plan.rarely_sells else 2)
            if legs := [leg for each in chosen for leg in self._orders(each, "Together")]:
                yield Together(*legs)
        else:
            yield from self._orders(outcome)

    def _ladder(self, outcome):
        """Up to two bids, and perhaps an offer, from so few prices that some stay from one call to the next."""
        fair = self._fair[outcome.token_id]
        steps = self._rng.sample(range(3), self._rng.randint(0, 2))
        quotes = [Buy(outcome, price=(fair - step) / 100, shares=5, reason=self._number("Quotes")) for step in steps]
        if outcome.sellable >= 5 and self._rng.random() < 0.5:
            price = (fair + self._rng.randint(1, 2)) / 100
            quotes.append(Sell(outcome, price=price, shares=5, reason=self._number("Quotes")))
        return Quotes(outcome.market, *quotes)

    def _orders(self, outcome, intent=None):
        """Yields one order, or none if it would surely be refused."""
        rng = self._rng
        rarely_sells = self._plan.rarely_sells
        kind = rng.choice(KINDS[: 5 if rarely_sells else None])
        unchecked = rng.random() < self._plan.unchecked_share
        orders = () if unchecked else outcome.orders
        free = outcome.sellable - sum(order.remaining for order in orders if order.side == "SELL")
        side = "SELL" if free >= 1 and rng.random() < (0.3 if rarely_sells else 0.85) else "BUY"
        tags = [tag for tag in TAGS if all((order.side, order.tag) != (side, tag) for order in orders)]
        blocked = side == "BUY" and (outcome.leaving or any(order.state == "AMBIGUOUS_SUBMIT" for order in orders))
        if not tags or (blocked and not unchecked):
            return
        kind = "FAK" if side == "SELL" and free < 5 else kind
        terms = {
            "price": self._price(outcome, side),
            "order_type": "GTC" if kind == "post-only" else kind,
            "post_only": kind == "post-only",
            "expires": 120 if kind == "GTD" else None,
            "tag": rng.choice(tags),
            "reason": self._number(intent or side.title()),
        }
        if side == "SELL":
            yield Sell(outcome, shares=rng.choice([free, free, rng.uniform(min(free, 5), free)]), **terms)
        elif kind in ("FAK", "FOK") and rng.random() < 0.7:
            yield Buy(outcome, cash=rng.uniform(1, 3), **terms)
        else:
            yield Buy(outcome, shares=rng.uniform(5, 12 if unchecked else 6.5), **terms)

    def _price(self, outcome, side):
        """A random limit near the fair price. At four cents past it, an order crosses the deep quote and fills."""
        cents = self._rng.randint(-5, 0) if self._plan.rarely_sells and side == "BUY" else self._rng.randint(-2, 4)
        return (self._fair[outcome.token_id] + (cents if side == "BUY" else -cents)) / 100

    def _number(self, intent):
        return f"{intent} #{next(self._numbers)}"
