"""Calls a strategy's `select`, on an object of its own."""

import inspect
import reprlib
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.strategy_status import StrategyTally
from pm_engine.engine.strategy.failures import describe_error, failure_alert
from pm_engine.engine.strategy.running_hook import HOOK_NUMBERS, SELECT, mark_of
from pm_engine.engine.strategy.spec import StrategySpec


class Selector:
    def __init__(self, spec: StrategySpec, running: memoryview) -> None:
        """`running` is the memory in which it marks that the strategy's code runs."""
        self.chosen: frozenset[str] = frozenset()  # event ids
        self.failure: Alert | None = None  # of the last choice
        self.tally = StrategyTally()
        self._running = running
        self.remake(spec)

    def remake(self, spec: StrategySpec) -> None:
        self._spec = spec
        self._select: Callable[..., Iterable[Event]] | None = None

    def choose(self, events: Sequence[Event], now: float) -> Alert | None:
        """Choose among those of the events that pass the strategy's filters. After an error, the last choice stands."""
        spec = self._spec
        offered = {event.id: event for event in events if spec.wants(event)}
        self._running[:] = mark_of(spec.fingerprint, spec.name, "")
        self._running[0] = HOOK_NUMBERS[SELECT]
        try:
            self._select = select = self._select or spec.make().select
            assert select
            arguments = list(offered.values()), datetime.fromtimestamp(now, UTC)
            returned = select(*arguments[: len(inspect.signature(select).parameters)])
            if not isinstance(returned, Iterable):
                raise TypeError(
                    f"select must return a list of the events that it was given, not {reprlib.repr(returned)}"
                )
            chosen = list(returned)
            if strange := [each for each in chosen if not isinstance(each, Event) or each.id not in offered]:
                raise TypeError(f"select must return events that it was given, not {reprlib.repr(strange[0])}")
        except (Exception, SystemExit) as error:
            spec.on_error(error, SELECT)
            self.tally.note_error(describe_error(spec, SELECT, error), now)
            advice = "It goes on with the events that it chose before."
            self.failure = failure_alert(spec, SELECT, error, advice, now)
            return self.failure
        finally:
            self._running[0] = 0
        self.chosen = frozenset(event.id for event in chosen)
        self.failure = None
        return None
