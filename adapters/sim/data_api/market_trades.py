"""`/v2/trades` with no `user`: everyone's trades in the markets of the past, newest first."""

from collections.abc import Iterator
from operator import itemgetter

from pm_engine.adapters.sim.data_api.query import conditions_of, event_ids_of, invalid, page_after
from pm_engine.adapters.sim.data_api.rows import fill_row
from pm_engine.adapters.sim.past.markets import Past, PastMarket, PastTrade
from pm_engine.adapters.sim.rest import Request
from pm_engine.adapters.sim.wire import ONE, Json, opposite

BLOCK_SECONDS = 2.5  # a row has the time of its block, which is this long after the match
MAKER = "0x" + "5e" * 20
KEPT_SECONDS = 3 * 365 * 86400
UNFILTERED_SECONDS = 31 * 86400


def market_trades_reply(past: Past, request: Request, known_by: float, most_rows: int | None) -> Json:
    """As on the venue, `start` and `end` are ignored, and a request with no filter lists every market's trades."""
    conditions = conditions_of(request)
    event_ids = event_ids_of(request)
    if conditions and event_ids:
        raise invalid("provide only one of 'condition' or 'event_id'", "event_id")
    if conditions:
        markets = [past.by_condition[each] for each in set(conditions) if each in past.by_condition]
    else:
        markets = [market for market in past.markets if not event_ids or market.listing.event["id"] in event_ids]
    since = known_by - (KEPT_SECONDS if conditions or event_ids else UNFILTERED_SECONDS)
    taker_only = request.allows("taker_only", "true")
    rows = [
        ((-row["timestamp"], int(trade.transaction_hash[:14], 16), place), row)
        for market in markets
        if market.closes_at > since
        for trade in market.trades
        if since <= trade.at + BLOCK_SECONDS <= known_by
        for place, row in enumerate(_rows(market, trade, taker_only=taker_only))
        if request.allows("side", row["side"].lower())
    ]
    return page_after(request, sorted(rows, key=itemgetter(0)), most_rows=most_rows)


def _rows(market: PastMarket, trade: PastTrade, *, taker_only: bool) -> Iterator[Json]:
    """The taker's row, and then one for each maker order, in that order's own token.

    So a taker's buy of Yes may be matched by a maker's sell of Yes, or by a maker's buy of No.
    """

    def row(wallet: str, outcome: int, shares: int, *, taker: bool) -> Json:
        asset = market.listing.assets[outcome]
        takers_side = asset.token.side(trade.side)
        side = takers_side if taker else opposite(takers_side)
        cash = (
            shares * asset.token.price(trade.price) // ONE
        )  # the price is cash over shares, so it can be off the tick
        return fill_row(wallet, asset, side, shares, cash / shares, trade.at + BLOCK_SECONDS, trade.transaction_hash)

    yield row(trade.transaction_hash[:42], trade.outcome, trade.size, taker=True)
    if not taker_only:
        draw = int(trade.transaction_hash, 16)
        orders = 1 + draw // 2 % 2  # two orders of one maker give two identical rows
        yield from [row(MAKER, draw % 2, trade.size // orders, taker=False)] * orders
