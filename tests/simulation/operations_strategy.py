"""A random strategy that also splits, merges and converts, beside its orders and stops."""

from pm_engine import Cancel, Convert, Merge, Split, Stop
from tests.simulation.random_strategy import RandomStrategy


class OperationsStrategy(RandomStrategy):
    """Each operation carries its own number as its reason. Some come in bursts, so that they share a transaction."""

    def on_tick(self, ctx):
        yield from super().on_tick(ctx)
        outcomes = [outcome for outcome in ctx.outcomes if outcome.token_id in self._fair]
        if self.trading and outcomes and self._rng.random() < self._plan.operations_per_second:
            for _ in range(self._rng.choice([1, 1, 2, 4])):
                yield from self._operation(outcomes)

    def _operation(self, outcomes):
        rng = self._rng
        held = [outcome for outcome in outcomes if outcome.sellable >= 0.5]
        pairs = [outcome for outcome in held if outcome.complement in held]
        nos = [outcome for outcome in held if outcome.name == "No" and outcome.event.neg_risk]
        roll = rng.random()
        if nos and roll < 0.35:
            taken = rng.sample(nos, rng.randint(1, len(nos)))
            yield from self._free(taken)
            yield Convert(*taken, shares=self._some_of(taken), reason=self._number("Convert"))
        elif pairs and roll < 0.6:
            taken = [outcome := rng.choice(pairs), outcome.complement]
            yield from self._free(taken)
            yield Merge(outcome.market, shares=self._some_of(taken), reason=self._number("Merge"))
        else:
            taken = []
            shares = round(rng.uniform(1, self._plan.max_order + 0.3), rng.choice([0, 2, 6]))
            yield Split(rng.choice(outcomes).market, shares=shares, reason=self._number("Split"))
        if taken and rng.random() < 0.15:
            outcome = rng.choice(taken)
            yield Stop(outcome, below=self._fair[outcome.token_id] / 100 + 0.1, patience=1, slippage=0.1)

    def _free(self, outcomes):
        """Usually lifts the stops and cancels the sells that would have an operation refused."""
        if self._rng.random() < 0.8:
            for outcome in outcomes:
                if outcome.stop and not outcome.leaving:
                    yield Stop(outcome, below=None)
                yield from (Cancel(order) for order in outcome.orders if order.side == "SELL" and order.resting)

    def _some_of(self, outcomes):
        """All that are free, a part, or more than there are."""
        most = min(outcome.sellable for outcome in outcomes)
        return self._rng.choice([None, round(0.01 + most * self._rng.uniform(0.2, 1.1), 2)])
