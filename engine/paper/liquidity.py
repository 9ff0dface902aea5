"""The real shares that a paper order can trade with.

A market's two books show the same orders: an offer of one outcome at p is a bid for the other at 1 - p. So the paper
venue treats every order as a bid for one of the two outcomes. Prices and shares are in millionths.
"""

from collections import deque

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
        self._taken: dict[Bid, int] = {}
        # The same as a book holds it: the side of the market, the price as a bid and as an ask, and the shares.
        self._as_floats: dict[Bid, tuple[int, float, float, float]] = {}
        self._refills: deque[tuple[float, int, int]] = deque()  # when, the side of the market, and the shares
        self._missing = [0, 0]  # the sums of those shares, by side

    @property
    def untouched(self) -> bool:
        return not self._taken and not self._refills

    @property
    def refilling(self) -> bool:
        return bool(self._refills)

    def take(self, book: Book, level: Bid, shares: int, now: float) -> None:
        if book.coarse:
            self._refills.append((now + REFILL_SECONDS, level.outcome, shares))
            self._missing[level.outcome] += shares
        else:
            self.mark_taken(level, shares)

    def mark_taken(self, level: Bid, shares: int) -> None:
        self._set_taken(level, self._taken.get(level, 0) + shares)

    def against(self, book: Book, bid: Bid) -> list[tuple[Bid, int]]:
        """The levels that `bid` would trade with, best first, and the shares left in each."""
        outcome, lowest_price = bid.counterpart
        as_bids = book.market.token_ids[outcome] == book.token_id
        found = []
        for shown_price in sorted(book.bids, reverse=True) if as_bids else sorted(book.asks):
            price = micros(shown_price) if as_bids else MICRO - micros(shown_price)
            if price < lowest_price:
                break
            level = Bid(outcome, price)
            if (left := real_shares(book, level) - self._taken.get(level, 0)) > 0:
                found.append((level, left))
        return _less_the_best(found, self._missing[outcome]) if book.coarse else found

    def follow(self, book: Book, now: float) -> None:
        """Cap what was taken at each level by what the book still shows there.

        When a level shrinks, the shares that we took are assumed to be the last to go, which leaves us the fewest.
        """
        while self._refills and self._refills[0][0] <= now:
            _, outcome, shares = self._refills.popleft()
            self._missing[outcome] -= shares
        for level, taken in list(self._taken.items()):
            if (shown := real_shares(book, level)) < taken:
                self._set_taken(level, shown)

    def still_shown_by(self, book: Book) -> bool:
        """Whether shares are taken, and `follow` would change nothing. It is asked at every change of the book."""
        if self._refills or not self._taken:
            return False
        token_ids = book.market.token_ids
        for outcome, as_bid, as_ask, shares in self._as_floats.values():
            shown = book.bids.get(as_bid, 0) if token_ids[outcome] == book.token_id else book.asks.get(as_ask, 0)
            if shown < shares:
                return False
        return True

    def taken_prices(self, book: Book) -> set[float]:
        """The prices at which this book shows the levels that shares were taken from."""
        token_ids = book.market.token_ids
        levels = self._as_floats.values()
        return {as_bid if token_ids[outcome] == book.token_id else as_ask for outcome, as_bid, as_ask, _ in levels}

    def _set_taken(self, level: Bid, shares: int) -> None:
        self._taken[level] = shares
        self._as_floats[level] = level.outcome, level.price / MICRO, (MICRO - level.price) / MICRO, shares / MICRO
        if not shares:
            del self._taken[level], self._as_floats[level]


def _less_the_best(levels: list[tuple[Bid, int]], missing: int) -> list[tuple[Bid, int]]:
    """The levels, less the first `missing` shares."""
    left = []
    for level, shares in levels:
        if shares > missing:
            left.append((level, shares - missing))
        missing = max(missing - shares, 0)
    return left
