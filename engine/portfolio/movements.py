"""Books what a split, merge or convert moved, as a movement of each position.

Shares leave at their average cost. One rule then serves all three:

- The cash that came pays off that cost. What is left of the cost goes to the shares that came, by their prices. So a
  split's dollar is shared between its two outcomes, and a convert carries cost, with its fee, to its Yeses.
- Profit is realized only where cash exceeds the cost, or no shares came: a merge realizes $1 less both costs.

So realized profit, less the cost of the positions, changes by exactly the cash that moved.
"""

from collections.abc import Callable, Iterable, Mapping

from pm_engine.engine.amounts import MICRO, apportion, micros
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio import arithmetic
from pm_engine.engine.portfolio.calls import Moves
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.feed import BestQuotes
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.operations import Movement, Operation, PricedOutcome
from pm_engine.engine.util.structs import replace


def priced_outcomes(
    markets: Iterable[Market], token_ids: Iterable[str], quote: Callable[[str], BestQuotes]
) -> tuple[PricedOutcome, ...]:
    """These outcomes at their likeliest prices. Tokens of other markets are left out."""
    by_token = {token_id: market for market in markets for token_id in market.token_ids}
    return tuple(
        PricedOutcome(market.id, token_id, _likely_price(market, token_id, quote))
        for token_id in token_ids
        if (market := by_token.get(token_id))
    )


def book_moves(
    ledger: Ledger,
    universe: Universe,
    operation: Operation,
    moves: Moves,
    transaction: str,
    now: float,
    *,
    fee: int = 0,
) -> Operation:
    """Change the positions and the cash. Returns the operation with its totals, for the caller to put in the ledger."""
    prices = {outcome.token_id: outcome.price for outcome in operation.outcomes}
    realized = 0
    for token_id, cash in _cash_by_token(ledger, moves, prices).items():
        market = universe.market_of_token(operation.event_id, token_id)
        held = ledger.positions.get(token_id)
        shares = moves.shares[token_id]
        keeps_owner = held is not None and (shares < 0 or not held.dust)
        movement = Movement(
            signal_id=operation.id,
            strategy=held.strategy if held and keeps_owner else operation.strategy,
            event_id=operation.event_id,
            revision=operation.revision,
            market_id=market.id,
            token_id=token_id,
            label=market.label(token_id),
            kind=operation.kind,
            position_id="",
            shares=shares,
            cash=cash,
            fee=fee if token_id == operation.token_id else 0,
            transaction=transaction,
            at=now,
        )
        realized += ledger.book_movement(movement, prices.get(token_id, 0)).realized
    return replace(
        operation,
        cash=operation.cash + moves.cash,
        fee=operation.fee + fee,
        realized=operation.realized + realized,
    )


def _cash_by_token(ledger: Ledger, moves: Moves, prices: Mapping[str, int]) -> dict[str, int]:
    """What the shares that left fetched, and, as negative amounts, what those that came cost."""
    taken = {token_id: -shares for token_id, shares in moves.shares.items() if shares < 0}
    brought = {token_id: shares for token_id, shares in moves.shares.items() if shares > 0}
    costs = dict.fromkeys(taken, 0)
    for token_id, shares in taken.items():
        if position := ledger.positions.get(token_id):
            costs[token_id] = arithmetic.cost_of(position, shares)
    gain = moves.cash - sum(costs.values())
    carried = -gain if brought and (gain < 0 or not taken) else 0
    values = {token_id: shares * prices.get(token_id, 0) for token_id, shares in brought.items()}
    gains = apportion(gain + carried, taken)
    new_costs = apportion(carried, values if any(values.values()) else brought)
    return {
        **{token_id: cost + gains[token_id] for token_id, cost in costs.items()},
        **{token_id: -cost for token_id, cost in new_costs.items()},
    }


def _likely_price(market: Market, token_id: str, quote: Callable[[str], BestQuotes]) -> int:
    """Its payout, its midpoint, or else its listed price kept within the quote. A placeholder's Yes is listed at 0."""
    if market.payouts:
        return micros(market.payouts[market.token_ids.index(token_id)])
    bid, ask, _, _ = quote(token_id)
    if bid and ask:
        return micros((bid + ask) / 2)
    listed_no = MICRO // 2 if market.no_price is None else micros(market.no_price)
    no_price = listed_no if market.active else MICRO
    listed = no_price if token_id == market.no_token else MICRO - no_price
    return min(max(listed, micros(bid or 0)), micros(ask or 1))
