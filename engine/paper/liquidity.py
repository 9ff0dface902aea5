"""The real shares that a paper order can trade with.

A market's two books show the same orders: an offer of one outcome at p is a bid for the other at 1 - p. So the paper
venue treats every order as a bid for one of the two outcomes. Prices and shares are in millionths.
"""

from collections import Counter

from pm_engine.engine.amounts import MICRO, micros
from pm_engine.engine.market_data.book import Book
from pm_engine.engine.records.quotes import Bid


def bid_in(book: Book, side: str, price: int) -> Bid:
    """The bid that a buy or sell in this book amounts to."""
    return Bid.of(book.market, book.token_id, side, price)


def real_shares(book: Book, bid: Bid) -> int:
    """The shares that the real book shows at a level. Either of the market's books will do."""
    if book.market.token_ids[bid.outcome] == book.token_id:
        return micros(book.bids.get(bid.price / MICRO, 0))
    return micros(book.asks.get((MICRO - bid.price) / MICRO, 0))


class Liquidity:
    """What paper orders took from one market. The real book still shows it, but it cannot be had twice."""

    def __init__(self) -> None:
        self.taken: Counter[Bid] = Counter()

    def against(self, book: Book, bid: Bid) -> list[tuple[Bid, int]]:
        """The levels that `bid` would trade with, best first, and the shares left in each."""
        outcome, lowest_price = bid.counterpart
        if book.market.token_ids[outcome] == book.token_id:
            prices = [micros(price) for price in book.bids]
        else:
            prices = [MICRO - micros(price) for price in book.asks]
        levels = [Bid(outcome, price) for price in sorted(prices, reverse=True) if price >= lowest_price]
        return [(level, left) for level in levels if (left := real_shares(book, level) - self.taken[level]) > 0]

    def follow(self, book: Book) -> None:
        """Cap what was taken at each level by what the book still shows there.

        When a level shrinks, the shares that we took are assumed to be the last to go, which leaves us the fewest.
        """
        for level, taken in list(self.taken.items()):
            if left := min(taken, real_shares(book, level)):
                self.taken[level] = left
            else:
                del self.taken[level]
