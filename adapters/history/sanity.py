"""Checks that a market event's values are possible, which no checksum can show. Each raises ValueError if not."""

import json
from collections.abc import Collection

from pm_engine.engine.events import EventListed, InputRead, MarketEvent, RestBooks, RtdsRead, Stalled
from pm_engine.engine.records.feed import BookSnapshot, Bulletin, PriceSample, Print, QuoteSample, TickChange
from pm_engine.engine.records.markets import Market

LONGEST_SILENCE_SECONDS = 31 * 86_400  # within one tape; a longer one is taken for a wrong time
LONGEST_COARSE_SILENCE_SECONDS = 3 * 366 * 86_400  # the same in coarse data, where a market may not trade for months
LONGEST_ID_CHARS = 200
LOWEST_PRICE = 0.000001
HIGHEST_PRICE = 0.999999
LARGEST_SIZE = 1e12


def check_market_event(market_event: MarketEvent, at: float) -> None:
    match market_event:
        case EventListed(event):
            for market in event.markets:
                _check_market(market)
            if len({market.id for market in event.markets}) < len(event.markets):
                raise ValueError(f"event {event.id[:100]!r} lists a market twice")
        case RestBooks(bulletins) | RtdsRead(bulletins):
            for bulletin in bulletins or ():
                check_bulletin(bulletin)
        case InputRead():
            json.loads(market_event.json)
        case Stalled(since) if not 0 <= since <= at:
            raise ValueError("a stall ends before it begins")


def check_bulletin(bulletin: Bulletin) -> None:
    match bulletin:
        case Print(side=side, price=price, size=size):
            sound = side in ("BUY", "SELL") and LOWEST_PRICE <= price <= HIGHEST_PRICE and 0 <= size <= LARGEST_SIZE
        case BookSnapshot(_, bids, asks, tick):
            sound = _side(bids) and _side(asks) and (tick is None or _tick(tick))
        case PriceSample(_, price):
            sound = LOWEST_PRICE <= price <= HIGHEST_PRICE
        case QuoteSample(_, bid, ask, bid_size, ask_size):
            prices = [price for price in (bid, ask) if price is not None]
            sound = _levels(prices, [bid_size or 0, ask_size or 0])
        case TickChange(_, tick):
            sound = _tick(tick)
        case _:
            return
    if not sound:
        raise ValueError(f"a {type(bulletin).__name__} holds a figure that cannot be true")


def _check_market(market: Market) -> None:
    if len({market.id, *market.token_ids}) < 3:
        raise ValueError(f"market {market.id[:100]!r} and its two tokens do not have three different ids")
    if not all(key.strip() and len(key) <= LONGEST_ID_CHARS for key in (market.id, *market.token_ids)):
        raise ValueError(f"market {market.id[:100]!r} has an id that is blank, or over {LONGEST_ID_CHARS} characters")
    shares = (market.fees.rate, market.no_price or 0, *(market.payouts or ()))
    amounts = (market.min_size, market.delay)
    sound = all(0 <= share <= 1 for share in shares) and all(0 <= amount <= 1e9 for amount in amounts)
    if not (sound and _tick(market.tick) and 0 <= market.fees.exponent <= 10):
        raise ValueError(f"market {market.id[:100]!r} holds a figure that cannot be true")


def _side(levels: dict[float, float]) -> bool:
    return all(sizes := levels.values()) and _levels(levels, sizes)


def _levels(prices: Collection[float], sizes: Collection[float]) -> bool:
    """Whether all are in range, with no Python loop. A NaN can hide from `min` and `max`, but not from `sum`."""
    return not prices or (
        min(prices) >= LOWEST_PRICE
        and max(prices) <= HIGHEST_PRICE
        and min(sizes) >= 0
        and max(sizes) <= LARGEST_SIZE
        and sum(prices) + sum(sizes) > 0
    )


def _tick(tick: float) -> bool:
    return 0.0001 <= tick <= 0.1
