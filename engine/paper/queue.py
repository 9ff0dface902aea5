"""A resting paper order's place in the real queue at its price."""

import math
from typing import Self

import attrs

PRINT_LAG_SECONDS = 2  # by which a trade's print may trail the change that it made to the book


@attrs.define
class QueuePlace:
    """How many real shares, in millionths, must trade before a paper order does.

    The order joins behind a `share` of the level: by default all of it. Whoever cancels is assumed to have been behind
    it, so it moves up only by trades, or when the whole level becomes smaller than the queue ahead.

    A queue that vanishes along with the book around it was more likely cleared than cancelled one by one. That gains
    the order nothing: until the next trade at its price, it joins whatever comes back there as it did at first.
    """

    share: float
    ahead: int
    _unexplained: int = 0  # left the queue ahead of us just now, with no print yet
    _shrank_at: float = -math.inf
    _cancelled: int = 0  # left the queue ahead of us at any time, with no print
    _emptied: bool = False  # its side of the book has been emptied since the last trade

    @classmethod
    def joining(cls, level: int, share: float) -> Self:
        return cls(share, round(level * share))

    def level_changed(self, shares: int, now: float, *, side_emptied: bool) -> None:
        """The real book now shows `shares` at the order's price."""
        self._emptied |= side_emptied
        if self._emptied and self._cancelled and shares > self.ahead:
            self.ahead = max(self.ahead, round(shares * self.share))
        elif shares < self.ahead:
            self._cancelled += self.ahead - shares
            self._unexplained = self._recently_left(now) + self.ahead - shares
            self.ahead = shares
            self._shrank_at = now

    def shares_past_queue(self, traded: int, now: float) -> int:
        """Move the queue up by a trade at or through the order's price, and return what is left of the trade.

        The book often shrinks before the print arrives. That part of the trade has moved the queue already.
        """
        explained = min(traded, self._recently_left(now))
        from_queue = min(traded - explained, self.ahead)
        self._unexplained -= explained
        self._cancelled -= explained
        self._emptied = False
        self.ahead -= from_queue
        return traded - explained - from_queue

    def _recently_left(self, now: float) -> int:
        return self._unexplained if now - self._shrank_at <= PRINT_LAG_SECONDS else 0
