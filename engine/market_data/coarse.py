"""Makes a market's books from coarse data, for a replay. `paper/matcher.py` tells how orders trade with them.

    Data      The book
    prices    a bid and an ask half the spread from the price, rounded outwards to the tick, each with the depth
    trades    the same around the trade, but only the side that the taker took is fresh, with at most the trade's shares
    quotes    those quotes. A size that is not given is the depth
    changes   the levels that have changed, under the best prices that the last change states

What must hold: a book follows from the data up to its own time alone, and is never crossed.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pm_engine.engine.amounts import MICRO, ceil_to, floor_to, micros
from pm_engine.engine.records.coarse import CoarseBook, CoarseRules, Detail
from pm_engine.engine.records.feed import Change, CoarseSnapshot, Fact, PriceSample, Print, QuoteSample
from pm_engine.engine.records.markets import Market

FRESH_SECONDS = 5  # for which a price, a trade or a quote says where the market is
CHANGES_FRESH_SECONDS = 60  # changes come whenever the book moves, so a silence after one says more
NEVER = -math.inf
_DETAILS: dict[type, Detail] = {PriceSample: Detail.PRICES, Print: Detail.TRADES, QuoteSample: Detail.QUOTES}


def detail_of(fact: Fact) -> Detail:
    """The kind of coarse data that a price, a trade, a quote or a change is."""
    return _DETAILS.get(type(fact), Detail.CHANGES)


class BookMaker:
    """One market's two books, kept as each outcome's bids: one's asks are the other's bids, at one minus the price."""

    def __init__(self, market: Market, rules: CoarseRules) -> None:
        self._token_ids = market.token_ids
        self.tick = market.tick
        self._rules = rules
        self._bids: tuple[dict[int, float], dict[int, float]] = {}, {}  # shares by price, in millionths of a dollar
        self._coarse = CoarseBook(Detail.PRICES, NEVER, NEVER)  # as the first outcome sees it

    def make(self, facts: Sequence[Any], now: float) -> list[CoarseSnapshot]:
        """The books after the data of one moment, in either outcome. All of it must be of one `Detail`."""
        match detail_of(facts[0]):
            case Detail.PRICES:
                self._take_prices(facts, now)
            case Detail.TRADES:
                self._take_trades(facts, now)
            case Detail.QUOTES:
                self._take_quote(facts[-1], now)
            case _:
                self._take_changes(facts, now)
        first, second = self._bids
        return [
            self._snapshot(self._token_ids[0], first, second, self._coarse),
            self._snapshot(self._token_ids[1], second, first, self._coarse.mirrored),
        ]

    def forget(self) -> None:
        """Drop the levels, as some changes may never reach them."""
        self._bids = {}, {}

    def _take_prices(self, samples: Sequence[PriceSample], now: float) -> None:
        prices = [self._first_price(sample.token_id, sample.price) for sample in samples]
        # A trade of unknown side may have been at the bid or at the ask, so the other could be a whole spread away.
        margin = self._rules.spread if any(sample.traded for sample in samples) else self._rules.spread / 2
        self._surround(prices, margin, self._rules.depth, self._rules.depth)
        self._coarse = CoarseBook(Detail.PRICES, now + FRESH_SECONDS, now + FRESH_SECONDS)

    def _take_trades(self, trades: Sequence[Print], now: float) -> None:
        """A sale shows only where the bid was, and a purchase where the ask was.

        If both sides followed every trade, a strategy could buy after each sale and sell after each purchase, and so
        earn the real spread while the market stood still.
        """
        prices = [self._first_price(trade.token_id, trade.price) for trade in trades]
        sold = bought = 0.0  # of the first outcome, by takers
        for trade in trades:
            if (trade.side == "BUY") == (trade.token_id == self._token_ids[0]):
                bought += trade.size
            else:
                sold += trade.size
        depth = self._rules.depth
        self._surround(prices, self._rules.spread / 2, min(sold, depth) or depth, min(bought, depth) or depth)
        until = now + FRESH_SECONDS
        self._coarse = CoarseBook(Detail.TRADES, until if sold else NEVER, until if bought else NEVER)

    def _take_quote(self, quote: QuoteSample, now: float) -> None:
        self.forget()
        own, other = self._sides(quote.token_id)
        if quote.bid and quote.ask and quote.bid >= quote.ask:  # its two prices were not read at one time
            self._coarse = CoarseBook(Detail.QUOTES, NEVER, NEVER)
            return
        if quote.bid:
            own[micros(quote.bid)] = quote.bid_size or self._rules.depth
        if quote.ask:
            other[MICRO - micros(quote.ask)] = quote.ask_size or self._rules.depth
        self._coarse = CoarseBook(Detail.QUOTES, now + FRESH_SECONDS, now + FRESH_SECONDS)

    def _take_changes(self, changes: Sequence[Change], now: float) -> None:
        if self._coarse.detail is not Detail.CHANGES:
            self.forget()
        for change in changes:
            own, other = self._sides(change.token_id)
            if change.side == "BUY":
                _set_level(own, other, micros(change.price), change.size)
            else:
                _set_level(other, own, MICRO - micros(change.price), change.size)
            if change.best_bid is not None:
                self._set_best(own, other, micros(change.best_bid))
            if change.best_ask is not None:
                self._set_best(other, own, MICRO - micros(change.best_ask or 1))
        until = now + CHANGES_FRESH_SECONDS
        self._coarse = CoarseBook(Detail.CHANGES, until, until)

    def _set_best(self, bids: dict[int, float], opposite: dict[int, float], best: int) -> None:
        """Make `best` the highest of these bids. With 0 there are none."""
        _drop_above(bids, best)
        if 0 < best < MICRO and best not in bids:
            _set_level(bids, opposite, best, self._rules.depth)

    def _surround(self, prices: Sequence[int], margin: float, bid_size: float, ask_size: float) -> None:
        """Quote the first outcome around all of these prices. A side that would reach 0 or 1 is empty."""
        tick = micros(self.tick)
        away = max(micros(margin), 1)  # so that even with no spread the bid is under the ask
        bid = floor_to(min(prices) - away, tick)
        other_bid = MICRO - ceil_to(max(prices) + away, tick)
        self._bids = {bid: bid_size} if bid > 0 else {}, {other_bid: ask_size} if other_bid > 0 else {}

    def _first_price(self, token_id: str, price: float) -> int:
        return micros(price) if token_id == self._token_ids[0] else MICRO - micros(price)

    def _sides(self, token_id: str) -> tuple[dict[int, float], dict[int, float]]:
        """The bids for this token, and those for the other."""
        first, second = self._bids
        return (first, second) if token_id == self._token_ids[0] else (second, first)

    def _snapshot(
        self, token_id: str, own: Mapping[int, float], other: Mapping[int, float], coarse: CoarseBook
    ) -> CoarseSnapshot:
        bids = {price / MICRO: shares for price, shares in own.items()}
        asks = {(MICRO - price) / MICRO: shares for price, shares in other.items()}
        return CoarseSnapshot(token_id, bids, asks, self.tick, coarse=coarse)


def _set_level(bids: dict[int, float], opposite: dict[int, float], price: int, shares: float) -> None:
    """Opposite bids that would trade with the level must have gone, though no change said so."""
    if shares:
        bids[price] = shares
        _drop_above(opposite, MICRO - price - 1)
    else:
        bids.pop(price, None)


def _drop_above(bids: dict[int, float], highest: int) -> None:
    while bids and (best := max(bids)) > highest:
        del bids[best]
