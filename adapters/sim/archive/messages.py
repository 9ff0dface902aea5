"""What the market channel carried in one hour of the past, with a message for each token.

As on the venue, a whole book is sent only when a market opens and after a trade. So most hours begin with changes to
books that they do not hold.
"""

from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter

from pm_engine.adapters.sim.market import FINE_TICK_MICROS, Token
from pm_engine.adapters.sim.past.markets import Past, PastMarket, PastTrade, Quote
from pm_engine.adapters.sim.wire import CENT, ONE, SIDES, Json, Side, opposite

HOUR = 3600
RECEIPT_SECONDS = 0.13  # from the venue's timestamp to the collector's
REFILL_SECONDS = 1  # from a trade until the makers have restored its level
OTHER_MARKET = "0x" + "00" * 31 + "01"  # stands for the rest of the venue
OTHER_MARKET_EVERY_SECONDS = 60

Book = dict[Side, dict[int, int]]  # the size at each price of Yes


def messages_in_hour(past: Past, hour: int) -> list[Json]:
    """Those that were received in it, in that order. Prices and sizes are in millionths, and times in seconds."""
    start = hour - RECEIPT_SECONDS
    end = start + HOUR
    messages: list[Json] = [
        message | {"market": market.listing.condition_id}
        for market in past.markets
        if market.listed_at < end and start <= market.closes_at
        for message in _messages(market, start - REFILL_SECONDS, end)
        if start <= message["timestamp"] < end
    ]
    messages += _other_market(hour)
    messages.sort(key=itemgetter("timestamp"))
    return [message | {"timestamp_received": message["timestamp"] + RECEIPT_SECONDS} for message in messages]


def _other_market(hour: int) -> Iterator[Json]:
    """The real venue is never silent for minutes, though any few of its markets may be."""
    for second in range(0, HOUR, OTHER_MARKET_EVERY_SECONDS):
        for token_id, side, price, bid in ("1", "BUY", 40, 40), ("2", "SELL", 60, 59):
            terms = {"asset_id": token_id, "side": side, "price": price * CENT, "size": (100 + second) * ONE}
            best = {"best_bid": bid * CENT, "best_ask": (bid + 1) * CENT}
            yield _message("price_change", hour + second, market=OTHER_MARKET, **terms, **best)


def _messages(market: PastMarket, start: float, end: float) -> Iterator[Json]:
    """All of one market's between two times, and some others."""
    listing = market.listing
    about = {"id": listing.row["id"], "assets_ids": [listing.yes, listing.no]}
    names = [asset.outcome for asset in listing.assets]
    wording = {"outcomes": names, "question": listing.row["question"], "slug": listing.row["slug"]}
    yield _message("new_market", market.listed_at, **about, **wording)
    yield from _snapshots(market, _book(market, market.quotes[0]), market.listed_at)
    refined_at = next(quote.at for quote in market.quotes if quote.tick == FINE_TICK_MICROS)
    for token in listing.market.tokens:
        ticks = {"old_tick_size": CENT, "new_tick_size": FINE_TICK_MICROS}
        yield _message("tick_size_change", refined_at, asset_id=token.id, **ticks)
    for old, new in pairwise(market.quotes):
        if start <= new.at < end:
            yield from _requote(market, old, new)
    for trade in market.trades:
        if start <= trade.at < end:
            yield from _trade(market, trade)
    winner = listing.assets[market.payouts.index(ONE)]
    winning = {"winning_asset_id": winner.id, "winning_outcome": winner.outcome}
    yield _message("market_resolved", market.closes_at, **about, **winning)


def _requote(market: PastMarket, old: Quote, new: Quote) -> Iterator[Json]:
    """The side that gives way moves first, and gains its new levels before it loses its old: no book is crossed."""
    for token in market.listing.market.tokens:
        bid, ask = token.top(new.bid, new.ask)
        yield _message("best_bid_ask", new.at, asset_id=token.id, best_bid=bid, best_ask=ask, spread=ask - bid)
    book = _book(market, old)
    wanted = _book(market, new)
    for side in reversed(SIDES) if new.bid >= old.ask else SIDES:
        for price in sorted(wanted[side].keys() - book[side].keys()):
            yield from _change(market, book, side, price, wanted[side][price], new.at)
        for price in sorted(book[side].keys() - wanted[side].keys()):
            yield from _change(market, book, side, price, 0, new.at)


def _trade(market: PastMarket, trade: PastTrade) -> Iterator[Json]:
    book = _book(market, market.quote_at(trade.at))
    side = opposite(trade.side)
    whole = book[side][trade.price]
    yield from _change(market, book, side, trade.price, whole - trade.size, trade.at)
    yield from _snapshots(market, book, trade.at)
    token = market.listing.market.tokens[trade.outcome]
    terms = _terms(token, trade.side, trade.price, trade.size)
    yield _message("last_trade_price", trade.at, **terms, fee_rate_bps=0, transaction_hash=trade.transaction_hash)
    yield from _change(market, book, side, trade.price, whole, trade.at + REFILL_SECONDS)


def _change(market: PastMarket, book: Book, side: Side, price: int, size: int, at: float) -> Iterator[Json]:
    """Set a level of `book`, and tell of it."""
    book[side][price] = size
    if not size:
        del book[side][price]
    for token in market.listing.market.tokens:
        bid, ask = token.top(max(book["BUY"], default=0), min(book["SELL"], default=ONE))
        yield _message("price_change", at, **_terms(token, side, price, size), best_bid=bid, best_ask=ask)


def _snapshots(market: PastMarket, book: Book, at: float) -> Iterator[Json]:
    def best_last(token: Token, side: Side) -> list[tuple[int, int]]:
        levels = [(token.price(price), size) for price, size in book[token.side(side)].items()]
        return sorted(levels, reverse=side == "SELL")

    for token in market.listing.market.tokens:
        yield _message("book", at, asset_id=token.id, bids=best_last(token, "BUY"), asks=best_last(token, "SELL"))


def _book(market: PastMarket, quote: Quote) -> Book:
    return {side: {price: market.level_size(price) for price in quote.prices(side)} for side in SIDES}


def _terms(token: Token, side: Side, price: int, size: int) -> Json:
    return {"asset_id": token.id, "side": token.side(side), "price": token.price(price), "size": size}


def _message(event_type: str, at: float, **fields: object) -> Json:
    return {"event_type": event_type, "timestamp": at, **fields}
