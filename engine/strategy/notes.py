"""Keeps the figures that strategies note, and stores them at a bounded rate.

A *subject* is what a note is about: an outcome, or the instance itself. Its figures are merged by name, and the latest
of each is kept. They are stored when they have changed, at most once in STORE_EVERY_SECONDS, and at once when they
explain an order. A strategy with more subjects than ROWS_A_TICK allows has them stored in turn, longest waiting first.

A probability noted on an outcome is a *forecast*. The latest is stored with the market's midpoint at the same moment,
so that the report can score one against the other. In a backtest on coarse data, a book between two points has an old
price, which any later knowledge would beat. So a forecast made then is scored against the next point.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping

import attrs

from pm_engine.engine.market_data.book import Book
from pm_engine.engine.records.shard_output import ShardOutput
from pm_engine.engine.records.strategies import Noted, probability_in
from pm_engine.engine.strategy.intents import Figure

MAX_FIGURES = 50  # names, for one subject
STORE_EVERY_SECONDS = 5
ROWS_A_TICK = 20  # for each strategy on a shard
WIDEST_SPREAD = 0.10  # of a book whose midpoint counts as the market's forecast


@attrs.define(eq=False)
class Subject:
    blank: Noted  # its record, without figures or time
    book: Book | None = None  # if it is an outcome
    figures: dict[str, Figure] = attrs.Factory(dict)
    changed_at: float = -math.inf
    stored_at: float = -math.inf
    forecast: float | None = None  # noted since it was last stored
    midpoint: float | None = None  # when the latest forecast was noted


class NoteLog:
    def __init__(self, output: list[ShardOutput]) -> None:
        self._output = output
        self._unstored: dict[Subject, None] = {}
        self.awaiting_price: dict[Book, dict[Subject, float]] = {}  # the forecasts that were made on an old price

    def note(self, subject: Subject, figures: Mapping[str, Figure], now: float) -> None:
        merged = {**subject.figures, **figures}
        if len(merged) > MAX_FIGURES:
            raise ValueError(f"notes may use at most {MAX_FIGURES} names. Use a few fixed ones, with no ids in them")
        changed = merged != subject.figures
        if subject.book and (forecast := probability_in(figures)) is not None:
            midpoint = self._midpoint_for(subject, subject.book, forecast, now)
            changed |= subject.midpoint is None and midpoint is not None  # it could not be scored until now
            subject.forecast = forecast
            subject.midpoint = midpoint
        if changed:
            subject.figures = merged
            subject.changed_at = now
            self._unstored[subject] = None

    def book_moved(self, book: Book, now: float) -> None:
        """Note again the forecasts that waited for this book's next price."""
        if not _is_old(book, now):
            for subject, forecast in self.awaiting_price.pop(book).items():
                subject.forecast = forecast
                subject.midpoint = _midpoint(book)
                subject.changed_at = now
                self._unstored[subject] = None

    def tick(self, now: float) -> None:
        rows: Counter[str] = Counter()
        for subject in list(self._unstored):
            strategy = subject.blank.strategy
            if now - subject.stored_at >= STORE_EVERY_SECONDS and rows[strategy] < ROWS_A_TICK:
                rows[strategy] += 1
                self.store([subject], now)

    def due(self, ticked_at: float) -> float:
        return min((subject.stored_at + STORE_EVERY_SECONDS for subject in self._unstored), default=math.inf)

    def store(self, subjects: Iterable[Subject | None], now: float) -> None:
        """Store now what has changed of these."""
        for subject in subjects:
            if subject and subject in self._unstored:
                del self._unstored[subject]
                subject.stored_at = now
                noted = attrs.evolve(subject.blank, json=json.dumps(subject.figures), at=subject.changed_at)
                if subject.forecast is not None:
                    noted = attrs.evolve(noted, forecast=subject.forecast, midpoint=subject.midpoint)
                    subject.forecast = None
                self._output.append(noted)

    def store_all(self, now: float) -> None:
        self.store(list(self._unstored), now)

    def _midpoint_for(self, subject: Subject, book: Book, forecast: float, now: float) -> float | None:
        if not _is_old(book, now):
            return _midpoint(book)
        self.awaiting_price.setdefault(book, {})[subject] = forecast
        return None


def _is_old(book: Book, now: float) -> bool:
    return book.coarse is not None and now > max(book.coarse.bids_until, book.coarse.asks_until)


def _midpoint(book: Book) -> float | None:
    """An empty side counts as 0 or 1, as a market that is all but decided often has one."""
    bid, ask, _, _ = book.quote
    low, high = bid or 0, ask or 1
    return round((low + high) / 2, 7) if round(high - low, 6) <= WIDEST_SPREAD else None
