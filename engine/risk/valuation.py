"""What positions are worth for the limits: their shares at their marks, but no less than they are sure to pay.

Three combinations pay whatever happens:

- A Yes and a No of one market pay $1.
- A Yes of every market of an exhaustive event pays $1. So does that of any protocol v2 event, with its Other's.
- In a neg-risk event at most one market resolves Yes, so of the Nos held, only those of one market can lose.
"""

from collections.abc import Iterable, Mapping, Sequence

from pm_engine.engine.amounts import MICRO, micros, worth
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.markets import Event, Market


class Valuer:
    """Values the positions again and again. An event is worked out anew only if something of it has changed."""

    def __init__(self, universe: Universe) -> None:
        self._universe = universe
        self._events: dict[str, tuple[Event, list[Position], list[int], int]] = {}  # with their prices and profit

    def open_profit(self, positions: Iterable[Position], marks: Mapping[str, int]) -> int:
        """What the positions are worth, less their cost. One that `marks` lacks counts at its stored mark."""
        earlier, self._events = self._events, {}
        total = 0
        for event_id, held in by_event(positions).items():
            event = self._universe.listings[event_id].event
            prices = [marks.get(position.token_id, position.mark) for position in held]
            last_event, last_held, last_prices, profit = earlier.get(event_id, (None, None, None, 0))
            if event is not last_event or prices != last_prices or held != last_held:
                profit = _worth(event, held, prices) - sum(position.cost for position in held)
            self._events[event_id] = event, held, prices, profit
            total += profit
        return total


def by_event(positions: Iterable[Position]) -> dict[str, list[Position]]:
    events: dict[str, list[Position]] = {}
    for position in positions:
        events.setdefault(position.event_id, []).append(position)
    return events


def unpaired(held: Sequence[Position]) -> list[int]:
    """For each position, the shares that have no share of the market's other outcome beside them."""
    pairs = _pairs(held)
    return [position.shares - pairs.get(position.market_id, 0) for position in held]


def certain_payouts(event: Event) -> dict[str, int]:
    """What a share pays, for each token of which that is known. One winner decides the whole of a neg-risk event."""
    payouts: dict[str, int] = {}
    resolved = [market for market in event.markets if market.payouts]
    for market in resolved:
        payouts.update(zip(market.token_ids, map(micros, market.payouts or ()), strict=True))
    if event.neg_risk and any(yes_payout(market) == MICRO for market in resolved):
        for market in event.markets:
            payouts.setdefault(market.yes_token, 0)
            payouts.setdefault(market.no_token, MICRO)
    return payouts


def _worth(event: Event, held: Sequence[Position], marks: Sequence[int]) -> int:
    """What one event's positions are worth: their pairs at $1, the rest at their marks, and what is sure beyond."""
    shares = {position.token_id: count for position, count in zip(held, unpaired(held), strict=True)}
    prices = dict(zip(shares, marks, strict=True))
    total = sum(_pairs(held).values()) + sum(map(worth, shares.values(), marks))
    if not event.neg_risk:
        return total
    undecided = [market for market in event.markets if not market.payouts]
    total += _sure_beyond_marks_of_nos([market.no_token for market in undecided], shares, prices)
    return total + _sure_beyond_marks_of_yeses(event, [market.yes_token for market in undecided], shares, prices)


def _sure_beyond_marks_of_nos(nos: Sequence[str], shares: Mapping[str, int], prices: Mapping[str, int]) -> int:
    """By how much the Nos' least payout, which is when the largest holding loses, exceeds their marks."""
    held = [no for no in nos if shares.get(no, 0) > 0]
    if len(held) < 2:
        return 0
    least_payout = sum(shares[no] for no in held) - max(shares[no] for no in held)
    marked = sum(worth(shares[no], prices[no]) for no in held)
    return max(least_payout - marked, 0)


def _sure_beyond_marks_of_yeses(
    event: Event, yeses: Sequence[str], shares: Mapping[str, int], prices: Mapping[str, int]
) -> int:
    """By how much the full sets of Yeses, which pay $1 each, exceed their marks.

    The Other's Yes comes only from a convert, which brings that of every other unlisted outcome with it. Once a market
    has paid anything for Yes, the rest are sure of nothing.
    """
    has_other = event.other_token_id in shares
    if not has_other and any(shares.get(yes, 0) <= 0 for yes in yeses):
        return 0
    if len(event.markets) < 2 or any(map(yes_payout, event.markets)):
        return 0
    if not event.exhaustive:
        if not (has_other and event.complete):
            return 0
        yeses = [*yeses, *(token_id for token_id in shares if not event.market_of(token_id))]
    sets = min((shares.get(yes, 0) for yes in yeses), default=0)
    if sets <= 0:
        return 0
    marked = sum(worth(sets, prices[yes]) for yes in yeses)
    return max(sets - marked, 0)


def _pairs(held: Sequence[Position]) -> dict[str, int]:
    """By market, the shares that are held of both outcomes."""
    first_seen: dict[str, int] = {}
    pairs = {}
    for position in held:
        if position.market_id in first_seen:
            pairs[position.market_id] = max(min(first_seen[position.market_id], position.shares), 0)
        first_seen[position.market_id] = position.shares
    return pairs


def yes_payout(market: Market) -> int:
    """What a share of its Yes is known to pay: nothing, until it is resolved."""
    return micros(market.payouts[market.token_ids.index(market.yes_token)]) if market.payouts else 0
