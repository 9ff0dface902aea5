"""A shard: the books, strategy instances, stops and paper matching of some events.

Messages come in through `receive`. They change books and queue calls of hooks, but run none. `step` runs one hook at a
time, and what strategies, stops and the paper venue want goes into `output`, for the core to decide on.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from pm_engine.engine.events import (
    BooksAsked,
    BooksLost,
    Counted,
    MarketEvent,
    PhaseEntered,
    RestBooks,
    RtdsRead,
    SequenceRuleSet,
    SocketRead,
)
from pm_engine.engine.market_data.book import Book
from pm_engine.engine.market_data.books import Books
from pm_engine.engine.paper.matcher import Matcher
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.feed import (
    NO_QUOTE,
    Announcement,
    BestQuotes,
    BookSnapshot,
    Bulletin,
    Print,
    Resolution,
    Unreadable,
)
from pm_engine.engine.records.ledger import Fill, Position
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.measures import Count
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.orders import Order, Side
from pm_engine.engine.records.paper import PaperRules, RewardSample
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.shard_output import Closure, ShardCounters, ShardOutput
from pm_engine.engine.records.stops import StopRule
from pm_engine.engine.records.strategy_status import total_tallies
from pm_engine.engine.shard_messages import (
    DeclareInputs,
    EndExit,
    FollowEvent,
    ForgetPast,
    ForgiveFailures,
    HoldBack,
    OpenPortfolios,
    ReleaseEvent,
    RenewListing,
    RestoreStops,
    SendOnPaper,
    SetParams,
    ShardMessage,
    ShardStatus,
    ShowAccount,
    ShowInput,
    ShowQuotesAgain,
    ShowRecords,
    ShowRefusal,
    StoreSkips,
    TakeOverStop,
    TellFill,
    Tick,
)
from pm_engine.engine.shards.feed import ShardFeed
from pm_engine.engine.shards.inputs import InputDelivery
from pm_engine.engine.shards.instances import Instances
from pm_engine.engine.stops.stops import Stops
from pm_engine.engine.strategy.driver import Stopwatch, StrategyDriver
from pm_engine.engine.strategy.instance import OutcomeBinding, ShardServices
from pm_engine.engine.strategy.notes import NoteLog
from pm_engine.engine.strategy.notifier import StrategyNotifier
from pm_engine.engine.strategy.running_hook import blank_mark
from pm_engine.engine.strategy.skips import SkipLog
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.engine.strategy.views import ShardState, Trade
from pm_engine.engine.util.throttle import Throttle
from pm_engine.engine.util.timed import (
    NEVER,
    NEXT_TICK,
    TimedPart,
    TimedParts,
    after_changes,
    asked_once,
    each_tick_while,
)

CANCEL_BUYS_AFTER_SECONDS = 3  # without a trusted book
SLOW_HOOK_ALERT_SECONDS = 1
ANNOUNCE_AGAIN_SECONDS = 60


class Shard:
    """A `ShardPort`."""

    caught_up, blind = True, False

    def __init__(
        self,
        specs: Sequence[StrategySpec],
        paper: PaperRules,
        run: int,
        now: float,
        mark: memoryview | None = None,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        """`mark` is the memory in which it notes the hook that is running. With a `stopwatch`, it times its hooks."""
        self.output: list[ShardOutput] = []
        self.asked_books: Mapping[str, BookSnapshot] | None = None
        self.state = ShardState(now, on_paper=paper.in_use)
        self.books = Books(self._book_touched, self._bulletin)
        self.driver = StrategyDriver(stopwatch)
        self.counts: Counter[str] = Counter()
        self.frames = 0
        self.ticked_at = now
        self.staked: set[str] = set()  # the markets in which we have had an order or a position
        self._held: set[str] = set()  # tokens
        self._paper = Matcher(paper, self.books, self.output.append)
        self._notifier, self._announcements = StrategyNotifier(self.driver), Throttle(ANNOUNCE_AGAIN_SECONDS)
        self.stops = Stops(self.output, self._paper.bids_left, on_exit_ended=self._notifier.call_again)
        self.feed = ShardFeed(self.state, self.books, self.stops, self.staked, self.output)
        self._services = ShardServices(
            run=run,
            state=self.state,
            output=self.output,
            notes=NoteLog(self.output),
            skips=SkipLog(self.output),
            set_stop=self.stops.set,
            remind=self._notifier.repeat_on_position,
            running=mark or blank_mark(),
        )
        self._timers = self._services.timers
        self._instances = Instances(
            specs,
            self.books,
            self.driver,
            self._notifier,
            self._services,
            self._paper.drop,
            self._release_market,
            on_unbound=self._unbound,
        )
        self._bindings = self._instances.bindings
        self._inputs = InputDelivery(self._instances, self.driver, self.output)
        self._timed = self._timed_parts()  # what a tick does before it calls on_tick

    @property
    def due(self) -> float:
        return min(self._paper.due, self._timers.due)

    @property
    def coverage(self) -> tuple[int, int]:
        return self.books.health.coverage

    @property
    def waiting_hooks(self) -> int:
        return self.driver.waiting

    @property
    def broken_books(self) -> int:
        return self.books.health.broken

    @property
    def selling(self) -> bool:
        return any(stop.rule.latched for stop in self.stops.active_stops.values())

    @property
    def has_stops(self) -> bool:
        return bool(self.stops.active_stops)

    def status(self) -> ShardStatus:
        health, driver = self.books.health, self.driver
        late: dict[str, int] = {Count.LATE_TRADES: self.stops.late_trades} if self.stops.late_trades else {}
        counters = ShardCounters(
            total_tallies([self._services.tallies]),
            {Count.FRAMES: self.frames, **health.counts, **self.counts, **driver.counts, **late},
            stops=len(self.stops.active_stops),
            outage_since=health.outage_since,
            failed=Counter(each.name for each in self._services.failed),
            failures={each.name: alert for each, alert in reversed(self._services.failed.items())},
        )
        return ShardStatus(*self.coverage, self.broken_books, self.waiting_hooks, counters)

    def step(self, now: float) -> bool:
        self.state.now = now  # as `serve`, without the cost of a call for each frame
        if now >= self._paper.due:
            self._paper.advance(now)
        if now >= self._timers.due:
            self._fire_timers(now)
        return self.stops.running and self.driver.run_one(now)

    def serve(self, now: float) -> None:
        self.state.now = now
        if now >= self._paper.due:
            self._paper.advance(now)
        self._fire_timers(now)

    def tick_due(self, ticked_at: float) -> float:
        return self._timed.due(ticked_at)

    @property
    def on_tick_due(self) -> float:
        return min((each.idle_until for each in self._instances if "on_tick" in each.hooks), default=NEVER)

    def skip_tick(self, at: float) -> None:
        self.ticked_at = self.state.now = at
        self._timed.skip(at)
        self.driver.tick(each for each in self._instances if each.idle_until <= at)

    def note_slow_step(self, seconds: float, now: float) -> None:
        if seconds >= SLOW_HOOK_ALERT_SECONDS and (call := self.driver.last_call):
            self.counts[Count.SLOW_HOOKS] += 1
            hook = f"{call[0].name}.{call[1]}"
            text = (
                f"{hook} took {seconds:.1f} s, and trading waited for it, stops included. Move slow work to an input."
            )
            self.output.append(Alert(AlertCode.SLOW_HOOK, text, now, subject=hook))

    def receive(self, message: ShardMessage, now: float) -> None:
        if type(message) is SocketRead:  # first, as this is the path of every frame
            self.frames += message.frames
            if now >= self._paper.due:
                self._paper.advance(now)
            self.books.apply(message.facts, now)
            return
        self.state.now = now
        match message:
            case ShowRecords(records):
                self._show(records, now)
            case ShowAccount():
                self.state.account.update(message)
            case ShowInput():
                self._inputs.show(message)
            case Tick(conditions):
                self.ticked_at = now
                self.stops.conditions = conditions
                self._timed.run(now)
                self.driver.tick(self._instances)
            case SendOnPaper(order, cancel):
                self._paper.receive(order, cancel, now)
            case ShowRefusal(signal):
                self.state.account.decided(signal.signal_id)
                if binding := self.binding(signal.token_id, signal.strategy):
                    self._notifier.refused(binding, signal, now)
            case OpenPortfolios(states):
                self._instances.open_portfolios(states)
            case FollowEvent():
                self._instances.follow(message, now)
            case RenewListing():
                self._instances.renew(message, now)
            case ReleaseEvent(event_id):
                self._instances.release(event_id, now)
            case BooksLost(token_ids, fault):
                self.books.lose(token_ids, fault, now)
            case SequenceRuleSet(believed):
                self.books.health.doubt_sequence_rule(None if believed else now)
            case RestBooks(books):
                self.stops.read_over_rest(books, now)
            case RtdsRead(prints):
                self._rtds_read(prints, now)
            case TellFill():
                self._inputs.tell(message, now)
            case DeclareInputs():
                self._inputs.declare(message)
            case PhaseEntered(phase):
                self.stops.running = phase is Phase.RUNNING
                if phase is Phase.DRAINING:
                    self._paper.drain(now)
                self.driver.save_states()
                self._services.notes.store_all(now)
                self._services.skips.store_all()
            case RestoreStops(stops, fills):
                self._restore(stops, fills, now)
            case TakeOverStop() | EndExit():
                self._obey_operator(message, now)
            case ShowQuotesAgain():
                self._instances.revisit(self._all_bindings())
            case SetParams(params):
                self._instances.set_params(params)
            case HoldBack(strategies):
                self._instances.hold_back(strategies)
            case ForgiveFailures(strategy):
                self._instances.forgive(strategy)
            case StoreSkips():
                self._services.skips.store_oldest()
            case BooksAsked(_, token_ids):
                asked = filter(None, map(self.books.by_token.get, token_ids))
                self.asked_books = {book.token_id: book.snapshot() for book in asked if book.trusted}
            case ForgetPast():
                self.driver.drop_queued_calls()
                self.books.health.forget_mending()
                self.frames = 0
            case Counted(count, times):
                self.counts[count] += times

    def restate(self) -> Sequence[MarketEvent]:
        return self.books.restate()

    def binding(self, token_id: str, strategy: str) -> OutcomeBinding | None:
        return self._instances.binding(token_id, strategy)

    def quote(self, token_id: str) -> BestQuotes:
        return book.quote if (book := self.books.by_token.get(token_id)) else NO_QUOTE

    def bids(self, token_id: str) -> Mapping[float, float]:
        """Empty if the depth is not known, as in a coarse book. A position is then marked at the best bid."""
        book = self.books.by_token.get(token_id)
        return book.bids if book and not book.coarse else {}

    def held_bids(self) -> dict[str, Mapping[float, float]]:
        """The bids for every token that is held."""
        return {token_id: self.bids(token_id) for token_id in self._held}

    def _all_bindings(self) -> Iterator[OutcomeBinding]:
        for bindings in self._bindings.values():
            yield from bindings

    def _unbound(self, binding: OutcomeBinding) -> None:
        self.stops.forget(binding)
        self._services.skips.store(binding)

    def _release_market(self, market: Market, now: float) -> None:
        self._paper.drop(market, now)
        self.staked.discard(market.id)
        self.state.account.forget(market.id)
        for token_id in market.token_ids:
            self.stops.remove(token_id)
            self._held.discard(token_id)

    def _fire_timers(self, now: float) -> None:
        for instance, tag in self._timers.take_due(now):
            self.driver.queue_call(instance, "on_timer", (), tag)

    def _show(self, records: Sequence[Order | Position | Operation], now: float) -> None:
        token_ids = [record.token_id for record in records]
        for record in records:
            if isinstance(record, Operation):
                self._show_operation(record, now)
                token_ids += record.token_ids
                continue
            binding = self.binding(record.token_id, record.strategy)
            if binding is None:  # its event was released while it was being stored
                continue
            self.staked.add(record.market_id)
            if isinstance(record, Order):
                self._notifier.order_changed(binding, record)
            else:
                self._notifier.position_changed(binding, record)
                if record.closed_at is None:
                    self._held.add(record.token_id)
                else:
                    self._held.discard(record.token_id)
        self.stops.orders_changed(token_ids, now)

    def _show_operation(self, operation: Operation, now: float) -> None:
        self.state.account.decided(operation.id)
        self.stops.operation_changed(operation)
        bindings = (self.binding(token_id, operation.strategy) for token_id in operation.token_ids)
        self._notifier.operation_changed([binding for binding in bindings if binding], operation, now)

    def _restore(self, stops: Sequence[StopRule], fills: Sequence[Fill], now: float) -> None:
        """What a start found calls no hook, except `on_position`: each position may need its exit placed again."""
        self.driver.drop_queued_calls()
        self._paper.remember(fills)
        self._notifier.repeat_on_position(self._all_bindings())
        for rule in stops:
            if binding := self.binding(rule.token_id, rule.strategy):
                self.stops.restore(binding, rule, now)

    def _timed_parts(self) -> TimedParts:
        paper, driver, notes = self._paper, self.driver, self._services.notes
        return TimedParts(
            TimedPart(paper.advance, after_changes),  # `due` has its timers
            asked_once(TimedPart(paper.expire, paper.expiry_due)),
            asked_once(TimedPart(self._sample_rewards, paper.rewards_due, paper.skip_sample)),
            asked_once(TimedPart(self.stops.tick, self.stops.due, self.stops.skip_tick)),
            TimedPart(lambda _: driver.save_states(), each_tick_while(driver.has_unsaved_state)),
            TimedPart(self._cancel_without_book, self._cancel_without_book_due),
            TimedPart(lambda _: self._notifier.tick(), each_tick_while(self._notifier.has_retries)),
            TimedPart(self._inputs.tick, each_tick_while(lambda: self._inputs.awaiting_book)),
            TimedPart(notes.tick, notes.due),
            TimedPart(self._watch_hooks, each_tick_while(lambda: driver.waiting)),
        )

    def _sample_rewards(self, now: float) -> None:
        if earned := self._paper.sample_rewards(now):
            self.output.append(RewardSample(earned))

    def _cancel_without_book(self, now: float) -> None:
        for book, since in self.books.health.untrusted_since.items():
            if now - since >= CANCEL_BUYS_AFTER_SECONDS:
                for binding in self._bindings[book.token_id]:
                    if binding.state.orders or binding.state.operations:
                        binding.instance.proposer.cancel_buys(binding, "its book cannot be trusted")
                        binding.instance.proposer.cancel_quotes(binding, "its book cannot be trusted")

    def _cancel_without_book_due(self, ticked_at: float) -> float:
        latest = next(reversed(self.books.health.untrusted_since.values()), -math.inf)
        return NEXT_TICK if ticked_at - latest < CANCEL_BUYS_AFTER_SECONDS else NEVER

    def _watch_hooks(self, now: float) -> None:
        for hook, seconds, waiting in self.driver.behind(now):
            text = f"{hook} is called {seconds:.0f} s late, with {waiting:,} calls waiting: the hooks are too slow."
            self.output.append(Alert(AlertCode.HOOKS_BEHIND, text, now, subject=hook))

    def _obey_operator(self, message: TakeOverStop | EndExit, now: float) -> None:
        """The core may have acted on an older stop, so it is always told the one that now stands."""
        rules = message.rules if isinstance(message, TakeOverStop) else (message.rule,)
        exits = [(binding, rule) for rule in rules if (binding := self.binding(rule.token_id, rule.strategy))]
        first = len(self.output)
        if isinstance(message, TakeOverStop):
            self.stops.take_over(exits, now)
        else:
            for binding, _ in exits:
                self.stops.end_exit(binding, now)
        told = {item.token_id for item in self.output[first:] if isinstance(item, StopRule)}
        for rule in rules:
            if rule.token_id not in told:
                stop = self.stops.active_stops.get(rule.token_id)
                self.output.append(stop.rule if stop else attrs.evolve(rule, active=False))

    def _rtds_read(self, prints: Iterable[Print] | None, now: float) -> None:
        self.stops.rtds_heard(None if prints is None else now)
        for trade in prints or ():
            if book := self.books.by_token.get(trade.token_id):
                self.stops.printed(trade, book, "RTDS", now)

    def _book_touched(self, book: Book, now: float) -> None:
        if book.watchers or book.watched_prices:
            self._paper.book_moved(book, now)
            if self.stops.active_stops:
                self.stops.book_moved(book, now)
        moved, book.shown = book.quote != book.shown, book.quote
        bindings = self._bindings[book.token_id]
        for binding in bindings:
            if moved or (binding.instance.depth and book.trusted):
                self.driver.queue_on_market(binding)
        if bindings:
            bindings[0].event_state.revision += 1
        if book.token_id in self._inputs.awaiting_book:
            self._inputs.check_book(book.token_id, now)
        if book in self._services.notes.awaiting_price:
            self._services.notes.book_moved(book, now)

    def _bulletin(self, bulletin: Bulletin, now: float) -> None:
        match bulletin:
            case Print(token_id, side, price, size) if book := self.books.by_token.get(token_id):
                self._paper.printed(bulletin, book, now)
                self.stops.printed(bulletin, book, "the market channel", now)
                for binding in self._bindings[token_id]:
                    if "on_trade" in binding.instance.hooks:
                        trade = Trade(binding.outcome, Side(side), price, size)
                        self.driver.queue_call(binding.instance, "on_trade", (binding.outcome,), trade)
            case Resolution(token_ids, winner):
                for book in filter(None, map(self.books.by_token.get, token_ids[:1])):
                    first, second = (float(token_id == winner) for token_id in book.market.token_ids)
                    self.output.append(Closure(book.market.id, (first, second) if first or second else None))
            case Announcement(market_id) if self._announcements.allows(market_id, now):  # every socket tells of it
                self.output.append(bulletin)
            case Unreadable(cause, excerpt):
                self.counts[Count.UNREADABLE_FRAMES] += 1
                text = f"Skipped a frame of the market channel ({cause}): {excerpt}"
                self.output.append(Alert(AlertCode.UNREADABLE_FRAME, text, now, subject=cause[:20]))
