"""A resting paper order's place in the real queue at its price."""

import math
from typing import Self

import attrs

PRINT_LAG_SECONDS = 2  # by which a trade's print may trail the change that it made to the book
SWEEP_SECONDS = 0.05  # within which the changes that one trade makes to the book all arrive


@attrs.define
class BetterLevels:
    """The real shares, in millionths, at better prices than a paper order's. A trade takes all of those first.

    A trade across several levels has one print, for its whole size. That comes after the book has lost the
    levels. They count as swept, and not as cancelled, if shares at the order's price or behind it went with them.
    """

    _better: int = 0
    _others: int = 0  # at the order's price and behind it
    _falling: int = 0  # have left the better levels just now, with none added
    _fell_at: float = -math.inf
    _swept: int = 0  # were swept, with no print yet
    _swept_at: float = -math.inf

    def changed(self, better: int, others: int, now: float) -> None:
        if better > self._better or now - self._fell_at > SWEEP_SECONDS:
            self._falling = 0
        if better < self._better:
            self._falling += self._better - better
            self._fell_at = now
        if self._falling and not better and others < self._others:
            self._swept = self._falling
            self._swept_at = now
            self._falling = 0
        self._better = better
        self._others = others

    def taken_by(self, traded: int, now: float) -> int:
        taken = min(traded, self._swept) if now - self._swept_at <= PRINT_LAG_SECONDS else 0
        self._swept -= taken
        return taken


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
    better: BetterLevels = attrs.Factory(BetterLevels)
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
