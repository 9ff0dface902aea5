"""Splits work that grows with the portfolio or with history into bounded steps, so that trading never waits for it."""

import bisect
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import attrs

from pm_engine.engine.journal import Journal
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.stored import Cursor

BacklogKey: TypeAlias = tuple[float, str]  # since when a row has been waiting, and its key


@attrs.define
class Backlog:
    """The keys of the rows that wait for one kind of work. A finished row is removed, so history costs nothing.

    Each cycle takes at most `budget` rows. Each backlog has its own budget, so none can starve another. The cursor
    goes round, oldest first, so a stuck row cannot starve later ones. If the cursor is lost, rows are only taken again.
    """

    name: str
    budget: int
    _journal: Journal
    _cursor: BacklogKey
    _sorted: list[BacklogKey] = attrs.Factory(list)
    _since: dict[str, float] = attrs.Factory(dict)

    def __len__(self) -> int:
        return len(self._sorted)

    def __iter__(self) -> Iterator[str]:
        return iter(self._since)

    def add(self, key: str, since: float) -> None:
        if key not in self._since:
            self._since[key] = since
            bisect.insort(self._sorted, (since, key))

    def remove(self, key: str) -> None:
        if key in self._since:
            since = self._since.pop(key)
            del self._sorted[bisect.bisect_left(self._sorted, (since, key))]

    def keep_only(self, waiting: Mapping[str, float]) -> None:
        """Make the backlog hold exactly these keys, each given with the time since which it has waited."""
        for key in self._since.keys() - waiting.keys():
            self.remove(key)
        for key, since in waiting.items():
            self.add(key, since)

    def take(self) -> list[str]:
        """This cycle's rows. The cursor is stored in the same commit as whatever is done to them at once."""
        if len(self._sorted) <= self.budget:
            return [key for _, key in self._sorted]
        start = bisect.bisect_right(self._sorted, self._cursor)
        taken = self._sorted[start : start + self.budget]
        taken += self._sorted[: self.budget - len(taken)]  # wrap round to the oldest
        self._cursor = taken[-1]
        self._journal.save(Cursor(self.name, *self._cursor))
        return [key for _, key in taken]


@attrs.frozen
class WorkBudget:
    """How many rows one step may work on. It makes the backlogs, each from its stored cursor."""

    rows_a_cycle: int
    _journal: Journal
    _cursors: Mapping[str, Cursor]

    def backlog(self, name: str, most: int | None = None) -> Backlog:
        """`most` lowers the budget for rows that each cost a request."""
        cursor = self._cursors.get(name, Cursor(name, 0, ""))
        budget = min(self.rows_a_cycle, most) if most else self.rows_a_cycle
        return Backlog(name, budget, self._journal, (cursor.since, cursor.key))

    def unmetered(self, what: str, rows: int, now: float) -> None:
        """Raise an alert if work that cannot be split took more rows than the budget."""
        if rows > self.rows_a_cycle:
            text = (
                f"{what} took {rows:,} rows in one step, where {self.rows_a_cycle:,} is the usual most. "
                "Trading waited until it was done."
            )
            self._journal.alert(Alert(AlertCode.UNMETERED_WORK, text, now, subject=what))
