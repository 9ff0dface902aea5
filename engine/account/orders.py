"""The jobs that read our orders and trades from the venue, whatever the user feed has said."""

from collections.abc import Sequence

from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.errors import VenueError
from pm_engine.engine.jobs import AwaitCommit, GetAbsenceEvidence, GetOpenOrders, GetTrades, LoadOrders
from pm_engine.engine.records.measures import Count
from pm_engine.engine.records.orders import Order
from pm_engine.engine.records.reports import ListedOrder, OrderSeen, OrderTraded, Unread
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.trading.listings import restore_orders

HISTORY_DAYS = (1, 30, 365)  # how far back a new store looks; it goes further only while it finds nothing
DAY_SECONDS = 86_400


def reconcile_orders(sync: AccountSync) -> Steps[None]:
    """Orders are read before trades, so that an order which has left the first is found in the second."""
    state, manager = sync.state, sync.state.order_manager
    began = sync.reconcile_began_at = sync.now
    listing = yield from ask(GetOpenOrders())
    state.clock_offset = listing.clock_offset
    venue_began = began + listing.clock_offset
    reports = yield from ask(GetTrades(*manager.reconciler.trades_wanted(venue_began, began)))

    stray_orders, trades = manager.tracker.take_strays()
    trades += (report for report in reports if isinstance(report, OrderTraded))
    yield from _identify(sync, [*listing.orders, *stray_orders], trades)

    manager.report([report for report in reports if not isinstance(report, OrderTraded)], sync.now)
    missing = manager.reconciler.take(listing.orders, trades, began, venue_began, sync.now)
    if taken_over := sync.inherited.intersection(order.order_id for order in listing.orders):
        state.counts[Count.ADOPTIONS] += len(taken_over)
        sync.inherited -= taken_over
    manager.read_succeeded(began, sync.now)
    whole = not any(isinstance(report, Unread) for report in reports)
    sync.reconciled(began, whole=whole)
    if whole:
        yield from _judge_missing(sync, missing, began)


def read_past_trades(sync: AccountSync) -> Steps[None]:
    state, watch = sync.state, sync.state.order_manager.other_store
    try:
        for days in HISTORY_DAYS:
            reports = yield from ask(GetTrades(sync.now + state.clock_offset - days * DAY_SECONDS))
            trades = [report for report in reports if isinstance(report, OrderTraded) and report.own_key]
            _, unknown = yield from look_up_orders(sync, {trade.order_id for trade in trades})
            if unknown:
                break
    except VenueError:
        watch.history_failed = True
        raise
    if watch.state.history_unread:  # the operator may have skipped the check meanwhile
        theirs = [trade for trade in trades if trade.order_id in unknown]
        watch.take((), theirs, None, sync.now, exclusive=state.config.exclusive_key)
        watch.end_history()


def _identify(
    sync: AccountSync, orders: Sequence[ListedOrder | OrderSeen], trades: Sequence[OrderTraded]
) -> Steps[None]:
    """Bring back the finished orders of ours that these concern. The rest under our API key are another store's."""
    state = sync.state
    stored, unknown = yield from look_up_orders(
        sync, {each.order_id for each in orders} | {each.order_id for each in trades}
    )
    restore_orders(state, stored, sync.now)
    state.order_manager.other_store.take(
        [order for order in orders if order.own_key and order.order_id in unknown],
        [trade for trade in trades if trade.own_key and trade.order_id in unknown],
        state.ledger.account.trades_read_to,
        sync.now,
        exclusive=state.config.exclusive_key,
    )


def look_up_orders(sync: AccountSync, order_ids: set[str]) -> Steps[tuple[Recovered, set[str]]]:
    """What the store has of those of these orders that are not in memory, and the ids that neither knows."""
    wanted = {order_id for order_id in order_ids if not sync.state.order_manager.tracker.known(order_id)}
    if not wanted:
        return Recovered(), set()
    yield AwaitCommit()
    stored = yield from ask(LoadOrders(sorted(wanted)))
    return stored, wanted - {order.id for order in stored.orders}


def _judge_missing(sync: AccountSync, missing: Sequence[Order], began: float) -> Steps[None]:
    state, reconciler = sync.state, sync.state.order_manager.reconciler
    maybe_delayed = sorted({(order.event_id, order.market_id) for order in missing if reconciler.needs_delay(order)})
    markets = [state.universe.market(*ids) for ids in maybe_delayed]
    evidence = yield from ask(GetAbsenceEvidence(markets, sorted({order.token_id for order in missing})))
    if not state.config.heartbeat:  # with it, the venue cancels the old key's orders within seconds
        reconciler.blind_before = evidence.key_replaced_at
    for order in missing:
        delay, balance = evidence.delays.get(order.market_id), evidence.balances.get(order.token_id)
        reconciler.judge(order, delay, balance, began, sync.now)
