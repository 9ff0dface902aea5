"""The real shares that a paper order can trade with.

A market's two books show the same orders: an offer of one outcome at p is a bid for the other at 1 - p. So the paper
venue treats every order as a bid for one of the two outcomes. Prices and shares are in millionths.
"""

from collections import Counter, deque
from itertools import takewhile

from pm_engine.engine.amounts import MICRO, micros
from pm_engine.engine.market_data.book import Book
from pm_engine.engine.records.quotes import Bid

REFILL_SECONDS = 3600  # until shares that were taken from a coarse book are back


def bid_in(book: Book, side: str, price: int) -> Bid:
    """The bid that a buy or sell in this book amounts to."""
    return Bid.of(book.market, book.token_id, side, price)


def real_shares(book: Book, bid: Bid) -> int:
    """The shares that the real book shows at a level. Either of the market's books will do."""
    outcome, price = bid
    if book.market.token_ids[outcome] == book.token_id:
        return micros(book.bids.get(price / MICRO, 0))
    return micros(book.asks.get((MICRO - price) / MICRO, 0))


def is_fresh(book: Book, bid: Bid, now: float) -> bool:
    """Whether the side that `bid` would trade with is known at this time. That of a real book always is."""
    if book.coarse is None:
        return True
    takes_asks = book.market.token_ids[bid.outcome] == book.token_id
    return now <= (book.coarse.asks_until if takes_asks else book.coarse.bids_until)


class Liquidity:
    """What paper orders took from one market. The book still shows it, but it cannot be had twice.

    A coarse book is made anew at each point, which says nothing of new orders. So what was taken from one of its sides
    stays taken for `REFILL_SECONDS`, wherever the price goes.
    """

    def __init__(self) -> None:
        self._taken: Counter[Bid] = Counter()
        self._refills: deque[tuple[float, int, int]] = deque()  # when, the side of the market, and the shares
        self._missing = [0, 0]  # the sums of those shares, by side

    @property
    def untouched(self) -> bool:
        return not self._taken and not self._refills

    def take(self, book: Book, level: Bid, shares: int, now: float) -> None:
        if book.coarse:
            self._refills.append((now + REFILL_SECONDS, level.outcome, shares))
            self._missing[level.outcome] += shares
        else:
            self.mark_taken(level, shares)

    def mark_taken(self, level: Bid, shares: int) -> None:
        self._taken[level] += shares

    def against(self, book: Book, bid: Bid) -> list[tuple[Bid, int]]:
        """The levels that `bid` would trade with, best first, and the shares left in each."""
        outcome, lowest_price = bid.counterpart
        if book.market.token_ids[outcome] == book.token_id:
            prices = map(micros, sorted(book.bids, reverse=True))
        else:
            prices = map(_complement, sorted(book.asks))
        levels = [Bid(outcome, price) for price in takewhile(lambda price: price >= lowest_price, prices)]
        found = [(level, left) for level in levels if (left := real_shares(book, level) - self._taken[level]) > 0]
        return _less_the_best(found, self._missing[outcome]) if book.coarse else found

    def follow(self, book: Book, now: float) -> None:
        """Cap what was taken at each level by what the book still shows there.

        When a level shrinks, the shares that we took are assumed to be the last to go, which leaves us the fewest.
        """
        while self._refills and self._refills[0][0] <= now:
            _, outcome, shares = self._refills.popleft()
            self._missing[outcome] -= shares
        for level, taken in self._taken.items():  # this runs at every change of the book, and seldom finds one
            if real_shares(book, level) < taken:
                self._taken = +Counter({each: min(n, real_shares(book, each)) for each, n in self._taken.items()})
                return


def _complement(price: float) -> int:
    return MICRO - micros(price)


def _less_the_best(levels: list[tuple[Bid, int]], missing: int) -> list[tuple[Bid, int]]:
    """The levels, less the first `missing` shares."""
    left = []
    for level, shares in levels:
        if shares > missing:
            left.append((level, shares - missing))
        missing = max(missing - shares, 0)
    return left
