"""The whole engine as one synchronous object, which does no I/O and reads no clock. This is its boundary.

    receive(event, now)        a fact comes in
    step(now), until False     timers, hooks and admission run
    next_commit(now)           rows go to disk, and take effect with the event `Committed`
    next_request(now)          orders and cancels go out, and the answer comes back as `RequestAnswered`
    start(job)                 work that takes several readings of the account
    perform(instruction, ...)  an operator's act, whose result is wanted at once
    snapshot                   all that can be read

An order is handed out only after the commit that holds it. Backtests, paper trading and live trading use the same core.
"""

from collections.abc import Iterator
from typing import Any, Generic, TypeAlias, TypeVar, assert_never

import attrs

from pm_engine.engine.account.cash import check_cash, read_cash
from pm_engine.engine.account.holdings import check_holdings
from pm_engine.engine.account.income import explain_cash
from pm_engine.engine.account.orders import read_past_trades, reconcile_orders
from pm_engine.engine.account.permissions import check_permissions
from pm_engine.engine.account.redemption import check_payouts
from pm_engine.engine.account.sync import AccountSync, Steps
from pm_engine.engine.account.transactions import advance_transactions
from pm_engine.engine.account.wallet import read_wallet
from pm_engine.engine.config import CoreConfig
from pm_engine.engine.effects import Batch, CancelRequest, SubmitRequest, VenueRequest
from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import (
    ActDone,
    AdoptShares,
    AlertCleared,
    AlertRaised,
    BooksAsked,
    BooksLost,
    ClosureCheckBegan,
    Committed,
    Counted,
    DeliveryTried,
    DiscoveryEnded,
    DiskSpace,
    EventListed,
    FeedCheckDue,
    FeedChecked,
    GameRead,
    HoldingsUnread,
    InputFailed,
    InputRead,
    ListingsUnchanged,
    MarketEvent,
    OwnerChosen,
    PaperRequestSent,
    PaperVenueReset,
    PhaseEntered,
    PricesRead,
    ReplayBegan,
    ReplayEnded,
    RequestAnswered,
    RestBooks,
    RtdsRead,
    SequenceRuleSet,
    SettingsReloaded,
    SocketRead,
    Stalled,
    StatesLoaded,
    UserFeedChanged,
    VenueFailed,
    VenueReported,
    WalletsRead,
)
from pm_engine.engine.jobs import (
    AdvanceTransactions,
    CheckCash,
    CheckHoldings,
    CheckPayouts,
    CheckPermissions,
    ExplainCash,
    Finished,
    Job,
    JobQuery,
    ReadCash,
    ReadPastTrades,
    ReadWallet,
    ReconcileOrders,
)
from pm_engine.engine.operator.acts import perform
from pm_engine.engine.paper.downtime import after_downtime
from pm_engine.engine.ports import Signer
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.feed import BookFault
from pm_engine.engine.records.instructions import Act, Instruction
from pm_engine.engine.records.measures import Count
from pm_engine.engine.records.orders import Order
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.shard_messages import (
    SendOnPaper,
    ShardRequest,
    ShowQuotesAgain,
    WorkerDied,
    WorkerReplied,
)
from pm_engine.engine.shards.pool import ShardPool
from pm_engine.engine.shards.port import ShardPort
from pm_engine.engine.snapshot import Snapshot
from pm_engine.engine.trading.disk_space import judge_disk_space
from pm_engine.engine.trading.listings import end_discovery, follow_as_owner, renew_listings, take_listing
from pm_engine.engine.trading.own_feeds import check_feeds, note_rtds
from pm_engine.engine.trading.requests import next_request, take_answer, take_failure
from pm_engine.engine.trading.routing import has_urgent_intent, replace_worker, show_stored, take_shard_output
from pm_engine.engine.trading.run import begin_replay, end_replay, enter_phase, recover, reload_settings
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.trading.ticker import Ticker

T = TypeVar("T")

_Change: TypeAlias = (
    MarketEvent
    | RequestAnswered
    | PaperRequestSent
    | PaperVenueReset
    | VenueReported
    | UserFeedChanged
    | VenueFailed
    | HoldingsUnread
    | StatesLoaded
    | ClosureCheckBegan
    | FeedCheckDue
    | FeedChecked
    | AlertRaised
    | AlertCleared
    | InputFailed
    | DeliveryTried
    | Counted
    | BooksAsked
    | SettingsReloaded
    | ActDone
    | OwnerChosen
    | ReplayBegan
    | ReplayEnded
    | DiskSpace
    | WorkerReplied
    | WorkerDied
)
CoreEvent: TypeAlias = _Change | Committed | ListingsUnchanged


@attrs.frozen
class JobRun(Generic[T]):
    """A job under way. It may be abandoned at any query, as when a deadline passes."""

    _sync: AccountSync
    _steps: Steps[T]

    def advance(self, answer: object, now: float) -> JobQuery[Any] | Finished[T]:
        """`answer` is that of the last query, or its `VenueError`, or None at first. A job that fails raises."""
        self._sync.now = now
        try:
            return self._steps.throw(answer) if isinstance(answer, VenueError) else self._steps.send(answer)
        except StopIteration as end:
            return Finished(end.value)


class Core:
    def __init__(self, config: CoreConfig, shard: ShardPort, recovered: Recovered, signer: Signer, now: float) -> None:
        self._state = TradingState(config, shard, recovered, signer, now)
        self._sync = AccountSync(self._state, now)
        self._ticker = Ticker(self._state, now)
        self._shard, self._manager = shard, self._state.order_manager
        self._operations = self._state.operations
        self.snapshot = Snapshot(self._state, self._sync, self._ticker)
        recover(self._state, recovered, now)

    # Events

    def receive(self, event: CoreEvent, now: float) -> None:
        state = self._state
        if type(event) is SocketRead:  # first, as this is the path of every frame
            state.changes += 1
            self._shard.receive(event, now)
        elif isinstance(event, Committed):
            state.changes += bool(event.batch.published)  # nothing hears of the other rows
            self._committed(event.batch, now)
        elif isinstance(event, ListingsUnchanged):
            renew_listings(state, event, now)
        else:
            state.changes += 1
            self._take(event, now)

    def _take(self, event: _Change, now: float) -> None:
        state = self._state
        match event:
            case RequestAnswered():
                take_answer(state, event, now)
            case PaperRequestSent(request):
                for order in request.orders:
                    state.shard.receive(SendOnPaper(order, cancel=isinstance(request, CancelRequest)), now)
            case PaperVenueReset():
                self._manager.report(after_downtime(state.ledger), now)
            case VenueReported(reports):
                self._sync.take_reports(reports, now)
            case UserFeedChanged(up):
                self._sync.feed_changed(now, up=up)
            case VenueFailed():
                take_failure(state, event, now)
            case HoldingsUnread(cause):
                self._manager.holdings.not_checked(cause, now)
            case SocketRead() | BooksLost() | SequenceRuleSet() | RestBooks() | Stalled() | BooksAsked():
                state.shard.receive(event, now)
            case InputRead():
                state.inputs.take_value(event, now)
            case PricesRead():
                state.inputs.take_prices(event, now)
            case GameRead(game):
                state.inputs.take_game(game, now)
            case WalletsRead():
                take_shard_output(state, now)  # a signal that waits puts money in its market
                state.wallet_fills.take(event, state.clock_offset, now, warm=state.warm)
            case RtdsRead(prints):
                note_rtds(state, up=prints is not None)
                state.shard.receive(event, now)
            case StatesLoaded(states):
                state.following.note_stored_states(states)
            case EventListed():
                take_shard_output(state, now)  # a signal that waits puts money in its event
                take_listing(state, event, now)
            case DiscoveryEnded(found):
                take_shard_output(state, now)
                end_discovery(state, found, now)
            case ClosureCheckBegan():
                self._manager.listing_in_doubt = False
            case OwnerChosen():
                follow_as_owner(state, event, now)
            case PhaseEntered():
                self._enter(event, now)
            case WorkerReplied(number, reply):
                self._pool.take_reply(number, reply)
            case WorkerDied():
                replace_worker(state, self._pool, event, now)
            case FeedCheckDue(has_rtds):
                check_feeds(state, now, has_rtds=has_rtds)
            case FeedChecked(feed, outages):
                state.outages.note(feed, outages, now)
            case DiskSpace():
                judge_disk_space(event, self._manager, state.journal, now)
            case AlertRaised(code, text, subject):
                state.journal.alert(Alert(code, text, now, subject))
            case AlertCleared(code):
                state.journal.clear(code)
            case InputFailed():
                state.counts[Count.INPUT_FAILURES] += 1
                state.input_health.failed(event, now)
                state.journal.alert(Alert(event.code, event.text, now, event.subject))
            case DeliveryTried(destination, delivered):
                state.delivery_failures[destination] += not delivered
                if delivered:
                    state.journal.clear(AlertCode.ALERTS_UNDELIVERED, subject=destination)
            case Counted(count, times):
                state.counts[count] += times
            case SettingsReloaded():
                reload_settings(state, event, now)
            case ActDone(act):
                state.journal.publish(act)
            case ReplayBegan(warm):
                begin_replay(state, now, warm=warm)
            case ReplayEnded():
                end_replay(state, now)
            case _:
                assert_never(event)

    def perform(self, instruction: Instruction | AdoptShares, who: str, now: float) -> Act:
        self._state.changes += 1
        act = perform(self._state, instruction, who, now)
        if self._state.config.strategies:  # so that `status` shows at once what the act has changed for each
            self._ticker.save_counters(now)
        return act

    def start(self, job: Job[T]) -> JobRun[T]:
        return JobRun(self._sync, self._steps_of(job))

    # Time and hooks

    @property
    def due(self) -> float:
        """When `step` next has something to do, if no event comes first."""
        return min(self._ticker.due, self._timers_due)

    @property
    def work_due(self) -> float:
        """As `due`, but for the ticks that would change nothing."""
        return min(max(self._ticker.due, min(self._ticker.idle_until(), self._shard.on_tick_due)), self._timers_due)

    def skip_idle_ticks(self, before: float) -> float | None:
        """Skip the ticks before that time which would change nothing. Returns when to `step`, if hooks now wait."""
        return self._ticker.skip_idle(min(before, self._timers_due))

    def step(self, now: float) -> bool:
        """Do the most urgent piece of work, which is at most one hook. False means that none was left."""
        if now >= self._ticker.due:
            self._ticker.tick(now)
        if now >= self._operations.due:
            self._operations.run_on_paper(now)
        if not self._manager.warmup.ready:
            self._warm_up(now)
        return self._shard.step(now) or take_shard_output(self._state, now)

    def serve(self, now: float) -> None:
        """Do all that is due, except hooks."""
        if now >= self._ticker.due:
            self._ticker.tick(now)
        if now >= self._operations.due:
            self._operations.run_on_paper(now)
        self._shard.serve(now)
        take_shard_output(self._state, now)

    def pause(self, now: float) -> None:
        """Hooks still wait, but other tasks get a turn. What earlier hooks asked for must not wait with them."""
        take_shard_output(self._state, now)

    def admit_urgent(self, now: float) -> None:
        """Decide at once on what must not wait for the other hooks. A replay has no need, as its hooks take no time."""
        if has_urgent_intent(self._state):
            take_shard_output(self._state, now)

    def note_slow_step(self, seconds: float, now: float) -> None:
        self._state.slow_hook_at = now
        self._shard.note_slow_step(seconds, now)

    def has_urgent_work(self, now: float) -> bool:
        """Whether a sale, a commit or a request is under way, which a slow hook must not hold up."""
        state = self._state
        requests = state.in_flight.total() > 0 or self._manager.order_queue.due <= now
        return requests or state.shard.selling or not state.journal.idle

    # Effects

    def next_commit(self, now: float) -> Batch:
        """All that waits to be stored. The last batch must have been answered with `Committed`."""
        return self._state.journal.take(now)

    def next_request(self, now: float) -> VenueRequest | None:
        return next_request(self._state, now)

    def why_not_send(self, request: SubmitRequest, since: float, now: float) -> str | None:
        return self._manager.why_not_send(request.orders, since, now)

    def has_shard_request(self, number: int) -> bool:
        return self._pool.has_request(number)

    def next_shard_request(self, number: int, now: float) -> ShardRequest:
        return self._pool.take_request(number, now)

    def next_announcements(self) -> list[str]:
        """The new markets that sockets have told of, to be looked up."""
        market_ids, self._state.announced = list(self._state.announced), {}
        return market_ids

    def keyframe(self, now: float) -> Iterator[MarketEvent]:
        """The market events that would rebuild its view of the market, for the start of a tape."""
        outside = self._state.following.outside
        for listing in self._state.universe.listings.values():
            yield EventListed(listing.event, now <= listing.entries_until, listing.event.id in outside)
        yield DiscoveryEnded(None)
        yield from self._state.inputs.restate()
        yield from self._shard.restate()
        yield PhaseEntered(self._state.phase)

    def books_lost_with(self, number: int) -> BooksLost:
        """The gap that this worker's death leaves, for the recording."""
        markets = (market for event in self._pool.events_on(number) for market in event.markets)
        return BooksLost([token_id for market in markets for token_id in market.token_ids], BookFault.DISCONNECTED)

    @property
    def _timers_due(self) -> float:
        return min(self._shard.due, self._manager.requotes.due, self._operations.due)

    @property
    def _pool(self) -> ShardPool:
        assert isinstance(self._shard, ShardPool)
        return self._shard

    def _steps_of(self, job: Job[Any]) -> Steps[Any]:
        sync = self._sync
        match job:
            case ReconcileOrders():
                return reconcile_orders(sync)
            case ReadPastTrades():
                return read_past_trades(sync)
            case ReadCash():
                return read_cash(sync)
            case CheckCash():
                return check_cash(sync)
            case ExplainCash():
                return explain_cash(sync)
            case CheckHoldings(thorough):
                return check_holdings(sync, thorough=thorough)
            case CheckPayouts():
                return check_payouts(sync)
            case AdvanceTransactions(batches):
                return advance_transactions(sync, batches=batches)
            case CheckPermissions():
                return check_permissions(sync)
            case ReadWallet():
                return read_wallet(sync)
        raise TypeError(f"{job} is not a job of the core")

    def _committed(self, batch: Batch, now: float) -> None:
        """The batch is on disk, so its orders may leave and strategies may hear of it."""
        state = self._state
        state.journal.written()
        state.timings.commit.add(now - batch.at)
        state.note_queue_depths()
        show_stored(state, batch.published, now)
        state.pnl_sampler.stored(batch.published)
        for record in batch.published:
            if isinstance(record, Order):
                self._manager.order_queue.stored(record, now)

    def _enter(self, entered: PhaseEntered, now: float) -> None:
        if self._state.config.live:
            self._sync.enter(entered.phase, now)
        enter_phase(self._state, entered, now)
        self._ticker.save_counters(now)

    def _warm_up(self, now: float) -> None:
        self._manager.warmup.observe(*self._shard.coverage, now, wants_books=self._state.following.wants_books)
        if self._manager.warmup.ready:
            self._manager.check_losses(now)  # prices may have fallen while the engine was down
            self._shard.receive(ShowQuotesAgain(), now)
            self._state.wallet_fills.serve_all(now, warm=True)
