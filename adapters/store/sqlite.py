"""Writes batches, recovers from them, and packs and prunes what is old."""

import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import attrs
import msgspec

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.adapters.layout import Layout
from pm_engine.adapters.store import codec
from pm_engine.adapters.store.folder import database_in, lock, refusing_damage, stamp
from pm_engine.adapters.store.migrations import copy_blank_if_empty, migrate
from pm_engine.adapters.store.opening import prepare_to_open, refusing_failed_migration
from pm_engine.adapters.store.packing import LISTED, ORDERS_A_PACK, pack_oldest, unpack_order
from pm_engine.adapters.store.packs import PackReader
from pm_engine.adapters.store.privacy import create_private, make_private
from pm_engine.adapters.store.reserve import make_room_to_start
from pm_engine.adapters.store.retention import prune_notes, prune_orders, prune_outbox
from pm_engine.engine.effects import Batch
from pm_engine.engine.records.coarse import CoarseRules
from pm_engine.engine.records.feeds import FillsToldUpTo, FillTold
from pm_engine.engine.records.halts import EntryBan, Halt, HaltCause
from pm_engine.engine.records.instructions import Act
from pm_engine.engine.records.ledger import FAILED_MAY_CONFIRM_SECONDS, Fill, Position
from pm_engine.engine.records.measures import RunCounters
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.orders import Order
from pm_engine.engine.records.stops import StopRule
from pm_engine.engine.records.stored import Cursor, OutboxEvent, Prune, Recovered, StoredRecord
from pm_engine.engine.records.strategies import ALL_EVENTS, Noted, StrategyState
from pm_engine.engine.records.transactions import BOOKED_KEPT_SECONDS, BookedTransaction

T = TypeVar("T")

# Here and in other queries, `union all` keeps to the partial indexes. For a plain `union`, a recent SQLite reads the
# whole table in order instead.
UNFINISHED = """select id from orders where open
    union all select order_id from fills where settlement != 'CONFIRMED' and settlement = 'MATCHED'
    union all select order_id from fills where settlement != 'CONFIRMED' and settlement = 'FAILED' and at > ?"""
MARK_FORECAST = "update markets set has_forecast = 1 where id = ? and not has_forecast"
AWAITING_RESULTS = "select distinct event_id from markets where has_forecast and payout is null order by event_id"
LATEST_FILLS = 20  # of each open position
MOST_PACKS_A_STEP = 8
OUTBOX_ROWS_A_STATEMENT = 32  # each count up to this is a statement that the connection keeps
WAL_KEPT_BYTES = 16 * 2**20  # the log grows for as long as a report or a backup reads, and would never shrink by itself


@contextmanager
def open_store(folder: Path, mode: str, wallet: str | None = None, *, durable: bool = True) -> Iterator["SqliteStore"]:
    """Locks the folder, and creates the store or migrates it. A store of another mode or wallet is refused untouched.

    `wallet` is the funder's address, in live trading. The first one that a store is opened with is its own for good.
    """
    path = database_in(folder)
    with lock(folder):
        make_room_to_start(folder)
        make_private(folder)
        backup = prepare_to_open(folder, mode, wallet)
        with refusing_damage(path):
            create_private(path)  # SQLite gives its other files the same mode
            connection = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        with closing(connection):
            with refusing_failed_migration(path) if backup else refusing_damage(path):
                store = SqliteStore(connection, path, mode, wallet, durable=durable)
            try:
                yield store
            except sqlite3.Error as error:
                raise_if_disk_fault(error, path)
                raise


class SqliteStore:
    def __init__(
        self, connection: sqlite3.Connection, path: Path, mode: str, wallet: str | None = None, *, durable: bool = True
    ) -> None:
        """Migrates with no checks and no backup, so open a store on disk with `open_store` instead."""
        connection.execute(f"pragma synchronous = {'full' if durable else 'off'}")
        if not durable:
            copy_blank_if_empty(connection)
        connection.executescript("pragma journal_mode = wal; pragma foreign_keys = on")
        connection.execute(f"pragma journal_size_limit = {WAL_KEPT_BYTES}")
        self._connection = connection
        self.path = path
        self._newly_unfilled = 0  # orders that have ended with no fill since the last step of upkeep
        self._more_to_pack = False
        self._prune_before: float | None = None  # set while a `Prune` is being carried out
        migrate(connection)
        self._set_meta("mode", mode)
        if wallet and not stamp(connection, "wallet"):
            self._set_meta("wallet", wallet)

    @contextmanager
    def unshared(self) -> Iterator[None]:
        """Meanwhile each page is written once, with no log. Nothing else may read the store, and a kill may ruin it."""
        self._connection.execute("pragma journal_mode = memory").fetchall()
        yield
        self._connection.execute("pragma journal_mode = wal").fetchall()

    def keep_notes(self, notes: Sequence[str]) -> None:
        self._set_meta("notes", notes)

    def keep_history(self, folder: Path, rules: CoarseRules) -> None:
        """Remembers what a backtest played, so that a later report can draw the same prices."""
        history = {"folder": str(folder.absolute()), "spread": rules.spread, "depth": rules.depth}
        self._connection.execute(codec.UPSERT_META, ("history", json.dumps(history)))  # a path need not be UTF-8

    def recover(self) -> Recovered:
        """Numbers a new run, and returns all that was open or in force when the last one ended."""
        with refusing_damage(self.path), self._transaction():
            self._more_to_pack = True  # an earlier run, or an earlier release, may have left some
            run = self._count("run") + 1
            self._set_meta("run", run)
            account = codec.ACCOUNT.from_json(self._meta("account", "{}"))
            failed_since = (account.swept_at or 0) - FAILED_MAY_CONFIRM_SECONDS
            positions = self._select(Position, "select * from positions where closed_at is null")
            unredeemed = self._connection.execute("select body from redemptions where not done").fetchall()
            latest = f"select * from fills where position_id = ? order by at desc limit {LATEST_FILLS}"
            bodies = self._connection.execute("select body from operations where open order by rowid")
            operations = [codec.OPERATION.from_json(body) for (body,) in bodies]
            order_ids = sorted({row[0] for row in self._connection.execute(UNFINISHED, [failed_since])})
            unfinished = self.load(order_ids, positions, operations)
            by_hand = self._meta_record("by_hand", codec.BY_HAND)
            booked_since = by_hand.since - BOOKED_KEPT_SECONDS if by_hand else 0
            return attrs.evolve(
                unfinished,
                run=run,
                states=[*unfinished.states, *self.strategy_states([ALL_EVENTS])],
                fills_told=[
                    *self._select(FillsToldUpTo, "select * from fills_told_up_to"),
                    *self._select(FillTold, "select * from fills_told"),
                ],
                account=account,
                cash_check=self._meta_record("cash_check", codec.CASH_CHECK),
                income_cursor=self._meta_record("income_cursor", codec.INCOME_CURSOR),
                reward_estimate=codec.REWARD_ESTIMATE.from_json(self._meta("reward_estimate", "{}")),
                transactions=codec.TRANSACTIONS.from_json(self._meta("transactions", "{}")),
                booked_transactions=self._select(
                    BookedTransaction, "select * from booked_transactions where at >= ?", booked_since
                ),
                by_hand=by_hand,
                outside=codec.OUTSIDE.from_json(self._meta("outside", "{}")),
                other_store=codec.OTHER_STORE.from_json(self._meta("other_store", "{}")),
                position_fills=[fill for held in positions for fill in self._select(Fill, latest, held.id)],
                halts=self._select(Halt, "select * from halts where active"),
                halt_causes=self._select(HaltCause, "select * from halt_causes where active order by at, rowid"),
                pauses=codec.PAUSES.from_json(self._meta("pauses", "{}")),
                holds=codec.HOLDS.from_json(self._meta("holds", "{}")),
                risk=codec.RISK.from_json(self._meta("risk", "{}")),
                sound_marks=codec.SOUND_MARKS.from_json(self._meta("sound_marks", "{}")),
                redemptions=[codec.REDEMPTION.from_json(body) for (body,) in unredeemed],
                cursors=self._select(Cursor, "select * from cursors"),
                stops=self._select(StopRule, "select * from stops where active"),
                entry_bans=self._select(EntryBan, "select * from entry_bans where active"),
            )

    def commit(self, batch: Batch) -> None:
        self.write(batch.rows, [(batch.at, outbox_event) for outbox_event in batch.published])

    def write(self, rows: Iterable[StoredRecord], outbox: Iterable[tuple[float, OutboxEvent]]) -> None:
        """One transaction. Each outbox event comes with the time of its commit."""
        with self._transaction():
            for row in rows:
                self._write(row)
            self._append_to_outbox([(at, *codec.to_outbox(outbox_event)) for at, outbox_event in outbox])

    def _append_to_outbox(self, rows: list[tuple[float, str, str | None, str]]) -> None:
        """Many rows share a statement, as SQLite reads and writes the outbox's counter once for each."""
        for start in range(0, len(rows), OUTBOX_ROWS_A_STATEMENT):
            part = rows[start : start + OUTBOX_ROWS_A_STATEMENT]
            places = ", ".join(["(?, ?, ?, ?)"] * len(part))
            insert = f"insert into outbox (at, kind, signal_id, body) values {places}"
            self._connection.execute(insert, list(itertools.chain.from_iterable(part)))

    def finish_upkeep(self) -> None:
        """Does all pending upkeep. It is for a backtest, in which nothing waits for a commit."""
        while self.needs_upkeep:
            self.upkeep()

    @property
    def needs_upkeep(self) -> bool:
        return self._newly_unfilled >= ORDERS_A_PACK or self._more_to_pack or self._prune_before is not None

    def upkeep(self) -> None:
        """One small step of packing and pruning, in a transaction of its own.

        The step grows with the orders that have ended since the last, so it keeps up however seldom it has a turn.
        """
        packs = min(max(self._newly_unfilled // ORDERS_A_PACK, 1), MOST_PACKS_A_STEP)
        self._newly_unfilled %= ORDERS_A_PACK
        with self._transaction():
            for _ in range(packs):
                self._more_to_pack = pack_oldest(self._connection)
                if self._prune_before is not None and not self._prune(self._prune_before):
                    self._prune_before = None
        # A step writes many pages. Left in the WAL, they would soon be checkpointed by some order's commit.
        self._connection.execute("pragma wal_checkpoint(passive)").fetchall()

    def _prune(self, before: float) -> bool:
        """One step of pruning. False if nothing was left to do."""
        cursor = self._count("pruned_to")
        if (moved := prune_outbox(self._connection, before, cursor)) != cursor:
            self._set_meta("pruned_to", moved)
        found_notes = prune_notes(self._connection, before)
        return prune_orders(self._connection, before) or found_notes or moved != cursor

    def _transaction(self) -> sqlite3.Connection:
        """Begins a transaction and takes the write lock, which SQLite would not wait for after a first read."""
        self._connection.execute("begin immediate")
        return self._connection

    def _write(self, row: StoredRecord) -> None:
        if type(row) is Prune:
            self._prune_before = row.before
            return
        if type(row) is Order:
            self._write_order(row)
            return
        if type(row) is RunCounters:
            self._connection.executemany(
                "update positions set mark = ?2 where id = ?1 and mark != ?2", row.marks.items()
            )
        if type(row) is Noted and row.midpoint is not None:
            self._connection.execute(MARK_FORECAST, [row.market_id])
        if type(row) is FillsToldUpTo:
            self._connection.execute("delete from fills_told where strategy = ? and at < ?", [row.strategy, row.at])
        if statement := codec.to_statement(row):
            self._connection.execute(*statement)

    def _write_order(self, order: Order) -> None:
        table = codec.TABLES[Order]
        try:
            self._connection.execute(table.upsert, table.values(order))
        except sqlite3.IntegrityError:
            # A late fill of a packed order: its signal has no row. Asking first would slow every order.
            if not unpack_order(self._connection, order.id):
                raise
            self._more_to_pack = True
            self._connection.execute(table.upsert, table.values(order))
        if not order.open and not order.filled:
            self._newly_unfilled += 1

    def _set_meta(self, key: str, value: object) -> None:
        self._connection.execute(codec.UPSERT_META, (key, _json(value)))

    def _meta(self, key: str, default: str) -> str:
        """The JSON that is stored under this key."""
        row = self._connection.execute("select value from meta where key = ?", [key]).fetchone()
        return str(row[0]) if row else default

    def _meta_record(self, key: str, layout: Layout[T]) -> T | None:
        stored = self._meta(key, "")
        return layout.from_json(stored) if stored else None

    def _count(self, key: str) -> int:
        return msgspec.json.decode(self._meta(key, "0"), type=int)

    def _select(self, record_type: type[T], sql: str, *values: object) -> list[T]:
        rows = self._connection.execute(sql, values)
        table = codec.TABLES[record_type]
        columns = [column[0] for column in rows.description]
        return [table.load(dict(zip(columns, row, strict=True))) for row in rows]

    def load(
        self, order_ids: Sequence[str], positions: Sequence[Position], operations: Sequence[Operation] = ()
    ) -> Recovered:
        """These records, with the orders' fills, and the events and strategy states of all."""
        orders = self._select(Order, f"select * from orders where id in {LISTED} order by rowid", _json(order_ids))
        packed = PackReader(self._connection).orders(f"where id in {LISTED} order by number", _json(order_ids))
        orders += [codec.ORDER.from_json(each.order_json) for each in packed]
        event_ids = sorted({record.event_id for record in (*orders, *positions, *operations)})
        listings = self._connection.execute(f"select listing from events where id in {LISTED}", [_json(event_ids)])
        return Recovered(
            orders=orders,
            fills=self._select(
                Fill, f"select * from fills where order_id in {LISTED} order by rowid", _json(order_ids)
            ),
            positions=positions,
            operations=operations,
            events=[codec.EVENT.from_json(listing) for (listing,) in listings],
            states=self.strategy_states(event_ids),
        )

    def events_awaiting_results(self) -> list[str]:
        return [event_id for (event_id,) in self._connection.execute(AWAITING_RESULTS)]

    def act_of(self, request_id: str) -> Act | None:
        sql = "select * from acts where request_id = ? and request_id != ''"  # which lets the partial index serve
        return next(iter(self._select(Act, sql, request_id)), None)

    def strategy_states(self, event_ids: Sequence[str]) -> list[StrategyState]:
        return self._select(
            StrategyState, f"select * from strategy_states where event_id in {LISTED}", _json(event_ids)
        )


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
