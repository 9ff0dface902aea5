"""Runs a core on paper in a plain loop, with time as an argument: no tasks, and no waiting."""

import math
from collections.abc import Callable

from pm_engine.engine.core import Core, CoreEvent
from pm_engine.engine.effects import Batch
from pm_engine.engine.events import Committed, MarketEvent, PaperRequestSent, RequestAnswered, Stalled
from pm_engine.engine.replay.spare_books import SpareBooks


class SyncDriver:
    """The same events at the same times give the same orders, however fast the machine is."""

    def __init__(self, core: Core, commit: Callable[[Batch], None], spare: SpareBooks | None = None) -> None:
        """`spare` answers the core's subscriptions, where no socket does."""
        self.spare = spare
        self.core = core
        self.skips_idle = False  # whether the ticks that would change nothing are left out
        self.at = core.snapshot.started_at
        self._snapshot, self._commit = core.snapshot, commit

    @property
    def due(self) -> float:
        return min(self.core.due, self._snapshot.request_due)

    @property
    def work_due(self) -> float:
        """As `due`, but for the ticks that would change nothing."""
        return min(self.core.work_due, self._snapshot.request_due)

    def submit(self, event: CoreEvent, now: float) -> None:
        self.advance(event.since if isinstance(event, Stalled) else now)
        self.hand_over(event, now)
        self.run_pending(now)

    def hand_over(self, event: CoreEvent, now: float) -> None:
        """Give the core an event, and do none of the work that it causes."""
        if self.spare and isinstance(event, MarketEvent):
            self.spare.take(event, now)
        self.core.receive(event, now)

    def advance(self, to: float) -> None:
        """Let every timer up to that time fire, each at its own time."""
        while (due := self.due) <= to:
            if self.skips_idle:
                before = min(math.nextafter(to, math.inf), self._snapshot.request_due)
                if (hooks_at := self.core.skip_idle_ticks(before)) is not None:
                    due = hooks_at
                elif (due := self.due) > to:
                    return
            self.run_pending(max(due, self.at))

    def run_pending(self, now: float) -> None:
        """Do all that can be done without time passing."""
        core, snapshot = self.core, self._snapshot
        self.at = now
        while True:
            while core.step(now):
                pass
            if self.spare and (snapshots := self.spare.answer_subscriptions()):
                core.receive(snapshots, now)
            elif snapshot.commit_waiting:
                self._commit(batch := core.next_commit(now))
                core.receive(Committed(batch), now)
            elif snapshot.request_due <= now:
                while request := core.next_request(now):
                    core.receive(PaperRequestSent(request), now)
                    core.receive(RequestAnswered(request, ()), now)
            else:
                return
