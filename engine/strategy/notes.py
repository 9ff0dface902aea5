"""Keeps the figures that strategies note, and stores them at a bounded rate.

A *subject* is what a note is about: an outcome, or the instance itself. Its figures are merged by name, and the latest
of each is kept. They are stored when they have changed, at most once in STORE_EVERY_SECONDS, and at once when they
explain an order. A strategy with more subjects than ROWS_A_TICK allows has them stored in turn, longest waiting first.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping

import attrs

from pm_engine.engine.records.shard_output import ShardOutput
from pm_engine.engine.records.strategies import Noted
from pm_engine.engine.strategy.intents import Figure

MAX_FIGURES = 50  # names, for one subject
STORE_EVERY_SECONDS = 5
ROWS_A_TICK = 20  # for each strategy on a shard


@attrs.define(eq=False)
class Subject:
    blank: Noted  # its record, without figures or time
    figures: dict[str, Figure] = attrs.Factory(dict)
    changed_at: float = -math.inf
    stored_at: float = -math.inf


class NoteLog:
    def __init__(self, output: list[ShardOutput]) -> None:
        self._output = output
        self._unstored: dict[Subject, None] = {}

    def note(self, subject: Subject, figures: Mapping[str, Figure], now: float) -> None:
        merged = {**subject.figures, **figures}
        if len(merged) > MAX_FIGURES:
            raise ValueError(f"notes may use {MAX_FIGURES} names. Use a few fixed ones, with no ids in them")
        if merged != subject.figures:
            subject.figures = merged
            subject.changed_at = now
            self._unstored[subject] = None

    def tick(self, now: float) -> None:
        rows: Counter[str] = Counter()
        for subject in list(self._unstored):
            strategy = subject.blank.strategy
            if now - subject.stored_at >= STORE_EVERY_SECONDS and rows[strategy] < ROWS_A_TICK:
                rows[strategy] += 1
                self.store([subject], now)

    def store(self, subjects: Iterable[Subject | None], now: float) -> None:
        """Store now what has changed of these."""
        for subject in subjects:
            if subject and subject in self._unstored:
                del self._unstored[subject]
                subject.stored_at = now
                text = json.dumps(subject.figures)
                self._output.append(attrs.evolve(subject.blank, json=text, at=subject.changed_at))

    def store_all(self, now: float) -> None:
        self.store(list(self._unstored), now)
