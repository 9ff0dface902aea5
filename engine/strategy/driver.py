"""Decides which hook runs next. One call runs at a time, and to its end.

Each hook has one queue for all of a shard's instances, served first come, first served. `on_market` calls are merged:
an instance waits in that queue once, however many of its books change, and then sees the latest. Other calls are queued
one by one. Only three kinds are dropped under load: trades past a limit, a round of ticks while the last is
unfinished, and the backlog of an input that has got too far ahead.

The queues are served most urgent first:

    on_position, on_order, on_operation, on_closure, on_timer, on_input, on_tick, on_trade, on_market

So that a slow hook cannot starve the rest, one that has waited STARVED_SECONDS longer than it has run goes ahead. In a
backtest no time passes between hooks, so there the order never changes.

`instance.py` tells how a call becomes signals.
"""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from pm_engine.engine.records.measures import Count
from pm_engine.engine.strategy.base import HOOKS
from pm_engine.engine.strategy.instance import Instance, OutcomeBinding
from pm_engine.engine.strategy.readings import InputState
from pm_engine.engine.strategy.views import Outcome

MAX_WAITING_TRADES = 100_000
MAX_WAITING_VALUES = 10_000  # of one input
MAX_WAITING_INPUT_CALLS = 100_000  # of one input, which many instances may hear
STARVED_SECONDS = 0.25
BEHIND_SECONDS = 5  # a hook whose calls wait this long is reported

# Gives seconds from any fixed moment. Its readings only measure hooks: no decision rests on them.
Stopwatch: TypeAlias = Callable[[], float]


class _Call(NamedTuple):
    instance: Instance
    changed: Sequence[Outcome] | None  # None for every outcome
    arguments: Sequence[object]  # after `ctx`
    backlog: InputState | None = None  # the input in whose backlog it counts, if it may be dropped
    then: Callable[[], None] | None = None  # what follows it, whether or not the hook could still be called


class StrategyDriver:
    def __init__(self, stopwatch: Stopwatch | None = None) -> None:
        self._stopwatch = stopwatch
        self.counts: Counter[str] = Counter()
        self.evaluations = 0  # calls of on_market
        self.last_call: tuple[Instance, str] | None = None
        self._queues: dict[str, deque[_Call]] = {hook: deque() for hook in HOOKS if hook != "on_market"}
        self._queued = 0  # the calls in all of those queues
        self._market_queue: deque[Instance] = deque()
        self._called: dict[Instance, None] = {}  # since states were last saved
        self._owed_seconds: dict[str, float] = {}  # for each waiting hook, how much longer it has waited than run
        self._last_turn = "", 0.0  # the hook, and when it began
        self._served: Counter[str] = Counter()  # the calls taken from each of `_queues`
        # For each hook, (count, time): every call that waited at that time has run once so many have been served.
        self._checkpoints: dict[str, tuple[int, float]] = {}

    @property
    def waiting(self) -> int:
        return self._queued + len(self._market_queue)

    def queue_call(self, instance: Instance, hook: str, changed: Sequence[Outcome] = (), *arguments: object) -> None:
        """Queue a call of any hook but `on_market`, if the strategy has it. `arguments` are those after `ctx`."""
        if hook not in instance.hooks:
            return
        if hook == "on_trade" and len(self._queues[hook]) >= MAX_WAITING_TRADES:
            self.counts[Count.TRADES_DROPPED] += 1
            return
        self._queues[hook].append(_Call(instance, changed, arguments))
        self._queued += 1

    def queue_value(
        self, listeners: Sequence[Instance], changed: Sequence[Outcome] | None, name: str, state: InputState
    ) -> None:
        """Queue `on_input` with an input's latest value.

        A backlog that is too long is dropped whole and counted, which leaves one gap and brings the hook up to date.
        """
        most = min(MAX_WAITING_VALUES * len(listeners), max(MAX_WAITING_INPUT_CALLS, 2 * len(listeners)))
        if state.waiting_calls >= most:
            self._drop_backlog(state)
        arguments = name, state.value
        self._queues["on_input"] += (_Call(instance, changed, arguments, state) for instance in listeners)
        self._queued += len(listeners)
        state.waiting_calls += len(listeners)

    def queue_sure_value(
        self, instance: Instance, outcome: Outcome, name: str, value: object, then: Callable[[], None]
    ) -> None:
        """Queue `on_input` with a value that is never dropped, and have `then` called right after it."""
        self._queues["on_input"].append(_Call(instance, (outcome,), (name, value), then=then))
        self._queued += 1

    def tick(self, instances: Iterable[Instance]) -> None:
        """Queue a round of `on_tick` calls, unless the last round is unfinished."""
        if self._queues["on_tick"]:
            self.counts[Count.SLOW_TICK_ROUNDS] += 1
            return
        for instance in instances:
            self.queue_call(instance, "on_tick")

    def behind(self, now: float) -> list[tuple[str, float, int]]:
        """Each hook whose calls run late, as (hook, least delay in seconds, calls waiting). Call it once a tick."""
        if not self.waiting:
            self._checkpoints.clear()
            return []
        late = []
        for hook in HOOKS:
            waiting = self._waiting_for(hook)
            served = self.evaluations if hook == "on_market" else self._served[hook]
            needed, since = self._checkpoints.get(hook, (0, now))
            if served >= needed:
                self._checkpoints[hook] = served + waiting, now
            elif now - since >= BEHIND_SECONDS:
                late.append((hook, now - since, waiting))
        return late

    def drop_queued_calls(self) -> None:
        """Drop every queued call, but for those of `on_market`."""
        for call in self._queues["on_input"]:
            if call.backlog:
                call.backlog.waiting_calls = 0
        for queue in self._queues.values():
            queue.clear()
        self._queued = 0
        self._checkpoints.clear()

    def drop_values_of(self, strategy: str, names: Collection[str]) -> None:
        """Drop the waiting values of inputs that the strategy no longer declares, which its hook would not expect."""
        queue = self._queues["on_input"]
        gone = {call.backlog for call in queue if call.instance.name == strategy and call.arguments[0] in names}
        for state in filter(None, gone):
            self._remove_backlog(state)

    def queue_on_market(self, binding: OutcomeBinding) -> None:
        """Queue `on_market` for this outcome, or add the outcome to the call that already waits."""
        instance = binding.instance
        if "on_market" in instance.hooks:
            if not instance.changed:
                self._market_queue.append(instance)
            instance.changed[binding.outcome] = None

    def run_one(self, now: float) -> bool:
        """Run the call whose turn it is. Returns False if none waits."""
        if self._queued:
            hook = self._choose_hook(now)
        elif self._owed_seconds:  # only on_market can be waiting now, so no hook is starved
            self._owed_seconds = {}
            return self.run_one(now)
        elif self._market_queue:
            hook = "on_market"
        else:
            return False
        backlog = then = None
        changed: Sequence[Outcome] | None
        arguments: Sequence[object] = ()
        if hook == "on_market":
            instance = self._market_queue.popleft()
            changed = tuple(instance.changed)
            if not changed:  # it has left those markets since
                return True
            instance.changed.clear()
            self.evaluations += 1
            instance.tally.evaluations += 1
        else:
            self._queued -= 1
            self._served[hook] += 1
            instance, changed, arguments, backlog, then = self._queues[hook].popleft()
        if not instance.retired:
            self.last_call = instance, hook
            self._called[instance] = None
            if stopwatch := self._stopwatch:
                began = stopwatch()
                instance.call(hook, changed, arguments)
                instance.tally.note_call(hook, stopwatch() - began)
            else:
                instance.call(hook, changed, arguments)
        if backlog:
            backlog.waiting_calls -= 1
        if then:
            then()
        return True

    def save_states(self) -> None:
        """Store any change to `ctx.state` of the instances that were called since the last time."""
        called = self._called
        self._called = {}
        for instance in called:
            instance.save_state()

    def has_unsaved_state(self) -> bool:
        if any(instance.shown.kept.may_have_changed for instance in self._called):
            return True
        self._called.clear()
        return False

    def _drop_backlog(self, state: InputState) -> None:
        values = len({id(call.arguments) for call in self._queues["on_input"] if call.backlog is state})
        self.counts[Count.INPUTS_DROPPED] += values
        state.missed += values
        self._remove_backlog(state)

    def _remove_backlog(self, state: InputState) -> None:
        self._queues["on_input"] = deque(call for call in self._queues["on_input"] if call.backlog is not state)
        self._queued -= state.waiting_calls
        self._served["on_input"] += state.waiting_calls
        state.waiting_calls = 0

    def _choose_hook(self, now: float) -> str:
        """The most urgent hook that waits, unless another is starved."""
        waiting = [hook for hook, queue in self._queues.items() if queue]
        if self._market_queue:
            waiting.append("on_market")
        last_hook, began = self._last_turn
        took = now - began
        before = self._owed_seconds
        owed = {}
        for hook in waiting:
            if hook not in before:  # it has only just begun to wait
                owed[hook] = 0.0
            elif hook == last_hook:
                owed[hook] = max(before[hook] - took, 0)
            else:
                owed[hook] = before[hook] + took
        self._owed_seconds = owed
        most_owed = max(waiting, key=owed.__getitem__)
        hook = most_owed if owed[most_owed] > STARVED_SECONDS else waiting[0]
        self._last_turn = hook, now
        return hook

    def _waiting_for(self, hook: str) -> int:
        return len(self._market_queue if hook == "on_market" else self._queues[hook])
