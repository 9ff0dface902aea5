"""Takes what the shards propose to admission and the store, and shows them what has been stored."""

from collections.abc import Iterable
from operator import attrgetter
from typing import TypeGuard

from pm_engine.engine.paper.downtime import after_downtime
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.feed import Announcement
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.measures import Count
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.orders import STOP, Order, Side, Signal
from pm_engine.engine.records.paper import RewardSample
from pm_engine.engine.records.reports import OrderMoved, OrderTraded
from pm_engine.engine.records.shard_output import CancelWanted, Closure, FillHandled, Follows, PaperReport, ShardOutput
from pm_engine.engine.records.stops import StopProgress, StopRule
from pm_engine.engine.records.strategies import Noted, Skipped, StrategyState
from pm_engine.engine.shard_messages import HoldBack, ShowRecords, ShowRefusal, WorkerDied
from pm_engine.engine.shards.pool import ShardPool
from pm_engine.engine.trading.account import show_account
from pm_engine.engine.trading.listings import close_market
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.trading.unlisted import follow_unlisted

MOST_ANNOUNCED = 5000  # markets; the rest wait for the next whole reading of the listings


class _SortedOutput:
    """A shard's output by kind, each in the order in which it came."""

    def __init__(self, output: Iterable[ShardOutput]) -> None:
        self.paper_reports: list[PaperReport] = []
        self.signals: list[Signal] = []
        self.operations: list[Operation] = []
        self.cancels: list[CancelWanted] = []
        self.follows: list[Follows] = []
        self.records: list[ShardOutput] = []  # all the rest
        self.alerts = 0  # among those
        for item in output:
            if type(item) is Signal:
                self.signals.append(item)
            elif type(item) is OrderMoved or type(item) is OrderTraded:
                self.paper_reports.append(item)
            elif type(item) is CancelWanted:
                self.cancels.append(item)
            elif type(item) is Follows:
                self.follows.append(item)
            elif type(item) is Operation:
                self.operations.append(item)
            else:
                self.records.append(item)
                self.alerts += type(item) is Alert


def take_shard_output(state: TradingState, now: float) -> bool:
    """Decide on all that waits, in an order that does not depend on which shard had what. False if nothing did."""
    shard, manager = state.shard, state.order_manager
    manager.admission.blind = shard.blind  # also with no output, as a queued split may be waiting for it
    if not (shard.output or manager.refused or manager.admission.held.release_due or manager.requotes.due <= now):
        return False
    output = _SortedOutput(shard.output)
    if not shard.output or output.alerts < len(shard.output):  # a stuck stop alerts at every tick
        state.changes += 1
    shard.output.clear()
    signals, operations = output.signals, output.operations

    if output.paper_reports:
        manager.report(sorted(output.paper_reports, key=attrgetter("order_id")), now)
    if output.follows:
        manager.admission.held.unseen_fills.note(output.follows)
    refused = manager.admission.decide(signals, now)
    refused_operations = state.operations.decide(operations, now) if operations else []
    for cancel in sorted(output.cancels, key=attrgetter("signal_id")):
        state.operations.withdraw(cancel.signal_id, cancel.reason, now)
        if withdrawn := manager.cancel_signal(cancel.signal_id, cancel.reason, now):
            refused.append(withdrawn)
    refused += manager.admission.serve_requotes(now)
    refused += manager.refused
    manager.refused.clear()
    for signal in signals:
        if signal.role.urgency == STOP and signal.event_id in state.universe.listings:
            manager.hurry_cancels_for(signal)
    for signal in refused:
        shard.receive(ShowRefusal(signal), now)
    if refused_operations:
        shard.receive(ShowRecords(refused_operations), now)
    for item in output.records:
        _take_record(state, item, now)
    turned_down = {each.signal_id for each in (*refused, *refused_operations)}
    show_account(state, now, [each.signal_id for each in (*signals, *operations) if each.signal_id not in turned_down])
    return True


def has_urgent_intent(state: TradingState) -> bool:
    """Whether a hook has asked for a cancel, a replacement or a stop's sale, and no such request is under way.

    While one is, later ones gather, so that a burst of cancels leaves in a few requests and does not fill their lane.
    """
    if not state.shard.output or state.in_flight["cancel"] or state.in_flight["stop"]:
        return False
    return any(
        type(item) is CancelWanted or (type(item) is Signal and (item.replaces or item.role.urgency == STOP))
        for item in state.shard.output
    )


def show_stored(state: TradingState, records: Iterable[object], now: float) -> None:
    stakes = [record for record in records if _is_shown(record)]
    for stake in stakes:  # a late fill, or an order that crossed with a release, brings its strategy back
        is_open = not stake.dust if isinstance(stake, Position) else stake.open
        unfollowed = is_open and not state.following.has(stake.strategy, stake.event_id, stake.token_id)
        if unfollowed and state.universe.listing_of(stake.token_id):
            state.following.update(stake.event_id, now)
    state.shard.receive(ShowRecords(stakes), now)
    for held in stakes:
        if isinstance(held, Position) and held.closed_at is None and held.event_id in state.universe.listings:
            follow_unlisted(state, held.event_id, now)
            state.payouts.notice(state.universe.market_of_token(held.event_id, held.token_id))
    show_account(state, now, stored=True)


def restore_inputs(state: TradingState, strategy: str, now: float) -> None:
    state.inputs.restore(strategy, state.following.events_of(strategy), now)


def replace_worker(state: TradingState, pool: ShardPool, died: WorkerDied, now: float) -> None:
    """Nothing watches its events until the next worker is up, so their buys and quotes are cancelled."""
    if died.death:
        state.holds.died(died.death)
        pool.receive(HoldBack(state.holds.names), now)
    take_shard_output(state, now)  # its last replies still count
    event_ids, manager = {event.id for event in pool.events_on(died.number)}, state.order_manager
    pool.end_stops_left(state.stops.values())
    pool.replace(died.number, now)
    for strategy in state.inputs.declared:
        restore_inputs(state, strategy, now)
    state.wallet_fills.tell_again(event_ids, now)
    if not state.config.live:  # its part of the paper venue died with it
        manager.report(after_downtime(state.ledger, event_ids), now)
    for spec in (*state.ledger.open_orders.values(), *manager.admission.held.signals):
        if spec.event_id in event_ids and (spec.side is Side.BUY or spec.is_quote):
            manager.cancel_signal(spec.signal_id, "its shard died", now)
    for operation in list(state.ledger.operations.values()):
        if operation.event_id in event_ids and operation.kind == "split":
            state.operations.withdraw(operation.id, "its shard died", now)
    state.counts[Count.SHARD_RESTARTS] += 1
    gap = (
        f"Its {len(event_ids)} events get no prices, and their stops cannot sell, "
        "until the engine has started it again."
    )
    text = f"Shard {died.number} {died.cause}. {gap}"
    state.journal.alert(Alert(AlertCode.SHARD_DIED, text, now, subject=str(died.number)))


def _is_shown(record: object) -> TypeGuard[Order | Position | Operation]:
    """A strategy is told of a refusal at once, and of a redemption by its positions."""
    if type(record) is Operation:
        return not record.refusal and record.kind != "redeem"
    return type(record) is Order or type(record) is Position


def _take_record(state: TradingState, item: ShardOutput, now: float) -> None:
    match item:
        case StrategyState():
            state.journal.save(item)
            state.following.note_state(item)
        case Skipped() | Noted():
            state.journal.save(item)
        case RewardSample(cash):
            state.rewards.add(cash, now)
        case FillHandled():
            state.wallet_fills.handled(item, now)
        case StopRule() if item == state.stops.get(item.token_id):
            pass  # an operator's exit, which was stored with the act
        case StopRule():
            state.note_stop(item)
            state.journal.publish(item)
        case StopProgress(rule):
            state.note_stop(rule)
            state.journal.save(rule)
        case Alert():
            state.journal.alert(item)
        case Closure(market_id, payouts):
            close_market(state, market_id, payouts, now)
        case Announcement(market_id) if len(state.announced) < MOST_ANNOUNCED:
            state.announced[market_id] = None
        case Announcement():
            state.counts[Count.LISTINGS_LEFT_TO_A_PASS] += 1
