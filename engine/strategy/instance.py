"""One strategy in one event, or in all of them if its scope is "portfolio", and how a call becomes signals.

The driver picks the call (`driver.py`). `Instance.call` runs the hook, and handles each intent as it is yielded:

    Buy, Sell    becomes a signal (`signals.py`), which shows in `outcome.orders` at once unless it is refused
    Together     becomes a signal for each leg, all with one batch id
    Replace      becomes a signal that names the order to cancel first
    Quotes       becomes the signals and cancels that it takes to get there (`quoting.py`)
    Cancel       becomes a request to cancel
    Split        becomes an operation (`operations.py`), which shows in `outcome.operations`. So do Merge and Convert
    Stop, Exit   goes to the shard's stops
    Skip         is counted, and now and then stored
    Wake         sets a timer (`timers.py`)
    Note         is kept, and now and then stored (`notes.py`)

Signals and requests go to the shard's output. The core reads them from there, admits or refuses each signal, and
answers through `notifier.py`. Nothing is sent from here.

What must hold:

- A call that has output also outputs any change to `ctx.state`, so that the core takes its orders and its state
  together. Other changes to the state are stored at the next tick.
- An exception from a hook or the constructor is caught here. The instance has then *failed*: its buys are cancelled,
  and new ones are refused until `pm-engine resume` or a restart. Its hooks and stops still run, so that it can exit.
- Until the hook that raised has run without an error, the instance is also *raising*: no sell may rest but a stop's.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs

from pm_engine.engine.market_data.book import Book
from pm_engine.engine.market_data.books import Books
from pm_engine.engine.records.markets import Event, Market
from pm_engine.engine.records.operations import Operation, OperationState
from pm_engine.engine.records.orders import STOP, Side, Signal, is_quote_tag
from pm_engine.engine.records.quotes import NOT_WANTED
from pm_engine.engine.records.refusals import LEAVING, Reason, Refusal
from pm_engine.engine.records.shard_output import UNFOLLOWED, CancelWanted, Follows, ShardOutput
from pm_engine.engine.records.stops import StopRule
from pm_engine.engine.records.strategies import ALL_EVENTS, Noted, Skipped, StrategyState
from pm_engine.engine.strategy.base import Strategy, overridden_hooks
from pm_engine.engine.strategy.context import Context, ContextState, EventView
from pm_engine.engine.strategy.failures import failure_alert
from pm_engine.engine.strategy.intents import (
    Buy,
    Cancel,
    Convert,
    Exit,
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
    storable,
)
from pm_engine.engine.strategy.notes import NoteLog, Subject
from pm_engine.engine.strategy.operations import make_operation, shares_for
from pm_engine.engine.strategy.quoting import NewQuote, changes_for
from pm_engine.engine.strategy.readings import InputState
from pm_engine.engine.strategy.running_hook import CONSTRUCTOR, HOOK_NUMBERS, mark_of
from pm_engine.engine.strategy.signals import check_market, make_signal, make_stop_rule
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.engine.strategy.state import StateError, StoredState
from pm_engine.engine.strategy.timers import TimerOwner, Timers
from pm_engine.engine.strategy.views import (
    EventState,
    OrderView,
    Outcome,
    OutcomeState,
    ShardState,
    hinders_stop,
    view_order,
)

MAX_INTENTS = 10_000  # in one call; more is an endless loop
CROSSED = Refusal(Reason.BAD_PRICE, "it would trade with another of these quotes")
MAX_SKIP_REASONS = 100  # further ones are counted together
STORE_SKIP_SECONDS = 5  # an outcome's skip is stored at most this often, and only if its reason has changed


@attrs.frozen(kw_only=True)
class ShardServices:
    """What an instance needs from its shard."""

    run: int  # the number of this run of the engine, with which signal ids begin
    state: ShardState
    output: list[ShardOutput]
    notes: NoteLog
    set_stop: Callable[["OutcomeBinding", StopRule | None, float], None]
    remind: Callable[[Iterable["OutcomeBinding"]], None]  # has on_position called again for what is held
    running: memoryview  # the mark of the hook that is running
    timers: Timers["Instance"] = attrs.Factory(Timers)
    skips: Counter[str] = attrs.Factory(Counter)  # by reason
    failed: set["Instance"] = attrs.Factory(set)  # those that raised an error, and may not buy
    held_back: set[str] = attrs.Factory(set)  # the strategies that hung or crashed, none of whose code may run


@attrs.define(eq=False)
class OutcomeBinding:
    """One strategy instance's link to one outcome: the book, its own state there, and its view of both."""

    instance: "Instance"
    event_state: EventState
    book: Book
    state: OutcomeState
    outcome: Outcome
    notes: Subject | None = None


class _ReleasedError(Exception):
    """An intent is for an outcome that the instance has left, which a portfolio strategy may not know yet."""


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
        self.bindings: dict[str, OutcomeBinding] = {}  # by token
        self.changed: dict[Outcome, None] = {}  # since the last on_market
        self.depth = False  # whether on_market is called for a change at any level
        self._raising: set[str] = set()  # the hooks whose latest call raised
        self._last_hook = CONSTRUCTOR
        # The hooks that the strategy defines, and how many arguments each takes after `ctx`.
        self.hooks: dict[str, tuple[Callable[..., Intents], int]] = {}
        self.retired = False
        self._event = event
        self._event_id = event.id if event else ALL_EVENTS
        self._idle = state is None
        self._kept_state = state or StoredState()
        self.shown = ContextState(services.state, inputs, self._kept_state, portfolio_scope=event is None)
        self._context = Context(self.shown)
        self._output = services.output
        self._services = services
        self._ids_made = 0
        self._notes: Subject | None = None
        self._ordered: list[OutcomeBinding] = []  # where this call has yielded an order that its notes may explain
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
            self._services.failed.discard(self)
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
                    self.bindings[book.token_id] = OutcomeBinding(self, event_state, book, state, outcome)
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
        self._services.failed.discard(self)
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
            self._output[first:] = map(_refused_unless_exit, self._output[first:])
            self._fail(name, error)
            self.save_state()
        running[0] = 0
        if self._ordered:
            self._store_notes_of_orders()
        if raised_before and not self._raising:  # its sells may rest again, so let it place them
            self._services.remind(self.bindings.values())

    def save_state(self) -> None:
        try:
            self._output_state()
        except StateError as error:
            self._fail(self._last_hook, error)

    def cancel_buys(self, binding: OutcomeBinding, reason: str) -> None:
        for order in binding.outcome.orders:
            if order.side is Side.BUY and not order.cancelling:
                self.cancel(binding, order.signal_id, reason)
        self.withdraw([each for each in binding.state.operations.values() if each.kind == "split"], reason)

    def withdraw(self, operations: Iterable[Operation], reason: str) -> None:
        """Ask for these to be cancelled. One that is signed cannot be, and runs its course."""
        for operation in operations:
            if operation.state is not OperationState.SIGNED:
                self._output.append(CancelWanted(operation.id, reason))

    def cancel_quotes(self, binding: OutcomeBinding, reason: str) -> None:
        for order in binding.outcome.orders:
            if is_quote_tag(order.tag):
                self.cancel(binding, order.signal_id, reason)

    def cancel_offers_if_raising(self, binding: OutcomeBinding) -> None:
        """Cancel the resting sells while a hook is raising, as nothing would move them when the market moves."""
        if not self._raising:
            return
        for order in binding.outcome.orders:
            about_to_take = order.state in ("PENDING", "NEW") and _meets_bid(order, binding.outcome.bid)
            if _is_offer(order) and not about_to_take:
                self.cancel(binding, order.signal_id, "the strategy raised an error")

    def propose(self, intent: Buy | Sell, hook: str, **links: Any) -> Signal:
        """Output the signal for an intent. `hook` is "stop" for a fired stop's own order.

        `links` are the signal's fields that tie it to a batch, a quote's slot or the order that it replaces.
        """
        binding = self._binding_of(intent.outcome)
        signal = make_signal(
            intent,
            binding.book,
            binding.event_state,
            signal_id=self._new_id(binding),
            strategy=self.name,
            hook=hook,
            buy_refusal=self._buy_refusal(binding),
        )
        if links:
            signal = attrs.evolve(signal, **links)
        if self._raising and not signal.refusal and _would_rest(signal):
            detail = f"no sell may rest until {' and '.join(sorted(self._raising))} has run without an error"
            signal = signal.refused(Refusal(Reason.STRATEGY_FAILED, detail))
        if binding.outcome.leaving and hook != "stop" and not signal.refusal and hinders_stop(signal):
            signal = signal.refused(LEAVING)
        if not signal.refusal:
            binding.state.orders[signal.signal_id] = view_order(signal, binding.outcome)
            if signal.side is Side.BUY and not signal.replaces:  # a replacement has the old order's reserve
                self.shard_state.account.proposed(signal)
            if hook != "stop" and not binding.state.refusal:  # or a strategy that is refused at every try would flood
                self._ordered.append(binding)
        self._output.append(signal)
        return signal

    def _propose_operation(self, intent: Split | Merge | Convert, hook: str) -> None:
        if isinstance(intent, Convert):
            named = [self._binding_of(outcome) for outcome in intent.outcomes]
        else:
            named = self._bindings_of(intent.market)
        outcomes = [binding.outcome for binding in named]
        if (shares := shares_for(intent, outcomes)) is None:
            return
        refusals = (check_market(Side.BUY, each.book, each.event_state, self._buy_refusal(each)) for each in named)
        operation = make_operation(
            intent,
            shares,
            outcomes,
            self.shown.outcomes.get,
            unique=self._new_id(named[0]),
            hook=hook,
            entry_refusal=next(filter(None, refusals), None) if isinstance(intent, Split) else None,
        )
        if operation.open:
            for token_id in operation.token_ids:
                self.bindings[token_id].state.operations[operation.id] = operation
            self.shard_state.account.proposed(operation)
        self._output.append(operation)

    def _make(self, spec: StrategySpec) -> None:
        """Construct the strategy's object and find its hooks. It has none if it is held back, or if this raises."""
        self._spec = spec
        self._services.failed.discard(self)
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
        except _ReleasedError:
            self._services.skips[UNFOLLOWED] += 1

    def _carry_out(self, intent: object, hook: str) -> None:
        match intent:
            case Skip(outcome, reason):
                self._skip(self._binding_of(outcome), str(reason))
            case Buy() | Sell():
                self.propose(intent, hook)
            case Cancel(order) | Replace(order) if order.outcome.leaving and order.role.urgency == STOP:
                pass  # it is the stop's, and a strategy that cancels all its orders must not keep the stop from selling
            case Cancel(order):
                binding = self._binding_of(order.outcome)
                for unfinished in binding.outcome.orders:  # the order itself, and any that waits to replace it
                    replaces, _ = unfinished.replace_target
                    if order.signal_id in (unfinished.signal_id, replaces):
                        self.cancel(binding, unfinished.signal_id, storable(intent.reason) or "the strategy asked")
            case Replace(order):
                if order.signal_id in self._binding_of(order.outcome).state.orders:
                    replaces, seen_filled = order.replace_target
                    self.propose(intent.successor(), hook, replaces=replaces, seen_filled=seen_filled)
            case Quotes():
                self._quote(intent, hook)
            case Together():
                bindings = [self._binding_of(leg.outcome) for leg in intent.legs]  # may raise, before any is output
                batch = self._new_id(bindings[0])
                for leg in intent.legs:
                    self.propose(leg, hook, batch=batch)
            case Split() | Merge() | Convert():
                self._propose_operation(intent, hook)
            case Stop() | Exit():
                binding = self._binding_of(intent.outcome)
                self._services.set_stop(binding, make_stop_rule(intent, self.name), self.shard_state.now)
            case Note():
                self._services.notes.note(self._subject_of(intent.outcome), intent.figures, self.shard_state.now)
            case Wake():
                if "on_timer" not in self.hooks:
                    raise TypeError("a Wake calls on_timer(self, ctx, tag), which the strategy lacks")
                now = self.shard_state.now
                self._services.timers.set(self._timers, intent.time(now), intent.tag, now)
            case _:
                raise TypeError(f"a hook may yield intents such as Buy, Sell or Cancel, not {intent!r}")

    def _quote(self, quotes: Quotes, hook: str) -> None:
        for order in quotes.orders:
            self._binding_of(order.outcome)  # may raise, before anything is output
        changes = changes_for(quotes, [binding.outcome for binding in self._bindings_of(quotes.market)])
        for view in changes.cancel:
            self.cancel(self.bindings[view.outcome.token_id], view.signal_id, storable(quotes.reason) or NOT_WANTED)
        for new in changes.place:
            if not self._place_quote(new, hook):  # what is in its slot is not wanted either
                binding = self.bindings[new.wanted.intent.outcome.token_id]
                for view in binding.outcome.orders:
                    if (view.side, view.tag) == (new.wanted.side, new.tag):
                        self.cancel(binding, view.signal_id, NOT_WANTED)

    def _place_quote(self, new: NewQuote, hook: str) -> bool:
        """Returns False if it is refused, or was on the same terms since the last tick."""
        intent, side, price, shares, _ = new.wanted
        binding = self.bindings[intent.outcome.token_id]
        if (side, price, shares) in binding.state.refused_quotes:
            return False
        links: dict[str, Any] = {"replaces": new.replaces[0], "seen_filled": new.replaces[1]}
        if new.crossed:
            links |= {"refusal": CROSSED.reason, "detail": CROSSED.detail}
        signal = self.propose(attrs.evolve(intent, post_only=True, tag=new.tag), hook, **links)
        if signal.refusal:
            binding.state.refused_quotes.add((side, price, shares))
        elif new.follows:
            self._output.append(Follows(signal.signal_id, new.follows))
        return not signal.refusal

    def _subject_of(self, outcome: Outcome | None) -> Subject:
        if outcome is None:
            self._notes = self._notes or Subject(Noted(strategy=self.name, event_id=self._event_id, json="", at=0))
            return self._notes
        binding = self._binding_of(outcome)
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
            binding.notes = Subject(blank)
        return binding.notes

    def _store_notes_of_orders(self) -> None:
        subjects = [self._notes]
        for binding in self._ordered:
            subjects += (self.bindings[token_id].notes for token_id in binding.book.market.token_ids)
        self._ordered.clear()
        self._services.notes.store(subjects, self.shard_state.now)

    def _skip(self, binding: OutcomeBinding, reason: str) -> None:
        skips = self._services.skips
        if reason in skips or len(skips) < MAX_SKIP_REASONS:
            skips[reason] += 1
        else:
            skips["other reasons"] += 1
        state = binding.state
        now = self.shard_state.now
        if reason != state.skipped and now - state.skipped_at >= STORE_SKIP_SECONDS:
            state.skipped = reason
            state.skipped_at = now
            market = binding.book.market
            token_id = binding.book.token_id
            self._output.append(Skipped(self.name, market.id, token_id, market.label(token_id), storable(reason), now))

    def _buy_refusal(self, binding: OutcomeBinding) -> Refusal | None:
        """Why this instance may not buy the outcome, if it may not."""
        if self in self._services.failed:
            return Refusal(Reason.STRATEGY_FAILED, "the strategy raised an error in this event")
        if not binding.state.may_buy and binding.event_state.listing.entries_until >= self.shard_state.now:
            return Refusal(Reason.EXIT_ONLY, "the filters or the strategy's select no longer take this event")
        return LEAVING if binding.outcome.leaving else None

    def _new_id(self, binding: OutcomeBinding) -> str:
        """An id for a signal or a batch. It is the same however events are shared among shards."""
        self._ids_made += 1
        milliseconds = round(self.shard_state.now * 1000)
        return f"{self._services.run}-{self.name}-{binding.outcome.event.id}-{milliseconds}-{self._ids_made}"

    def _binding_of(self, outcome: Outcome) -> OutcomeBinding:
        binding = self.bindings.get(outcome.token_id)
        if binding and binding.outcome is outcome:
            return binding
        if outcome._state.released and outcome._state.strategy == self.name:
            raise _ReleasedError
        advice = ' To trade across events, set scope = "portfolio"' if self._event else ""
        raise ValueError(f"{outcome!r} is not one of this instance's ctx.outcomes.{advice}".removesuffix("."))

    def _bindings_of(self, market: Market) -> list[OutcomeBinding]:
        if market.token_ids[0] in self.bindings:
            return [self.bindings[token_id] for token_id in market.token_ids]
        if self._event is None:
            raise _ReleasedError
        raise ValueError(f"{market.question!r} is not a market of this instance's event")

    def cancel(self, binding: OutcomeBinding, signal_id: str, reason: str) -> None:
        """Ask for an order to be cancelled, unless it has ended or that was already asked."""
        if (order := binding.state.orders.get(signal_id)) and not order.cancelling:
            binding.state.orders[signal_id] = attrs.evolve(order, cancelling=True)
            self._output.append(CancelWanted(signal_id, reason))

    def _output_state(self) -> None:
        if (text := self._kept_state.take_change()) is not None:
            self._output.append(StrategyState(self.name, self._event_id, text))

    def _fail(self, where: str, error: BaseException) -> None:
        """Mark the instance as failed and raising, cancel its buys and resting sells, and alert the operator."""
        self._services.failed.add(self)
        self._raising.add(where)
        for binding in self.bindings.values():
            self.cancel_buys(binding, "the strategy raised an error")
            self.cancel_offers_if_raising(binding)
        event = self._event
        place = event.slug or f"event {event.id}" if event else "all its events"
        advice = (
            f"Its orders in {place} are cancelled, but for a stop's. "
            "It may still sell there, and buys again after `pm-engine resume`."
        )
        self._output.append(failure_alert(self.name, where, error, advice, self.shard_state.now))


def _is_offer(order: Signal | OrderView) -> bool:
    """Whether it is a sell of a type that rests, and no stop's."""
    return order.side is Side.SELL and order.order_type.rests and order.role.urgency != STOP


def _meets_bid(sell: Signal | OrderView, bid: float | None) -> bool:
    """Whether the sell would take the bid at once. `bid` must be in the same unit as the sell's price."""
    return not sell.post_only and bid is not None and sell.price <= bid


def _would_rest(signal: Signal) -> bool:
    return _is_offer(signal) and not _meets_bid(signal, signal.seen_bid)


def _refused_unless_exit(output: ShardOutput) -> ShardOutput:
    """Refuse a buy, a split or a resting sell from a call that raised. Its other output stands."""
    refusal = Refusal(Reason.STRATEGY_FAILED, "the same call raised an error")
    if isinstance(output, Signal) and not output.refusal and (output.side is Side.BUY or _would_rest(output)):
        return output.refused(refusal)
    if isinstance(output, Operation) and output.open and output.kind == "split":
        return output.refused(refusal)
    return output
