"""What strategies can read of the whole account: `ctx.cash`, `ctx.portfolio` and `outcome.room`.

The core tells each shard of every change. A shard adds the buys that its strategies have yielded and that admission has
yet to decide, so that several buys from one hook can each be sized by the room that the earlier ones leave.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import attrs

from pm_engine.engine.amounts import CENT, MICRO, floor_to, worth
from pm_engine.engine.records.fees import FEE_STEP_MICROS
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.orders import Signal
from pm_engine.engine.records.risk import AccountTotals
from pm_engine.engine.shard_messages import ShowAccount

T = TypeVar("T")


class PositionView(NamedTuple):
    """An open position of any strategy."""

    strategy: str  # the name of the strategy that owns it
    event_id: str  # the `id` of its event
    market_id: str  # the `id` of its market
    token_id: str  # the token of its outcome
    label: str  # the outcome's name and the market's question, for a person
    shares: float  # how many are held
    cost: float  # the dollars that they cost, fees included
    value: float  # the dollars that they would fetch at the best bid


class AccountState:
    """A shard's copy of the account's figures, in millionths."""

    def __init__(self) -> None:
        self.totals = AccountTotals()
        self.positions: dict[str, Position] = {}  # by token
        self._market_exposure: dict[str, int] = {}
        self._undecided: dict[str, Signal | Operation] = {}  # buys and splits, by their id
        self._undecided_by_market: Counter[str] = Counter()
        self._undecided_by_strategy: Counter[str] = Counter()

    @property
    def undecided_cost(self) -> int:
        return self._undecided_by_strategy.total()

    def update(self, shown: ShowAccount) -> None:
        self.totals = shown.totals
        _apply(shown.market_exposure, self._market_exposure)
        _apply(shown.positions, self.positions)
        for signal_id in shown.admitted:
            self.decided(signal_id)

    def restate(self) -> ShowAccount:
        """The message that would bring a new copy to where this one stands."""
        return ShowAccount(self.totals, dict(self._market_exposure), dict(self.positions))

    def proposed(self, buy: Signal | Operation) -> None:
        self._undecided[buy.signal_id] = buy
        self._count(buy, 1)

    def decided(self, signal_id: str) -> None:
        if buy := self._undecided.pop(signal_id, None):
            self._count(buy, -1)

    def forget(self, market_id: str) -> None:
        """The market has left the shard, which may never hear what became of its buys."""
        for buy in [buy for buy in self._undecided.values() if buy.market_id == market_id]:
            self.decided(buy.signal_id)

    def room(self, strategy: str, market: Market, tick: int) -> int:
        """The most cash that one more buy could have and still pass the limits, whatever its price and its fee."""
        totals = self.totals
        if (limits := totals.limits) is None:
            return 0
        left = min(
            limits.max_market - self._market_exposure.get(market.id, 0) - self._undecided_by_market[market.id],
            min(limits.max_total - totals.exposure, totals.free_cash) - self.undecided_cost,
        )
        if (budget := limits.budgets.get(strategy)) is not None:
            at_stake = totals.strategy_exposure.get(strategy, 0) + self._undecided_by_strategy[strategy]
            left = min(left, budget - at_stake)
        if left <= 0:
            return 0
        if fee := market.fees.most_on_cash(left, tick, MICRO - tick):
            left = left * left // (left + fee) - FEE_STEP_MICROS
        return max(floor_to(min(left, limits.max_order), CENT), 0)

    def _count(self, buy: Signal | Operation, sign: int) -> None:
        change = sign * (buy.reserved if isinstance(buy, Operation) else buy.cash + buy.max_fee)
        self._undecided_by_strategy[buy.strategy] += change
        self._undecided_by_market[buy.market_id] += change
        if not self._undecided_by_market[buy.market_id]:
            del self._undecided_by_market[buy.market_id]


@attrs.frozen(eq=False, repr=False)
class Portfolio:
    """The whole account, with every strategy's share of it, in dollars. Values are up to a second old."""

    _account: AccountState

    def __repr__(self) -> str:
        return f"<Portfolio equity={self.equity} exposure={self.exposure} profit_today={self.profit_today}>"

    @property
    def equity(self) -> float:
        """The cash, reserved or not, and what the positions are worth as the loss limits count it."""
        return self._account.totals.equity / MICRO

    @property
    def exposure(self) -> float:
        """What is at stake: the cost of the positions, and what buys could still spend from when they are yielded."""
        return (self._account.totals.exposure + self._account.undecided_cost) / MICRO

    @property
    def profit_today(self) -> float:
        """The profit since midnight UTC, with open positions but no income, as `max_daily_loss` counts it."""
        return self._account.totals.profit_today / MICRO

    @property
    def positions(self) -> list[PositionView]:
        """The open positions of all strategies."""
        return [_view(position) for position in self._account.positions.values() if position.shares >= CENT]


def _apply(changes: Mapping[str, T | None], kept: dict[str, T]) -> None:
    for key, value in changes.items():
        if value:
            kept[key] = value
        else:
            kept.pop(key, None)


def _view(position: Position) -> PositionView:
    return PositionView(
        strategy=position.strategy,
        event_id=position.event_id,
        market_id=position.market_id,
        token_id=position.token_id,
        label=position.label,
        shares=position.shares / MICRO,
        cost=position.cost / MICRO,
        value=worth(position.shares, position.mark) / MICRO,
    )
