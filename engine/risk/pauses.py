"""Keeps a strategy that the operator has paused from buying and splitting, until the operator resumes it.

A pause is to one strategy what `Drain` is to all: its hooks, sells and stops go on. It outlives a restart.
"""

from pm_engine.engine.journal import Journal
from pm_engine.engine.records.halts import Pause, Pauses
from pm_engine.engine.records.refusals import Reason, Refusal


class PausedStrategies:
    def __init__(self, journal: Journal, stored: Pauses) -> None:
        self._journal = journal
        self.by_name = {pause.strategy: pause for pause in stored.paused}

    def add(self, strategy: str, cause: str, now: float) -> bool:
        """False if it was paused already."""
        if strategy in self.by_name:
            return False
        self.by_name[strategy] = Pause(strategy, cause, now)
        self._save()
        return True

    def lift(self, strategy: str) -> bool:
        """False if it was not paused."""
        if not self.by_name.pop(strategy, None):
            return False
        self._save()
        return True

    def refusal(self, strategy: str) -> Refusal:
        return Refusal(Reason.PAUSED, f"{strategy} is paused ({self.by_name[strategy].cause})")

    def _save(self) -> None:
        self._journal.save(Pauses(tuple(self.by_name.values())))
