"""One strategy in one event, or in all of them if its scope is "portfolio", and how a call becomes signals.

The driver picks the call (`driver.py`). `Instance.call` runs the hook, and handles each intent as it is yielded:

    Buy, ...     and every other intent to trade goes to the `Proposer` (`proposer.py`)
    Stop, Exit   goes to the shard's stops
    Skip         is counted, and now and then stored (`skips.py`)
    Wake         sets a timer (`timers.py`)
    Idle         lets a backtest leave out calls of `on_tick`
    Note         is kept, and now and then stored (`notes.py`)

What must hold:

- A call that has output also outputs any change to `ctx.state`, so that the core takes its orders and its state
  together. Other changes to the state are stored at the next tick.
- An exception from a hook or the constructor is caught here. The instance has then *failed*: its buys are cancelled,
  and new ones are refused until `pm-engine resume` or a restart. Its hooks and stops still run, so that it can exit.
- Until the hook that raised has run without an error, the instance is also *raising*: no sell may rest but a stop's.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import attrs

from pm_engine.engine.market_data.books import Books
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.shard_output import UNFOLLOWED, ShardOutput
from pm_engine.engine.records.stops import StopRule
from pm_engine.engine.records.strategies import ALL_EVENTS, Noted, StrategyState
from pm_engine.engine.records.strategy_status import StrategyTally
from pm_engine.engine.strategy.base import Strategy, overridden_hooks
from pm_engine.engine.strategy.context import Context, ContextState, EventView
from pm_engine.engine.strategy.failures import describe_error, failure_alert
from pm_engine.engine.strategy.intents import (
    Buy,
    Cancel,
    Convert,
    Exit,
    Idle,
    Intent,
    Intents,
    Merge,
    Note,
    Quotes,
    Replace,
    Sell,
    Skip,
    Split,
    Stop,
    Together,
    Wake,
)
from pm_engine.engine.strategy.notes import NoteLog, Subject
from pm_engine.engine.strategy.proposer import Binding, Proposer, ReleasedError, refused_unless_exit
from pm_engine.engine.strategy.readings import InputState
from pm_engine.engine.strategy.running_hook import CONSTRUCTOR, HOOK_NUMBERS, mark_of
from pm_engine.engine.strategy.signals import make_stop_rule
from pm_engine.engine.strategy.skips import SkipLog
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.engine.strategy.state import StateError, StoredState
from pm_engine.engine.strategy.timers import TimerOwner, Timers
from pm_engine.engine.strategy.views import (
    EventState,
    Outcome,
    OutcomeState,
    ShardState,
)

MAX_INTENTS = 10_000  # in one call; more is an endless loop


@attrs.frozen(kw_only=True)
class ShardServices:
    """What an instance needs from its shard."""

    run: int  # the number of this run of the engine, with which signal ids begin
    state: ShardState
    output: list[ShardOutput]
    notes: NoteLog
    skips: SkipLog
    set_stop: Callable[["OutcomeBinding", StopRule | None, float], None]
    remind: Callable[[Iterable["OutcomeBinding"]], None]  # has on_position called again for what is held
    running: memoryview  # the mark of the hook that is running
    timers: Timers["Instance"] = attrs.Factory(Timers)
    # Those that raised an error, and may not buy, each with the alert of its first.
    failed: dict["Proposer[OutcomeBinding]", Alert] = attrs.Factory(dict)
    tallies: defaultdict[str, StrategyTally] = attrs.Factory(lambda: defaultdict(StrategyTally))  # by strategy
    held_back: set[str] = attrs.Factory(set)  # the strategies that hung or crashed, none of whose code may run


@attrs.define(eq=False)
class OutcomeBinding(Binding):
    """A binding, with what the shard needs to call its strategy."""

    instance: "Instance"
    notes: Subject | None = None


class Instance:
    def __init__(
        self,
        spec: StrategySpec,
        event: Event | None,
        state: StoredState | None,
        inputs: Mapping[str, InputState],
        services: ShardServices,
    ) -> None:
        """`event` is None for a portfolio strategy. With no `state`, it runs no code, and is there only for stops."""
        self.name = spec.name
        self.shard_state = services.state
        self.tally = services.tallies[spec.name]
        self.bindings: dict[str, OutcomeBinding] = {}  # by token
        self.changed: dict[Outcome, None] = {}  # since the last on_market
        self.depth = False  # whether on_market is called for a change at any level
        self._last_hook = CONSTRUCTOR
        # The hooks that the strategy defines, and how many arguments each takes after `ctx`.
        self.hooks: dict[str, tuple[Callable[..., Intents], int]] = {}
        self.retired = False
        self.idle_until = -math.inf  # what its latest call said with `Idle`
        self._event = event
        self._event_id = event.id if event else ALL_EVENTS
        self._idle = state is None
        self._kept_state = state or StoredState()
        self.shown = ContextState(services.state, inputs, self._kept_state, portfolio_scope=event is None)
        self._context = Context(self.shown)
        self._output = services.output
        self._services = services
        self.proposer = Proposer(spec.name, services.run, self.bindings, self.shown, services.output, services.failed)
        self._raising = self.proposer.raising
        self._notes: Subject | None = None
        self._timers = TimerOwner(self)
        self._running = services.running
        self._mark = mark_of(spec.fingerprint, spec.name, event.slug or event.id if event else "")
        self._make(spec)

    def remake(self, spec: StrategySpec) -> None:
        """Make the strategy's object anew, as a restart would: `ctx.state` is kept, and a failure is cleared."""
        watched_depth = self.depth
        self._make(spec)
        if self.depth != watched_depth:
            for binding in self.bindings.values():
                binding.book.watchers += 1 if self.depth else -1

    def forgive(self) -> None:
        """Clear a failure, so that it may buy again. The object is kept, unless it was its constructor that raised."""
        if CONSTRUCTOR in self._raising:
            self.remake(self._spec)
        else:
            self._services.failed.pop(self.proposer, None)
            self._raising.clear()

    def bind(self, event_state: EventState, books: Books) -> list[OutcomeBinding]:
        """Take in an event, or its new listing. Each outcome that has no binding gets one, and those are returned."""
        event = event_state.listing.event
        outcomes = self.shown.outcomes
        view = self.shown.events.setdefault(event.id, EventView(event_state))
        added = []
        for market in event.markets:
            pair: dict[str, Outcome] = {}
            for book, name in zip(books.pair(market), market.outcome_names, strict=True):
                if book.token_id not in self.bindings:
                    state = OutcomeState(self.name)
                    outcome = Outcome(book.token_id, name, book, state, event_state, pair)
                    pair[book.token_id] = outcome
                    self.bindings[book.token_id] = OutcomeBinding(event_state, book, state, outcome, self)
                    added.append(self.bindings[book.token_id])
                    book.watchers += self.depth
            outcomes |= pair
        view.outcomes = tuple(outcomes[token_id] for market in event.markets for token_id in market.token_ids)
        self.shown.events_changed()
        return added

    def unbind(self, token_id: str) -> None:
        binding = self.bindings.pop(token_id)
        binding.book.watchers -= self.depth
        binding.state.released = True
        binding.state.orders.clear()  # no answer will reach a pending one
        binding.state.operations.clear()
        del self.shown.outcomes[token_id]
        self.changed.pop(binding.outcome, None)
        self._services.notes.store([binding.notes], self.shard_state.now)

    def leave(self, event_id: str) -> None:
        """Let go of an event whose outcomes are unbound. That is the end of any instance but a portfolio strategy's."""
        if self._event is None:
            del self.shown.events[event_id]
            self.shown.events_changed()
            return
        self.save_state()
        self._services.notes.store([self._notes], self.shard_state.now)
        self._services.failed.pop(self.proposer, None)
        self._timers.target = None
        self.retired = True

    def bindings_in(self, event_id: str) -> list[OutcomeBinding]:
        return [self.bindings[outcome.token_id] for outcome in self.shown.events[event_id].outcomes]

    def call(self, name: str, changed: Sequence[Outcome] | None, arguments: Sequence[object]) -> None:
        """Run a hook and handle its intents. `changed` is None for every outcome. `arguments` are those after `ctx`."""
        if (found := self.hooks.get(name)) is None:  # it was made anew, and its constructor failed
            return
        hook, takes = found
        self.shown.changed = changed
        self._last_hook = name
        self.idle_until = -math.inf
        first = len(self._output)  # where this call's output begins
        raised_before = name in self._raising
        if raised_before:
            self._raising.remove(name)
        running = self._running
        running[:] = self._mark
        running[0] = HOOK_NUMBERS[name]
        try:
            intents: Intents = hook(self._context, *arguments[:takes]) if takes else hook(self._context)
            if intents is not None:
                stops = {}
                for count, intent in enumerate((intents,) if isinstance(intents, Intent) else intents):
                    if count == MAX_INTENTS:
                        raise RuntimeError(f"more than {MAX_INTENTS:,} intents in one call")
                    self._handle(intent, name)
                    if isinstance(intent, Stop):
                        stops[intent.outcome.token_id] = intent
                for stop in stops.values():
                    if stop.outcome.stop is None:  # it is ignored if it comes before its buy, so try it again
                        self._handle(stop, name)
            if len(self._output) > first:
                self._output_state()
        except (Exception, SystemExit) as error:
            self._output[first:] = map(refused_unless_exit, self._output[first:])
            self.idle_until = -math.inf
            self._fail(name, error)
            self.save_state()
        running[0] = 0
        if self.proposer.ordered:
            self._store_notes_of_orders()
        if raised_before and not self._raising:  # its sells may rest again, so let it place them
            self._services.remind(self.bindings.values())

    def save_state(self) -> None:
        try:
            self._output_state()
        except StateError as error:
            self._fail(self._last_hook, error)

    def _make(self, spec: StrategySpec) -> None:
        """Construct the strategy's object and find its hooks. It has none if it is held back, or if this raises."""
        self._spec = spec
        self._services.failed.pop(self.proposer, None)
        self._raising.clear()
        self._timers.target = None
        self._timers = TimerOwner(self)
        if self._idle or self.name in self._services.held_back:
            self.depth = False
            self.hooks = {}
            return
        self._running[:] = self._mark
        self._running[0] = HOOK_NUMBERS[CONSTRUCTOR]
        try:
            strategy = spec.make()
        except (Exception, SystemExit) as error:
            strategy = Strategy()
            self._fail(CONSTRUCTOR, error)
        else:
            self._open_state(type(strategy).__module__)
        self._running[0] = 0
        self.depth = bool(strategy.depth)
        self.hooks = {
            name: (getattr(strategy, name), takes) for name, takes in overridden_hooks(type(strategy)).items()
        }

    def _open_state(self, home: str) -> None:
        try:
            self._kept_state.open(home)
        except StateError as error:
            self._fail("reading its state", error)

    def _handle(self, intent: object, hook: str) -> None:
        try:
            self._carry_out(intent, hook)
        except ReleasedError:
            self.tally.skips[UNFOLLOWED] += 1

    def _carry_out(self, intent: object, hook: str) -> None:
        match intent:
            case Skip(outcome, reason):
                binding = self.proposer.binding_of(outcome)
                self._services.skips.skip(binding, str(reason), self.tally.skips, self.shard_state.now)
            case Buy() | Sell() | Cancel() | Replace() | Quotes() | Together() | Split() | Merge() | Convert():
                self.proposer.carry_out(intent, hook)
            case Stop() | Exit():
                binding = self.proposer.binding_of(intent.outcome)
                self._services.set_stop(binding, make_stop_rule(intent, self.name), self.shard_state.now)
            case Idle(until=until):
                if hook != "on_tick":
                    raise TypeError(f"only on_tick may yield Idle, not {hook}")
                self.idle_until = until.timestamp() - 1e-6 if until else math.inf  # `ctx.now` is rounded
            case Note():
                self._services.notes.note(self._subject_of(intent.outcome), intent.figures, self.shard_state.now)
            case Wake():
                if "on_timer" not in self.hooks:
                    raise TypeError("a Wake calls on_timer(self, ctx, tag), which the strategy lacks")
                now = self.shard_state.now
                self._services.timers.set(self._timers, intent.time(now), intent.tag, now)
            case _:
                raise TypeError(f"a hook may yield intents such as Buy, Sell or Cancel, not {intent!r}")

    def _subject_of(self, outcome: Outcome | None) -> Subject:
        if outcome is None:
            self._notes = self._notes or Subject(Noted(strategy=self.name, event_id=self._event_id, json="", at=0))
            return self._notes
        binding = self.proposer.binding_of(outcome)
        if binding.notes is None:
            market = outcome.market
            blank = Noted(
                strategy=self.name,
                event_id=outcome.event.id,
                market_id=market.id,
                token_id=outcome.token_id,
                label=market.label(outcome.token_id),
                json="",
                at=0,
            )
            binding.notes = Subject(blank, binding.book)
        return binding.notes

    def _store_notes_of_orders(self) -> None:
        subjects = [self._notes]
        for binding in self.proposer.ordered:
            subjects += (self.bindings[token_id].notes for token_id in binding.book.market.token_ids)
        self.proposer.ordered.clear()
        self._services.notes.store(subjects, self.shard_state.now)

    def _output_state(self) -> None:
        if (text := self._kept_state.take_change()) is not None:
            self._output.append(StrategyState(self.name, self._event_id, text))

    def _fail(self, where: str, error: BaseException) -> None:
        """Mark the instance as failed and raising, cancel its buys and resting sells, and alert the operator."""
        self._raising.add(where)
        self.tally.note_error(describe_error(self._spec, where, error), self.shard_state.now)
        for binding in self.bindings.values():
            self.proposer.cancel_buys(binding, "the strategy raised an error")
            self.proposer.cancel_offers_if_raising(binding)
        event = self._event
        place = event.slug or f"event {event.id}" if event else "all its events"
        self._spec.on_error(error, f"{where}, for {place}")
        advice = (
            f"Its orders in {place} are cancelled, except those of a stop. "
            "It may still sell there, and buys again after `pm-engine resume`."
        )
        alert = failure_alert(self._spec, where, error, advice, self.shard_state.now)
        self._services.failed.setdefault(self.proposer, alert)
        self._output.append(alert)
