"""Follows to their end the positions that a convert has opened in outcomes which no listing shows.

    Once                             The position
    a listing shows its token        becomes one in that market
    a listed market has won          has lost, and is written off
    every listed market has lost     is paid what they left of the dollar: on paper at once, live as the chain says

The chain cannot be asked about a protocol v1 token without its market's id. So if one wins, it waits to be listed.
"""

import attrs

from pm_engine.engine.amounts import MICRO
from pm_engine.engine.market_data.seen_markets import seen_market
from pm_engine.engine.market_data.unlisted import is_known_on_chain
from pm_engine.engine.risk.valuation import yes_payout
from pm_engine.engine.trading.state import TradingState


def follow_unlisted(state: TradingState, event_id: str, now: float) -> None:
    universe = state.universe
    event = universe.listings[event_id].event
    for market in universe.unlisted(event_id):
        position = state.ledger.positions.get(market.yes_token)
        if listed := event.market_of(market.yes_token):
            universe.drop_unlisted(event_id, market.id)
            if position:
                state.ledger.rehome(position, listed.id, listed.label(position.token_id), now)
            continue
        left = MICRO - sum(map(yes_payout, event.markets))
        if market.closed or (left > 0 and not all(each.payouts for each in event.markets)):
            continue
        if left <= 0 or not state.config.live:
            payout = max(left, 0) / MICRO
            market = attrs.evolve(market, closed=True, payouts=(payout, 1 - payout))
        elif is_known_on_chain(market):
            market = attrs.evolve(market, closed=True)
        universe.put_unlisted(event_id, market)
        if market.closed:
            state.journal.save(seen_market(event_id, market, "", now))
            state.payouts.notice(market)
