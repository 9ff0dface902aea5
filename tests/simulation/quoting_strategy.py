"""A maker that moves its `Quotes` at random, and the check that they never buy more than it wanted."""

from collections import Counter

from pm_engine import Buy, Quotes, Strategy
from pm_engine.adapters.sim.wire import CENT, ONE

NAME = "quoter"
QUOTE_SHARES = 6.5
STEP_SHARES = 20  # by which it raises the position that it wants, once it has nearly reached that


class QuotingStrategy(Strategy):
    """It bids for what it lacks of a position, so a fill that is quoted for again takes it past that."""

    def __init__(self, plan, fair):
        self.trading = True
        self.wanted = Counter()  # shares, by token
        self._plan = plan
        self._fair = fair
        self._rng = plan.rng(NAME)
        self._cents = {}  # the prices of its bids, by token

    def on_tick(self, ctx):
        for outcome in ctx.outcomes:
            if outcome.token_id in self._fair and self._rng.random() < 0.6:
                fair = self._fair[outcome.token_id]
                self._cents[outcome.token_id] = self._rng.sample(range(fair - 3, fair), self._rng.randint(1, 3))
        yield from self.on_market(ctx)

    def on_market(self, ctx):
        for yes in ctx.outcomes:
            if yes.name == "Yes" and yes.token_id in self._fair:
                if self.trading:
                    yield Quotes(yes.market, *self._bids(yes), *self._bids(yes.complement))
                elif not self._plan.leaves_orders:
                    yield Quotes(yes.market)

    def _bids(self, outcome):
        token_id = outcome.token_id
        if self.wanted[token_id] - outcome.held < outcome.market.min_size and not outcome.orders:
            self.wanted[token_id] += STEP_SHARES
        lacking = self.wanted[token_id] - outcome.held
        count = max(int(lacking / QUOTE_SHARES), lacking >= outcome.market.min_size)
        for cents in self._cents.get(token_id, [])[:count]:
            yield Buy(outcome, price=cents / 100, shares=min(lacking, QUOTE_SHARES), reason="Quotes")

    def excess(self, token_id, fills, open_buys, taken):
        """By how much the venue's fills and live bids pass what it wants. A failure can mislead it, and gives 0."""
        if any(stage.status == "FAILED" for trade, _ in fills for stage in trade.stages):
            return 0
        held = sum(fill.share_change for _, fill in fills) - taken
        bid_for = sum(order.size - order.filled for order in open_buys if order.token_id == token_id)
        return max(held + bid_for - self.wanted[token_id] * ONE - CENT, 0)
