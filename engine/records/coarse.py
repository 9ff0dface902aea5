"""Market data that is less than whole books, and what a backtest assumes in place of the rest."""

from enum import IntEnum

import attrs


class Detail(IntEnum):
    """How much a history holds of a market. A greater value is finer, and all but the last are coarse."""

    PRICES = 1  # one price now and then
    TRADES = 2
    QUOTES = 3  # the best bid and ask
    CHANGES = 4  # changes of levels, with no snapshot to apply them to
    BOOKS = 5


@attrs.frozen
class CoarseRules:
    """What is assumed where the data does not say."""

    spread: float = 0.02  # dollars between the bid and the ask
    depth: float = 100  # shares at each of them


DEFAULT_RULES = CoarseRules()


@attrs.frozen
class CoarseBook:
    """Marks a book that was made from coarse data. A side is *fresh*, and can be traded with, until its time."""

    detail: Detail
    bids_until: float
    asks_until: float

    @property
    def mirrored(self) -> "CoarseBook":
        """The same for the other outcome's book, whose bids are this one's asks."""
        return CoarseBook(self.detail, self.asks_until, self.bids_until)
