"""Runs a synchronous core or shard on Trio's loop.

Hooks run on the loop, so nothing else happens during one. After a slow hook, and before the next, the hooks therefore
wait while the sockets are read and what is urgent is served to its end: commits, stops, cancels and heartbeats. They
wait in all at most as long as the slow hook took, so they keep half of the time.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, Protocol, TypeAlias, TypeVar

import trio

from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import Counted, MarketEvent
from pm_engine.engine.shards import ShardFeed
from pm_engine.lifecycle.wait_queue import WaitQueue

E = TypeVar("E", contravariant=True)  # the events that it takes

SLICE_SECONDS = 0.001  # of hooks, before other tasks get a turn
LONG_SLICE_SECONDS = 0.01
PAUSE_AFTER_LONG_SLICE_SECONDS = 0.002
SLOW_STEP_SECONDS = 0.1
SLOW_REMEMBERED_SECONDS = 60
LEAST_SERVICE_SHARE = 0.05  # of a slow hook's time, for reading what came meanwhile
SERVICE_POLL_SECONDS = 0.005


class Steppable(Protocol):
    @property
    def due(self) -> float: ...

    def step(self, now: float) -> bool: ...

    def serve(self, now: float) -> None:
        """Do all that is due, except hooks."""

    def pause(self, now: float) -> None:
        """The slice is used up, and hooks still wait."""

    def note_slow_step(self, seconds: float, now: float) -> None: ...

    def has_urgent_work(self, now: float) -> bool:
        """Whether something is under way that a slow hook must not hold up."""


class FaultLatch:
    """Wraps each call of the machine, and remembers whether one raised anything but a `VenueError`.

    Such a bug ends the process. It may have left a change half made, so no more work is done while the tasks unwind.
    """

    error: BaseException | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error and not isinstance(error, VenueError):
            self.error = error


class HookScheduler(ABC, Generic[E]):
    _every_read_makes_work = False  # even one that changes no best price

    def __init__(self, machine: Steppable, now: Callable[[], float]) -> None:
        self.now = now
        self.slow_step_at = -math.inf  # when the last slow hook ended
        self._machine = machine
        self._waiters, self._read_waiters, self._fault = WaitQueue(), WaitQueue(), FaultLatch()
        self._alarm = trio.CancelScope()
        self._alarm_for = math.inf
        self._behind = False  # work waits for `run_hooks_and_timers`, so `_pump` must not go ahead of it
        self._may_wait = 0.0  # the seconds for which hooks may still wait for urgent work, after the last slow hook
        self._least_wait: float | None = None  # if hooks must wait before the next runs, for at least how many seconds
        self._served = False  # whether they have just waited, so that the next hook now runs

    def submit(self, *events: E) -> None:
        """Hand these over, and do the work that they cause. All market events come this way, so a recording has all."""
        with self._fault:
            for event in events:
                self._hand_over(event, self.now())
        self._pump()

    def submit_read(self, read: E, feed: ShardFeed) -> float:
        """As `submit`, for one read of a market socket. Returns the time at which it was done with.

        Most reads only change levels that nobody waits to hear of, and then there is no work to look for.
        """
        now = self.now()
        reports = feed.reports
        with self._fault:
            self._hand_over(read, now)
        if feed.reports == reports and not self._every_read_makes_work:
            return now
        self._pump(after_read=True)
        return self.now()

    async def until(self, holds: Callable[[], object], *, after_reads: bool = False) -> None:
        """Wait for a condition of the machine's state, which is checked after each timer and each event.

        Reads of a market socket come by the thousand, so it is checked after those only if `after_reads` says so.
        """
        await (self._read_waiters if after_reads else self._waiters).until(holds)

    def wake_waiters(self) -> None:
        """For a task that has changed something outside the machine, for which another may be waiting."""
        self._read_waiters.wake_ready()
        self._waiters.wake_ready()

    async def run_hooks_and_timers(self) -> None:
        """Serve the timers, and whatever work `submit` had no time for."""
        while True:
            if self._fault.error:  # the task that met it may have caught it, as the operator API does
                raise self._fault.error
            if self._least_wait is not None:
                await self._serve_between_hooks(self._least_wait)
            with trio.CancelScope() as self._alarm:
                self._alarm_for, self._behind = math.inf, False
                self._pump()
                await trio.sleep_forever()

    @abstractmethod
    def _hand_over(self, event: E, now: float) -> None: ...

    def _pump(self, *, after_read: bool = False) -> None:
        """Do the work that is due, unless older work waits for its turn. Then wake the tasks that now have work."""
        if self._fault.error:
            return
        with self._fault:
            if not after_read:  # a read by itself makes no request due
                self._release(self.now())
            if not self._behind:
                self._work()
        self._read_waiters.wake_ready()
        if not after_read:
            self._waiters.wake_ready()

    def _release(self, now: float) -> None:
        """Carry out the effects that wait for no task. It is called before any hook runs, and after each step."""

    def _has_urgent_work(self) -> bool:
        return self._machine.has_urgent_work(self.now())

    def _work(self) -> None:
        machine = self._machine
        began = now = self.now()
        if self._may_wait and self._must_serve_first(now):
            return
        while machine.step(now):
            before, now = now, self.now()
            self._release(now)
            if now - began > SLICE_SECONDS:
                self._behind = True
                if now - before >= SLOW_STEP_SECONDS:
                    machine.note_slow_step(now - before, now)
                    self._may_wait, self.slow_step_at = now - before, now
                    self._least_wait = LEAST_SERVICE_SHARE * self._may_wait
                machine.pause(now)
                self._release(now)
                # A request needs many turns of the loop, and must not pay for a long hook in each.
                pause = PAUSE_AFTER_LONG_SLICE_SECONDS if now - began > LONG_SLICE_SECONDS else 0
                self._alarm.deadline = trio.current_time() + pause
                return
        self._release(now)  # a timer may have made one due
        self._wake_at(machine.due, now)

    def _must_serve_first(self, now: float) -> bool:
        """The next hook may be slow too, so what has become urgent since the last goes before it."""
        if now - self.slow_step_at > SLOW_REMEMBERED_SECONDS:
            self._may_wait = 0
            return False
        if self._served:
            self._served = False
            return False
        self._machine.serve(now)
        self._release(now)
        if not self._has_urgent_work():
            return False
        self._least_wait, self._behind = 0, True
        self._alarm.deadline = trio.current_time()
        return True

    async def _serve_between_hooks(self, least: float) -> None:
        """Run no hook for at least so many seconds, and then until nothing is urgent or `_may_wait` is used up."""
        began = trio.current_time()
        while (spent := trio.current_time() - began) < self._may_wait:
            with self._fault:
                self._machine.serve(self.now())
            self._pump()
            if spent >= least and not self._has_urgent_work():
                break
            await trio.sleep(SERVICE_POLL_SECONDS)
        self._may_wait, self._least_wait, self._served = max(self._may_wait - spent, 0), None, True

    def _wake_at(self, due: float, now: float) -> None:
        if due < self._alarm_for:
            self._alarm_for = due
            self._alarm.deadline = trio.current_time() + max(due - now, 0)


ShardDriver: TypeAlias = HookScheduler[MarketEvent | Counted]  # the engine's or a worker's, as a market feed sees it
