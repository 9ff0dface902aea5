"""Runs the core on paper in a plain loop, with time as an argument: no tasks, no waiting."""

from collections.abc import Callable

from engine.core import Core
from engine.journal import Batch


class Offline:
    def __init__(self, core: Core, commit: Callable[[Batch], None]) -> None:
        self.core = core
        self._commit = commit

    def advance(self, to: float) -> None:
        """Let every timer up to that time fire, each at its own time."""
        while (due := min(self.core.due, self.core.desk.outgoing.due)) <= to:
            self.settle(due)

    def settle(self, now: float) -> None:
        """Do all that can be done without time passing."""
        core = self.core
        while True:
            while core.step(now):
                pass
            if core.journal.pending.rows:
                self._commit(batch := core.journal.take(now))
                core.committed(batch, now)
            elif core.desk.outgoing.due <= now:
                while request := core.desk.next_request(now):
                    core.shard.paper.receive(request, now)
            else:
                return
