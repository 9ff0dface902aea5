"""Holds back a strategy that has hung or ended its process, so that the next process can serve the stops.

A held strategy gets no instance, hook call or input. Its positions, state and stops are kept. The hold
outlives a restart, and ends when the operator resumes or the strategy's file changes.
"""

from collections.abc import Collection, Sequence

import attrs

from pm_engine.engine.journal import Journal
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.deaths import ProcessDeath
from pm_engine.engine.records.strategies import StrategyHold, StrategyHolds
from pm_engine.engine.strategy.spec import StrategySpec

DEATHS_TO_BLAME = 3  # in a row and in one strategy's code, where each alone might be chance


class HeldStrategies:
    def __init__(self, journal: Journal, stored: StrategyHolds) -> None:
        self._journal, self._state = journal, stored

    @property
    def held(self) -> Sequence[StrategyHold]:
        return self._state.held

    @property
    def names(self) -> frozenset[str]:
        return frozenset(hold.strategy for hold in self._state.held)

    def start(self, last_run: ProcessDeath | None, specs: Sequence[StrategySpec], now: float) -> None:
        """`specs` is empty for a command that runs no strategy, which leaves the holds as they are."""
        if last_run:
            self._journal.alert(Alert(AlertCode.RUN_DIED, f"The last run {last_run.describe()}.", now))
            self.died(last_run)
        elif specs:
            self._save(suspect="", deaths=0)
        if specs:
            files = {spec.name: spec.fingerprint for spec in specs}
            self._save(held=tuple(hold for hold in self._state.held if files.get(hold.strategy) == hold.fingerprint))
            self.remind(now)

    def died(self, death: ProcessDeath) -> None:
        if (running := death.running) is None:
            self._save(suspect="", deaths=0)
            return
        deaths = self._state.deaths + 1 if self._state.suspect == running.strategy else 1
        if not death.to_blame and deaths < DEATHS_TO_BLAME:
            self._save(suspect=running.strategy, deaths=deaths)
        elif running.strategy not in self.names:
            times = "" if death.to_blame else f"{deaths} processes in a row died in its code, and the last "
            hold = StrategyHold(running.strategy, running.fingerprint, f"{times or 'a process '}{death.describe()}")
            self._save(held=(*self._state.held, hold), suspect="", deaths=0)

    def remind(self, now: float) -> None:
        for hold in self._state.held:
            text = (
                f"{hold.strategy} is held back, because {hold.why}. Its stops still work, but none of its hooks run. "
                "Change its file and restart, or run `pm-engine resume` to try it again as it is."
            )
            self._journal.alert(Alert(AlertCode.STRATEGY_HELD, text, now, subject=hold.strategy))

    def release(self, names: Collection[str]) -> None:
        self._save(held=tuple(hold for hold in self._state.held if hold.strategy not in names))

    def _save(self, **changes: object) -> None:
        if (state := attrs.evolve(self._state, **changes)) != self._state:  # type: ignore[arg-type]
            self._state = state
            self._journal.save(state)
