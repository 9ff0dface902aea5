"""Reads what a store's runs did, with the time of each step. It comes from the outbox, which has every change."""

import math
import sqlite3
from pathlib import Path

import attrs

from pm_engine.adapters.store.codec import ACCOUNT, EVENT, OUTBOX_KINDS
from pm_engine.adapters.store.folder import database_in, reading, stamp
from pm_engine.adapters.store.outbox import rows_after
from pm_engine.engine.amounts import MICRO
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.instructions import Act
from pm_engine.engine.records.ledger import Fill
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.operations import Operation, OperationState
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import Order, Signal
from pm_engine.engine.records.phases import Phase, PhaseChange
from pm_engine.engine.records.reports import TradeStatus

KINDS_READ = ("signal", "order", "fill", "operation", "phasechange", "act")


@attrs.define
class RunSpan:
    """One run of the engine. Without a clean shutdown its end is not known, and is the next run's start or infinity."""

    start: float  # minus infinity if retention has deleted it
    end: float = math.inf
    stopped: bool = False


@attrs.define(eq=False)
class OrderLife:
    """An order in its last state, and when each thing happened to it. A time is infinity if that never did."""

    order: Order
    seen: tuple[int | None, int | None]  # the bid and ask when the strategy asked for it
    fills: list[Fill] = attrs.Factory(list)  # oldest first, without those that failed to settle
    answered_at: float = math.inf  # by the venue, in good time
    cancel_asked_at: float = math.inf
    ended_at: float = math.inf


@attrs.define
class RunLog:
    mode: str
    opening_cash: int
    markets: dict[str, Market]
    runs: list[RunSpan] = attrs.Factory(list)
    orders: list[OrderLife] = attrs.Factory(list)  # in the order in which they were made
    refused: list[Signal] = attrs.Factory(list)
    acts: list[Act] = attrs.Factory(list)
    settlements: list[tuple[float, float]] = attrs.Factory(list)  # for each confirmed fill: its match, and then that
    operations: list[tuple[float, float]] = attrs.Factory(list)  # for each split, merge and convert: asked for, done
    failed: list[Operation] = attrs.Factory(list)  # those of them that did not run


def read_run_log(folder: Path) -> RunLog:
    with reading(folder) as connection:
        if connection is None:
            raise RefusedError(f"{database_in(folder)} does not exist. Run the engine first, or give --store.")
        reader = _Reader(RunLog(stamp(connection, "mode") or "", _opening_cash(connection), _markets(connection)))
        for row in rows_after(connection, 0):
            if row.kind in KINDS_READ:
                reader.add(OUTBOX_KINDS[row.kind].from_json(row.body), row.micros / MICRO)
        return reader.finish()


def _opening_cash(connection: sqlite3.Connection) -> int:
    row = connection.execute("select value from meta where key = 'account'").fetchone()
    return ACCOUNT.from_json(row[0]).opening_cash if row else 0


def _markets(connection: sqlite3.Connection) -> dict[str, Market]:
    events = (EVENT.from_json(listing) for (listing,) in connection.execute("select listing from events"))
    return {market.id: market for event in events for market in event.markets}


@attrs.define
class _Reader:
    log: RunLog
    _signals: dict[str, Signal] = attrs.Factory(dict)  # those with no order yet
    _orders: dict[str, OrderLife] = attrs.Factory(dict)
    _fills: dict[tuple[str, str], Fill] = attrs.Factory(dict)

    def add(self, record: object, at: float) -> None:
        match record:
            case Signal(refusal=None):
                self._signals[record.signal_id] = record
            case Signal() if not record.overtaken:
                self.log.refused.append(record)
            case Order():
                self._add_order(record)
            case Fill():
                self._add_fill(record, at)
            case Operation(state=OperationState.DONE) if (
                record.kind != "redeem" and record.updated_at > record.created_at
            ):
                self.log.operations.append((record.created_at, record.updated_at))
            case Operation(state=OperationState.FAILED) if record.kind != "redeem":
                self.log.failed.append(record)
            case PhaseChange():
                self._add_phase(record)
            case Act(done=True):
                self.log.acts.append(record)

    def finish(self) -> RunLog:
        for fill in self._fills.values():
            if fill.settlement is not TradeStatus.FAILED and (life := self._orders.get(fill.order_id)):
                life.fills.append(fill)
        self.log.orders = list(self._orders.values())
        self.log.runs = self.log.runs or [RunSpan(-math.inf)]
        return self.log

    def _add_order(self, order: Order) -> None:
        if (life := self._orders.get(order.id)) is None:
            signal = self._signals.pop(order.signal_id, None)
            seen = (signal.seen_bid, signal.seen_ask) if signal else (None, None)
            life = self._orders[order.id] = OrderLife(order, seen)
        withdrawn = order.state is State.CANCELLED and order.cancel_reason  # perhaps before it was sent
        if life.order.state is State.NEW and order.state is not State.NEW and not (order.unknown or withdrawn):
            life.answered_at = order.updated_at
        if order.cancel_reason:
            life.cancel_asked_at = min(life.cancel_asked_at, order.updated_at)
        if order.ending or not order.open:
            life.ended_at = min(life.ended_at, order.updated_at)
        life.order = order

    def _add_fill(self, fill: Fill, at: float) -> None:
        before = self._fills.get((fill.order_id, fill.trade_id))
        if before and before.settlement is TradeStatus.MATCHED and fill.settlement is TradeStatus.CONFIRMED:
            self.log.settlements.append((fill.at, at))
        self._fills[fill.order_id, fill.trade_id] = fill

    def _add_phase(self, change: PhaseChange) -> None:
        runs = self.log.runs
        if change.phase is Phase.STARTING:
            if runs:
                runs[-1].end = min(runs[-1].end, change.at)
            runs.append(RunSpan(change.at))
        elif not runs:
            runs.append(RunSpan(-math.inf))
        if change.phase is Phase.STOPPED:
            runs[-1].end = change.at
            runs[-1].stopped = True
