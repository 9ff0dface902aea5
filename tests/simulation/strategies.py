"""The strategies of one seed: one or three random ones, and sometimes a maker, a quoter or a portfolio strategy."""

import itertools

import attrs

from pm_engine import Buy, Cancel, Exit, Sell, Strategy
from pm_engine.engine.amounts import MICRO
from pm_engine.engine.strategy.spec import StrategySpec
from tests.simulation import portfolio_strategy, quoting_strategy
from tests.simulation.operations_strategy import OperationsStrategy
from tests.simulation.plan import MAKER_DOLLARS
from tests.simulation.portfolio_strategy import PortfolioStrategy
from tests.simulation.random_strategy import RandomStrategy

NAMES = ("monkey", "second monkey", "third monkey")  # they are stored and seed the draws, so digests depend on them
# In two events together, these bids use up the rate limit and cost $20.
QUOTES_AN_EVENT = 200
QUOTES_A_TICK = 17


class Maker(Strategy):
    """Rests hundreds of bids of a cent, as fast as the venue allows. Then it cancels them all at once."""

    def __init__(self, plan, fair):
        self.trading = True
        self._plan = plan
        self._fair = fair
        self._tags = itertools.count()

    def on_tick(self, ctx):
        held = ctx.outcomes[0]
        quoted = ctx.outcomes[-1]
        if not self.trading:
            if not self._plan.leaves_orders:
                yield from map(Cancel, (*held.orders, *quoted.orders))
        elif len(quoted.orders) >= QUOTES_AN_EVENT:
            yield from map(Cancel, quoted.orders)
        else:
            yield from self._hold(held)
            for _ in range(QUOTES_A_TICK):
                yield Buy(quoted, price=0.01, shares=5, tag=next(self._tags), reason="maker")

    def on_order(self, ctx, order):
        """It exits when the first of its bids is cancelled, by itself or by a halt, so the others' cancels wait."""
        held = ctx.outcomes[0]
        if self.trading and order.side == "BUY" and order.state == "CANCELLED" and held.held and not held.leaving:
            yield Exit(held, slippage=0.1)

    def _hold(self, outcome):
        """Buys a position and offers it. The offer holds the shares, so an exit must cancel it first."""
        if outcome.orders or outcome.leaving:
            return
        if outcome.sellable >= outcome.market.min_size:
            yield Sell(outcome, price=0.95, reason="maker")
        elif outcome.held < 1:
            yield Buy(outcome, price=(self._fair[outcome.token_id] + 4) / 100, shares=5.5, reason="maker")


class Strategies:
    """Each object serves every event, and outlives each crash."""

    def __init__(self, plan, fair, coverage, checker):
        numbers = itertools.count(1)
        names = NAMES[: plan.random_strategies]
        kind = OperationsStrategy if plan.operations_per_second else RandomStrategy
        shared = {token_id: cents for token_id, cents in fair.items() if token_id not in checker.quoted}
        self._by_name = {name: kind(name, plan, shared, numbers, coverage) for name in names}
        if plan.portfolio:
            self._by_name[portfolio_strategy.NAME] = PortfolioStrategy(plan, fair, numbers, coverage, checker.portfolio)
        dollars = plan.max_total - MAKER_DOLLARS if plan.maker or plan.quoter else plan.max_total
        budgets = dict.fromkeys(self._by_name, dollars * MICRO // len(self._by_name))
        if plan.maker:
            self._by_name = {"maker": Maker(plan, fair)} | self._by_name
            budgets["maker"] = MAKER_DOLLARS * MICRO
        if plan.quoter:
            self._by_name[quoting_strategy.NAME] = checker.quoter
            budgets[quoting_strategy.NAME] = MAKER_DOLLARS * MICRO
        self.specs = [
            attrs.evolve(
                StrategySpec.copying(name, strategy),
                make=lambda strategy=strategy: strategy,
                budget=budgets[name] if plan.by_budget else None,
            )
            for name, strategy in self._by_name.items()
        ]

    def stop_trading(self):
        for strategy in self._by_name.values():
            strategy.trading = False
